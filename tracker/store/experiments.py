"""Experiments, their runs and cells."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tracker.errors import TrackerError
from tracker.hashing import digest
from tracker.options import unknown
from tracker.protocol.cells import Cell
from tracker.store.database import serialise
from tracker.store.dialects import Now, among, insert_rows, to_json
from tracker.store.queue import UNFINISHED
from tracker.store.schema import (
    Row,
    cells,
    environments,
    experiments,
    jobs,
    predictions,
    runs,
    samples,
    scorings,
)


class Run(NamedTuple):
    """One reader in one experiment."""

    row: Row
    experiment: Row
    cells: dict[Cell, Row]
    scorings: Sequence[Row]


def listed(connection: sa.Connection) -> Sequence[Row]:
    return connection.execute(sa.select(experiments).order_by(experiments.c.id)).all()


def find(connection: sa.Connection, **equal: Any) -> Row | None:
    query = sa.select(experiments).filter_by(**equal).order_by(experiments.c.id)
    return connection.execute(query).first()


def named(connection: sa.Connection, name: str | None) -> Row:
    """Without a name, the newest."""
    if name is None:
        if not (every := listed(connection)):
            raise TrackerError("there is no experiment yet: start one with `run` or `enqueue`")
        return every[-1]
    if (experiment := find(connection, name=name)) is None:
        raise unknown("experiment", name, connection.scalars(sa.select(experiments.c.name)))
    return experiment


def add(connection: sa.Connection, question_ids: Sequence[int], **values: Any) -> Row:
    statement = sa.insert(experiments).values(size=len(question_ids), created_at=Now(), **values)
    experiment = connection.execute(statement.returning(experiments)).one()
    rows = [(experiment.id, turn, question_id) for turn, question_id in enumerate(question_ids)]
    insert_rows(connection, samples, ("experiment_id", "turn", "question_id"), rows)
    return experiment


def add_run(
    connection: sa.Connection,
    experiment: Row,
    reader: str,
    key: str,
    new_cells: Iterable[Mapping[str, Any]],
) -> int:
    values = {"experiment_id": experiment.id, "reader": reader, "key": key}
    run_id = connection.execute(sa.insert(runs).returning(runs.c.id), values).scalar_one()
    used = sa.select(sa.func.max(cells.c.first_prediction + experiments.c.size))
    first = connection.scalar(used.select_from(cells.join(runs).join(experiments))) or 1
    rows = [
        {**cell, "run_id": run_id, "first_prediction": first + number * experiment.size}
        for number, cell in enumerate(new_cells)
    ]
    connection.execute(sa.insert(cells).values(stopped=False), rows)
    return int(run_id)


def add_scoring(connection: sa.Connection, **values: Any) -> Row:
    return connection.execute(sa.insert(scorings).returning(scorings), values).one()


def scorings_of(connection: sa.Connection, experiment_id: int) -> Sequence[Row]:
    query = sa.select(scorings).where(scorings.c.experiment_id == experiment_id)
    return connection.execute(query.order_by(scorings.c.id)).all()


def run_ids(connection: sa.Connection, experiment_id: int) -> Sequence[int]:
    query = sa.select(runs.c.id).where(runs.c.experiment_id == experiment_id)
    return connection.scalars(query.order_by(runs.c.id)).all()


def load_run(connection: sa.Connection, run_id: int) -> Run:
    row = connection.execute(sa.select(runs).where(runs.c.id == run_id)).one()
    owner = sa.select(experiments).where(experiments.c.id == row.experiment_id)
    own = connection.execute(sa.select(cells).where(cells.c.run_id == run_id).order_by(cells.c.id))
    return Run(
        row,
        connection.execute(owner).one(),
        {Cell(cell.arm, cell.k, cell.seed, cell.placement): cell for cell in own},
        scorings_of(connection, row.experiment_id),
    )


def fix_identity(
    connection: sa.Connection, run_id: int, identity: str, settings: Mapping[str, Any]
) -> Row:
    """The first worker's reader settings stand for the whole run, which is returned."""
    unset = sa.update(runs).where(runs.c.id == run_id, runs.c.identity.is_(None))
    connection.execute(unset.values(identity=identity, settings=dict(settings)))
    return connection.execute(sa.select(runs).where(runs.c.id == run_id)).one()


def add_environment(connection: sa.Connection, run_id: int, facts: Mapping[str, Any]) -> None:
    row = (run_id, digest(facts), to_json(facts))
    insert_rows(connection, environments, ("run_id", "key", "facts"), [row], keep_existing=True)


def answered(connection: sa.Connection, cell_keys: Iterable[str]) -> set[tuple[str, int]]:
    """The questions that have a prediction in a cell of each key, in any experiment."""
    query = sa.select(cells.c.key, predictions.c.question_id).join(predictions)
    rows = connection.execute(query.where(among(connection, cells.c.key, cell_keys)))
    return {(key, question_id) for key, question_id in rows}


def is_active(connection: sa.Connection, experiment_id: int) -> bool:
    live = (jobs.c.experiment_id == experiment_id) & UNFINISHED
    return bool(connection.scalar(sa.select(sa.exists().where(live))))


def remove(connection: sa.Connection, name: str) -> None:
    """Its stored answers stay, so that running it again costs nothing."""
    serialise(connection)
    experiment = named(connection, name)
    if user := find(connection, control_id=experiment.id):
        raise TrackerError(f"{name!r} is the control of {user.name!r}: remove that one first")
    if is_active(connection, experiment.id):
        raise TrackerError(f"{name!r} has jobs left: stop it first with `cancel {name}`")
    connection.execute(sa.delete(experiments).where(experiments.c.id == experiment.id))
