"""Which passages a question gets in a cell, and in which order."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Literal, TypeVar

from tracker.errors import Excluded
from tracker.hashing import digest_text
from tracker.model import Labels, Passage
from tracker.protocol.cells import Cell
from tracker.text import contains_words

Distractors = Literal["answer-free", "as-retrieved"]
T = TypeVar("T")


def seeded_order(items: Iterable[T], seed: str) -> list[T]:
    """A random order that every machine and Python agrees on, and that any subset keeps."""
    return sorted(items, key=lambda item: digest_text(f"{seed}\n{item}"))


def choose_gold(ranked_ids: Sequence[str], labels: Labels) -> str:
    """The best-ranked gold passage, else the first listed."""
    gold = labels.gold_passage_ids
    return next((each for each in ranked_ids if each in gold), gold[0])


def distractors(
    candidates: Iterable[Passage], labels: Labels, rule: Distractors, most: int
) -> list[Passage]:
    answers = labels.answers if rule == "answer-free" else ()
    allowed = (
        passage
        for passage in candidates
        if passage.id not in labels.gold_passage_ids
        and not any(contains_words(passage.titled_text, answer) for answer in answers)
    )
    return list(islice(allowed, most))


def context(
    cell: Cell,
    question_id: str,
    gold: Passage,
    candidates: Sequence[Passage],
    distractors: Sequence[Passage],
) -> list[Passage]:
    slot = cell.slot
    pool = candidates if cell.placement == "native" else distractors
    needed = cell.k if slot is None else cell.k - 1
    if len(pool) < needed:
        what = "ranked passages" if cell.placement == "native" else "distractors"
        raise Excluded(f"too few {what}: k = {cell.k} needs {needed}, and there are {len(pool)}")
    chosen = list(pool[:needed])
    if cell.seed and cell.placement != "native":
        order = seeded_order(range(needed), f"{cell.seed}\n{question_id}")
        chosen = [chosen[index] for index in order]
    if slot is not None:
        chosen.insert(slot, gold)
    return chosen
