"""A reader's model with LoRA layers, and its loss on an answer to an evaluation prompt."""

import re
from collections import OrderedDict
from functools import lru_cache
from pathlib import Path
from typing import Any

import peft
import torch
from torch import Tensor

from tracker import Image, Message, Prompt, TrackerError
from tracker_plugins.readers.architectures import SHARED_IMAGE_MODELS
from tracker_plugins.readers.hf import HFReader
from tracker_plugins.readers.vision import see
from tracker_plugins.tuning.recipe import Recipe

FEATURE_BYTES_KEPT = 2 * 2**30

# What a processor's other per-token inputs hold for a token of plain text.
_TEXT_TOKEN = {"attention_mask": 1, "mm_token_type_ids": 0, "token_type_ids": 0}


class Student:
    def __init__(self, reader: HFReader, recipe: Recipe) -> None:
        self.model, self.encoder = reader.load_model()
        self.answer_tokens = lru_cache(None)(self._answer_tokens)
        self._features: OrderedDict[tuple[str, ...], tuple[Any, int]] = OrderedDict()
        self._feature_bytes = 0
        language_model = self.model.get_decoder()
        config = peft.LoraConfig(
            r=recipe.rank,
            lora_alpha=2 * recipe.rank,
            lora_dropout=recipe.dropout,
            target_modules=_linear_layers(self.model, language_model),
        )
        torch.manual_seed(recipe.seed)
        self._adapted: Any = peft.get_peft_model(self.model, config)
        self._adapted.active_peft_config.base_model_name_or_path = reader.model
        self.weights: dict[str, Tensor] = {
            name: weight for name, weight in self.model.named_parameters() if weight.requires_grad
        }
        language_model.train()  # the vision tower stays as it is in evaluation
        if self.model.device.type == "cuda":
            self.recompute_activations()

    def recompute_activations(self) -> None:
        self.model.get_decoder().activation_checkpointing_enable()

    def loss(self, prompt: Prompt, answer: str) -> Tensor:
        """Summed over `answer_tokens(answer)`."""
        device, dtype = self.model.device, self.model.dtype
        target = torch.tensor(self.answer_tokens(answer), device=device)
        inputs = {
            name: value.to(device, dtype if value.is_floating_point() else None)
            for name, value in self.encoder.stock_inputs(prompt).items()
        }
        given = target[None, :-1]
        inputs["input_ids"] = torch.cat([inputs["input_ids"], given], 1)
        for name in inputs.keys() & _TEXT_TOKEN.keys():
            inputs[name] = torch.nn.functional.pad(
                inputs[name], (0, given.shape[1]), value=_TEXT_TOKEN[name]
            )
        images = tuple(part.image.sha256 for part in prompt.parts if part.image)
        if images and self.model.config.model_type in SHARED_IMAGE_MODELS:
            inputs["mm_encoder_outputs"] = {"image": self._image_features(images, inputs)}
            del inputs["pixel_values"]
        # LoRA's weights stay in float32, and only their products are narrowed.
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            logits = self.model(**inputs, use_cache=False, logits_to_keep=len(target)).logits
        return torch.nn.functional.cross_entropy(
            logits[0, -len(target) :].float(), target, reduction="sum"
        )

    def save(self, folder: Path) -> None:
        self._adapted.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # peft's blank model card

    def _answer_tokens(self, answer: str) -> list[int]:
        """The reply as the chat template writes it, up to the token at which a reader stops."""
        chat = self.encoder.chat
        asked, reply = (
            chat.turns([Message("user", (text,))], Image.open)[0] for text in ("Which?", answer)
        )
        before, after = (
            chat.tokenizer(chat.apply(turns, tokenize=False), add_special_tokens=False)["input_ids"]
            for turns in ([asked], [asked, {**reply, "role": "assistant"}])
        )
        tokens, stops = after[len(before) :], self.model.generation_config.eos_token_id or ()
        end = next((index for index, token in enumerate(tokens) if token in stops), None)
        if end is None or after[: len(before)] != before:
            raise TrackerError(
                f"the model's chat template does not write the answer {answer[:80]!r} as its "
                "prompt for a reply, the answer and a stop token, so it cannot be taught"
            )
        return list(tokens[: end + 1])

    @torch.no_grad()
    def _image_features(self, images: tuple[str, ...], inputs: dict[str, Any]) -> Any:
        if images not in self._features:
            output = see(self.model, inputs)
            kept = {n: output[n] for n in ("pooler_output", "deepstack_features") if n in output}
            size = _bytes(list(kept.values()))
            self._features[images] = type(output)(**kept), size
            self._feature_bytes += size
        self._features.move_to_end(images)
        features = self._features[images][0]
        while self._feature_bytes > FEATURE_BYTES_KEPT:
            self._feature_bytes -= self._features.popitem(last=False)[1][1]
        return features


def _bytes(tensors: Any) -> int:
    return tensors.nbytes if isinstance(tensors, Tensor) else sum(map(_bytes, tensors))


def _linear_layers(model: Any, language_model: Any) -> str:
    """A pattern of full paths: a vision tower has layers of the same short names."""
    inside = set(language_model.modules()) - {model.get_output_embeddings()}
    patterns = {
        re.sub(r"(?<=\.)\d+(?=\\\.)", r"\\d+", re.escape(path))
        for path, module in model.named_modules()
        if module in inside and isinstance(module, torch.nn.Linear)
    }
    if not patterns or (language_model is model and hasattr(model.config, "vision_config")):
        raise TrackerError("cannot find the linear layers of this model's language model")
    return "|".join(sorted(patterns))
