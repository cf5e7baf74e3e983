"""In-context reranking by the reader's calibrated attention (arXiv 2410.02642)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import tracker
from tracker import Answer, Part, Passage, Prompt
from tracker_plugins.interventions.impartial import confidence, hash_order, read_groups

_REQUEST = "\n\nFind the passage above that answers this question.\nQuestion: "
_CONTENT_FREE_QUERY = "N/A"


class AttentionRerank(tracker.Intervention):
    """Order the passages by the reader's own attention, the best where the reader will use it."""

    needs: tuple[tracker.Ability, ...] = ("attention",)

    def __init__(self, slot: Literal["auto", "first", "last"] = "auto") -> None:
        self.slot = slot

    def answer(self, prompts: Sequence[Prompt], reader: tracker.StoredReader) -> list[Answer]:
        prompts = [prompt.reordered(hash_order(prompt.passages)) for prompt in prompts]
        weighed = read_groups([_scoring_prompts(prompt) for prompt in prompts], reader)
        rankings = [_ranked(*pair) for pair in zip(prompts, weighed, strict=True)]
        placed = [self._placements(*pair) for pair in zip(prompts, rankings, strict=True)]
        return [
            _best_grounded(answers, prompt.question, ranking[:1])
            for prompt, ranking, answers in zip(
                prompts, rankings, read_groups(placed, reader), strict=True
            )
        ]

    def _placements(self, prompt: Prompt, ranking: list[Passage]) -> list[Prompt]:
        orders = {"first": [ranking], "last": [ranking[::-1]], "auto": [ranking, ranking[::-1]]}
        return [prompt.reordered(order) for order in orders[self.slot]]


def _scoring_prompts(prompt: Prompt) -> list[Prompt]:
    """The passages followed by the question, and by a query without content, on one prefix."""
    if len(prompt.passages) < 2:
        return []
    start = next(place for place, part in enumerate(prompt.parts) if part.kind == "passage")
    prefix = (
        *(part for part in prompt.parts[:start] if part.kind != "question"),
        *(part for part in prompt.parts[start:] if part.kind == "image"),
        *(part for part in prompt.parts if part.kind == "passage"),
        Part("text", _REQUEST),
    )
    return [
        replace(prompt, parts=(*prefix, Part("question", query)), reading="attention")
        for query in (prompt.question, _CONTENT_FREE_QUERY)
    ]


def _ranked(prompt: Prompt, weighed: Sequence[Answer]) -> list[Passage]:
    passages = prompt.passages
    if not weighed:
        return passages
    asked, baseline = (answer.attention or () for answer in weighed)
    if len(asked) != len(passages) or list(map(len, asked)) != list(map(len, baseline)):
        raise tracker.PluginError("the reader's attention must hold a weight per passage token")
    scores = list(map(_relevance, asked, baseline))
    return [passages[place] for place in sorted(range(len(passages)), key=lambda p: -scores[p])]


def _relevance(asked: Sequence[float], baseline: Sequence[float]) -> float:
    """The attention that the question adds, less the tokens that calibration overcorrects."""
    gains = [weight - bias for weight, bias in zip(asked, baseline, strict=True)]
    if len(set(gains)) < 2:
        return sum(gains)
    mean = sum(gains) / len(gains)
    deviation = math.sqrt(sum((gain - mean) ** 2 for gain in gains) / (len(gains) - 1))
    return sum(gain for gain in gains if gain > mean - 2 * deviation)


def _best_grounded(answers: Sequence[Answer], question: str, best: Sequence[Passage]) -> Answer:
    """The answer that draws most on the best passage, which shows where this reader looks."""
    source = {word for passage in best for word in tracker.words(passage.titled_text)}
    given = set(tracker.words(question))

    def share_from_source(answer: Answer) -> float:
        added = set(tracker.words(answer.text)) - given
        return len(added & source) / len(added) if added else 0.0

    return max(answers, key=lambda answer: (share_from_source(answer), confidence(answer)))
