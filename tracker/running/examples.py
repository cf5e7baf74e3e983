"""The protocol's prompts with their labels, for a job that trains on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tracker.errors import Excluded
from tracker.model import Passage, Question
from tracker.prompt import Prompt
from tracker.protocol import contexts
from tracker.protocol.cells import Cell
from tracker.protocol.templates import Template
from tracker.running import prompts
from tracker.store import datasets, rankings
from tracker.store.database import Database
from tracker.store.schema import Row

_QUESTIONS_AT_ONCE = 256


@dataclass(frozen=True)
class Example:
    question: Question
    """With its labels."""
    gold: Passage
    distractors: Sequence[Passage]
    template: Template

    def prompt(self, slot: int) -> Prompt:
        """Exactly the prompt of an experiment's baseline with gold at this slot."""
        cell = Cell("none", len(self.distractors) + 1, 0, str(slot))
        passages = contexts.context(cell, self.question.id, self.gold, (), self.distractors)
        return self.template.prompt(self.question, passages)


def examples(
    database: Database, ranking: Row, rows: Sequence[Row], k: int, depth: int, template: Template
) -> Iterator[Example]:
    """Questions that an experiment would exclude are left out."""
    for start in range(0, len(rows), _QUESTIONS_AT_ONCE):
        batch = rows[start : start + _QUESTIONS_AT_ONCE]
        lists = database.read(rankings.candidates_of, ranking.id, [row.id for row in batch])
        ranked = [(row, lists[row.id][:depth]) for row in batch if row.id in lists]
        names = prompts.passage_names(ranked)
        corpus = database.read(datasets.passages_named, ranking.dataset_id, names)
        for row, ids in ranked:
            try:
                source = prompts.material(database, row, ids, corpus)
            except Excluded:
                continue
            others = contexts.distractors(source.candidates, source.labels, "answer-free", k - 1)
            if len(others) == k - 1:
                yield Example(source.question, source.gold, others, template)
