"""A model's vision tower, run apart from its language model so that its output can be reused."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tracker_plugins.readers.inputs import Span


def see(model: Any, tensors: Mapping[str, Tensor]) -> Any:
    """`tensors` are the processor's, of which the tower takes some."""
    encode = model.base_model.get_image_features
    names = inspect.signature(encode).parameters.keys() & tensors.keys()
    return encode(**{name: tensors[name].to(model.device) for name in names}, return_dict=True)


class Features(NamedTuple):
    """A vision tower's output, one row per image token."""

    embeddings: Tensor
    deepstack: list[Tensor]
    output_class: type
    is_batch: bool
    """The model takes embeddings as one tensor with a batch axis, not as a list."""

    @classmethod
    def of(cls, output: Any) -> "Features":
        return cls(
            _rows(output.pooler_output),
            [_rows(layer) for layer in output.get("deepstack_features") or ()],
            type(output),
            isinstance(output.pooler_output, Tensor),
        )


def as_inputs(images: Sequence[tuple[Features, Span]]) -> dict[str, Any]:
    """The model's arguments for these rows of these images."""
    parts = [(features, slice(*rows)) for features, rows in images]
    first = parts[0][0]
    embeddings = torch.cat([features.embeddings[rows] for features, rows in parts])
    fields: dict[str, Any] = {"pooler_output": embeddings[None] if first.is_batch else [embeddings]}
    if first.deepstack:
        fields["deepstack_features"] = [
            [features.deepstack[layer][rows] for features, rows in parts]
            for layer in range(len(first.deepstack))
        ]
    return {"mm_encoder_outputs": {"image": first.output_class(**fields)}}


def _rows(features: Sequence[Tensor]) -> Tensor:
    return torch.cat([part.reshape(-1, part.shape[-1]) for part in features])
