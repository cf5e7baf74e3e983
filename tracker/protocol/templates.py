"""Templates: the wording and layout that turn a question and passages into a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import Formatter

from tracker.errors import TrackerError
from tracker.model import Passage, Question
from tracker.prompt import Part, PassageStyle, Prompt

_STYLE = PassageStyle()


@dataclass(frozen=True)
class Template:
    layout: str = "{image}{question}\n\n{passages}"
    instruction: str = (
        "Answer the question using the image and the context. Give only the answer, in a few words."
    )
    heading: str = "Context:\n"
    passage: str = _STYLE.titled
    untitled_passage: str = _STYLE.untitled
    separator: str = _STYLE.separator

    def __post_init__(self) -> None:
        if sorted(_fields("layout", self.layout)) != ["image", "passages", "question"]:
            raise TrackerError("layout must hold {image}, {question} and {passages}, once each")
        for key in ("passage", "untitled_passage"):
            fields = set(_fields(key, getattr(self, key)))
            if "text" not in fields or not fields <= {"number", "title", "text"}:
                raise TrackerError(f"{key} must hold {{text}}, and may hold {{number}}, {{title}}")

    def prompt(self, question: Question, passages: Sequence[Passage]) -> Prompt:
        parts = [Part("instruction", self.instruction)] if self.instruction else []
        before = None
        for wording, field, _, _ in Formatter().parse(self.layout):
            sets_off_nothing = not passages and "passages" in (before, field) and wording.isspace()
            if wording and not sets_off_nothing:
                parts.append(Part("text", wording))
            before = field
            if field == "question":
                parts.append(Part("question", question.text))
            elif field == "image" and question.image is not None:
                parts.append(Part("image", image=question.image))
            elif field == "passages" and passages:
                parts.append(Part("text", self.heading))
                parts += [Part("passage", "", None, passage) for passage in passages]
        style = PassageStyle(self.passage, self.untitled_passage, self.separator)
        return Prompt(tuple(parts), style)


def _fields(key: str, pattern: str) -> list[str]:
    try:
        return [
            field + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
            for _, field, spec, conversion in Formatter().parse(pattern)
            if field is not None
        ]
    except ValueError as error:
        raise TrackerError(f"{key}: {error}; write a literal brace twice") from error


TEMPLATES = {
    "question-first": Template(),
    "question-last": Template(layout="{image}{passages}\n\n{question}"),
}
