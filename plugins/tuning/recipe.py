"""All that determines an adapter. The defaults are those of a published LoRA study."""

import math
from typing import TYPE_CHECKING, NamedTuple

from tracker import Reader, TrackerError
from tracker_plugins.readers.hf import HFReader

if TYPE_CHECKING:
    from tracker import Tracker


class Recipe(NamedTuple):
    reader: str
    k: int
    template: str = "question-first"
    retriever: str | None = None
    seed: int = 0
    epochs: int = 1
    steps: int | None = None
    accumulation: int = 16
    rank: int = 64
    dropout: float = 0.05
    learning_rate: float = 1e-4
    checkpoint_seconds: int = 300

    def count_examples(self, questions: int) -> int:
        return self.steps * self.accumulation if self.steps else self.epochs * questions

    def count_steps(self, questions: int) -> int:
        return math.ceil(self.count_examples(questions) / self.accumulation)

    def build_reader(self, tracker: "Tracker") -> HFReader:
        reader = tracker.registry.build(Reader, self.reader).plugin
        if not isinstance(reader, HFReader):
            raise TrackerError(f"tune needs a model's weights: {self.reader} is no `hf` reader")
        if reader.adapter:
            raise TrackerError("tune starts from the model itself: drop adapter= from --reader")
        if reader.dtype == "float16":
            raise TrackerError("gradients underflow in float16: use dtype=bfloat16 or float32")
        return reader


class Plan(NamedTuple):
    recipe: Recipe
    training: dict[str, list[str]]
    """Question ids by dataset."""
    held_out: dict[str, list[str]]
    identities: str
    """A hash of the training questions' identities, in case a dataset is imported anew."""
    template_text: str | None
    """The contents of a template file, which may be edited before a worker starts."""
