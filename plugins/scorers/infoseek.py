"""InfoSeek's official rules, quirks included, so that figures compare with published ones."""

import re

import tracker
from tracker_plugins.scorers import squad

_NUMBER = re.compile(r"[-+]?\.?\d+(?:,\d{3})*\.?\d*(?:[eE][-+]?\d+)?")
_INNER_HYPHEN = re.compile(r"(?<=(\w))-")
_EPSILON = 1e-12

_normalise = squad.normaliser(re.compile(squad.ARTICLES).sub)


class InfoSeekScorer(tracker.Scorer):
    """InfoSeek's official rules: exact match for strings and times, a range for numbers."""

    def score(self, prediction: str, labels: tracker.Labels) -> bool | None:
        if not _is_numerical(labels):
            return _normalise(prediction) in map(_normalise, labels.answers)
        if labels.answer_range is None:
            return None
        try:
            start, end = _predicted_range(prediction)
        except ValueError:  # such as "-.2.5", on which the official code raises
            return None
        low, high = labels.answer_range
        if low <= start <= high and low <= end <= high:
            return True
        return _intersection_over_union(start, end, *sorted((low, high))) >= 0.5 - _EPSILON


def _is_numerical(labels: tracker.Labels) -> bool:
    kind = (labels.question_type or "").lower()
    if kind in ("string", "time", "numerical"):
        return kind == "numerical"
    return labels.answer_range is not None  # M2KR's training rows all have the type "train"


def _predicted_range(prediction: str) -> tuple[float, float]:
    """A single number is a range of no width, which passes only by lying inside the reference."""
    spaced = _INNER_HYPHEN.sub(lambda found: " - " if found[1].isdigit() else "-", prediction)
    numbers = [float(text.replace(",", "").strip(".")) for text in _NUMBER.findall(spaced)][:2]
    return (numbers[0], max(numbers)) if numbers else (0.0, 0.0)


def _intersection_over_union(start: float, end: float, low: float, high: float) -> float:
    overlap = max(0.0, min(end, high) - max(start, low))
    union = (end - start + _EPSILON) + (high - low + _EPSILON) - overlap
    return overlap / union if union else 0.0
