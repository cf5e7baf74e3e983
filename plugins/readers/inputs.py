"""From a prompt to a model's inputs: as the stock processor gives them, or ready for sharing."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from tracker import Image, Part, Prompt, PromptTooLong, TrackerError
from tracker_plugins.readers.chat import INVISIBLE, Chat
from tracker_plugins.readers.checkpoint import brief
from tracker_plugins.readers.image_limits import ImageLimits

Ints = NDArray[np.int64]

_IMAGES_KEPT = 64
_THREADS = 4
_PASSAGE_EDGE = "\ufdd1"  # a noncharacter that carries passage boundaries through the template


class Span(NamedTuple):
    start: int
    stop: int


@dataclass(eq=False)
class PreparedImage:
    key: int
    """Stands for the image where tokens are compared. Negative, so that it is no token id."""
    tokens: Ints
    """What the placeholder expands to."""
    tensors: dict[str, torch.Tensor]
    grid: torch.Tensor | None
    features: Any = None
    """The vision tower's output, which takes the place of `tensors` once it is computed."""


@dataclass(eq=False)
class Encoded:
    reading: str
    tokens: Ints
    positions: Ints
    """(axes, tokens): one axis, or Qwen's time, height and width."""
    images: list[tuple[PreparedImage, Ints]]
    """Each image, and the indices of the tokens that its features replace."""
    passages: list[Span]
    """Empty for the plain reading, which has no use for them."""

    @cached_property
    def keys(self) -> Ints:
        """The tokens, with images told apart: equal keys from the start mean equal states."""
        keys = self.tokens.copy()
        for image, indices in self.images:
            keys[indices] = image.key
        return keys


class ChatEncoder:
    def __init__(self, model: Any, processor: Any, limits: ImageLimits) -> None:
        self.chat = Chat(processor)
        self.tokenizer = self.chat.tokenizer
        self.context: int = (
            getattr(model.config.get_text_config(), "max_position_embeddings", None)
            or self.tokenizer.model_max_length
        )
        self._image_arguments = (
            limits.arguments(processor.image_processor) if self.chat.takes_images else {}
        )
        self._image_token: int | None = getattr(model.config, "image_token_id", None)
        self._rope_index = getattr(model.base_model, "get_rope_index", None)
        self._prepared = lru_cache(_IMAGES_KEPT)(self._prepare)
        self._tokenize("")  # the first call changes the tokenizer's state, which threads must not

    def stock_inputs(self, prompt: Prompt, room: int = 0) -> Any:
        """The processor's own tensors for the prompt's chat messages, as a batch of one."""
        turns = self.chat.turns(prompt.messages(), Image.open)
        options = (
            {"processor_kwargs": dict(self._image_arguments)} if self.chat.takes_images else {}
        )
        try:
            inputs = self.chat.apply(
                turns, tokenize=True, return_dict=True, return_tensors="pt", **options
            )
        except ValueError as error:
            raise TrackerError(f"the model's processor refuses this: {brief(error)}") from error
        self._check_length(inputs["input_ids"].shape[1], room)
        return inputs

    def encode_all(
        self,
        prompts: Sequence[Prompt],
        room: int = 0,
        meanwhile: Callable[[PreparedImage], None] = lambda image: None,
    ) -> list[Encoded | TrackerError]:
        """The same tokens as `stock_inputs`, with each image processed once for all prompts.

        Other threads do the work, while this one hands each finished image to `meanwhile`.
        """
        shown = dict.fromkeys(part.image for each in prompts for part in each.parts if part.image)

        def encode(prompt: Prompt) -> Encoded | TrackerError:
            try:
                encoded = self._encode(prompt, prepared)
                self._check_length(len(encoded.tokens), room * (prompt.reading != "attention"))
            except TrackerError as error:
                return error
            return encoded

        with ThreadPoolExecutor(_THREADS) as pool:
            # The bytes are read in this thread, since they may come over its database connection.
            prepared = {
                image: pool.submit(self._prepared, Image.from_bytes(image.read_bytes()))
                for image in shown
                if self.chat.takes_images
            }
            results = pool.map(encode, prompts)
            for image in prepared.values():
                if not image.exception():
                    meanwhile(image.result())
            return list(results)

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True)).strip()

    def _encode(self, prompt: Prompt, prepared: Mapping[Image, Future[PreparedImage]]) -> Encoded:
        reading = prompt.reading
        if reading == "independent" and not prompt.passages:
            reading = "plain"
        text = self.chat.text((prompt if reading == "plain" else _edged(prompt)).messages())
        passages: list[Span] = []
        if reading == "plain":
            tokens = self._tokenize(text)["input_ids"]
        elif reading == "independent":
            tokens, passages = self._tokenize_apart(text.split(_PASSAGE_EDGE))
        else:
            tokens, passages = self._tokenize_and_locate(text.split(_PASSAGE_EDGE))
        images = [prepared[part.image].result() for part in prompt.parts if part.image]
        return self._with_images(reading, np.array(tokens, np.int64), passages, images)

    def _check_length(self, length: int, room: int) -> None:
        if length + room > self.context:
            raise PromptTooLong(
                f"the prompt has {length} tokens and the answer may take {room}, "
                f"but the model's context is {self.context}"
            )

    def _tokenize(self, text: str, **options: bool) -> Any:
        # As `apply_chat_template` does: a processor adds the start token that a template lacks.
        start = self.tokenizer.bos_token
        add = self.chat.takes_images and not (start and text.startswith(start))
        return self.tokenizer(text, **{"add_special_tokens": add, "verbose": False, **options})

    def _tokenize_apart(self, pieces: list[str]) -> tuple[list[int], list[Span]]:
        tokens, passages = self._tokenize(pieces[0])["input_ids"], []
        # Sorted, all orders of the same passages are one computation, equal to the last bit.
        for piece in (*sorted(pieces[1::2]), "".join(pieces[2::2])):
            start = len(tokens)
            tokens += self._tokenize(piece, add_special_tokens=False)["input_ids"]
            passages.append(Span(start, len(tokens)))
        return tokens, passages[:-1]

    def _tokenize_and_locate(self, pieces: list[str]) -> tuple[list[int], list[Span]]:
        encoding = self._tokenize(INVISIBLE.join(pieces), return_offsets_mapping=True)
        starts = np.maximum.accumulate([start for start, _ in encoding["offset_mapping"]])
        edges = np.cumsum([len(piece) + 1 for piece in pieces[:-1]]) - 1
        bounds = np.searchsorted(starts, edges).reshape(-1, 2).tolist()
        return encoding["input_ids"], [Span(*pair) for pair in bounds]

    def _prepare(self, image: Image) -> PreparedImage:
        processor = self.chat.processor
        try:
            tensors = processor(
                text=[processor.image_token],
                images=[[image.open()]],
                add_special_tokens=False,
                padding=False,
                return_tensors="pt",
                **self._image_arguments,
            )
        except (OSError, ValueError) as error:
            raise TrackerError(f"the model cannot take this image: {brief(error)}") from error
        return PreparedImage(
            key=-1 - int(image.sha256[:15], 16),
            tokens=tensors["input_ids"][0].numpy(),
            tensors=dict(tensors),
            grid=tensors.get("image_grid_thw"),
        )

    def _with_images(
        self, reading: str, tokens: Ints, passages: list[Span], images: list[PreparedImage]
    ) -> Encoded:
        places = np.flatnonzero(tokens == self._image_token).tolist()
        if len(places) != len(images):
            raise TrackerError(
                f"the model's chat template wrote {len(places)} images for {len(images)}"
            )
        placed, grown = [], 0
        for place, image in zip(places, images, strict=True):
            at, extra = place + grown, len(image.tokens) - 1
            tokens = np.concatenate([tokens[:at], image.tokens, tokens[at + 1 :]])
            placed.append((image, at + np.flatnonzero(image.tokens == self._image_token)))
            passages = [
                Span(span.start + extra, span.stop + extra) if span.start > at else span
                for span in passages
            ]
            grown += extra
        positions = self._positions(tokens, images)
        if reading == "independent":
            _overlay(positions, passages)
        return Encoded(reading, tokens, positions, placed, passages)

    def _positions(self, tokens: Ints, images: list[PreparedImage]) -> Ints:
        if self._rope_index is None or not images:
            axes = 1 if self._rope_index is None else 3
            return np.tile(np.arange(len(tokens)), (axes, 1))
        positions, _ = self._rope_index(
            torch.from_numpy(tokens)[None],
            mm_token_type_ids=torch.from_numpy(tokens == self._image_token).long()[None],
            image_grid_thw=torch.cat([image.grid for image in images if image.grid is not None]),
        )
        return np.array(positions[:, 0].numpy(), np.int64)


def _edged(prompt: Prompt) -> Prompt:
    """The prompt as plain text, with a mark before and after each passage."""
    parts = []
    for part in prompt.rendered():
        text = part.text.replace(_PASSAGE_EDGE, "")
        if part.passage is not None:
            parts.append(Part("text", _PASSAGE_EDGE + text + _PASSAGE_EDGE))
        else:
            parts.append(part._replace(text=text))
    return replace(prompt, parts=tuple(parts))


def _overlay(positions: Ints, passages: list[Span]) -> None:
    """Start all passages at the first one's position, and what follows after the longest."""
    first, end = passages[0].start, passages[-1].stop
    for start, stop in passages:
        positions[:, start:stop] -= start - first
    positions[:, end:] -= end - first - max(stop - start for start, stop in passages)
