"""Running an encoder over texts of uneven length."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import torch

from tracker_plugins.readers import devices

Result = TypeVar("Result")


def best_device() -> torch.device:
    return torch.device(devices.choose(None))


def in_batches(texts: Sequence[str], run: Callable[[list[str]], Iterable[Result]]) -> list[Result]:
    """One result per text, in order. Texts of like length go together, which saves padding."""
    size = 64 if best_device().type == "cuda" else 16
    by_length = sorted(range(len(texts)), key=lambda place: len(texts[place]))
    results: dict[int, Result] = {}
    with torch.inference_mode():
        for start in range(0, len(texts), size):
            places = by_length[start : start + size]
            results.update(zip(places, run([texts[place] for place in places]), strict=True))
    return [results[place] for place in range(len(texts))]
