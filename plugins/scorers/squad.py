"""The SQuAD normalisation, which the InfoSeek and lost-in-the-middle scorers both use."""

import string
from collections.abc import Callable
from functools import lru_cache

ARTICLES = r"\b(?:a|an|the)\b"
_DELETE_PUNCTUATION = str.maketrans("", "", string.punctuation)


def normaliser(replace_articles: Callable[[str, str], str]) -> Callable[[str], str]:
    """Takes the `sub` of `ARTICLES`, since `re` and `regex` disagree on where a word ends."""

    @lru_cache(maxsize=1 << 16)
    def normalise(text: str) -> str:
        return " ".join(replace_articles(" ", text.lower().translate(_DELETE_PUNCTUATION)).split())

    return normalise
