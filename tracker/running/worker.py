"""The worker loop: claim a job, do it, give it back in the state that fits."""

import gc
import logging
import signal
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from tracker.errors import PluginError, TrackerError, Unavailable, describe
from tracker.kinds import JobKind, Reader
from tracker.running import stopping
from tracker.running.bars import JobBar
from tracker.running.calls import Calls
from tracker.running.lease import MAX_ATTEMPTS, MAX_DEATHS, Failed, Heartbeat, Lease, Postponed
from tracker.running.ranking import Ranker
from tracker.running.reading import Reading
from tracker.running.toolbox import Toolbox
from tracker.store import experiments, queue
from tracker.store.database import DatabaseError
from tracker.text import storable

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from tracker.api import Tracker

log = logging.getLogger(__name__)

LEASE_SECONDS = 45.0
_LONGEST_POLL = 1.0
_JOBS_BETWEEN_STATISTICS = 50


class Terminated(BaseException):
    """SIGTERM, raised so that it unwinds as Ctrl-C does."""


@dataclass
class Worked:
    done: int = 0
    failed: int = 0
    unavailable: list[str] = field(default_factory=list)
    """Why some jobs were left in the queue for another machine."""

    @property
    def ok(self) -> bool:
        return not self.failed and not self.unavailable


class Worker:
    def __init__(self, tracker: "Tracker", scope: queue.Scope, lease_seconds: float) -> None:
        self.tracker, self.database, self.scope = tracker, tracker.database, scope
        self.toolbox = Toolbox(tracker.registry)
        self.heartbeat = Heartbeat(self.database, lease_seconds)
        self.bar = JobBar(self.database)
        self.host = socket.gethostname()
        self.worked = Worked()
        # One model at a time: a GPU rarely holds two.
        self.calls: Calls | None = None
        self.reading: Reading | None = None
        self.ranker: Ranker | None = None

    def work(self, watch: bool) -> Worked:
        self.database.create()
        self._refuse_shared_sqlite()
        pause = 0.0
        with self.database.patience(True), self.heartbeat.beating(), sigterm_raises(), self.bar:
            while True:
                if job := self._claim():
                    self._attempt(job)
                    pause = 0.0
                    if self.worked.done % _JOBS_BETWEEN_STATISTICS == 1:
                        self.database.refresh_statistics()
                elif watch or self.database.read(queue.worth_waiting, self.scope):
                    self.reading = None
                    pause = min(pause + 0.05, _LONGEST_POLL)
                    time.sleep(pause)
                else:
                    self.database.refresh_statistics()
                    return self.worked

    def _claim(self) -> queue.Job | None:
        loaded = self.calls.reader.spec if self.calls else None
        lease = self.heartbeat.lease_seconds
        return self.database.write(
            queue.claim, self.scope, loaded, uuid.uuid4().hex, self.host, lease
        )

    def _attempt(self, job: queue.Job) -> None:
        self.heartbeat.job = job
        try:
            self._end(job, **self._outcome(job))
        except BaseException:
            # Ctrl-C, SIGTERM or a full disk. If this fails too, the lease runs out instead.
            with suppress(DatabaseError), self.database.patience(False):
                self.database.write(queue.end, job, "queued")
            raise
        finally:
            self.heartbeat.job = None

    def _outcome(self, job: queue.Job) -> dict[str, Any]:
        try:
            self._do(job)
        except (queue.LeaseLost, Postponed):
            return {"state": "queued", "delay": 0.5}
        except DatabaseError:
            raise
        except Unavailable as error:
            log.warning("Left in the queue: %s", error)
            self.worked.unavailable.append(str(error))
            self.scope = replace(self.scope, cannot=self.scope.cannot | {job.needs})
            self.calls = self.reading = self.ranker = None
            return {"state": "queued", "error": storable(f"on {self.host}: {error}")}
        except Failed as failure:
            return self._after_failure(job, failure.cause, failure.retry)
        except Exception as error:
            log.debug("Job %d failed", job.id, exc_info=True)
            return self._after_failure(job, describe(error), not isinstance(error, PluginError))
        self.worked.done += 1
        return {"state": "done", "progress": job.size, "error": None}

    def _after_failure(self, job: queue.Job, cause: str | None, retry: bool) -> dict[str, Any]:
        values = {"attempts": job.attempts + 1, "error": cause and storable(cause)}
        if retry and job.attempts + 1 < MAX_ATTEMPTS:
            return values | {
                "state": "queued",
                "delay": self.heartbeat.lease_seconds / 20 * 4**job.attempts,
            }
        self.worked.failed += 1
        return values | {"state": "failed"}

    def _end(self, job: queue.Job, **values: Any) -> None:
        reading = self.reading if job.kind == "read" else None

        def end(connection: "Connection") -> None:
            queue.end(connection, job, **values)
            if reading and reading.run.experiment.stopping != "fixed":
                stopping.settle(connection, reading.run.row.id)

        self.database.write(end)

    def _do(self, job: queue.Job) -> None:
        lease = Lease(self.database, job, on_save=lambda: self.bar.show(self.scope, job.kind))
        if job.run_id is not None:
            reading = self._reading(job.run_id)
            lease.on_save()
            reading.read(lease)
        elif job.deaths >= MAX_DEATHS:
            raise Failed(f"its worker died {job.deaths} times", retry=False)
        elif job.kind in ("index", "rank"):
            ranker = self._ranker(job.payload["ranking"])
            lease.on_save()
            (ranker.index if job.kind == "index" else ranker.rank)(lease)
        else:
            self._run_plugin_job(lease)

    def _run_plugin_job(self, lease: Lease) -> None:
        job = lease.job
        self._unload()
        self.bar.close()
        built = self.toolbox.build(JobKind, job.kind, job.payload["key"], job.payload["options"])
        plugin, started = self.toolbox.loaded(built), time.perf_counter()
        try:
            plugin.run(self.tracker)
        finally:  # an attempt that is cut short is paid for too
            seconds = time.perf_counter() - started
            with suppress(DatabaseError, queue.LeaseLost), self.database.patience(False):
                lease.save(lambda _: None, 0, queue.Spent(seconds, seconds * plugin.gpus))

    def _reading(self, run_id: int) -> Reading:
        if self.reading is None or self.reading.run.row.id != run_id:
            self.reading = None
            run = self.database.read(experiments.load_run, run_id)
            if self.calls is None or self.calls.reader.key != run.row.key:
                self._unload()
                reader = self.toolbox.build(Reader, run.row.reader, run.row.key)
                self.calls = Calls(self.database, self.toolbox, reader)
            self.reading = Reading(self.database, self.toolbox, run, self.calls)
        return self.reading

    def _ranker(self, ranking_id: int) -> Ranker:
        if self.ranker is None or self.ranker.ranking.id != ranking_id:
            self._unload()
            self.ranker = Ranker(self.database, self.toolbox, ranking_id)
        return self.ranker

    def _unload(self) -> None:
        if self.calls or self.ranker:
            self.calls = self.reading = self.ranker = None
            gc.collect()

    def _refuse_shared_sqlite(self) -> None:
        if self.database.is_sqlite and (hosts := self.database.read(queue.other_hosts, self.host)):
            raise TrackerError(f"a worker on {hosts[0]} is using this file. {ONE_MACHINE}")


ONE_MACHINE = (
    "SQLite serves one machine only: its locks do not hold over a network file system, and the "
    "file can be corrupted. Move to Postgres with `copy-database postgresql://...`."
)


@contextmanager
def sigterm_raises() -> Iterator[None]:
    def terminate(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the hand-back
        raise Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
