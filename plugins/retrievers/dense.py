"""One vector per text, searched exactly."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import tracker
from tracker_plugins.retrievers.checkpoint import HasCheckpoint
from tracker_plugins.retrievers.ordering import Ordering
from tracker_plugins.retrievers.queries import Query, query_text

if TYPE_CHECKING:
    from numpy.typing import NDArray

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_STORED_AS = "<f4"
_ROUNDING = 1e-4


class DenseRetriever(HasCheckpoint, tracker.Retriever):
    """A text encoder on an exact index. Blind to the image; query=question+entity is an oracle."""

    def __init__(
        self,
        model: str = DEFAULT_ENCODER,
        revision: str | None = None,
        query: Query = "question",
        pooling: Literal["mean", "cls", "max", "last"] | None = None,
        similarity: Literal["cosine", "dot"] | None = None,
        query_prefix: str | None = None,
        passage_prefix: str | None = None,
    ) -> None:
        self.query, self._query_prefix = query, query_prefix
        self.uses_labels = query == "question+entity"
        self._use(model, revision)
        self._source = {"model": model, "revision": revision}
        self._encoding = {
            "pooling": pooling,
            "similarity": similarity,
            "passage_prefix": passage_prefix,
        }

    def encoding_options(self) -> Mapping[str, Any]:
        return {**self._source, **self._encoding}

    def load(self) -> None:
        from tracker_plugins.retrievers.text_encoder import TextEncoder

        self._encoder = TextEncoder(
            self._checkpoint, query_prefix=self._query_prefix, **self._encoding
        )

    def encode(self, passages: Sequence[tracker.Passage]) -> bytes:
        vectors = self._encoder.passages([passage.titled_text for passage in passages])
        return vectors.astype(_STORED_AS).tobytes()

    def index(self, passages: Sequence[tracker.Passage], encoded: Iterable[bytes]) -> None:
        import faiss
        import numpy as np

        self._index = faiss.IndexFlatIP(self._encoder.width)
        for shard in encoded:
            self._index.add(np.frombuffer(shard, _STORED_AS).reshape(-1, self._encoder.width))
        self._ordering = Ordering(passages)

    def search(self, questions: Sequence[tracker.Question], depth: int) -> list[list[str]]:
        queries = self._encoder.queries(
            [query_text(question, self.query) for question in questions]
        )
        contenders = self._contenders(queries, min(depth, self._index.ntotal))
        return [self._ranking(*pair, depth) for pair in zip(queries, contenders, strict=True)]

    def _contenders(self, queries: NDArray[Any], depth: int) -> NDArray[Any]:
        """Rows down to the cut-off and all that tie with it, of which faiss would keep any few."""
        count = 2 * depth
        while True:
            scores, rows = self._index.search(queries, min(count, self._index.ntotal))
            cutoff = scores[:, depth - 1]
            tied = cutoff - scores[:, -1] <= _ROUNDING * (1 + abs(cutoff))
            if count >= self._index.ntotal or not tied.any():
                return rows
            count *= 4

    def _ranking(self, query: NDArray[Any], rows: NDArray[Any], depth: int) -> list[str]:
        # Row by row, since a matrix product may round equal rows differently.
        def score(distinct: NDArray[Any]) -> Any:
            return (self._index.reconstruct_batch(distinct) * query).sum(axis=1)

        return self._ordering.rescored(rows, score, depth)
