"""What a report reads. Scores leave the database as one packed string a cell, not as rows."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tracker.options import unknown
from tracker.store import experiments as stored
from tracker.store.dialects import among
from tracker.store.schema import (
    Row,
    candidates,
    datasets,
    environments,
    experiments,
    outcomes,
    predictions,
    questions,
    rankings,
    runs,
    samples,
    scores,
)

BUCKETS = ("distractor", "gold", "refused", "nowhere")
GRADES = (*BUCKETS, "wrong", "right", "unscored")
"""What became of a prediction. `wrong` is a wrong answer that has no bucket."""
PACKING = 1024
"""A packed item is a question's id times this, plus a smaller number."""


class Usage(NamedTuple):
    """Of one cell. The token count is a mean, and the rest are totals."""

    predictions: int
    prompt_tokens: float | None
    seconds: float
    cut: int


def freeze(connection: sa.Connection) -> None:
    """Let every later statement see the same moment, as SQLite's do, while workers write."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")


def chosen(connection: sa.Connection, names: Sequence[str]) -> list[Row]:
    """Each name is an experiment, or a study of `NAME/...`. Without names, the newest."""
    if not names:
        return [stored.named(connection, None)]
    every = stored.listed(connection)
    found: dict[int, Row] = {}
    for name in names:
        matches = [each for each in every if each.name == name] or [
            each for each in every if each.name.startswith(name.removesuffix("/") + "/")
        ]
        if not matches:
            raise unknown("experiment", name, (each.name for each in every))
        found |= {each.id: each for each in matches}
    return list(found.values())


def dataset_and_ranking(connection: sa.Connection, experiment: Row) -> tuple[Row, Row]:
    return (
        connection.execute(sa.select(datasets).filter_by(id=experiment.dataset_id)).one(),
        connection.execute(sa.select(rankings).filter_by(id=experiment.ranking_id)).one(),
    )


def sample(connection: sa.Connection, experiment: Row) -> Sequence[list[Any]]:
    """Lists of id, name, unit, turn and gold's rank (0: not retrieved, -1: not ranked yet)."""
    ranked = (candidates.c.question_id == samples.c.question_id) & (
        candidates.c.ranking_id == experiment.ranking_id
    )
    rank = sa.case(
        (candidates.c.question_id.is_(None), -1),
        (candidates.c.gold_rank <= experiment.design["depth"], candidates.c.gold_rank),
        else_=0,
    )
    listed = sa.func.json_group_array if connection.dialect.name == "sqlite" else sa.func.json_agg
    columns = samples.c.question_id, questions.c.name, questions.c.unit, samples.c.turn, rank
    query = (
        sa.select(*(listed(column, type_=sa.JSON) for column in columns))
        .select_from(samples.join(questions).outerjoin(candidates, ranked))
        .where(samples.c.experiment_id == experiment.id)
    )
    return tuple(connection.execute(query).one())


def _packed(question_id: sa.Column[Any], small: Any) -> Any:
    item = sa.cast(question_id, sa.BigInteger) * PACKING + small
    return sa.func.aggregate_strings(sa.cast(item, sa.Text), " ")


def grades(connection: sa.Connection, scoring_id: int, cell: Row) -> str:
    """Packed: each scored question with its place in `GRADES`."""
    grade = sa.case(
        (scores.c.correct == 1, GRADES.index("right")),
        (scores.c.correct.is_(None), GRADES.index("unscored")),
        *((scores.c.bucket == name, GRADES.index(name)) for name in BUCKETS),
        else_=GRADES.index("wrong"),
    )
    query = sa.select(_packed(scores.c.question_id, grade))
    own = query.where(scores.c.scoring_id == scoring_id, scores.c.cell_id == cell.id)
    return connection.scalar(own) or ""


def _in_cell(experiment: Row, cell: Row) -> Any:
    """By the range of ids, which reads the table in its own order."""
    first = cell.first_prediction
    return predictions.c.id.between(first, first + experiment.size - 1)


def gold_slots(connection: sa.Connection, experiment: Row, cell: Row) -> str:
    """Packed: each question whose prompt holds gold, with gold's slot."""
    query = sa.select(_packed(predictions.c.question_id, predictions.c.gold_slot))
    return connection.scalar(query.where(_in_cell(experiment, cell))) or ""


def usage(connection: sa.Connection, experiment: Row, cells: Collection[Row]) -> dict[int, Usage]:
    """By cell id. SQLite keeps a cell's rows together, while Postgres has them as they arrived."""
    query = sa.select(
        sa.func.count(),
        sa.cast(sa.func.avg(predictions.c.prompt_tokens), sa.Double),
        sa.func.coalesce(sa.func.sum(predictions.c.seconds), 0.0),
        sa.func.count().filter(predictions.c.finish_reason == "length"),
    )
    if connection.dialect.name == "sqlite":
        own = {cell.id: query.where(_in_cell(experiment, cell)) for cell in cells}
        return {key: Usage(*connection.execute(each).one()) for key, each in own.items()}
    found = {cell.id: Usage(0, None, 0.0, 0) for cell in cells}
    by_cell = query.add_columns(predictions.c.cell_id).group_by(predictions.c.cell_id)
    rows = connection.execute(by_cell.where(among(connection, predictions.c.cell_id, found)))
    return found | {row.cell_id: Usage._make(row[:-1]) for row in rows}


def outcome_counts(connection: sa.Connection, run_id: int) -> Sequence[Row]:
    """State, reason and the number of questions, the commonest first."""
    keys = outcomes.c.state, outcomes.c.reason
    query = sa.select(*keys, sa.func.count().label("questions")).filter_by(run_id=run_id)
    rows = connection.execute(query.group_by(*keys)).all()
    return sorted(rows, key=lambda row: (row.state, -row.questions, row.reason))


def environments_of(connection: sa.Connection, run_id: int) -> list[dict[str, Any]]:
    query = sa.select(environments.c.facts).filter_by(run_id=run_id).order_by(environments.c.key)
    return list(connection.scalars(query))


def copied_answers(connection: sa.Connection, scoring_id: int, cell: Row) -> Sequence[Row]:
    """Question id, source slots and passages of the wrong answers found in a distractor."""
    same = (predictions.c.cell_id == scores.c.cell_id) & (
        predictions.c.question_id == scores.c.question_id
    )
    query = (
        sa.select(scores.c.question_id, scores.c.source_slots, predictions.c.passages)
        .select_from(scores.join(predictions, same))
        .where(scores.c.scoring_id == scoring_id, scores.c.cell_id == cell.id)
    )
    return connection.execute(query.where(scores.c.bucket == "distractor")).all()


def same_questions(connection: sa.Connection, dataset_id: int, other_id: int) -> dict[int, int]:
    """From the ids of one dataset to the other's, where name, text and image are all equal."""
    other = questions.alias()
    query = sa.select(questions.c.id, other.c.id).where(
        questions.c.dataset_id == dataset_id,
        other.c.dataset_id == other_id,
        other.c.name == questions.c.name,
        other.c.text == questions.c.text,
        other.c.image.is_not_distinct_from(questions.c.image),
    )
    return dict(connection.execute(query).all())


def readers_run(connection: sa.Connection) -> Sequence[Row]:
    """Every run, oldest first, with its `experiment` by name."""
    name = experiments.c.name.label("experiment")
    query = sa.select(*runs.c["id", "experiment_id", "reader"], name).join(experiments)
    return connection.execute(query.order_by(runs.c.id)).all()


def prediction(connection: sa.Connection, cell: Row, question_id: int) -> Row:
    query = sa.select(predictions).filter_by(cell_id=cell.id, question_id=question_id)
    return connection.execute(query).one()
