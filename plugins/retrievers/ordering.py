"""From scores to a ranking in which ties break by passage id, at the cut-off too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import tracker

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Ordering:
    def __init__(self, passages: Sequence[tracker.Passage]) -> None:
        import numpy as np

        self._ids = [passage.id for passage in passages]
        self._place_by_id = np.argsort(sorted(range(len(self._ids)), key=self._ids.__getitem__))

    def __len__(self) -> int:
        return len(self._ids)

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
