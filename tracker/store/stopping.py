"""What `--until-decided` looks at, and how it stops and reopens a run."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tracker.protocol.cells import Cell
from tracker.store.dialects import among
from tracker.store.experiments import Run, run_ids
from tracker.store.schema import (
    cells,
    experiments,
    jobs,
    outcomes,
    questions,
    runs,
    samples,
    scores,
)


class Turn(NamedTuple):
    question_id: int
    unit: str
    state: str | None


class Evidence(NamedTuple):
    turns: Sequence[Turn]
    """Every planned question, in running order."""
    scores: dict[Cell, dict[int, int | None]]
    """By cell and question id."""
    readers: int


def lock(connection: sa.Connection, run_id: int) -> None:
    connection.execute(sa.select(runs.c.id).filter_by(id=run_id).with_for_update(key_share=True))


def evidence(connection: sa.Connection, run: Run, scoring_id: int) -> Evidence:
    own = (outcomes.c.question_id == samples.c.question_id) & (outcomes.c.run_id == run.row.id)
    planned = (
        sa.select(samples.c.question_id, questions.c.unit, outcomes.c.state)
        .select_from(samples.join(questions).outerjoin(outcomes, own))
        .where(samples.c.experiment_id == run.experiment.id)
        .order_by(samples.c.turn)
    )
    # Outcomes first: a question that they call done has its scores by the next statement.
    turns = [Turn(*row) for row in connection.execute(planned)]
    by_id: dict[int, dict[int, int | None]] = {row.id: {} for row in run.cells.values()}
    scored = sa.select(scores.c.cell_id, scores.c.question_id, scores.c.correct).where(
        scores.c.scoring_id == scoring_id, among(connection, scores.c.cell_id, by_id)
    )
    for cell_id, question_id, correct in connection.execute(scored):
        by_id[cell_id][question_id] = correct
    by_cell = {cell: by_id[row.id] for cell, row in run.cells.items()}
    return Evidence(turns, by_cell, len(run_ids(connection, run.experiment.id)))


def steer(connection: sa.Connection, run: Run, seen: Evidence, needed: Collection[Cell]) -> None:
    """Stop the cells that are not needed, and queue exactly what the needed ones lack."""
    for cell, row in run.cells.items():
        if row.stopped != (stopped := cell not in needed):
            connection.execute(sa.update(cells).filter_by(id=row.id).values(stopped=stopped))
    own = sa.update(jobs).filter_by(run_id=run.row.id)
    if not needed:
        connection.execute(own.filter_by(state="queued").values(state="skipped"))
        return
    connection.execute(own.filter_by(state="skipped").values(state="queued"))
    lacking = {
        number
        for number, (question_id, _, state) in enumerate(seen.turns)
        if state == "done" and any(question_id not in seen.scores[cell] for cell in needed)
    }
    if not lacking:
        return
    resting = sa.select(jobs).filter_by(run_id=run.row.id).where(jobs.c.state != "running")
    for job in connection.execute(resting.with_for_update()).all():
        start = job.payload["start"]
        ids = [seen.turns[turn].question_id for turn in lacking & {*range(start, start + job.size)}]
        if ids and job.state != "cancelled":
            undone = sa.delete(outcomes).filter_by(run_id=run.row.id)
            connection.execute(undone.where(outcomes.c.question_id.in_(ids)))
            again = {"state": "queued", "progress": max(0, job.progress - len(ids))}
            connection.execute(own.filter_by(id=job.id).values(again))


def mark_continued(connection: sa.Connection, experiment_id: int) -> None:
    connection.execute(
        sa.update(experiments).filter_by(id=experiment_id).values(stopping="continued")
    )
