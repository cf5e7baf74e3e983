"""From texts and images to PreFLMR's token vectors."""

import string
from collections.abc import Sequence
from typing import Any

import PIL.Image
import torch
from torch import Tensor
from transformers import BertTokenizer, CLIPImageProcessorPil

import tracker
from tracker_plugins.retrievers.batches import best_device, in_batches
from tracker_plugins.retrievers.checkpoint import Checkpoint
from tracker_plugins.retrievers.preflmr_network import load_network

_PASSAGE_TOKENS = 512
_QUERY_MARKER, _PASSAGE_MARKER = "[unused0]", "[unused1]"


class PreflmrEncoder:
    def __init__(self, checkpoint: Checkpoint, query_tokens: int = 32) -> None:
        self._device = best_device()
        self._network = load_network(checkpoint).to(self._device)
        self._query_tokens = query_tokens
        self._query_tokenizer, self._passage_tokenizer = (
            BertTokenizer.from_pretrained(
                checkpoint.folder, subfolder=name, split_special_tokens=True
            )
            for name in ("query_tokenizer", "context_tokenizer")
        )
        marks = self._passage_tokenizer.convert_tokens_to_ids(list(string.punctuation))
        self._punctuation = torch.tensor(marks)
        # The published checkpoints use CLIP's standard steps. torchvision would resize differently.
        side = self._network.tower.config.image_size
        standard = {"size": {"shortest_edge": side}, "crop_size": {"height": side, "width": side}}
        self._image_processor = CLIPImageProcessorPil.from_dict(
            checkpoint.declared("preprocessor_config.json") or standard
        )

    def passages(self, texts: Sequence[str]) -> list[Tensor]:
        """For each text, the vectors of its tokens other than punctuation."""
        return in_batches(texts, self._embed_passages)

    @torch.inference_mode()
    def query(self, text: str, image: tracker.Image | None) -> Tensor:
        inputs = (*self.query_tokens(text), self.pixels(image))
        return self._network.query_vectors(*(tensor.to(self._device) for tensor in inputs))[0]

    def passage_tokens(self, texts: list[str]) -> tuple[Tensor, Tensor, Tensor]:
        """Ids, which of them BERT attends to, and which are scored."""
        ids, attended = _marked(
            self._passage_tokenizer, texts, _PASSAGE_MARKER, _PASSAGE_TOKENS, "longest"
        )
        return ids, attended, attended & ~torch.isin(ids, self._punctuation)

    def query_tokens(self, text: str) -> tuple[Tensor, Tensor, Tensor]:
        """As `passage_tokens`. Padding becomes [MASK] and is scored; the instruction is not."""
        tokenizer = self._query_tokenizer
        ids, attended = _marked(tokenizer, [text], _QUERY_MARKER, self._query_tokens, "max_length")
        ids[~attended] = tokenizer.mask_token_id
        scored = torch.ones_like(attended)
        colons = (ids[0] == tokenizer.convert_tokens_to_ids(":")).nonzero()
        if len(colons):
            scored[0, 2 : int(colons[0]) + 1] = False
        return ids, attended, scored

    def pixels(self, image: tracker.Image | None) -> Tensor:
        """A question without an image gets a black one, as in the authors' evaluation."""
        picture = image.open() if image else PIL.Image.new("RGB", (224, 224))
        pixels: Tensor = self._image_processor(picture, return_tensors="pt")["pixel_values"]
        return pixels

    def _embed_passages(self, texts: list[str]) -> list[Tensor]:
        ids, attended, scored = self.passage_tokens(texts)
        vectors = self._network.passage_vectors(ids.to(self._device), attended.to(self._device))
        return [rows[kept] for rows, kept in zip(vectors.cpu(), scored, strict=True)]


def _marked(
    tokenizer: Any, texts: list[str], marker: str, length: int, padding: str
) -> tuple[Tensor, Tensor]:
    # A marker written as text would be split into pieces, so a full stop holds its place.
    tokens = tokenizer(
        [f". {text}" for text in texts],
        padding=padding,
        truncation=True,
        max_length=length,
        return_tensors="pt",
    )
    tokens["input_ids"][:, 1] = tokenizer.convert_tokens_to_ids(marker)
    return tokens["input_ids"], tokens["attention_mask"].bool()
