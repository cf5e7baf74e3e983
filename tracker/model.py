"""Questions, passages and answers as plugins see them."""

from dataclasses import dataclass, field
from functools import cached_property

from tracker.images import Image


@dataclass(frozen=True)
class Passage:
    id: str
    text: str
    title: str = ""

    @cached_property
    def titled_text(self) -> str:
        return f"{self.title}: {self.text}" if self.title else self.text


@dataclass(frozen=True, slots=True)
class Labels:
    """What gives the answer away."""

    answers: tuple[str, ...]
    gold_passage_ids: tuple[str, ...] = ()
    entity: str | None = None
    question_type: str | None = None
    answer_range: tuple[float, float] | None = None


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    text: str
    image: Image | None = None
    retrieval_instruction: str | None = None
    labels: Labels | None = None
    """None, unless the plugin that gets the question sets `uses_labels`."""


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    finish_reason: str = "stop"
    """`stop`, or `length` when the answer was cut at the token limit."""
    logprob: float | None = None
    """Mean log-probability of the answer's tokens, from a reader with the `logprobs` ability."""
    attention: tuple[tuple[float, ...], ...] | None = None
    """For the `attention` reading: for each passage in prompt order, one weight per token."""
    call: str | None = field(default=None, compare=False, repr=False)
    """The hash that the answer is stored under. The host sets it."""


def identities(question: Question) -> set[str]:
    """Its entity, its image and the question itself. Training and test data share none of these."""
    image = question.image.sha256 if question.image else ""
    found = {f"question:{image}:{question.text.casefold()}"}
    if image:
        found.add(f"image:{image}")
    if question.labels and question.labels.entity:
        found.add(f"entity:{question.labels.entity.casefold()}")
    return found
