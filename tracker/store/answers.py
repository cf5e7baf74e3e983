"""Reader calls, predictions and scores: what a read job looks up and saves."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tracker.errors import TrackerError
from tracker.model import Answer
from tracker.store.dialects import among, insert_rows, to_json
from tracker.store.schema import (
    Row,
    calls,
    candidates,
    cells,
    experiments,
    outcomes,
    predictions,
    questions,
    runs,
    samples,
    scores,
    scorings,
)


class Call(NamedTuple):
    answer: Answer
    seconds: float


class PredictionRow(NamedTuple):
    id: int
    cell_id: int
    question_id: int
    gold_retrieved: int
    gold_slot: int | None
    prompt_tokens: int | None
    completion_tokens: int | None
    finish_reason: str
    seconds: float
    text: str
    passages: str | None
    prompt: str | None


class ScoreRow(NamedTuple):
    scoring_id: int
    cell_id: int
    question_id: int
    correct: int | None
    bucket: str | None
    source_slots: str | None


class Outcome(NamedTuple):
    question_id: int
    state: str
    reason: str | None = None
    predictions: Sequence[PredictionRow] = ()
    scores: Sequence[ScoreRow] = ()


_QUESTIONS = (
    sa.select(questions, samples.c.turn, candidates.c.passages.label("ranked"), outcomes.c.state)
    .select_from(samples)
    .join(questions, questions.c.id == samples.c.question_id)
    .outerjoin(
        candidates,
        (candidates.c.question_id == samples.c.question_id)
        & (candidates.c.ranking_id == sa.bindparam("ranking")),
    )
    .outerjoin(
        outcomes,
        (outcomes.c.question_id == samples.c.question_id)
        & (outcomes.c.run_id == sa.bindparam("run")),
    )
    .where(samples.c.experiment_id == sa.bindparam("experiment"))
    .where(samples.c.turn >= sa.bindparam("start"), samples.c.turn < sa.bindparam("stop"))
    .order_by(samples.c.turn)
)


def questions_at(
    connection: sa.Connection, experiment: Row, run_id: int, turns: range
) -> Sequence[Row]:
    """Each with its `turn`, its `ranked` passage ids, and its `state` in the run so far."""
    values = {"experiment": experiment.id, "ranking": experiment.ranking_id, "run": run_id}
    return connection.execute(_QUESTIONS, values | {"start": turns.start, "stop": turns.stop}).all()


def existing_predictions(connection: sa.Connection, ids: Iterable[int]) -> set[int]:
    query = sa.select(predictions.c.id).where(among(connection, predictions.c.id, ids))
    return set(connection.scalars(query))


def stored_calls(connection: sa.Connection, keys: Iterable[str]) -> dict[str, Call]:
    found = {}
    for row in connection.execute(sa.select(calls).where(among(connection, calls.c.key, keys))):
        key, text, prompt_tokens, completion_tokens, finish, logprob, weights, seconds = row
        attention = None if weights is None else tuple(map(tuple, weights))
        answer = Answer(text, prompt_tokens, completion_tokens, finish, logprob, attention, key)
        found[key] = Call(answer, seconds)
    return found


def add_calls(connection: sa.Connection, new: Mapping[str, Call]) -> None:
    rows = [
        (
            *(key, answer.text, answer.prompt_tokens, answer.completion_tokens),
            *(answer.finish_reason, answer.logprob, to_json(answer.attention), seconds),
        )
        for key, (answer, seconds) in sorted(new.items())  # one lock order for all workers
    ]
    insert_rows(connection, calls, calls.c.keys(), rows, keep_existing=True)


def add_outcomes(connection: sa.Connection, run_id: int, finished: Sequence[Outcome]) -> None:
    rows = [(run_id, each.question_id, each.state, each.reason) for each in finished]
    insert_rows(connection, outcomes, outcomes.c.keys(), rows)
    made = [row for each in finished for row in each.predictions]
    insert_rows(connection, predictions, PredictionRow._fields, made)
    add_scores(connection, [row for each in finished for row in each.scores])


def add_scores(connection: sa.Connection, rows: Sequence[ScoreRow]) -> None:
    insert_rows(connection, scores, ScoreRow._fields, rows)


def withdraw(connection: sa.Connection, cell_ids: Sequence[int], question_id: int) -> None:
    """Take a question that was read in part, and then excluded, out of the cells it had reached."""
    for table in (scores, predictions):
        own = among(connection, table.c.cell_id, cell_ids) & (table.c.question_id == question_id)
        connection.execute(sa.delete(table).where(own))


def prediction_rows(connection: sa.Connection, ids: Iterable[int]) -> Sequence[Row]:
    query = sa.select(predictions).where(among(connection, predictions.c.id, ids))
    return connection.execute(query.order_by(predictions.c.id)).all()


def prediction_in_full(
    connection: sa.Connection, prediction_id: int
) -> tuple[Row, dict[str, int | None]]:
    """With its cell, experiment and question, and each scorer's verdict."""
    query = (
        sa.select(predictions, runs.c.reader, experiments.c.design, experiments.c.dataset_id)
        .add_columns(*cells.c["arm", "k", "seed", "placement", "position"])
        .add_columns(*questions.c["image", "image_name", "answers"])
        .add_columns(experiments.c.name.label("experiment"), runs.c.experiment_id)
        .add_columns(questions.c.name.label("question_name"), questions.c.text.label("question"))
        .select_from(predictions.join(cells).join(runs).join(experiments))
        .join(questions, questions.c.id == predictions.c.question_id)
    )
    row = connection.execute(query.where(predictions.c.id == prediction_id)).first()
    if row is None:
        raise TrackerError(f"there is no prediction {prediction_id}: v_predictions lists the ids")
    verdicts = (
        sa.select(scorings.c.scorer, scores.c.correct)
        .join(scores)
        .where(scorings.c.experiment_id == row.experiment_id, scores.c.cell_id == row.cell_id)
        .where(scores.c.question_id == row.question_id)
    )
    return row, {each.scorer: each.correct for each in connection.execute(verdicts)}


def prediction_ids(
    connection: sa.Connection, /, experiment: Row, question: str | None, **cell: Any
) -> Sequence[int]:
    """Of one question, by default the first that was answered, in the cells that match."""
    query = (
        sa.select(predictions.c.id, predictions.c.question_id)
        .select_from(predictions.join(cells).join(runs))
        .where(runs.c.experiment_id == experiment.id)
        .where(*(cells.c[key] == value for key, value in cell.items() if value is not None))
        .order_by(predictions.c.id)
    )
    if question is None:
        first = connection.execute(query.limit(1)).first()
        question_id = first.question_id if first else None
    else:
        named = sa.select(questions.c.id).filter_by(dataset_id=experiment.dataset_id, name=question)
        question_id = connection.scalar(named)
    return connection.scalars(query.where(predictions.c.question_id == question_id)).all()
