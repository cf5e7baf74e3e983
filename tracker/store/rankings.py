"""Rankings, and the stored shards of the indexes that make them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from tracker.store.dialects import among, insert_rows, to_json
from tracker.store.schema import Row, candidates, rankings, shards

OWN = "dataset"
"""The name of the ranking that came with a dataset."""


def imported(connection: sa.Connection, dataset_id: int) -> dict[str, Row]:
    query = sa.select(rankings).where(
        rankings.c.dataset_id == dataset_id, rankings.c.plugin_key.is_(None)
    )
    return {row.retriever: row for row in connection.execute(query)}


def get(connection: sa.Connection, ranking_id: int) -> Row:
    return connection.execute(sa.select(rankings).where(rankings.c.id == ranking_id)).one()


def find(connection: sa.Connection, dataset_id: int, key: str) -> Row | None:
    query = sa.select(rankings).where(rankings.c.dataset_id == dataset_id, rankings.c.key == key)
    return connection.execute(query).first()


def add(connection: sa.Connection, **values: Any) -> Row:
    return connection.execute(sa.insert(rankings).returning(rankings), values).one()


def fix_settings(connection: sa.Connection, ranking_id: int, settings: Mapping[str, Any]) -> Any:
    """The first worker's settings stand for the whole ranking; they are returned."""
    unset = sa.update(rankings).where(rankings.c.id == ranking_id, rankings.c.settings.is_(None))
    connection.execute(unset.values(settings=dict(settings)))
    return get(connection, ranking_id).settings


def add_candidates(
    connection: sa.Connection,
    ranking_id: int,
    lists: Iterable[tuple[int, Collection[str], Sequence[str]]],
) -> None:
    """Each item is a question's id, its gold passages and its ranked passages."""
    rows = [
        (
            *(ranking_id, question_id, to_json(list(ranked))),
            next((rank for rank, each in enumerate(ranked, 1) if each in gold), None),
        )
        for question_id, gold, ranked in lists
    ]
    columns = ("ranking_id", "question_id", "passages", "gold_rank")
    insert_rows(connection, candidates, columns, rows, keep_existing=True)


def ranked_questions(connection: sa.Connection, ranking_id: int) -> set[int]:
    query = sa.select(candidates.c.question_id).where(candidates.c.ranking_id == ranking_id)
    return set(connection.scalars(query))


def candidates_of(
    connection: sa.Connection, ranking_id: int, question_ids: Iterable[int]
) -> dict[int, list[str]]:
    query = sa.select(candidates.c.question_id, candidates.c.passages).where(
        candidates.c.ranking_id == ranking_id,
        among(connection, candidates.c.question_id, question_ids),
    )
    return {row.question_id: row.passages for row in connection.execute(query)}


def shard_numbers(connection: sa.Connection, dataset_id: int, encoding: str) -> set[int]:
    query = sa.select(shards.c.number).filter_by(dataset_id=dataset_id, encoding=encoding)
    return set(connection.scalars(query))


def shard(connection: sa.Connection, dataset_id: int, encoding: str, number: int) -> bytes:
    query = sa.select(shards.c.data).filter_by(
        dataset_id=dataset_id, encoding=encoding, number=number
    )
    return bytes(connection.execute(query).scalar_one())


def add_shard(
    connection: sa.Connection, dataset_id: int, encoding: str, number: int, data: bytes
) -> None:
    columns = ("dataset_id", "encoding", "number", "data")
    row = (dataset_id, encoding, number, data)
    insert_rows(connection, shards, columns, [row], keep_existing=True)
