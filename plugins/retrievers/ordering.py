"""From scores to a ranking in which ties break by passage id, at the cut-off too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import tracker

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Ordering:
    def __init__(self, passages: Sequence[tracker.Passage]) -> None:
        import numpy as np

        self._passages = passages
        self._ids = [passage.id for passage in passages]
        self._place_by_id = np.argsort(sorted(range(len(self._ids)), key=self._ids.__getitem__))

    def best(self, scores: NDArray[Any], depth: int, rows: NDArray[Any] | None = None) -> list[str]:
        """The ids of the best passages. `scores` covers these `rows`, else the whole corpus."""
        import numpy as np

        if not np.isfinite(scores).all():
            raise tracker.TrackerError("the retriever's model gave scores that are not numbers")
        rows = np.arange(len(scores)) if rows is None else rows
        if depth < len(scores):
            contending = scores >= np.partition(scores, -depth)[-depth]
            scores, rows = scores[contending], rows[contending]
        order = np.lexsort((self._place_by_id[rows], -scores))
        return [self._ids[row] for row in rows[order[:depth]]]

    def rescored(
        self, rows: NDArray[Any], score: Callable[[NDArray[Any]], NDArray[Any]], depth: int
    ) -> list[str]:
        """The best of these rows by `score`. Copies of a passage share one score, and so tie."""
        import numpy as np

        distinct, places = np.unique(self._first_copies[rows], return_inverse=True)
        return self.best(score(distinct)[places], depth, rows)

    @cached_property
    def _first_copies(self) -> NDArray[Any]:
        # Copies encoded in different batches get vectors that differ by rounding.
        import numpy as np

        first: dict[tuple[str, str], int] = {}
        keys = ((passage.title, passage.text) for passage in self._passages)
        return np.array([first.setdefault(key, row) for row, key in enumerate(keys)])
