"""Comparing an answer with a text, word by word, and making any text storable."""

import re
import unicodedata
from functools import lru_cache

from tracker.errors import TrackerError

_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese: each sign counts as a word
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0981-\u0dff\u0e31-\u0e4e])"  # with vowel signs
# A number keeps its sign, point and thousands commas, so that 29.4 is neither 294 nor 29.
_NUMBER = r"(?:(?<![\w.\-])-)?(?:\d+(?:,\d{3}(?!\d))*(?:\.\d+)*|(?<![\w.])\.\d+)"
_WORD = re.compile(rf"[a-z]+\b|{_NUMBER}{_LETTER}*|{_LETTER}+|[{_UNSPACED}]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_LATIN_ACCENTS = re.compile(r"[\u0300-\u036f]")


def words(text: str) -> list[str]:
    """Words and numbers, without case, accents or punctuation."""
    return [word.replace(",", "") for word in _WORD.findall(_folded(text))]


@lru_cache(maxsize=16384)
def spaced_words(text: str) -> str:
    """The words with a space around each, so that `in` between two results matches whole words."""
    return f" {' '.join(words(text))} "


def contains_words(text: str, phrase: str) -> bool:
    """Whether the phrase occurs in the text as whole words. One without words never does."""
    needle, longest = _needle(phrase)
    # Most texts lack even the letters, and that is far cheaper to see than their words.
    return bool(longest) and longest in _letters(text) and needle in spaced_words(text)


@lru_cache(maxsize=1024)
def _needle(phrase: str) -> tuple[str, str]:
    needle = spaced_words(phrase)
    return needle, max(needle.split(), key=len, default="")


@lru_cache(maxsize=1024)
def _letters(text: str) -> str:
    return _folded(text).replace(",", "")


def _folded(text: str) -> str:
    if not text.isascii():
        text = _LATIN_ACCENTS.sub("", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", text).replace("\u2212", "-")
    return text.casefold()


def storable(text: str) -> str:
    """Postgres holds no NUL and UTF-8 no lone surrogate, so each becomes a visible sign."""
    text = text.replace("\0", "\u2400")
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def check_name(what: str, name: str) -> None:
    if not name.strip() or len(name) > 200 or not name.isprintable():
        raise TrackerError(f"a {what} name must be 1 to 200 printable characters, not {name!r}")
