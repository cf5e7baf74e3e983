"""One question's prompts in an experiment's cells, and the record that lets `show` rebuild one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tracker.errors import Excluded
from tracker.images import Image
from tracker.model import Labels, Passage, Question
from tracker.prompt import Part, PassageStyle, Prompt
from tracker.protocol import contexts
from tracker.protocol.cells import Cell
from tracker.protocol.templates import Template
from tracker.running.arms import Arm
from tracker.store import datasets
from tracker.store.database import Database
from tracker.store.schema import Row


class Material(NamedTuple):
    """A question with its labels, and the passages that its prompts draw on."""

    question: Question
    labels: Labels
    gold: Passage
    candidates: list[Passage]


def passage_names(rows: Iterable[tuple[Row, Sequence[str] | None]]) -> set[str]:
    return {name for row, ranked in rows for name in (row.gold[0], *(ranked or ()))}


def material(
    database: Database, row: Row, ranked: Sequence[str] | None, corpus: Mapping[str, Passage]
) -> Material:
    if row.image_name and not row.image:
        raise Excluded(f"its image was missing or unreadable at import: {row.image_name}")
    if ranked is None:
        raise Excluded("it is not in the ranking")
    question = datasets.question_of(database, row, with_labels=True)
    assert question.labels is not None
    gold = corpus[contexts.choose_gold(ranked, question.labels)]
    return Material(question, question.labels, gold, [corpus[name] for name in ranked])


def build(
    source: Material,
    cells: Sequence[Cell],
    arms: Mapping[str, Arm],
    template: Template,
    rule: contexts.Distractors,
) -> dict[Cell, Prompt]:
    question, most = source.question, max((cell.k for cell in cells), default=0)
    pools = {}
    prompts = {}
    for cell in cells:
        arm = arms[cell.arm]
        pool = cell.arm if arm.stages["rerank"] else None
        if pool not in pools:
            candidates = arm.reorder("rerank", question, source.candidates)
            pools[pool] = candidates, contexts.distractors(candidates, source.labels, rule, most)
        passages = contexts.context(cell, question.id, source.gold, *pools[pool])
        passages = arm.reorder("arrange", question, passages)
        prompts[cell] = arm.compose(question, template.prompt(question, passages))
    return prompts


def to_record(prompt: Prompt, stored: Iterable[Passage]) -> dict[str, Any]:
    """The prompt without the text of the passages that the dataset holds."""
    known = set(stored)

    def brief(part: Part) -> list[str]:
        if (passage := part.passage) is None:
            return [part.kind, part.image.sha256 if part.image else part.text]
        return ["passage", passage.id, *(() if passage in known else (passage.text, passage.title))]

    parts = [brief(part) for part in prompt.parts]
    return {"parts": parts, "style": list(prompt.style), "reading": prompt.reading}


def from_record(record: Mapping[str, Any], corpus: Mapping[str, Passage]) -> Prompt:
    def part(kind: Any, value: str, *rest: str) -> Part:
        if kind == "passage":
            return Part(kind, passage=Passage(value, *rest) if rest else corpus[value])
        return Part(kind, image=Image(value, bytes)) if kind == "image" else Part(kind, value)

    parts = tuple(part(*each) for each in record["parts"])
    return Prompt(parts, PassageStyle(*record["style"]), record["reading"])
