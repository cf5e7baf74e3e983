"""What a user asks of an experiment: the options of `enqueue`, of a study entry and of Python."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_args

from tracker.errors import TrackerError
from tracker.files import read_ids, read_text
from tracker.options import unknown
from tracker.protocol.cells import check_grid
from tracker.protocol.contexts import Distractors
from tracker.protocol.templates import TEMPLATES, Template
from tracker.text import check_name


@dataclass(frozen=True)
class Request:
    reader: Sequence[str]
    k: Sequence[int]
    slots: Sequence[str] = ()
    dataset: str | None = None
    retriever: str | None = None
    depth: int | None = None
    intervention: Sequence[str] = ()
    template: str = "question-first"
    scorer: str | None = None
    distractors: Distractors = "answer-free"
    seeds: Sequence[int] = (0,)
    limit: int | None = None
    sample_seed: int = 0
    questions: Mapping[str, str] | None = None
    """Each id, and where it was listed."""
    control: str | None = None
    until_decided: bool = False
    margin: float = 10.0
    priority: int | None = None
    name: str | None = None

    @classmethod
    def of(cls, **options: Any) -> "Request":
        """A list may be one value, and `questions` a file with an id a line."""
        known = [each.name for each in fields(cls)]
        for key in options.keys() - known:
            raise unknown("experiment option", key, known)
        given = {key: value for key, value in options.items() if value is not None}
        for key in ("reader", "k"):
            if given.get(key, ()) in ((), []):
                raise TrackerError(f"an experiment needs {key}")
        for key in given.keys() & {"reader", "intervention"}:
            given[key] = _distinct(given[key])
        for key in given.keys() & {"k", "seeds", "slots"}:
            values = given[key].split(",") if isinstance(given[key], str) else given[key]
            given[key] = _distinct([str(each).strip().lower() for each in _distinct(values)])
        for key in given.keys() & {"k", "seeds"}:
            if not given[key] or not all(v.isdecimal() and len(v) < 10 for v in given[key]):
                raise TrackerError(f"{key} must be whole numbers from 0, such as 1,3,5")
            given[key] = tuple(sorted(set(map(int, given[key]))))
        if isinstance(given.get("questions"), str | Path):
            given["questions"] = read_ids(given["questions"])
        elif "questions" in given:
            given["questions"] = dict.fromkeys(given["questions"], "the list of questions")
        return cls(**given)

    def __post_init__(self) -> None:
        check_grid(self.k, self.slots or ("first",))
        if self.name is not None:
            check_name("experiment", self.name)
        if self.distractors not in get_args(Distractors):
            raise unknown("distractors rule", self.distractors, get_args(Distractors))
        for key in ("limit", "depth"):
            value = getattr(self, key)
            if value is not None and (not isinstance(value, int) or value < 1):
                raise TrackerError(f"{key} must be a whole number from 1")
        if self.depth is not None and self.depth < max(self.k):
            raise TrackerError(f"depth {self.depth} is too small for k = {max(self.k)}")
        if not isinstance(self.margin, int | float) or not 1 <= self.margin < 100:
            raise TrackerError("margin is in points, from 1 to 99: write 10 for ten points")


def load_template(name: str) -> Template:
    """A built-in name, a TOML file of `Template` fields, or a text file that is the layout."""
    if name in TEMPLATES:
        return TEMPLATES[name]
    path = Path(name)
    if not path.is_file():
        raise unknown("template or file", name, TEMPLATES)
    text = read_text(path)
    try:
        values = tomllib.loads(text) if path.suffix == ".toml" else {"layout": text.rstrip("\n")}
        known = [each.name for each in fields(Template)]
        for key, value in values.items():
            if key not in known:
                raise unknown("key", key, known)
            if not isinstance(value, str):
                raise TrackerError(f"{key} must be text")
        return Template(**values)
    except (TrackerError, tomllib.TOMLDecodeError) as error:
        raise TrackerError(f"{name}: {error}") from error


def _distinct(values: Any) -> tuple[Any, ...]:
    return tuple(dict.fromkeys([values] if isinstance(values, str | int | float) else values))
