"""Scorers that look for the answer's characters anywhere in the prediction."""

from collections.abc import Callable
from functools import cache

import tracker
from tracker_plugins.scorers import squad


class SubspanScorer(tracker.Scorer):
    """Best-subspan exact match on the first line, as in "Lost in the Middle"."""

    def score(self, prediction: str, labels: tracker.Labels) -> bool:
        normalise = _normaliser()
        first_line = normalise(prediction.partition("\n")[0])
        return any(normalise(answer) in first_line for answer in labels.answers)


class ContainmentScorer(tracker.Scorer):
    """A normalised answer is contained in the prediction: the paper's rule for E-VQA."""

    def score(self, prediction: str, labels: tracker.Labels) -> bool:
        normalise = _normaliser()
        predicted = normalise(prediction)
        for answer in labels.answers:
            items = [item for item in map(normalise, answer.split("&&")) if item]
            if items and all(item in predicted for item in items):
                return True
        return False


@cache
def _normaliser() -> Callable[[str], str]:
    import regex

    return squad.normaliser(regex.compile(squad.ARTICLES).sub)
