"""Attention for packed tokens that each see their own spans of the pool."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tracker_plugins.readers.inputs import Span
from tracker_plugins.readers.kernels import Block, Portable, Shape, future_mask, indices, on_device
from tracker_plugins.readers.layout import Spans, joined

FEW_ROWS = 48
"""Up to this many rows cost more in reading keys than in arithmetic, so they read together."""


class View(NamedTuple):
    """Consecutive tokens, which fill the last slots of `own` and see all of `context`."""

    rows: int
    own: Span
    context: Spans

    @property
    def new(self) -> Span:
        return Span(self.own.stop - self.rows, self.own.stop)


class SplitAttention:
    """Attends to each span apart, and merges the parts by their log-sum-exp, which is exact."""

    def __init__(
        self, views: Sequence[View], shape: Shape, kernel: type[Portable], device: torch.device
    ) -> None:
        blocks, sources = [], []
        packed = 0
        for slots, causal, rows in _readers_by_span(views):
            count = sum(stop - start for start, stop in rows)
            blocks.append(Block(Span(packed, packed + count), slots, causal))
            sources += rows
            packed += count
        self._kernel = kernel(blocks, shape, device)

        # For each row, where its parts are among the packed rows, padded with -1.
        source = indices(sources)
        order, counts = np.argsort(source, kind="stable"), np.bincount(source)
        parts = np.full((len(counts), counts.max()), -1)
        parts[np.arange(counts.max()) < counts[:, None]] = order

        heads, group, _ = shape
        head = torch.arange(heads, device=device)[:, None, None]
        member = torch.arange(group, device=device)[:, None]
        part = on_device(parts, device)[:, None, None]
        self._shape, self._source = shape, on_device(source, device)
        self._parts = (part.clamp(min=0) * group + member) * heads + head
        self._padding = torch.where(part < 0, -torch.inf, 0.0)

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        """Queries and the result are (rows, heads, size)."""
        heads, group, size = self._shape
        by_member = torch.unflatten(queries, 1, (heads, group)).transpose(1, 2).contiguous()
        packed = by_member.index_select(0, self._source)
        outputs, log_sums = self._kernel(packed, keys, values, scale)
        weights = (log_sums.take(self._parts) + self._padding).softmax(-1)
        merged = torch.nn.functional.embedding_bag(
            self._parts.flatten(0, 2),
            outputs.reshape(-1, size).float(),
            per_sample_weights=weights.flatten(0, 2),
            mode="sum",
        )
        return merged.view(queries.shape).to(queries.dtype)


def _readers_by_span(views: Sequence[View]) -> list[tuple[Span, bool, list[Span]]]:
    """Each span of slots, whether it is read causally, and by which rows. Causal ones first."""
    short = [view for view in views if view.rows <= FEW_ROWS]
    cuts = sorted({edge for view in short for span in view.context for edge in span})

    def cut(start: int, stop: int) -> list[Span]:
        inner = cuts[bisect_right(cuts, start) : bisect_left(cuts, stop)]
        return [Span(*edges) for edges in pairwise([start, *inner, stop])]

    causal = []
    readers: dict[Span, list[Span]] = defaultdict(list)
    row = 0
    for view in views:
        rows = Span(row, row + view.rows)
        row = rows.stop
        own = view.new
        earlier = Span(view.own.start, own.start)
        if view.rows > FEW_ROWS:
            spans = list(joined([*view.context, earlier]))
        else:
            *spans, last = (part for span in (*view.context, earlier) for part in cut(*span))
            own = Span(last.start, own.stop)
        causal.append((own, True, [rows]))
        for span in spans:
            readers[span].append(rows)
    return causal + [(span, False, rows) for span, rows in readers.items()]


def attention_received(queries: Tensor, keys: Tensor, scale: float) -> Tensor:
    """What each key gets from the queries, which are the last tokens, summed with their heads."""
    heads, length, _ = keys.shape
    total = torch.zeros(length, device=keys.device)
    keys, seen = keys.float(), length - len(queries)
    for chunk in torch.split(queries, FEW_ROWS):
        seen += len(chunk)
        grouped = torch.unflatten(chunk, 1, (heads, -1)).float() * scale
        scores = torch.einsum("rhgd,hkd->hgrk", grouped, keys[:, :seen])
        scores += future_mask(len(chunk), seen, scores)
        total[:seen] += scores.softmax(-1).sum((0, 1, 2))
    return total
