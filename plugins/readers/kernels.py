"""Attention over blocks of queries and keys, with the log-sum-exp that lets blocks be merged.

Queries and outputs are (rows, query heads per key head, key heads, size), the rows of one block
after another. Keys and values are (key heads, slots, size).
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tracker_plugins.readers.inputs import Ints, Span

_SCORES_AT_ONCE = 2**26
_CAUSAL_QUERIES_AT_ONCE = 384


class Shape(NamedTuple):
    key_heads: int
    group: int
    size: int


class Block(NamedTuple):
    rows: Span
    slots: Span
    causal: bool
    """The rows are the tokens in the last slots, and see none after their own."""


def on_device(array: Ints, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


def indices(spans: Sequence[Span]) -> Ints:
    return np.concatenate([np.arange(*span) for span in spans])


def future_mask(rows: int, keys: int, like: Tensor) -> Tensor:
    return like.new_full((rows, keys), -torch.inf).triu_(keys - rows + 1)


class Portable:
    """Matrix products and a softmax: any device and dtype. Built once a pass for all layers."""

    def __init__(self, blocks: Sequence[Block], shape: Shape, device: torch.device) -> None:
        self.shape, self.device = shape, device
        self.blocks = [tile for block in blocks for tile in self._tiles(block)]
        self._masks: dict[tuple[int, int], Tensor] = {}

    def __call__(
        self, queries: Tensor, keys: Tensor, values: Tensor, scale: float
    ) -> tuple[Tensor, Tensor]:
        # Query heads that share a key head go in as more rows, so that its keys are read once.
        group = self.shape.group
        asking = queries.flatten(0, 1).transpose(0, 1)[None]
        keys, values = keys[None], values[None]
        outputs, sums = [], []
        for (a, b), (c, d), causal in self.blocks:
            mask = self._mask(b - a, d - c, queries) if causal and b - a > 1 else None
            output, log_sum = self.attend(
                asking.narrow(2, a * group, (b - a) * group),
                keys.narrow(2, c, d - c),
                values.narrow(2, c, d - c),
                mask,
                scale,
            )
            outputs.append(output.transpose(1, 2))
            sums.append(log_sum.transpose(1, 2))
        return torch.cat(outputs, 1).view(queries.shape), torch.cat(sums, 1).view(queries.shape[:3])

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float
    ) -> tuple[Tensor, Tensor]:
        scores = (queries.float() * scale) @ keys.float().mT
        if mask is not None:
            scores += mask
        return scores.softmax(-1) @ values.float(), scores.logsumexp(-1)

    def most_rows(self, block: Block) -> int:
        keys = block.slots.stop - block.slots.start
        return _SCORES_AT_ONCE // (self.shape.key_heads * self.shape.group * keys)

    def _tiles(self, block: Block) -> Iterator[Block]:
        (first, last), slots, causal = block
        step = max(1, self.most_rows(block))
        for start in range(first, last, step):
            stop = min(last, start + step)
            seen = Span(slots.start, slots.stop - (last - stop)) if causal else slots
            yield Block(Span(start, stop), seen, causal)

    def _mask(self, rows: int, keys: int, like: Tensor) -> Tensor:
        if (rows, keys) not in self._masks:
            mask = future_mask(rows, keys, like)
            self._masks[rows, keys] = mask.repeat_interleave(self.shape.group, 0)
        return self._masks[rows, keys]


class FusedCpu(Portable):
    """The kernel behind `scaled_dot_product_attention`, which hides its log-sum-exp."""

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float
    ) -> tuple[Tensor, Tensor]:
        return torch._scaled_dot_product_flash_attention_for_cpu(
            queries, keys, values, attn_mask=mask, scale=scale
        )

    def most_rows(self, block: Block) -> int:
        # It is fastest on many rows, but computes the masked half of a causal block too.
        return _CAUSAL_QUERIES_AT_ONCE // self.shape.group if block.causal else block.rows.stop


class FusedGpu(Portable):
    """Flash attention over all causal blocks in one launch, and over all others in a second."""

    def most_rows(self, block: Block) -> int:
        return block.rows.stop

    @cached_property
    def _launches(self) -> list[tuple[slice, Tensor, tuple[Tensor, Tensor, int, int], bool]]:
        launches = []
        for causal in (True, False):
            if blocks := [block for block in self.blocks if block.causal == causal]:
                rows = [block.rows.stop - block.rows.start for block in blocks]
                slots = [block.slots.stop - block.slots.start for block in blocks]
                row_ends, slot_ends = (
                    on_device(np.cumsum([0, *counts]), self.device).int()
                    for counts in (rows, slots)
                )
                # Told of single rows, flash attention takes a path with another layout of sums.
                most_rows = max(2, *rows)
                launches.append(
                    (
                        slice(blocks[0].rows.start, blocks[-1].rows.stop),
                        on_device(indices([block.slots for block in blocks]), self.device),
                        (row_ends, slot_ends, most_rows, max(slots)),
                        causal,
                    )
                )
        return launches

    def __call__(
        self, queries: Tensor, keys: Tensor, values: Tensor, scale: float
    ) -> tuple[Tensor, Tensor]:
        from torch.nn.attention import varlen

        heads, group, size = self.shape
        outputs, sums = [], []
        for rows, slots, lengths, causal in self._launches:
            output, log_sum = varlen.varlen_attn(
                queries[rows].transpose(1, 2).reshape(-1, heads * group, size).contiguous(),
                keys.transpose(0, 1).index_select(0, slots),
                values.transpose(0, 1).index_select(0, slots),
                *lengths,
                return_aux=varlen.AuxRequest(lse=True),
                scale=scale,
                window_size=(-1, 0 if causal else -1),
                enable_gqa=True,  # always, which keeps to the one backend that `choose` checks
            )
            outputs.append(output.unflatten(1, (heads, group)).transpose(1, 2))
            sums.append(log_sum.unflatten(0, (heads, group)).transpose(0, 2))
        return torch.cat(outputs), torch.cat(sums)


def choose(device: torch.device, dtype: torch.dtype, shape: Shape) -> type[Portable]:
    """The device's fused kernel if, for these shapes, it runs here and agrees with `Portable`."""
    fused = FusedCpu if device.type == "cpu" else FusedGpu
    blocks = [
        Block(Span(0, 5), Span(0, 5), True),
        Block(Span(5, 8), Span(2, 40), True),
        Block(Span(8, 9), Span(30, 37), True),
        Block(Span(9, 13), Span(1, 33), False),
        Block(Span(13, 14), Span(7, 8), False),
    ]
    heads, group, size = shape
    random = torch.Generator().manual_seed(0)
    queries, keys, values = (
        torch.randn(sizes, generator=random).to(device, dtype)
        for sizes in ((14, group, heads, size), (heads, 40, size), (heads, 40, size))
    )
    expected = Portable(blocks, shape, device)(queries, keys, values, size**-0.5)
    try:
        found = fused(blocks, shape, device)(queries, keys, values, size**-0.5)
        agrees = all(
            one.shape == other.shape and torch.allclose(one.float(), other, atol=0.05)
            for one, other in zip(found, expected, strict=True)
        )
    except (AttributeError, ImportError, RuntimeError, TypeError, ValueError):
        agrees = False
    return fused if agrees else Portable
