"""Arms that rearrange the k passages by a rule, with no model."""

from collections.abc import Sequence
from typing import Literal

import tracker
from tracker import Passage, Question
from tracker_plugins.interventions.impartial import hash_order


class Shuffle(tracker.Intervention):
    """Gold keeps its slot; the distractors are in rank, reversed or seeded random order."""

    uses_labels = True
    slots = ("last",)

    def __init__(
        self, order: Literal["rank", "reversed", "random"] = "random", seed: int = 0
    ) -> None:
        if seed and order != "random":
            raise tracker.TrackerError(f"a seed has no effect on order={order}; leave it out")
        self.order, self.seed = order, seed

    def arrange(self, question: Question, passages: Sequence[Passage]) -> Sequence[Passage]:
        gold, distractors = _gold_and_others(question, passages)
        if self.order == "reversed":
            distractors.reverse()
        elif self.order == "random":
            distractors = hash_order(distractors, salt=f"{self.seed}:{question.id}:")
        incoming = iter(distractors)
        return [passage if passage in gold else next(incoming) for passage in passages]


class Oracle(tracker.Intervention):
    """A perfect reranker: where gold is in the top k, it moves to the first or last slot."""

    uses_labels = True
    slots = ("native",)

    def __init__(self, to: Literal["first", "last"] = "first") -> None:
        self.to = to

    def arrange(self, question: Question, passages: Sequence[Passage]) -> Sequence[Passage]:
        gold, others = _gold_and_others(question, passages)
        return gold + others if self.to == "first" else others + gold[::-1]


class Reorder(tracker.Intervention):
    """Reorder the top k by rank alone: reversed, or with the best passages at both ends."""

    slots = ("native",)

    def __init__(self, order: Literal["reversed", "ends"] = "ends") -> None:
        self.order = order

    def arrange(self, question: Question, passages: Sequence[Passage]) -> Sequence[Passage]:
        if self.order == "reversed":
            return passages[::-1]
        return [*passages[::2], *reversed(passages[1::2])]


class FixedOrder(tracker.Intervention):
    """The remedies' control: passages in the order of a hash of their text, so the gap is zero."""

    def arrange(self, question: Question, passages: Sequence[Passage]) -> Sequence[Passage]:
        return hash_order(passages)


def _gold_and_others(
    question: Question, passages: Sequence[Passage]
) -> tuple[list[Passage], list[Passage]]:
    gold_ids = question.labels.gold_passage_ids if question.labels else ()
    return (
        [passage for passage in passages if passage.id in gold_ids],
        [passage for passage in passages if passage.id not in gold_ids],
    )
