"""A reader that takes no time, and a made-up dataset of any size for it. Also a plugin file."""

import random
from collections.abc import Iterable, Sequence
from pathlib import Path

import orjson

import tracker


class Instant(tracker.Reader):
    """Quotes the code of the first or the last passage, so that answers are right and wrong."""

    abilities = ("logprobs", "attention", "independent")
    batch_size = 128

    def read(self, prompts: Sequence[tracker.Prompt]) -> list[tracker.Answer]:
        return [
            tracker.Answer(_quote(prompt.passages), 1000, 3, attention=_attention(prompt))
            for prompt in prompts
        ]


def _attention(prompt: tracker.Prompt) -> tuple[tuple[float, ...], ...] | None:
    if prompt.reading != "attention":
        return None
    return tuple((len(passage.text) / 1e6,) * 150 for passage in prompt.passages)


def _quote(passages: Sequence[tracker.Passage]) -> str:
    return passages[-(len(passages[0].text) % 3 == 0)].text.partition(" ")[0] if passages else ""


@tracker.hookimpl
def register_readers(register: tracker.Register) -> None:
    register("instant", Instant)


def write_dataset(folder: Path, questions: int, passages: int) -> Path:
    """Passages of 100 words, entities of 4 questions, and a ranking 50 deep."""
    chance = random.Random(0)
    words = [
        "".join(chance.choices("abcdefghijklmnop", k=chance.randint(2, 9))) for _ in range(9000)
    ]
    texts = [" ".join(chance.choices(words, k=99)) + "." for _ in range(5003)]

    def write(name: str, rows: Iterable[object]) -> None:
        with (folder / f"{name}.jsonl").open("wb") as file:
            file.writelines(orjson.dumps(row) + b"\n" for row in rows)

    folder.mkdir()
    write(
        "passages",
        (
            {"id": f"p{n}", "title": f"Title {n}", "text": f"code{n}x {texts[n % len(texts)]}"}
            for n in chance.sample(range(passages), passages)
        ),
    )
    write(
        "questions",
        (
            {"id": f"q{n}", "question": f"What is code {n}?", "answers": [f"code{n}x"]}
            | {"gold_passage_id": f"p{n}", "entity": f"Entity {n // 4}"}
            for n in range(questions)
        ),
    )
    write(
        "ranking",
        (
            {
                "question_id": f"q{n}",
                "passage_ids": [f"p{p}" for p in chance.sample(range(passages), 50)],
            }
            for n in range(questions)
        ),
    )
    return folder
