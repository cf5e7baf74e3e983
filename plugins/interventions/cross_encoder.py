"""Reranking by a model that reads question and passage together."""

from collections.abc import Sequence

import tracker
from tracker import Passage, Question
from tracker_plugins.retrievers.checkpoint import HasCheckpoint
from tracker_plugins.retrievers.queries import Query, query_text


class CrossEncoder(HasCheckpoint, tracker.Reranker):
    """Rerank with a text cross-encoder. It cannot see the image."""

    def __init__(
        self,
        model: str = "cross-encoder/ms-marco-MiniLM-L6-v2",
        revision: str | None = None,
        query: Query = "question",
    ) -> None:
        self.query = query
        self.uses_labels = query == "question+entity"
        self._use(model, revision)

    def load(self) -> None:
        from tracker_plugins.retrievers.text_encoder import PairScorer

        self._scorer = PairScorer(self._checkpoint)

    def rerank(self, question: Question, passages: Sequence[Passage]) -> Sequence[Passage]:
        texts = list(dict.fromkeys(passage.titled_text for passage in passages))
        scores = self._scorer.scores(query_text(question, self.query), texts)
        score_of = dict(zip(texts, scores, strict=True))
        return sorted(passages, key=lambda passage: -score_of[passage.titled_text])
