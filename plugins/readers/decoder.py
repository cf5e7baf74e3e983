"""One forward pass of a stock model over packed tokens, with keys and values in a shared pool."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from tracker_plugins.readers import kernels
from tracker_plugins.readers.attention import SplitAttention, View, attention_received
from tracker_plugins.readers.inputs import Ints, PreparedImage, Span
from tracker_plugins.readers.kernels import Shape, indices, on_device
from tracker_plugins.readers.vision import Features, as_inputs, see

_POOLED = "tracker_pooled"


class Probe(NamedTuple):
    """Adds to `total` the attention that a piece's last `rows` tokens pay to each earlier one."""

    rows: int
    total: Tensor


class Piece(NamedTuple):
    view: View
    tokens: Ints
    positions: Ints
    logits: int
    """How many of the last tokens need logits."""
    images: Sequence[tuple[PreparedImage, Span]] = ()
    """For the image tokens in the piece, the rows of each image's features."""
    probe: Probe | None = None


@dataclass
class Counts:
    """Work really done since loading."""

    prompt_tokens: int = 0
    answer_tokens: int = 0
    """Fed back while decoding, rejected drafts included."""
    decoding_passes: int = 0
    images: int = 0


class Decoder:
    def __init__(self, model: Any) -> None:
        self.model, self.device = model, model.device
        self.counts = Counts()
        text_model = model.get_decoder()
        self._config, self._layers = text_model.config, text_model.layers
        heads, key_heads = self._config.num_attention_heads, self._config.num_key_value_heads
        size = getattr(self._config, "head_dim", None) or self._config.hidden_size // heads
        self.shape = Shape(key_heads, heads // key_heads, size)
        self.kernel = kernels.choose(self.device, model.dtype, self.shape)
        self.bytes_per_slot: int = len(self._layers) * 2 * key_heads * size * model.dtype.itemsize
        self.pool = torch.empty(0)

    def reserve(self, slots: int) -> None:
        """Make the pool hold this many tokens. What it held is lost."""
        if self.pool.ndim == 1 or self.pool.shape[3] < slots:
            self.release()
            shape = len(self._layers), 2, self.shape.key_heads, slots, self.shape.size
            self.pool = torch.empty(shape, dtype=self.model.dtype, device=self.device)

    def release(self) -> None:
        self.pool = torch.empty(0)
        if self.device.type == "cuda":
            torch.cuda.empty_cache()

    def forward(self, pieces: Sequence[Piece]) -> Tensor:
        """Store the pieces' keys and values, and return the logits that they ask for."""
        images = [(self.features(image), rows) for piece in pieces for image, rows in piece.images]
        inputs = as_inputs(images) if images else {}
        tokens = on_device(np.concatenate([piece.tokens for piece in pieces]), self.device)
        positions = on_device(np.concatenate([piece.positions for piece in pieces], 1), self.device)
        step = _Pass(self, pieces)
        with self._pooled(step):
            output = self.model(
                input_ids=tokens[None],
                position_ids=positions if len(positions) == 1 else positions[:, None],
                use_cache=False,
                logits_to_keep=step.kept,
                pooled_pass=step,
                **inputs,
            )
        if step.layers_done != len(self._layers):
            raise RuntimeError("the model went past the shared attention; pass share=false")
        logits: Tensor = output.logits[0, : sum(piece.logits for piece in pieces)]
        return logits.float()

    @contextmanager
    def _pooled(self, step: "_Pass") -> Iterator[None]:
        """Hook the model for one pass, and leave it stock for anyone else."""
        with ExitStack() as stack:
            stock = self._config._attn_implementation
            stack.callback(setattr, self._config, "_attn_implementation", stock)
            self._config._attn_implementation = _POOLED
            if step.trims:
                last = self._layers[-1]
                for module in (last.self_attn.o_proj, last.mlp):
                    stack.enter_context(module.register_forward_pre_hook(step.select_kept))
                    stack.enter_context(module.register_forward_hook(step.spread_kept))
            yield

    def features(self, image: PreparedImage) -> Features:
        if image.features is None:
            image.features = Features.of(see(self.model, image.tensors))
            image.tensors = {}
            self.counts.images += 1
        features: Features = image.features
        return features


class _Pass:
    """What every layer's attention needs to know about one pass."""

    def __init__(self, decoder: Decoder, pieces: Sequence[Piece]) -> None:
        device = decoder.device
        self.layers_done = 0
        self._pool = decoder.pool
        views = [piece.view for piece in pieces]
        ends = np.cumsum([view.rows for view in views]).tolist()
        self._rows = ends[-1]
        self._slots = on_device(indices([view.new for view in views]), device)
        self._attention = SplitAttention(views, decoder.shape, decoder.kernel, device)
        self._probes = [
            (piece.probe, end, on_device(indices([*piece.view.context, piece.view.own]), device))
            for piece, end in zip(pieces, ends, strict=True)
            if piece.probe
        ]

        # Past the last layer's keys and values, only tokens that need logits matter. A model
        # cannot run on none, so one is kept in any case.
        kept = [
            (piece.view._replace(rows=piece.logits), end)
            for piece, end in zip(pieces, ends, strict=True)
            if piece.logits
        ] or [(views[-1]._replace(rows=1), ends[-1])]
        self.kept = on_device(indices([Span(end - view.rows, end) for view, end in kept]), device)
        self.trims = len(self.kept) < self._rows
        if self.trims:
            kept_views = [view for view, _ in kept]
            self._last_attention = SplitAttention(kept_views, decoder.shape, decoder.kernel, device)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        keys, values = self._pool[self.layers_done]
        self.layers_done += 1
        keys.index_copy_(1, self._slots, key[0])
        values.index_copy_(1, self._slots, value[0])
        queries = query[0].transpose(0, 1)
        for (rows, total), end, slots in self._probes:
            received = attention_received(queries[end - rows : end], keys[:, slots], scale)
            total[: len(slots)] += received
        if self.trims and self.layers_done == len(self._pool):
            output = self._last_attention(queries[self.kept], keys, values, scale)
            return self.spread_kept(None, (), output[None])
        return self._attention(queries, keys, values, scale)[None]

    def select_kept(self, module: Any, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return inputs[0][:, self.kept], *inputs[1:]

    def spread_kept(self, module: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        return output.new_zeros(1, self._rows, *output.shape[2:]).index_copy_(1, self.kept, output)


def _pooled_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    scaling: float,
    pooled_pass: _Pass,
    **_: Any,
) -> tuple[Tensor, None]:
    return pooled_pass.attend(query, key, value, scaling), None


AttentionInterface.register(_POOLED, _pooled_attention)
