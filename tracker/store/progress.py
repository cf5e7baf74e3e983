"""How far the work has come, what it cost, and what failed."""

from collections import defaultdict
from dataclasses import dataclass, field

import sqlalchemy as sa

from tracker.store.queue import UNFINISHED, UNFINISHED_STATES, Scope
from tracker.store.schema import experiments, jobs, outcomes, questions, runs

_CAUSES_SHOWN = 10


@dataclass
class Status:
    """One reader in one experiment, or one kind of other job."""

    experiment: str | None
    work: str
    total: int = 0
    done: int = 0
    left: int = 0
    excluded: int = 0
    failed: int = 0
    calls: int = 0
    tokens: int = 0
    seconds: float = 0.0
    gpu_seconds: float = 0.0
    jobs: dict[str, int] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    @property
    def nothing_left(self) -> bool:
        return self.excluded == self.total

    @property
    def state(self) -> str:
        if self.nothing_left:
            return "failed"
        order = ("running", "queued", "cancelled", "failed")
        return next((state for state in order if state in self.jobs), "done")

    @property
    def is_unfinished(self) -> bool:
        return self.state in UNFINISHED_STATES

    @property
    def seconds_left(self) -> float | None:
        """At the pace so far, with the workers that are on it now."""
        if not self.left or not self.done:
            return None if self.left else 0.0
        return self.left * self.seconds / self.done / self.jobs.get("running", 1)


def statuses(connection: sa.Connection, experiment_id: int | None = None) -> list[Status]:
    spent = ("calls", "tokens", "seconds", "gpu_seconds")
    group = (experiments.c.name, jobs.c.run_id, jobs.c.reader, jobs.c.kind, jobs.c.state)
    query = (
        sa.select(*group, sa.func.count().label("jobs"))
        .add_columns(*(sa.func.sum(jobs.c[n]).label(n) for n in ("size", "progress", *spent)))
        .select_from(jobs.outerjoin(experiments))
        .group_by(*group)
        .order_by(sa.func.min(jobs.c.id))
    )
    own = sa.true() if experiment_id is None else jobs.c.experiment_id == experiment_id
    found: dict[tuple[str | None, str], Status] = {}
    by_run: dict[int, Status] = {}
    for row in connection.execute(query.where(own)):
        key = (row.name, row.reader or row.kind)
        status = found.setdefault(key, Status(*key))
        status.jobs[row.state] = row.jobs
        status.total += row.size
        status.done += row.progress
        status.left += row.size - row.progress if row.state in UNFINISHED_STATES else 0
        status.calls += int(row.calls)
        status.tokens += int(row.tokens)
        status.seconds += row.seconds
        status.gpu_seconds += row.gpu_seconds
        if row.run_id is not None:
            by_run[row.run_id] = status
    _add_outcomes(connection, by_run)
    errors = (
        sa.select(experiments.c.name, jobs.c.reader, jobs.c.kind, jobs.c.error)
        .select_from(jobs.outerjoin(experiments))
        .where(own, jobs.c.error.is_not(None), jobs.c.state != "done")
    )
    for row in connection.execute(errors.distinct().order_by(jobs.c.error)):
        found[row.name, row.reader or row.kind].errors.append(row.error)
    for status in found.values():
        del status.errors[_CAUSES_SHOWN:]
    return list(found.values())


def _add_outcomes(connection: sa.Connection, by_run: dict[int, Status]) -> None:
    query = (
        sa.select(outcomes, questions.c.name)
        .join(questions, questions.c.id == outcomes.c.question_id)
        .where(outcomes.c.reason.is_not(None), outcomes.c.run_id.in_(by_run))
        .order_by(questions.c.id)
    )
    causes = defaultdict(list)
    for row in connection.execute(query):
        if row.state == "excluded":
            status = by_run[row.run_id]
            status.excluded += 1
            if status.nothing_left:
                status.errors.append(
                    f"every question is excluded, such as {row.name}: {row.reason}"
                )
        else:
            by_run[row.run_id].failed += 1
            causes[row.run_id, row.reason].append(row.name)
    for (run_id, reason), names in causes.items():
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        by_run[run_id].errors.append(f"question {names[0]}{others}: {reason}")


def tally(connection: sa.Connection, scope: Scope, kind: str) -> tuple[int, int]:
    """Units of work done and in all, for a progress bar."""
    size = sa.case((UNFINISHED, jobs.c.size), else_=jobs.c.progress)
    query = sa.select(sa.func.sum(jobs.c.progress), sa.func.sum(size))
    done, total = connection.execute(query.where(jobs.c.kind == kind, scope.condition())).one()
    return int(done or 0), int(total or 0)


def readers(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(runs.c.reader).distinct()))
