"""Ablations that move, replace or drop the image."""

from collections.abc import Sequence

import tracker
from tracker import Part, Question


class ImageLast(tracker.Intervention):
    """Put the image directly after the passages."""

    def compose(self, question: Question, parts: Sequence[Part]) -> Sequence[Part]:
        others = _without_images(parts)
        ends = [place + 1 for place, part in enumerate(others) if part.kind == "passage"]
        if not ends:
            return parts
        images = [part for part in parts if part.kind == "image"]
        return [*others[: ends[-1]], *images, *others[ends[-1] :]]


class TextOnly(tracker.Intervention):
    """The text control: the entity's name takes the image's place."""

    uses_labels = True
    is_control = True

    def compose(self, question: Question, parts: Sequence[Part]) -> Sequence[Part]:
        entity = question.labels.entity if question.labels else None
        if not entity:
            raise tracker.Excluded(
                "text-only needs the question's entity, and it has none; no-image needs none"
            )
        composed: list[Part] = []
        for part in parts:
            if part.kind == "image":
                opens = all(earlier.kind == "instruction" for earlier in composed)
                part = Part("text", ("" if opens else "\n") + f"The image shows: {entity}\n")
            composed.append(part)
        return composed


class NoImage(tracker.Intervention):
    """Drop the image, and put nothing in its place."""

    is_control = True

    def compose(self, question: Question, parts: Sequence[Part]) -> Sequence[Part]:
        return _without_images(parts)


def _without_images(parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if part.kind != "image"]
