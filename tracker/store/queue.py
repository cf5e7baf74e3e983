"""The job queue: claims under a lease, guarded by a token."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from tracker.store.database import serialise
from tracker.store.dialects import Now, insert_rows
from tracker.store.schema import holds, jobs, outcomes, runs, waits

_FREE = {"token": None, "lease_until": None}
_MINE = sa.and_(jobs.c.id == sa.bindparam("job"), jobs.c.token == sa.bindparam("claim"))
UNFINISHED_STATES = ("queued", "running")
UNFINISHED = jobs.c.state.in_(UNFINISHED_STATES)
_others = jobs.alias("others")
_UNBLOCKED = ~sa.exists().where(
    waits.c.job_id == jobs.c.id, waits.c.on_id == _others.c.id, _others.c.state != "done"
)


class LeaseLost(Exception):
    """The job was cancelled, or given to another worker."""


class Job(NamedTuple):
    id: int
    kind: str
    run_id: int | None
    reader: str | None
    needs: str
    payload: dict[str, Any]
    size: int
    attempts: int
    deaths: int
    saves: int
    token: str


class Spent(NamedTuple):
    seconds: float = 0.0
    gpu_seconds: float = 0.0
    calls: int = 0
    tokens: int = 0


@dataclass(frozen=True)
class Scope:
    """The jobs that a worker will take."""

    experiment_ids: tuple[int, ...] = ()
    readers: tuple[str, ...] = ()
    cannot: frozenset[str] = frozenset()

    def condition(self) -> sa.ColumnElement[bool]:
        conditions: list[sa.ColumnElement[bool]] = []
        if self.experiment_ids:
            # Adding 0 keeps the planner on the index that is already in claim order.
            conditions.append((jobs.c.experiment_id + 0).in_(self.experiment_ids))
        if self.readers:
            presets = (jobs.c.reader.startswith(f"{r}:", autoescape=True) for r in self.readers)
            conditions.append(
                sa.or_(jobs.c.reader.is_(None), jobs.c.reader.in_(self.readers), *presets)
            )
        if self.cannot:
            conditions.append(jobs.c.needs.not_in(self.cannot))
        return sa.and_(sa.true(), *conditions)


def add(connection: sa.Connection, new_jobs: Sequence[dict[str, Any]]) -> list[int]:
    if not new_jobs:
        return []
    statement = sa.insert(jobs).returning(jobs.c.id, sort_by_parameter_order=True)
    return list(connection.scalars(statement, new_jobs))


def add_waits(connection: sa.Connection, pairs: Iterable[tuple[int, int]]) -> None:
    """Each pair is a job and one that must be done before it."""
    insert_rows(connection, waits, ("job_id", "on_id"), sorted(set(pairs)))


def add_once(connection: sa.Connection, job: dict[str, Any], after: Sequence[int]) -> int:
    """The id of the new job, or of an unfinished one with the same `needs`."""
    serialise(connection)
    same = sa.select(jobs.c.id).filter_by(needs=job["needs"])
    if found := connection.scalar(same.where(UNFINISHED)):
        return int(found)
    (job_id,) = add(connection, [job])
    add_waits(connection, ((job_id, each) for each in after))
    return job_id


def unowned(connection: sa.Connection, kind: str, needs: str) -> dict[int, dict[str, Any]]:
    """By id, the payloads of unfinished jobs that belong to no experiment."""
    query = sa.select(jobs.c.id, jobs.c.payload).filter_by(
        kind=kind, needs=needs, experiment_id=None
    )
    return {row.id: row.payload for row in connection.execute(query.where(UNFINISHED))}


@lru_cache(maxsize=16)
def _next_job(scope: Scope, preferring: bool) -> sa.Select[Any]:
    query = sa.select(jobs.c.id, jobs.c.reader, jobs.c.niceness).where(
        jobs.c.state == "queued", jobs.c.not_before <= Now(), _UNBLOCKED, scope.condition()
    )
    if preferring:
        query = query.where(
            jobs.c.reader == sa.bindparam("loaded"), jobs.c.niceness == sa.bindparam("level")
        )
    return query.order_by(jobs.c.niceness, jobs.c.id).limit(1).with_for_update(skip_locked=True)


_EXPIRED = (
    sa.select(jobs.c.id)
    .where(jobs.c.state == "running", jobs.c.lease_until < Now())
    .with_for_update(skip_locked=True)
)
_LEASE_END = Now() + sa.bindparam("lease", type_=sa.Double)
_TAKE = (
    sa.update(jobs)
    .where(jobs.c.id == sa.bindparam("job"))
    .values(state="running", lease_until=_LEASE_END)
    .returning(*(jobs.c[name] for name in Job._fields))
)
_RENEW = sa.update(jobs).where(_MINE).values(lease_until=_LEASE_END)
_RECORD = (
    sa.update(jobs)
    .where(_MINE, jobs.c.saves == sa.bindparam("earlier_saves"))
    .values(
        {name: jobs.c[name] + sa.bindparam(f"more_{name}") for name in Spent._fields}
        | {"saves": jobs.c.saves + 1, "deaths": 0}
    )
)
_END = sa.update(jobs).where(_MINE).values(not_before=_LEASE_END, **_FREE)
_LET_GO = sa.delete(holds).where(holds.c.job_id == sa.bindparam("job"))


def claim(
    connection: sa.Connection, scope: Scope, loaded: str | None, token: str, host: str, lease: float
) -> Job | None:
    """The most urgent job; among equally urgent ones, one for the reader that is loaded."""
    for job_id in connection.scalars(_EXPIRED).all():
        requeue = sa.update(jobs).values(state="queued", deaths=jobs.c.deaths + 1, **_FREE)
        connection.execute(requeue.where(jobs.c.id == job_id))
        connection.execute(_LET_GO, {"job": job_id})
    found = connection.execute(_next_job(scope, False)).first()
    if found is None:
        return None
    if loaded and found.reader != loaded:
        same = {"loaded": loaded, "level": found.niceness}
        found = connection.execute(_next_job(scope, True), same).first() or found
    taken = {"job": found.id, "token": token, "host": host, "lease": lease}
    return Job(*connection.execute(_TAKE, taken).one())


def renew(connection: sa.Connection, job: Job, lease: float) -> None:
    connection.execute(_RENEW, {"job": job.id, "claim": job.token, "lease": lease})


def record(connection: sa.Connection, job: Job, progress: int, spent: Spent) -> bool:
    """Open a save. False if this very save is there already: its commit's reply was lost."""
    mine = {"job": job.id, "claim": job.token}
    values = {f"more_{name}": value for name, value in spent._asdict().items()}
    values |= {"earlier_saves": job.saves, "progress": progress}
    if connection.execute(_RECORD, mine | values).rowcount:
        return True
    if connection.scalar(sa.select(jobs.c.id).where(_MINE), mine) is None:
        raise LeaseLost
    return False


def end(
    connection: sa.Connection, /, job: Job, state: str, delay: float = 0, **values: Any
) -> None:
    """Give up the lease. Does nothing if the job is no longer this worker's."""
    values |= {"job": job.id, "claim": job.token, "state": state, "lease": delay}
    if connection.execute(_END, values).rowcount:
        connection.execute(_LET_GO, {"job": job.id})


def hold(connection: sa.Connection, job: Job, identity: str, question_ids: Sequence[int]) -> bool:
    """Reserve questions for a reader. False if another job is reading one of them right now."""
    mine = sa.select(jobs.c.id).where(_MINE).with_for_update()
    if connection.scalar(mine, {"job": job.id, "claim": job.token}) is None:
        raise LeaseLost
    rows = [(identity, question_id, job.id) for question_id in sorted(question_ids)]
    insert_rows(connection, holds, ("identity", "question_id", "job_id"), rows, keep_existing=True)
    held = sa.select(sa.func.count()).where(holds.c.job_id == job.id)
    return connection.scalar(held) == len(rows)


def worth_waiting(connection: sa.Connection, scope: Scope) -> bool:
    """Whether a job may yet come this worker's way: one is backing off, or another holds it."""
    live = sa.or_(jobs.c.state == "running", sa.and_(jobs.c.state == "queued", _UNBLOCKED))
    return bool(connection.scalar(sa.select(sa.exists().where(live, scope.condition()))))


def other_hosts(connection: sa.Connection, host: str) -> Sequence[str]:
    live = (jobs.c.state == "running", jobs.c.lease_until >= Now(), jobs.c.host != host)
    return connection.scalars(sa.select(jobs.c.host).where(*live).distinct()).all()


def cancel(connection: sa.Connection, experiment_id: int) -> int:
    own = jobs.c.experiment_id == experiment_id
    stop = sa.update(jobs).where(own, UNFINISHED)
    count = connection.execute(stop.values(state="cancelled", **_FREE)).rowcount
    connection.execute(sa.delete(holds).where(holds.c.job_id.in_(sa.select(jobs.c.id).where(own))))
    return count


def retry(connection: sa.Connection, experiment_id: int | None) -> int:
    """Queue failed jobs again; for one named experiment, its cancelled jobs too."""
    chosen, run_ids = jobs.c.state == "failed", sa.select(runs.c.id)
    if experiment_id is not None:
        chosen = (jobs.c.experiment_id == experiment_id) & jobs.c.state.in_(("failed", "cancelled"))
        run_ids = run_ids.where(runs.c.experiment_id == experiment_id)
    failed = (outcomes.c.state == "failed") & outcomes.c.run_id.in_(run_ids)
    connection.execute(sa.delete(outcomes).where(failed))
    fresh = {"state": "queued", "attempts": 0, "deaths": 0, "not_before": 0, "error": None}
    return connection.execute(sa.update(jobs).where(chosen).values(fresh)).rowcount


def set_priority(connection: sa.Connection, experiment_id: int, priority: int) -> None:
    own = sa.update(jobs).where(jobs.c.experiment_id == experiment_id)
    connection.execute(own.values(niceness=-priority))
