"""Datasets: their passages, questions and images."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from tracker.errors import TrackerError
from tracker.images import Image
from tracker.model import Labels, Passage, Question
from tracker.options import unknown
from tracker.records import QuestionRecord
from tracker.store.database import Database, serialise
from tracker.store.dialects import among, insert_rows, to_json
from tracker.store.schema import Row, datasets, experiments, images, passages, questions

_PASSAGES = sa.select(passages.c.name, passages.c.text, passages.c.title)


def listed(connection: sa.Connection) -> Sequence[Row]:
    return connection.execute(sa.select(datasets).order_by(datasets.c.id)).all()


def find(connection: sa.Connection, name: str) -> Row | None:
    return connection.execute(sa.select(datasets).where(datasets.c.name == name)).first()


def named(connection: sa.Connection, name: str) -> Row:
    if (dataset := find(connection, name)) is None:
        raise unknown("dataset", name, connection.scalars(sa.select(datasets.c.name)))
    return dataset


def start(connection: sa.Connection, name: str, format_: str) -> int:
    values = {"name": name, "format": format_, "scorer": "", "digest": "", "summary": {}}
    return int(
        connection.execute(sa.insert(datasets).returning(datasets.c.id), values).scalar_one()
    )


def finish(connection: sa.Connection, dataset_id: int, **values: Any) -> None:
    connection.execute(sa.update(datasets).where(datasets.c.id == dataset_id).values(values))


def add_passages(connection: sa.Connection, rows: Sequence[tuple[int, int, str, str, str]]) -> None:
    insert_rows(connection, passages, ("dataset_id", "number", "name", "title", "text"), rows)


def add_image(connection: sa.Connection, image: Image) -> None:
    row = (image.sha256, image.read_bytes())
    insert_rows(connection, images, ("sha256", "data"), [row], keep_existing=True)


def add_questions(
    connection: sa.Connection,
    dataset_id: int,
    records: Iterable[tuple[QuestionRecord, str | None, str]],
) -> None:
    """Each record comes with its image's hash and its statistical unit."""
    rows = [
        (
            *(dataset_id, record.id, record.text, record.image, image, unit),
            *(to_json(record.labels.answers), to_json(record.labels.gold_passage_ids)),
            *(record.labels.entity, record.labels.question_type),
            *(to_json(record.labels.answer_range), record.retrieval_instruction),
        )
        for record, image, unit in records
    ]
    columns = (
        *("dataset_id", "name", "text", "image_name", "image", "unit", "answers", "gold"),
        *("entity", "question_type", "answer_range", "retrieval_instruction"),
    )
    insert_rows(connection, questions, columns, rows)


def question_rows(
    connection: sa.Connection, dataset_id: int, ids: Iterable[int] | None = None
) -> Sequence[Row]:
    query = sa.select(questions).order_by(questions.c.id)
    if ids is None:
        return connection.execute(query.where(questions.c.dataset_id == dataset_id)).all()
    return connection.execute(query.where(among(connection, questions.c.id, ids))).all()


def labels_of(row: Row) -> Labels:
    answer_range = tuple(row.answer_range) if row.answer_range else None
    return Labels(tuple(row.answers), tuple(row.gold), row.entity, row.question_type, answer_range)


def question_of(database: Database, row: Row, with_labels: bool) -> Question:
    sha256 = row.image
    image = Image(sha256, lambda: database.read(image_bytes, sha256)) if sha256 else None
    labels = labels_of(row) if with_labels else None
    return Question(row.name, row.text, image, row.retrieval_instruction, labels)


def image_bytes(connection: sa.Connection, sha256: str) -> bytes:
    query = sa.select(images.c.data).where(images.c.sha256 == sha256)
    return bytes(connection.execute(query).scalar_one())


def passages_named(
    connection: sa.Connection, dataset_id: int, names: Iterable[str]
) -> dict[str, Passage]:
    query = _PASSAGES.where(
        passages.c.dataset_id == dataset_id, among(connection, passages.c.name, names)
    )
    return {row[0]: Passage(*row) for row in connection.execute(query).all()}


def corpus(
    connection: sa.Connection, dataset_id: int, numbers: range | None = None
) -> list[Passage]:
    query = _PASSAGES.where(passages.c.dataset_id == dataset_id).order_by(passages.c.number)
    if numbers is not None:
        query = query.where(passages.c.number.between(numbers.start, numbers.stop - 1))
    return [Passage(*row) for row in connection.execute(query)]


def passage_names(connection: sa.Connection, dataset_id: int) -> set[str]:
    query = sa.select(passages.c.name).where(passages.c.dataset_id == dataset_id)
    return set(connection.scalars(query))


def remove(connection: sa.Connection, name: str) -> None:
    serialise(connection)
    dataset = named(connection, name)
    users = connection.scalars(
        sa.select(experiments.c.name).where(experiments.c.dataset_id == dataset.id)
    ).all()
    if users:
        raise TrackerError(
            f"dataset {name!r} is used by {', '.join(users)}. "
            "Remove those first, with `remove experiment NAME`."
        )
    connection.execute(sa.delete(passages).where(passages.c.dataset_id == dataset.id))
    connection.execute(sa.delete(datasets).where(datasets.c.id == dataset.id))
    drop_unused_images(connection)


def drop_unused_images(connection: sa.Connection) -> None:
    connection.execute(
        sa.delete(images).where(~sa.exists().where(questions.c.image == images.c.sha256))
    )
