"""How many questions a fixed-size experiment needs to show a gap."""

import math

from tracker.analysis.estimates import ALPHA, normal_quantile
from tracker.errors import TrackerError


def questions_needed(
    gap: float,
    discordance: float,
    alpha: float = ALPHA,
    power: float = 0.8,
    questions_per_entity: float = 1.0,
    correlation: float = 0.0,
) -> int:
    """Questions, in whole entities, for the paired test to find a true `gap` with this power.

    `discordance` is the share of questions that are right at exactly one of the two slots, and
    `correlation` that between the differences of two questions about one entity.
    """
    gap = abs(gap)
    for holds, requirement in [
        (1e-6 <= gap <= 1, "the gap must be above 0 and at most 100 points"),
        (gap <= discordance <= 1, "the discordance must be at least the gap and at most 100%"),
        (1e-12 <= alpha < 1, "alpha must lie between 0 and 1"),
        (0.5 <= power < 1, "power must be at least 0.5 and below 1"),
        (1 <= questions_per_entity < math.inf, "questions per entity must be at least 1"),
        (0 <= correlation <= 1, "the correlation must lie between 0 and 1"),
    ]:
        if not holds:
            raise TrackerError(f"Cannot work out a sample size: {requirement}.")

    variance = (discordance - gap**2) * (1 + (questions_per_entity - 1) * correlation)
    # The test flips whole entities, so the gap itself adds to the spread that it compares with.
    null_variance = variance + questions_per_entity * gap**2
    reach = normal_quantile(alpha) * math.sqrt(null_variance)
    reach += normal_quantile(2 * (1 - power)) * math.sqrt(variance)
    # Solves n * gap - 1 = reach * sqrt(n), where the 1 is the exact test's continuity correction.
    questions = ((reach + math.sqrt(reach**2 + 4 * gap)) / (2 * gap)) ** 2
    fewest_entities = 1 - math.log2(alpha)  # fewer cannot reach alpha even if all agree
    entities = math.ceil(max(questions / questions_per_entity, fewest_entities))
    return math.ceil(entities * questions_per_entity)
