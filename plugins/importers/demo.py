"""The built-in dataset: drawn flags, with model-written questions and passages."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracker import (
    ImageRecord,
    Importer,
    Labels,
    Note,
    PassageRecord,
    QuestionRecord,
    RankingRecord,
    Record,
)
from tracker_plugins.importers.demo_flags import draw_flag

Country = dict[str, Any]


class Demo(Importer):
    """The built-in demo: 36 model-written questions on 18 flags, with a constructed ranking."""

    def recognises(self, source: str) -> bool:
        # A folder of the user's own that is called demo is written ./demo.
        return source == "demo"

    def read(self, source: str) -> Iterator[Record]:
        import tomllib

        content = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
        countries = content["countries"]
        for country in countries:
            name = country["name"]
            where, image = f"demo, {name}", f"{name.lower()}.png"
            yield ImageRecord(image, draw_flag(country["size"], country["shapes"]))
            for topic, text in country["passages"].items():
                yield PassageRecord(_id(country, topic), text, name, where)
            for kind, answers in country["answers"].items():
                asked = content["questions"][kind]
                question_id = f"q-{_id(country, kind)}"
                labels = Labels(tuple(answers), (_id(country, asked["topic"]),), name, "String")
                yield QuestionRecord(question_id, asked["text"], labels, where, image)
                ranked = _ranking(question_id, country, asked["topic"], countries)
                yield RankingRecord(question_id, ranked, where)
        yield Note(
            "The demo's text is model-written, its flags are drawn and its ranking is constructed. "
            "It shows the tool at work, and is no benchmark."
        )


def _id(country: Country, topic: str) -> str:
    return f"{country['name'].lower()}-{topic}"


def _ranking(
    question_id: str, shown: Country, asked_topic: str, countries: list[Country]
) -> tuple[str, ...]:
    """What a fallible retriever might return: the right topic and similar colours come first."""
    noise = random.Random(question_id)
    scores = {}
    for country in countries:
        ours, theirs = set(shown["colours"]), set(country["colours"])
        likeness = len(ours & theirs) / len(ours | theirs)
        for topic in country["passages"]:
            scores[_id(country, topic)] = (topic == asked_topic) + likeness + noise.random() / 2
    return tuple(sorted(scores, key=scores.__getitem__, reverse=True))
