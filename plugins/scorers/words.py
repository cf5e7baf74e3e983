"""The plain format's scorer."""

import re
from functools import lru_cache

import tracker

_PASSAGE_LABEL = re.compile(r"\[\d{1,3}(?:, \d{1,3})*\]")
_SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_NUMBER = r"[-\u2212]?(?:\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|\.\d+)"
_QUANTITY = re.compile(
    rf"(?<![\w.])({_NUMBER})"
    rf"(?:\s*(?:[-\u2013\u2014]|to|or|and)\s*({_NUMBER}))?"
    rf"(?:\s*({'|'.join(_SCALES)}))?"
)

# A reader gives one question the same few answers in cell after cell.
_contains_words = lru_cache(maxsize=1 << 16)(tracker.contains_words)


class WordsScorer(tracker.Scorer):
    """An accepted answer appears as whole words, or the first number lies in answer_range."""

    def score(self, prediction: str, labels: tracker.Labels) -> bool:
        prediction = without_citations(prediction)
        if any(_contains_words(prediction, answer) for answer in labels.answers):
            return True
        return labels.answer_range is not None and _lies_within(prediction, labels.answer_range)


def without_citations(prediction: str) -> str:
    """A passage's label, as in "see [3]", follows its slot, and must not pass for the answer 3."""
    return _PASSAGE_LABEL.sub(" ", prediction)


def _lies_within(prediction: str, answer_range: tuple[float, float]) -> bool:
    quantity = _QUANTITY.search(prediction.lower())
    if quantity is None:
        return False
    *ends, scale = quantity.groups()
    values = [float(end.replace(",", "").replace("\u2212", "-")) for end in ends if end]
    low, high = sorted(answer_range)
    # The range of "how many million" is in millions, so "1.2 million" counts under either reading.
    return any(
        all(low <= value * factor <= high for value in values)
        for factor in (1.0, _SCALES.get(scale, 1.0))
    )
