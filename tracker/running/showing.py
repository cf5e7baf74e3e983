"""One prediction, with the exact prompt behind it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tracker.images import Image
from tracker.model import Question
from tracker.prompt import Prompt
from tracker.protocol.templates import Template
from tracker.running.prompts import from_record
from tracker.store import answers, datasets

if TYPE_CHECKING:
    from sqlalchemy import Connection


@dataclass(frozen=True)
class Shown:
    facts: dict[str, Any]
    prompt: Prompt
    answer: str


def show(connection: "Connection", prediction_id: int) -> Shown:
    row, verdicts = answers.prediction_in_full(connection, prediction_id)
    names = [item[0] for item in row.passages]
    corpus = datasets.passages_named(connection, row.dataset_id, names)
    if row.prompt:
        prompt = from_record(row.prompt, corpus)
    else:
        question = Question(row.question_name, row.question, row.image and Image(row.image, bytes))
        prompt = Template(**row.design["template"]).prompt(question, [corpus[n] for n in names])
    facts = {
        "prediction": row.id,
        "experiment": row.experiment,
        "reader": row.reader,
        "cell": f"arm {row.arm}, k {row.k}, slot {row.placement} ({row.position}), seed {row.seed}",
        "question": row.question_name,
        "image": row.image_name,
        "passages": ", ".join(name + (" (gold)" if gold else "") for name, gold, _ in row.passages),
        "reading": prompt.reading,
        "prompt tokens": row.prompt_tokens,
        "finish reason": row.finish_reason,
        "accepted answers": " | ".join(row.answers),
    }
    words = {1: "right", 0: "wrong", None: "no verdict"}
    facts |= {f"scorer {scorer}": words[correct] for scorer, correct in verdicts.items()}
    return Shown(facts, prompt, row.text)
