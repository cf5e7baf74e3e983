"""A prompt: typed parts, and the one way in which they become chat messages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from tracker.images import Image
from tracker.model import Passage

PartKind = Literal["instruction", "image", "question", "passage", "text"]
Reading = Literal["plain", "independent", "attention"]


class Part(NamedTuple):
    """One piece of a prompt. Kind `text` is the template's own wording between the others."""

    kind: PartKind
    text: str = ""
    image: Image | None = None
    passage: Passage | None = None


class Message(NamedTuple):
    role: Literal["system", "user"]
    content: tuple[str | Image, ...]


class PassageStyle(NamedTuple):
    titled: str = "[{number}] {title}: {text}"
    untitled: str = "[{number}] {text}"
    separator: str = "\n---\n"


@dataclass(frozen=True)
class Prompt:
    parts: tuple[Part, ...]
    style: PassageStyle = PassageStyle()  # noqa: RUF009 - immutable
    reading: Reading = "plain"
    """Any way of reading but `plain` needs the reader ability of the same name.

    `independent`: each passage sees only what precedes all passages, and itself; all start at one
    position, and what follows starts after the longest and sees them all.
    `attention`: nothing is generated. The answer's `attention` is what each passage token gets
    from the tokens after the last passage: their mean, summed over layers and heads.
    """

    @property
    def passages(self) -> list[Passage]:
        return list(self._passages)

    @cached_property
    def _passages(self) -> list[Passage]:
        return [part.passage for part in self.parts if part.passage is not None]

    @property
    def question(self) -> str:
        return "".join(part.text for part in self.parts if part.kind == "question")

    def reordered(self, passages: Sequence[Passage]) -> Prompt:
        """The same prompt with these passages in the places of its own, numbered afresh."""
        if len(passages) != len(self.passages):
            raise ValueError(f"{len(passages)} passages for {len(self.passages)} places")
        incoming = iter(passages)
        parts = (
            Part("passage", passage=next(incoming)) if part.passage else part for part in self.parts
        )
        return replace(self, parts=tuple(parts))

    def rendered(self) -> list[Part]:
        """The parts, each passage with its final `text`: label, title, text and separator."""
        titled, untitled, separator = self.style
        # Independent passages must read the same in every place: no number, always a separator.
        alike = self.reading == "independent"
        count, number = len(self._passages), 0
        parts = []
        for part in self.parts:
            if (passage := part.passage) is not None:
                number += 1
                text = (titled if passage.title else untitled).format(
                    number="*" if alike else number, title=passage.title, text=passage.text
                )
                if alike or number < count:
                    text += separator
                part = Part("passage", text, None, passage)
            parts.append(part)
        return parts

    def messages(self) -> list[Message]:
        """The instruction as system message, and all else in order as one user message."""
        instruction = ""
        content: list[str | Image] = []
        for part in self.rendered():
            if part.kind == "instruction":
                instruction += part.text
            elif part.image is not None:
                content.append(part.image)
            elif content and isinstance(content[-1], str):
                content[-1] += part.text
            elif part.text:
                content.append(part.text)
        user = Message("user", tuple(content))
        return [Message("system", (instruction,)), user] if instruction else [user]
