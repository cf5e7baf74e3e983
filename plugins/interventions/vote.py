"""Permutation voting (arXiv 2310.07712)."""

from collections import defaultdict
from collections.abc import Sequence

import tracker
from tracker import Answer, Prompt
from tracker_plugins.interventions.impartial import confidence, hash_order, read_groups
from tracker_plugins.scorers.words import without_citations

_ARTICLES = ("a", "an", "the")


class Vote(tracker.Intervention):
    """Answer under several orders of the passages, and keep the commonest answer."""

    def __init__(self, orders: int = 5, seed: int = 0) -> None:
        if orders < 2:
            raise tracker.TrackerError("a vote needs orders=2 or more; one order is fixed-order")
        self.orders, self.seed = orders, seed

    def answer(self, prompts: Sequence[Prompt], reader: tracker.StoredReader) -> list[Answer]:
        ballots = read_groups([self._rotations(prompt) for prompt in prompts], reader)
        return [_winner(answers) for answers in ballots]

    def _rotations(self, prompt: Prompt) -> list[Prompt]:
        # Evenly spaced rotations take each passage to every region of the prompt. Seed 0 starts
        # from fixed-order's prompt, which is then read only once for both arms.
        passages = hash_order(prompt.passages, salt=f"{self.seed}:" if self.seed else "")
        starts = sorted({turn * len(passages) // self.orders for turn in range(self.orders)})
        return [prompt.reordered(passages[start:] + passages[:start]) for start in starts]


def _winner(answers: Sequence[Answer]) -> Answer:
    camps: defaultdict[tuple[str, ...], list[Answer]] = defaultdict(list)
    for answer in answers:
        words = tracker.words(without_citations(answer.text))
        camps[tuple([word for word in words if word not in _ARTICLES] or words)].append(answer)
    abstentions = camps.pop((), [])
    camp = max(
        camps.values(),
        key=lambda camp: (len(camp), max(map(confidence, camp))),
        default=abstentions,
    )
    wordings = [answer.text for answer in camp]
    return max(camp, key=lambda answer: (wordings.count(answer.text), confidence(answer)))
