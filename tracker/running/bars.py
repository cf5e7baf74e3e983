"""Progress bars on standard error."""

import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from tracker.store import progress
from tracker.store.database import Database
from tracker.store.queue import Scope

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")
_TITLES = {
    "index": ("Indexing", "passages"),
    "rank": ("Ranking", "questions"),
    "read": ("Reading", "questions"),
}


def bar(title: str, unit: str, items: Iterable[T] | None = None, **options: Any) -> "tqdm[Any]":
    """Quick work shows none, and a log file gets a line now and then."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 15
    options |= {"mininterval": interval, "maxinterval": 60, "delay": 2, "smoothing": 0.05}
    return tqdm(items, desc=title, unit=f" {unit}", **options)


class JobBar:
    """The progress of all workers together on one kind of job, as the database has it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.kind, self.next_look = "", 0.0
        self.bar: tqdm[Any] | None = None
        self.scope = Scope()

    def show(self, scope: Scope, kind: str) -> None:
        if kind not in _TITLES:
            return
        if kind == self.kind and time.monotonic() < self.next_look:
            return
        if kind != self.kind:
            self.close()
        self.scope, self.kind = scope, kind
        self._refresh()

    def _refresh(self) -> None:
        done, total = self.database.read(progress.tally, self.scope, self.kind)
        if self.bar is None:
            title, unit = _TITLES[self.kind]
            self.bar = bar(title, unit, initial=done)
        self.bar.total = total
        self.bar.update(done - self.bar.n)
        self.next_look = time.monotonic() + 1

    def close(self, refresh: bool = True) -> None:
        if self.bar is not None:
            if refresh:
                self._refresh()
            self.bar.close()
        self.bar = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, error: object, *_: object) -> None:
        self.close(refresh=error is None)
