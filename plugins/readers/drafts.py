"""Guess how an answer goes on. A guess changes how many passes it takes, never its tokens."""

from collections.abc import Iterable

_LONGEST_MATCH = 8


def spell(tokens: Iterable[int]) -> str:
    """One character a token, so that `str.find` does the searching."""
    return "".join(map(chr, tokens))


def draft(answer: str, prompt: str, siblings: Iterable[str], limit: int) -> list[int]:
    """Up to `limit` tokens: a sibling answer that is further on, or text that `answer` quotes."""
    ahead = max((other for other in siblings if other.startswith(answer)), key=len, default="")
    guess = ahead[len(answer) :] or _quoted(answer, prompt)
    return list(map(ord, guess[:limit]))


def _quoted(answer: str, prompt: str) -> str:
    for length in range(min(len(answer), _LONGEST_MATCH), 0, -1):
        for source in (answer, prompt):
            found = source.find(answer[-length:], 0, len(source) - 1)
            if found >= 0:
                # The longer a quotation has run, the likelier it is to go on.
                return source[found + length : found + 3 * length - 1]
    return ""
