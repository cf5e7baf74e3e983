"""Read many prompts at once: each image and shared prefix computed once, within a memory budget."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tracker import OutOfMemory, Prompt, TrackerError
from tracker_plugins.readers import devices
from tracker_plugins.readers.answers import Greedy
from tracker_plugins.readers.attention import View
from tracker_plugins.readers.decoder import Decoder, Piece, Probe
from tracker_plugins.readers.inputs import ChatEncoder, Encoded, PreparedImage, Span
from tracker_plugins.readers.layout import Chain, Layout, trunk_order
from tracker_plugins.readers.plain import Completion, Decoding, Generator

_MOST_PROMPTS_AT_ONCE = 256  # bounds the logits of a pass
_SMALLEST_PASS = 64
_CPU_BUDGET = 4 * 2**30  # more buys nothing there, and a job's memory limit may be below the host's


class Engine(Generator):
    def __init__(
        self, model: Any, encoder: ChatEncoder, decoding: Decoding, budget: int | None = None
    ) -> None:
        """`budget` is the bytes for keys and values; by default half of the free memory."""
        super().__init__(model, encoder, decoding)
        self.decoder = Decoder(model)
        self.counts = self.decoder.counts
        on_cpu = model.device.type == "cpu"
        if budget is None:
            budget = devices.free_bytes(str(model.device)) // 2
            budget = min(budget, _CPU_BUDGET) if on_cpu else budget
        self.slots = budget // self.decoder.bytes_per_slot
        self.pass_tokens = 1024 if on_cpu else 8192
        self.piece_tokens = 512 if on_cpu else 2048
        self.draft_tokens = 48 if on_cpu else 512

    @torch.inference_mode()
    def complete(
        self, prompts: Sequence[Prompt], keep_logits: bool = False
    ) -> list[Completion | TrackerError]:
        distinct: dict[object, Encoded] = {}
        requests: list[Encoded | TrackerError] = []
        room = self.decoding.max_new_tokens
        for encoded in self.encoder.encode_all(prompts, room, meanwhile=self._start_on):
            if isinstance(encoded, Encoded):
                key = encoded.reading, encoded.keys.tobytes(), *encoded.passages
                encoded = distinct.setdefault(key, encoded)
            requests.append(encoded)
        done = self._in_waves(sorted(distinct.values(), key=trunk_order), keep_logits)
        return [done[request] if isinstance(request, Encoded) else request for request in requests]

    def _start_on(self, image: PreparedImage) -> None:
        try:
            self.decoder.features(image)
        except (RuntimeError, MemoryError) as error:
            if not devices.is_out_of_memory(error):  # its wave tries again, and can make room
                raise

    def _in_waves(self, prompts: list[Encoded], keep_logits: bool) -> dict[Encoded, Completion]:
        done: dict[Encoded, Completion] = {}
        while waiting := prompts[len(done) :]:
            layout, count = self._largest_wave(waiting)
            try:
                done |= self._read_wave(layout, keep_logits)
                continue
            except (RuntimeError, MemoryError) as error:
                if not devices.is_out_of_memory(error):
                    raise
            # Outside the handler, whose traceback holds on to the failed pass's tensors.
            self.decoder.release()
            if count == 1 and self.pass_tokens <= _SMALLEST_PASS:
                raise OutOfMemory(
                    f"one prompt of {len(waiting[0].tokens)} tokens does not fit the device's "
                    "memory; lower k or max_pixels, or use a larger device"
                )
            if count > 1:
                self.slots = layout.size // 2
            self.pass_tokens = max(_SMALLEST_PASS, self.pass_tokens // 2)
        return done

    def _largest_wave(self, prompts: list[Encoded]) -> tuple[Layout, int]:
        """The most leading prompts that fit the budget together, and at least one."""

        def lay_out(count: int) -> Layout:
            return Layout(prompts[:count], self.decoding.max_new_tokens)

        fits, too_many = 1, min(len(prompts), _MOST_PROMPTS_AT_ONCE)
        if (layout := lay_out(too_many)).size <= self.slots:
            return layout, too_many
        while fits + 1 < too_many:
            middle = (fits + too_many) // 2
            if lay_out(middle).size <= self.slots:
                fits = middle
            else:
                too_many = middle
        return lay_out(fits), fits

    def _read_wave(self, layout: Layout, keep_logits: bool) -> dict[Encoded, Completion]:
        self.decoder.reserve(layout.size)
        ends = [chain for chain in layout.chains if chain.ends_prompt]
        received = {
            chain.prompt: torch.zeros(chain.stop, device=self.decoder.device)
            for chain in ends
            if chain.prompt.reading == "attention"
        }
        logits = []
        for pieces in self._passes(layout.chains, received):
            logits.append(self.decoder.forward(pieces))
            self.counts.prompt_tokens += sum(len(piece.tokens) for piece in pieces)
        done = {prompt: _attention(prompt, total) for prompt, total in received.items()}
        if answering := [chain for chain in ends if chain.prompt not in received]:
            greedy = Greedy(
                self.decoder, self.decoding, self.stop_tokens, self.draft_tokens, keep_logits
            )
            completions = greedy.run(answering, torch.cat(logits))
            done |= zip((chain.prompt for chain in answering), completions, strict=True)
        return done

    def _passes(
        self, chains: Sequence[Chain], received: dict[Encoded, Tensor]
    ) -> Iterator[list[Piece]]:
        pieces: list[Piece] = []
        size = min(self.piece_tokens, self.pass_tokens)
        for chain in chains:
            for start in range(chain.start, chain.stop, size):
                stop = min(chain.stop, start + size)
                if sum(piece.view.rows for piece in pieces) + stop - start > self.pass_tokens:
                    yield pieces
                    pieces = []
                pieces.append(_piece(chain, start, stop, received.get(chain.prompt)))
        yield pieces


def _piece(chain: Chain, start: int, stop: int, received: Tensor | None) -> Piece:
    prompt = chain.prompt
    images = [
        (image, Span(*np.searchsorted(tokens, [start, stop]).tolist()))
        for image, tokens in prompt.images
    ]
    probe = None
    if received is not None and prompt.passages and stop > prompt.passages[-1].stop:
        probe = Probe(stop - max(start, prompt.passages[-1].stop), received)
    return Piece(
        View(stop - start, Span(chain.slot, chain.slot + stop - chain.start), chain.context),
        prompt.tokens[start:stop],
        prompt.positions[:, start:stop],
        logits=int(received is None and stop == len(prompt.tokens)),
        images=[(image, rows) for image, rows in images if rows.start < rows.stop],
        probe=probe,
    )


def _attention(prompt: Encoded, received: Tensor) -> Completion:
    length = len(prompt.tokens)
    readers = length - prompt.passages[-1].stop if prompt.passages else length
    weights = (received / readers).tolist()
    return Completion(
        length, attention=tuple(tuple(weights[start:stop]) for start, stop in prompt.passages)
    )
