"""Attention over blocks of queries and keys, with the log-sum-exp that lets blocks be merged.

Queries and outputs are (key heads, rows, query heads per key head, size), the rows of one block
after another. Keys and values are (key heads, slots, size).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tracker_plugins.readers.inputs import Ints, Span

_SCORES_AT_ONCE = 2**26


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

    def __init__(self, blocks: Sequence[Block], device: torch.device) -> None:
        self.blocks, self.device = blocks, device

    def __call__(
        self, queries: Tensor, keys: Tensor, values: Tensor, scale: float
    ) -> tuple[Tensor, Tensor]:
        parts = [
            self.attend(queries[:, a:b], keys[:, c:d], values[:, c:d], causal, scale)
            for (a, b), (c, d), causal in self.blocks
        ]
        return torch.cat([part[0] for part in parts], 1), torch.cat([part[1] for part in parts], 1)

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, causal: bool, scale: float
    ) -> tuple[Tensor, Tensor]:
        heads, rows, group, _ = queries.shape
        step = max(1, _SCORES_AT_ONCE // (heads * group * keys.shape[1]))
        outputs, sums = [], []
        for start in range(0, rows, step):
            chunk = queries[:, start : start + step].float()
            seen = keys.shape[1] - (rows - start - chunk.shape[1] if causal else 0)
            scores = torch.einsum("hrgd,hkd->hrgk", chunk * scale, keys[:, :seen].float())
            if causal:
                scores += future_mask(chunk.shape[1], seen, scores)[:, None]
            weights = scores.softmax(-1)
            outputs.append(torch.einsum("hrgk,hkd->hrgd", weights, values[:, :seen].float()))
            sums.append(scores.logsumexp(-1))
        return torch.cat(outputs, 1), torch.cat(sums, 1)


class FusedCpu(Portable):
    """The kernel behind `scaled_dot_product_attention`, which hides its log-sum-exp."""

    def __init__(self, blocks: Sequence[Block], device: torch.device) -> None:
        super().__init__(blocks, device)
        self._masks: dict[tuple[int, int], Tensor] = {}

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, causal: bool, scale: float
    ) -> tuple[Tensor, Tensor]:
        heads, rows, group, size = queries.shape
        mask = None
        if causal and rows > 1:
            shape = rows, keys.shape[1]
            if shape not in self._masks:
                self._masks[shape] = future_mask(*shape, queries).repeat_interleave(group, 0)
            mask = self._masks[shape]
        # Query heads that share a key head go in as more rows, so that its keys are read once.
        output, sums = torch._scaled_dot_product_flash_attention_for_cpu(
            queries.view(1, heads, -1, size), keys[None], values[None], attn_mask=mask, scale=scale
        )
        return output.view(heads, rows, group, size), sums.view(heads, rows, group)


class FusedGpu(Portable):
    """Flash attention over all causal blocks in one launch, and over all others in a second."""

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

        heads, _, group, size = queries.shape
        outputs, sums = [], []
        for rows, slots, lengths, causal in self._launches:
            output, log_sum = varlen.varlen_attn(
                queries[:, rows].transpose(0, 1).reshape(-1, heads * group, size).contiguous(),
                keys.transpose(0, 1).index_select(0, slots),
                values.transpose(0, 1).index_select(0, slots),
                *lengths,
                return_aux=varlen.AuxRequest(lse=True),
                scale=scale,
                window_size=(-1, 0 if causal else -1),
                enable_gqa=True,  # always, which keeps to the one backend that `choose` checks
            )
            outputs.append(output.unflatten(1, (heads, group)).transpose(0, 1))
            sums.append(log_sum.unflatten(0, (heads, group)).transpose(1, 2))
        return torch.cat(outputs, 1), torch.cat(sums, 1)


def choose(
    device: torch.device, dtype: torch.dtype, heads: int, group: int, size: int
) -> type[Portable]:
    """The device's fused kernel if, for these shapes, it runs here and agrees with `Portable`."""
    fused = FusedCpu if device.type == "cpu" else FusedGpu
    blocks = [
        Block(Span(0, 5), Span(0, 5), True),
        Block(Span(5, 8), Span(2, 40), True),
        Block(Span(8, 9), Span(30, 37), True),
        Block(Span(9, 13), Span(1, 33), False),
        Block(Span(13, 14), Span(7, 8), False),
    ]
    random = torch.Generator().manual_seed(0)
    queries, keys, values = (
        torch.randn(shape, generator=random).to(device, dtype)
        for shape in ((heads, 14, group, size), (heads, 40, size), (heads, 40, size))
    )
    expected = Portable(blocks, device)(queries, keys, values, size**-0.5)
    try:
        found = fused(blocks, device)(queries, keys, values, size**-0.5)
        agrees = all(
            one.shape == other.shape and torch.allclose(one.float(), other, atol=0.05)
            for one, other in zip(found, expected, strict=True)
        )
    except (AttributeError, ImportError, RuntimeError, TypeError, ValueError):
        agrees = False
    return fused if agrees else Portable
