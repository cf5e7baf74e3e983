"""An arm: a chain of interventions, each held to its contract."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tracker.errors import PluginError
from tracker.kinds import Intervention, StoredReader
from tracker.model import Answer, Passage, Question
from tracker.prompt import Part, Prompt
from tracker.protocol.cells import BASELINE, DEFAULT_SLOTS
from tracker.registry import Built, overrides

STAGES = ("rerank", "arrange", "compose", "answer")


def chain_of(name: str) -> list[str]:
    return [] if name == BASELINE else re.split(r"\+(?=[A-Za-z_])", name)


class Arm:
    def __init__(self, links: Sequence[Built[Intervention]]) -> None:
        self.links = links
        self.stages = {
            stage: [link for link in links if overrides(link.plugin, Intervention, stage)]
            for stage in STAGES
        }
        for link in links:  # or a misspelt method would pass for an arm without effect
            if not any(link in each for each in self.stages.values()):
                raise PluginError(f"intervention {link.spec} defines none of {', '.join(STAGES)}")

    @property
    def default_slots(self) -> Sequence[str]:
        for link in self.links:
            if link.plugin.slots:
                return link.plugin.slots
        return (*DEFAULT_SLOTS, "native") if self.stages["rerank"] else DEFAULT_SLOTS

    def reorder(self, stage: str, question: Question, passages: list[Passage]) -> list[Passage]:
        """The `rerank` or `arrange` stage."""
        for link in self.stages[stage]:
            result = getattr(link.plugin, stage)(seen_by(link, question), list(passages))
            passages = same_passages(link, stage, passages, result)
        return passages

    def compose(self, question: Question, prompt: Prompt) -> Prompt:
        for link in self.stages["compose"]:
            parts = tuple(link.plugin.compose(seen_by(link, question), list(prompt.parts)) or ())
            if not all(isinstance(part, Part) for part in parts):
                raise PluginError(
                    f"intervention {link.spec}: compose must return tracker.Part items"
                )
            given, prompt = prompt.passages, replace(prompt, parts=parts)
            same_passages(link, "compose", given, prompt.passages)
        return prompt

    def answer(self, prompts: Sequence[Prompt], reader: StoredReader) -> list[Answer]:
        for link in reversed(self.stages["answer"]):
            reader = _Through(link, reader)
        return reader.read(prompts)


@dataclass
class _Through:
    """A reader seen through an intervention, so that answer stages nest."""

    link: Built[Intervention]
    reader: StoredReader

    def read(self, prompts: Sequence[Prompt]) -> list[Answer]:
        answers = list(self.link.plugin.answer(list(prompts), self.reader) or ())
        if len(answers) != len(prompts) or not all(isinstance(a, Answer) for a in answers):
            raise PluginError(
                f"intervention {self.link.spec}: answer must return one tracker.Answer for each "
                f"of the {len(prompts)} prompts"
            )
        return answers


def seen_by(link: Built[Intervention], question: Question) -> Question:
    return question if link.plugin.uses_labels else replace(question, labels=None)


def same_passages(
    link: Built[Intervention], stage: str, given: Sequence[Passage], result: Sequence[Passage]
) -> list[Passage]:
    result = list(result or ())
    if not all(isinstance(each, Passage) for each in result) or Counter(result) != Counter(given):
        raise PluginError(
            f"intervention {link.spec}: {stage} dropped, invented, changed or repeated a passage. "
            "It must return the passages that it was given, in any order."
        )
    return result
