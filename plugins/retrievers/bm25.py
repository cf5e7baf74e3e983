"""BM25, through bm25s."""

from collections.abc import Iterable, Sequence

import tracker
from tracker_plugins.retrievers.ordering import Ordering
from tracker_plugins.retrievers.queries import Query, query_text


class Bm25Retriever(tracker.Retriever):
    """BM25 over title and text. It cannot see the image; query=question+entity is an oracle."""

    def __init__(self, query: Query = "question", k1: float = 1.5, b: float = 0.75) -> None:
        if not (k1 >= 0 and 0 <= b <= 1):
            raise tracker.TrackerError("k1 must be 0 or more, and b between 0 and 1")
        self.query, self.k1, self.b = query, k1, b
        self.uses_labels = query == "question+entity"

    def index(self, passages: Sequence[tracker.Passage], encoded: Iterable[bytes]) -> None:
        import bm25s

        self._stopwords = frozenset(bm25s.stopwords.STOPWORDS_EN)
        vocabulary = {"": 0}  # stands in for a passage without words, which bm25s cannot index
        documents = [
            [vocabulary.setdefault(term, len(vocabulary)) for term in self._terms(p.titled_text)]
            or [0]
            for p in passages
        ]
        self._bm25 = bm25s.BM25(k1=self.k1, b=self.b)
        self._bm25.index((documents, vocabulary), show_progress=False)
        self._ordering = Ordering(passages)

    def search(self, questions: Sequence[tracker.Question], depth: int) -> list[list[str]]:
        rankings = []
        for question in questions:
            terms = self._terms(query_text(question, self.query))
            scores = self._bm25.get_scores_from_ids(self._bm25.get_tokens_ids(terms))
            rankings.append(self._ordering.best(scores, depth))
        return rankings

    def _terms(self, text: str) -> list[str]:
        return [word for word in tracker.words(text) if word not in self._stopwords]
