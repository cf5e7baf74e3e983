"""Lay prompts out in one pool of key-value slots, with each shared prefix in it once."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tracker_plugins.readers.inputs import Encoded, Ints, Span

Spans = tuple[Span, ...]


class Chain(NamedTuple):
    """A prompt's tokens from `start` to `stop`, kept in consecutive slots from `slot`."""

    prompt: Encoded
    start: int
    stop: int
    slot: int
    context: Spans
    """The slots of all that these tokens see, besides each other."""

    @property
    def ends_prompt(self) -> bool:
        return self.stop == len(self.prompt.tokens)

    @property
    def slots(self) -> Span:
        return Span(self.slot, self.slot + self.stop - self.start)


class Layout:
    """Chains in an order in which each needs only earlier ones. One chain ends each prompt."""

    def __init__(self, prompts: Sequence[Encoded], room: int) -> None:
        """`prompts` are distinct and sorted by `trunk_order`; `room` is kept for each answer."""
        self.chains: list[Chain] = []
        self.size = 0
        self._room = room
        self._passages: dict[tuple[Spans, bytes], Span] = {}
        shared = _common_lengths([_trunk(prompt) for prompt in prompts])
        # The prompt that shares most goes first. Others then branch off one long chain, and
        # their context is a few long spans instead of many short ones.
        order = np.argsort(-shared.sum(1), kind="stable").tolist()
        trunks: dict[int, Spans] = {}
        for done, index in enumerate(order):
            prompt, context = prompts[index], Spans()
            if done:
                nearest = order[int(shared[index, order[:done]].argmax())]
                length = min(int(shared[index, nearest]), _sharable(prompt))
                context = _first(length, trunks[nearest])
            start, stop = sum(b - a for a, b in context), len(_trunk(prompt))
            if start < stop:
                context = joined([*context, self._add(prompt, start, stop, context)])
            trunks[index] = context
            if prompt.reading == "independent":
                self._add_independent(prompt, context)

    def _add(self, prompt: Encoded, start: int, stop: int, context: Spans) -> Span:
        chain = Chain(prompt, start, stop, self.size, context)
        self.chains.append(chain)
        answers = chain.ends_prompt and prompt.reading != "attention"
        self.size = chain.slots.stop + (self._room if answers else 0)
        return chain.slots

    def _add_independent(self, prompt: Encoded, prefix: Spans) -> None:
        seen = []
        for start, stop in prompt.passages:
            key = prefix, prompt.keys[start:stop].tobytes()
            if key not in self._passages:
                self._passages[key] = self._add(prompt, start, stop, prefix)
            seen.append(self._passages[key])
        context = joined([*prefix, *sorted(seen)])
        self._add(prompt, prompt.passages[-1].stop, len(prompt.tokens), context)


def trunk_order(prompt: Encoded) -> bytes:
    """A sort key under which prompts that share a prefix are neighbours."""
    return _trunk(prompt).tobytes()


def joined(spans: Sequence[Span]) -> Spans:
    result: list[Span] = []
    for span in spans:
        if result and result[-1].stop == span.start:
            result[-1] = Span(result[-1].start, span.stop)
        elif span.start < span.stop:
            result.append(span)
    return tuple(result)


def _trunk(prompt: Encoded) -> Ints:
    """The leading tokens, each of which sees all before it."""
    independent = prompt.reading == "independent"
    return prompt.keys[: prompt.passages[0].start] if independent else prompt.keys


def _sharable(prompt: Encoded) -> int:
    """A prompt computes for itself the tokens whose logits or attention it needs."""
    last = len(prompt.tokens) - 1
    if prompt.reading == "attention" and prompt.passages:
        return min(last, prompt.passages[-1].stop)
    return last


def _common_lengths(trunks: Sequence[Ints]) -> Ints:
    """The length of the common prefix of every two, from those of sorted neighbours."""
    neighbours = []
    for one, other in pairwise(trunks):
        length = min(len(one), len(other))
        neighbours.append(np.append(one[:length] != other[:length], True).argmax())
    lengths = np.zeros((len(trunks), len(trunks)), np.int64)
    for row in range(len(neighbours)):
        lengths[row, row + 1 :] = np.minimum.accumulate(neighbours[row:])
    return lengths + lengths.T


def _first(count: int, spans: Spans) -> Spans:
    result = []
    for start, stop in spans:
        result.append(Span(start, min(stop, start + count)))
        count -= result[-1].stop - start
    return joined(result)
