"""A ranking that knows nothing."""

import random
from collections.abc import Iterable, Sequence

import tracker


class RandomRetriever(tracker.Retriever):
    """Passages drawn at random for each question: distractors that have nothing to do with it."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def index(self, passages: Sequence[tracker.Passage], encoded: Iterable[bytes]) -> None:
        self._ids = sorted(passage.id for passage in passages)

    def search(self, questions: Sequence[tracker.Question], depth: int) -> list[list[str]]:
        return [self._draw(question, min(depth, len(self._ids))) for question in questions]

    def _draw(self, question: tracker.Question, count: int) -> list[str]:
        # One at a time, unlike `sample`, so that a deeper ranking begins with the shallower one.
        generator = random.Random(f"{self.seed}:{question.id}")
        drawn: dict[str, None] = {}
        while len(drawn) < count:
            drawn[self._ids[int(generator.random() * len(self._ids))]] = None
        return list(drawn)
