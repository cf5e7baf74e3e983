"""What a text retriever searches for."""

from typing import Literal

import tracker

Query = Literal["question", "question+entity"]


def query_text(question: tracker.Question, query: Query) -> str:
    """The question, and for the oracle its entity where it has one."""
    if query == "question+entity" and question.labels and question.labels.entity:
        return f"{question.text} {question.labels.entity}"
    return question.text
