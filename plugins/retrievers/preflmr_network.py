"""PreFLMR's layers, made of transformers' BERT and CLIP, and its checkpoints' names for them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import accelerate  # type: ignore[import-untyped]
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import BertConfig, BertModel, CLIPVisionConfig, CLIPVisionModel
from transformers.modeling_utils import load_state_dict
from transformers.models.bert.modeling_bert import BertLayer

import tracker
from tracker_plugins.retrievers.checkpoint import Checkpoint

_ARCHITECTURE = {
    "use_vision_encoder": True,
    "use_transformer_mapping_network": True,
    "mask_punctuation": True,
    "mask_instruction_token": ":",
    "query_concat_output_from_text_encoder": True,
    "query_concat_output_from_vision_encoder": True,
    "context_concat_output_from_text_encoder": True,
    "context_concat_output_from_vision_encoder": False,
}
# The vision side is shared, and stored under whichever name the saver met first.
_RENAMES = {
    r"(query|context)_text_encoder\.(?:bert|text)_model\.": r"\1_bert.",
    r"(query|context)_text_encoder_linear\.": r"\1_linear.",
    r"(?:query|context)_vision_encoder\.(?:vision_model\.)+": "tower.",
    r"(?:query|context)_vision_projection\.model\.": "image_mlp.",
    r"transformer_mapping_input_linear\.": "patch_input.",
    r"transformer_mapping_network\.layer\.": "patch_layers.",
    r"transformer_mapping_output_linear\.": "patch_output.",
}


class PreflmrNetwork(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        text, vision = (
            {key: value for key, value in config[part].items() if key != "model_type"}
            for part in ("text_config", "vision_config")
        )
        self.width: int = config["dim"]
        self.text_rows_for_patches: int = config["transformer_mapping_cross_attention_length"]
        self.query_bert = BertModel(BertConfig.from_dict(text), add_pooling_layer=False)
        self.context_bert = BertModel(BertConfig.from_dict(text), add_pooling_layer=False)
        self.tower = CLIPVisionModel(CLIPVisionConfig.from_dict(vision))

        text_width, image_width = self.query_bert.config.hidden_size, self.tower.config.hidden_size
        self.query_linear = nn.Linear(text_width, self.width, bias=False)
        self.context_linear = nn.Linear(text_width, self.width, bias=False)
        flat = self.width * config["mapping_network_prefix_length"]
        self.image_mlp = nn.Sequential(
            nn.Linear(image_width, flat // 2), nn.Tanh(), nn.Linear(flat // 2, flat)
        )
        # Only a decoder layer gets cross-attention, and any attention but eager makes it causal.
        mapping = BertConfig.from_dict({**text, "is_decoder": True, "add_cross_attention": True})
        mapping._attn_implementation = "eager"
        depth = config["transformer_mapping_num_hidden_layers"]
        self.patch_input = nn.Linear(image_width, text_width)
        layers = [BertLayer(mapping) for _ in range(depth)]  # type: ignore[no-untyped-call]
        self.patch_layers = nn.ModuleList(layers)
        self.patch_output = nn.Linear(text_width, self.width)

    def passage_vectors(self, ids: Tensor, attended: Tensor) -> Tensor:
        hidden = self.context_bert(input_ids=ids, attention_mask=attended).last_hidden_state
        return normalize(self.context_linear(hidden), dim=-1)

    def query_vectors(
        self, ids: Tensor, attended: Tensor, scored: Tensor, pixels: Tensor
    ) -> Tensor:
        """Rows for the text, the whole image and its patches. Text rows not `scored` are zero."""
        text = self.query_bert(input_ids=ids, attention_mask=attended).last_hidden_state
        seen = self.tower(pixel_values=pixels, output_hidden_states=True)
        patches = self.patch_input(seen.hidden_states[-2][:, 1:])
        for layer in self.patch_layers:
            patches = layer(patches, encoder_hidden_states=text[:, : self.text_rows_for_patches])
        rows = (
            self.query_linear(text) * scored[..., None],
            self.image_mlp(seen.last_hidden_state[:, 0]).unflatten(-1, (-1, self.width)),
            self.patch_output(patches),
        )
        return normalize(torch.cat(rows, dim=1), dim=-1)


def load_network(checkpoint: Checkpoint) -> PreflmrNetwork:
    config = checkpoint.declared("config.json")
    if config.get("model_type") != "flmr":
        raise tracker.TrackerError(f"{checkpoint.name} is not a PreFLMR checkpoint")
    for switch, expected in _ARCHITECTURE.items():
        if config.get(switch, expected) != expected:
            raise tracker.TrackerError(
                f"{checkpoint.name} sets {switch}={config[switch]}; PreFLMR has {expected}"
            )
    with accelerate.init_empty_weights(include_buffers=False):
        network = PreflmrNetwork(config)
    stored = {_own_name(name): weight for name, weight in _stored_weights(checkpoint.folder)}
    wanted = network.state_dict().keys()
    if missing := sorted(wanted - stored.keys()):
        raise tracker.TrackerError(
            f"{checkpoint.name} lacks {len(missing)} of PreFLMR's weights, such as {missing[0]}"
        )
    network.load_state_dict({name: stored[name].float() for name in wanted}, assign=True)
    return network.eval()


def _own_name(stored: str) -> str:
    for pattern, replacement in _RENAMES.items():
        stored = re.sub(f"^{pattern}", replacement, stored)
    return stored


def _stored_weights(folder: Path) -> Iterator[tuple[str, Tensor]]:
    for file in sorted(folder.glob("*.safetensors")) or sorted(folder.glob("*model*.bin")):
        yield from load_state_dict(file).items()
