"""Maximal marginal relevance."""

from collections.abc import Sequence
from functools import lru_cache

import tracker
from tracker import Passage, Question
from tracker_plugins.retrievers.checkpoint import HasCheckpoint
from tracker_plugins.retrievers.dense import DEFAULT_ENCODER


class Mmr(HasCheckpoint, tracker.Reranker):
    """Trade the retriever's order against redundancy; lambda=1 keeps its order."""

    def __init__(
        self, lambda_: float = 0.5, model: str = DEFAULT_ENCODER, revision: str | None = None
    ) -> None:
        if not 0 <= lambda_ <= 1:
            raise tracker.TrackerError(f"lambda must lie between 0 and 1, not {lambda_}")
        self.lambda_ = lambda_
        self._use(model, revision)

    def load(self) -> None:
        from tracker_plugins.retrievers.text_encoder import TextEncoder

        encoder = TextEncoder(self._checkpoint, similarity="cosine")
        # One text at a time, so that a vector never depends on what it was batched with.
        self._vector = lru_cache(1 << 15)(lambda text: encoder.passages([text])[0])

    def rerank(self, question: Question, passages: Sequence[Passage]) -> Sequence[Passage]:
        import numpy as np

        if len(passages) < 3:
            return passages
        vectors = np.stack([self._vector(passage.titled_text) for passage in passages])
        similarity = vectors @ vectors.T
        # Rankings carry no scores, and a text encoder cannot redo what a visual retriever saw.
        relevance = np.linspace(1, 0, len(passages))
        chosen = [0]
        while len(chosen) < len(passages):
            redundancy = similarity[chosen].max(axis=0)
            worth = self.lambda_ * relevance - (1 - self.lambda_) * redundancy
            worth[chosen] = -np.inf
            chosen.append(int(worth.argmax()))
        return [passages[place] for place in chosen]
