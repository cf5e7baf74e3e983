"""The exact-match stage of Encyclopedic-VQA's official scorer."""

import re
import string
from collections.abc import Iterable
from functools import lru_cache

import tracker

_T5_MARKER = "<extra_id_0> "
_DELETE_PUNCTUATION = str.maketrans("", "", string.punctuation + "\u2018\u2019\u00b4")
_FILLER = re.compile(r"\b(?:the answer is|a|an|the)\b")
_NUMERALS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SYNONYMS = {
    **{word: str(value) for value, word in enumerate(_NUMERALS)},
    "none": "0",
    "true": "yes",
    "entailment": "yes",
    "false": "no",
    "contradiction": "no",
}


class EvqaScorer(tracker.Scorer):
    """Encyclopedic-VQA's exact-match stage. Without BEM, a lower bound on the official score."""

    def score(self, prediction: str, labels: tracker.Labels) -> bool | None:
        references = [_normalise(answer) for answer in labels.answers]
        if not references or not all(references):
            return None
        if (labels.question_type or "").lower() != "multi_answer":
            return _normalise(prediction) in references
        predicted = _items(prediction.replace(" and ", ",").replace(" & ", ",").split(","))
        return any(_half_agree(predicted, _items(answer.split("&&"))) for answer in labels.answers)


@lru_cache(maxsize=1 << 16)
def _normalise(text: str) -> str:
    text = text.lower().replace("\n", " ").replace("\t", " ").strip()
    if text.startswith(_T5_MARKER):
        text = text.replace(_T5_MARKER, "")
    text = _FILLER.sub(" ", text.translate(_DELETE_PUNCTUATION))
    return " ".join(_SYNONYMS.get(word, word) for word in text.split())


def _items(pieces: Iterable[str]) -> set[str]:
    return set(map(_normalise, pieces)) - {""}


def _half_agree(predicted: set[str], accepted: set[str]) -> bool:
    return 0 < len(predicted | accepted) <= 2 * len(predicted & accepted)
