"""A package of plugins. The entry point in pyproject.toml is all that the tracker needs."""

from collections.abc import Iterable, Sequence

import tracker


def overlap(one: str, other: str) -> int:
    return len(set(tracker.words(one)) & set(tracker.words(other)))


class QuotingReader(tracker.Reader):
    """Quotes the passage that shares most words with the question; the earliest, on a tie."""

    def __init__(self, length: int = 200) -> None:
        self.length = length

    def read(self, prompts: Sequence[tracker.Prompt]) -> list[tracker.Answer]:
        return [tracker.Answer(self.quote(prompt)[: self.length]) for prompt in prompts]

    def quote(self, prompt: tracker.Prompt) -> str:
        texts = [passage.text for passage in prompt.passages]
        return max(texts, key=lambda text: overlap(text, prompt.question), default="")


class OverlapRetriever(tracker.Retriever):
    """Ranks passages by the words that they share with the question."""

    def index(self, passages: Sequence[tracker.Passage], encoded: Iterable[bytes]) -> None:
        self.passages = passages

    def search(self, questions: Sequence[tracker.Question], depth: int) -> list[list[str]]:
        return [self.rank(question.text)[:depth] for question in questions]

    def rank(self, query: str) -> list[str]:
        scored = sorted((-overlap(each.text, query), each.id) for each in self.passages)
        return [passage_id for _, passage_id in scored]


class SubstringScorer(tracker.Scorer):
    """Right when an accepted answer occurs in the prediction, letter for letter."""

    def score(self, prediction: str, labels: tracker.Labels) -> bool:
        return any(answer in prediction for answer in labels.answers)


@tracker.hookimpl
def register_readers(register: tracker.Register) -> None:
    register("quoting", QuotingReader)


@tracker.hookimpl
def register_retrievers(register: tracker.Register) -> None:
    register("overlap", OverlapRetriever)


@tracker.hookimpl
def register_scorers(register: tracker.Register) -> None:
    register("substring", SubstringScorer)
