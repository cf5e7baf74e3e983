"""Stopping a run's cells as their comparisons are decided, and continuing them."""

from typing import TYPE_CHECKING

from tracker.errors import TrackerError
from tracker.protocol.comparisons import cells_needed
from tracker.store import experiments, stopping

if TYPE_CHECKING:
    from sqlalchemy import Connection


def settle(connection: "Connection", run_id: int) -> None:
    from tracker.analysis.stopping import undecided  # NumPy waits until a run needs it

    stopping.lock(connection, run_id)
    run = experiments.load_run(connection, run_id)
    seen = stopping.evidence(connection, run, run.scorings[0].id)
    needed = set(run.cells)
    if run.experiment.stopping == "until-decided":
        needed = cells_needed(needed, undecided(run, seen))
    stopping.steer(connection, run, seen, needed)


def continue_to_end(connection: "Connection", name: str) -> None:
    experiment = experiments.named(connection, name)
    if experiment.stopping == "fixed":
        raise TrackerError(f"{name!r} was not run --until-decided, so nothing in it was stopped")
    stopping.mark_continued(connection, experiment.id)
    for run_id in experiments.run_ids(connection, experiment.id):
        settle(connection, run_id)
