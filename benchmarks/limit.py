"""The arithmetic limit: the least that a set of prompts needs, at this machine's best rate."""

import timeit
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from tracker_plugins.readers.engine import Engine
from tracker_plugins.readers.inputs import Encoded, PreparedImage
from tracker_plugins.readers.layout import Layout, trunk_order


class Work(NamedTuple):
    distinct_tokens: int
    operations: float


def least_work(engine: Engine, prompts: Sequence[Encoded], written: Sequence[int]) -> Work:
    """Matrix products alone, with each distinct prefix, image and answer token computed once."""
    model, shape = engine.model, engine.decoder.shape
    layers = model.get_decoder().layers
    per_token = 2 * sum(weight.numel() for weight in layers.parameters())
    per_pair = 4 * len(layers) * shape.key_heads * shape.group * shape.size
    per_logits = 2 * model.get_output_embeddings().weight.numel()

    def cost(start: int, stop: int) -> float:
        return (stop - start) * (per_token + per_pair * (start + stop + 1) / 2)

    chains = Layout(sorted(prompts, key=trunk_order), 0).chains
    total = sum(cost(chain.start, chain.stop) for chain in chains)
    for prompt, count in zip(prompts, written, strict=True):
        total += cost(len(prompt.tokens), len(prompt.tokens) + count - 1) + count * per_logits
    images = {image.key: image for prompt in prompts for image, _ in prompt.images}.values()
    by_size = {len(image.tokens): image for image in images}
    sizes = {size: _vision_operations(engine, image) for size, image in by_size.items()}
    total += sum(sizes[len(image.tokens)] for image in images)
    return Work(sum(chain.stop - chain.start for chain in chains), total)


def _vision_operations(engine: Engine, image: PreparedImage) -> int:
    # The counter does not see into a fused attention kernel.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        engine.decoder.features(image)
    return int(counter.get_total_flops())


def operations_a_second(engine: Engine) -> float:
    """The best of several large matrix products, in the model's dtype and on its device."""
    size = 2048 if engine.model.device.type == "cpu" else 8192
    matrix = torch.randn(size, size, dtype=engine.model.dtype, device=engine.model.device)
    seconds = min(timeit.repeat(lambda: (matrix @ matrix)[0, 0].item(), number=1, repeat=10))
    return 2 * size**3 / seconds
