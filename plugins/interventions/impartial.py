"""Choices that owe nothing to a passage's slot, and are the same in every process."""

import hashlib
import math
from collections.abc import Iterable, Sequence

import tracker


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def hash_order(passages: Iterable[tracker.Passage], salt: str = "") -> list[tracker.Passage]:
    return sorted(passages, key=lambda passage: (digest(salt + passage.titled_text), passage.id))


def confidence(answer: tracker.Answer) -> tuple[float, bytes]:
    """A tie-break between answers: log-probability where the reader gives it, else a hash."""
    return -math.inf if answer.logprob is None else answer.logprob, digest(answer.text)


def read_groups(
    groups: Sequence[Sequence[tracker.Prompt]], reader: tracker.StoredReader
) -> list[list[tracker.Answer]]:
    """Each group's answers, from one batch.

    Repeats stay in: the host reads a prompt once, and counts it in the cost of each answer.
    """
    answers = iter(reader.read([prompt for group in groups for prompt in group]))
    return [[next(answers) for _ in group] for group in groups]
