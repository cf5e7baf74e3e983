"""Comparing an answer with a text, word by word."""

import re
import unicodedata

_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese: each sign counts as a word
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0981-\u0dff\u0e31-\u0e4e])"  # with vowel signs
# A number keeps its sign, point and thousands commas, so that 29.4 is neither 294 nor 29.
_NUMBER = r"(?:(?<![\w.\-])-)?(?:\d+(?:,\d{3}(?!\d))*(?:\.\d+)*|(?<![\w.])\.\d+)"
_WORD = re.compile(rf"[a-z]+\b|{_NUMBER}{_LETTER}*|{_LETTER}+|[{_UNSPACED}]")
_LATIN_ACCENTS = re.compile(r"[\u0300-\u036f]")


def words(text: str) -> list[str]:
    """Words and numbers, without case, accents or punctuation."""
    if not text.isascii():
        text = _LATIN_ACCENTS.sub("", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", text).replace("\u2212", "-")
    return [word.replace(",", "") for word in _WORD.findall(text.casefold())]


def spaced_words(text: str) -> str:
    """The words with a space around each, so that `in` between two results matches whole words."""
    return f" {' '.join(words(text))} "


def contains_words(text: str, phrase: str) -> bool:
    """Whether the phrase occurs in the text as whole words. One without words never does."""
    needle = spaced_words(phrase)
    return not needle.isspace() and needle in spaced_words(text)
