"""What each step trains on, with gold where, and at what rate. Pure functions of the recipe."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

from tracker_plugins.tuning.recipe import Recipe

WARM_UP_SHARE = 0.03


class Draw(NamedTuple):
    example: int
    slot: int


def batches(datasets: Sequence[str], recipe: Recipe) -> list[list[Draw]]:
    """`datasets` names each example's. Slots' counts differ by one at most, in each and in all."""
    chance = random.Random(recipe.seed)
    size, total = len(datasets), recipe.count_examples(len(datasets))
    epochs = (chance.sample(range(size), size) for _ in range(math.ceil(total / size)))
    order = [example for epoch in epochs for example in epoch][:total]
    # Dealt in turn, one dataset after another. The order is random, so a question's slot is too.
    deck = chance.sample(range(recipe.k), recipe.k)
    places = sorted(range(total), key=lambda place: datasets[order[place]])
    slots = {place: deck[turn % recipe.k] for turn, place in enumerate(places)}
    draws = [Draw(example, slots[place]) for place, example in enumerate(order)]
    return [draws[at : at + recipe.accumulation] for at in range(0, total, recipe.accumulation)]


def learning_rate(peak: float, step: int, steps: int) -> float:
    """Linear warm-up, then a cosine. Never 0, which would waste a step of a short run."""
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    if step < warm_up:
        return peak * (step + 1) / warm_up
    return peak * (1 + math.cos(math.pi * (step + 1 - warm_up) / (steps + 1 - warm_up))) / 2
