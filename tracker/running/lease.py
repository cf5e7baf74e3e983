"""A worker's hold on a job: kept alive from a thread, and checked at every save."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from tracker.store import queue
from tracker.store.database import Database, DatabaseError

if TYPE_CHECKING:
    from sqlalchemy import Connection

MAX_ATTEMPTS = 3
MAX_DEATHS = 8


class Postponed(Exception):
    """Another worker is reading the same question. Its answers will be there in a moment."""


class Failed(Exception):
    def __init__(self, cause: str | None, retry: bool) -> None:
        self.cause, self.retry = cause, retry


class Lease:
    def __init__(self, database: Database, job: queue.Job, on_save: Callable[[], None]) -> None:
        self.database, self.job, self.on_save = database, job, on_save

    def save(
        self, write: Callable[["Connection"], None], progress: int, spent: queue.Spent
    ) -> None:
        """Write exactly once, and only while the job is still ours; else raise `LeaseLost`."""

        def guarded(connection: "Connection") -> None:
            if queue.record(connection, self.job, progress, spent):
                write(connection)

        self.database.write(guarded)
        self.job = self.job._replace(saves=self.job.saves + 1)
        self.on_save()


class Heartbeat:
    def __init__(self, database: Database, lease_seconds: float) -> None:
        self.database, self.lease_seconds = database, lease_seconds
        self.job: queue.Job | None = None

    @contextmanager
    def beating(self) -> Iterator[None]:
        stop = threading.Event()
        threading.Thread(target=self._beat, args=(stop,), daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _beat(self, stop: threading.Event) -> None:
        while not stop.wait(self.lease_seconds / 5):
            if job := self.job:
                with suppress(DatabaseError):  # the worker meets it too, and reports it
                    self.database.write(queue.renew, job, self.lease_seconds)
