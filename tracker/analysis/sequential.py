"""A betting confidence sequence for a mean difference: valid however often it is looked at.

To test a candidate mean, a gambler stakes a fixed share of their wealth on each unit's sum lying
above it (another, below it). If the candidate is the true mean the bet is fair, and the chance that
the wealth ever reaches 2 / alpha is at most alpha / 2. Wealth is averaged over several shares.

Every function takes the finished prefix as one difference a question, with the position of that
question's unit in the random order, from 0. Excluded questions are simply absent.
"""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike

from tracker.analysis.estimates import ALPHA, MIN_UNITS, Estimate, checked_values
from tracker.analysis.sign_flip import Floats
from tracker.analysis.verdicts import MARGIN

# Bold shares decide large gaps soon, above all with shared units; the timid ones let the interval
# keep narrowing on tens of thousands of questions.
_SHARES = np.array([0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.995])
_WEIGHTS = np.array([0.03, 0.04, 0.05, 0.08, 0.12, 0.16, 0.16, 0.16, 0.2])
_BLOCK = 512


class Outcome(StrEnum):
    EXCLUDES_ZERO = "excludes zero"
    WITHIN_MARGIN = "within margin"
    OPEN = "open"


@dataclass(frozen=True)
class StoppingRule:
    """All that must be fixed before the first answer is read."""

    largest_unit: int  # questions in the largest planned unit, before any exclusion
    alpha: float = ALPHA  # this comparison's share of the error
    margin: float = MARGIN
    limit: float = 1.0  # differences lie within ±limit: 2 for a change in gap

    def __post_init__(self) -> None:
        if not (self.largest_unit >= 1 and 0 < self.alpha < 1 and 0 <= self.margin < self.limit):
            raise ValueError(f"not a usable stopping rule: {self}")


@dataclass(frozen=True)
class Stop:
    """The comparison rests on the units whose position is below `units`."""

    outcome: Outcome
    units: int


@dataclass(frozen=True)
class Decision:
    """While a comparison is open, both estimates are of the whole prefix."""

    stop: Stop
    at_stop: Estimate
    at_end: Estimate


def first_stop(differences: ArrayLike, positions: ArrayLike, rule: StoppingRule) -> Stop:
    """The first point at which the comparison is decided. Cheap: it computes no interval."""
    return _first_stop(*_totals(differences, positions, rule), rule)


def decide(differences: ArrayLike, positions: ArrayLike, rule: StoppingRule) -> Decision:
    """The first stop, with the anytime-valid interval and p there and at the end of the prefix."""
    sums, sizes = _totals(differences, positions, rule)
    stop = _first_stop(sums, sizes, rule)
    at_stop = _estimate(sums[: stop.units], sizes[: stop.units], rule)
    at_end = at_stop if stop.units == len(sums) else _estimate(sums, sizes, rule)
    return Decision(stop, at_stop, at_end)


def _totals(
    differences: ArrayLike, positions: ArrayLike, rule: StoppingRule
) -> tuple[Floats, Floats]:
    order = np.asarray(positions, dtype=np.intp)
    if not order.size:
        return np.zeros(0), np.zeros(0)
    values = checked_values(differences, -rule.limit, rule.limit)
    sizes = np.bincount(order).astype(np.float64)
    if sizes.max() > rule.largest_unit:
        raise ValueError(f"a unit has more than the planned {rule.largest_unit} questions")
    return np.round(np.bincount(order, values), 10).astype(np.float64), sizes


def _log_gains(sums: Floats, sizes: Floats, mean: float, rule: StoppingRule) -> Floats:
    """Log growth of wealth, by unit and share, when betting that the truth is above `mean`.

    The stake must not depend on the size of the unit at hand: large units may have another gap
    than small ones, and the bet would then be unfair.
    """
    worst_loss = rule.largest_unit * (rule.limit + mean)
    gains: Floats = np.log1p(np.outer((sums - mean * sizes) / worst_loss, _SHARES))
    return gains


def _wealth(log_wealths: Floats) -> Floats:
    mixed: Floats = np.exp(np.minimum(log_wealths, 700)) @ _WEIGHTS
    return mixed


def _first_stop(sums: Floats, sizes: Floats, rule: StoppingRule) -> Stop:
    # Betting that the truth is below a mean is betting above it with every sign reversed.
    bets = [(sign, mean) for mean in (0.0, -rule.margin) for sign in (1, -1)]
    enough = np.cumsum(sizes > 0) >= MIN_UNITS
    carried = np.zeros((len(bets), 1, len(_SHARES)))
    for start in range(0, len(sums), _BLOCK):
        block = slice(start, start + _BLOCK)
        gains = [_log_gains(sign * sums[block], sizes[block], mean, rule) for sign, mean in bets]
        log_wealths = carried + np.cumsum(gains, axis=1)
        positive, negative, above_floor, below_ceiling = _wealth(log_wealths) >= 2 / rule.alpha
        nonzero = positive | negative
        decided = enough[block] & (nonzero | (above_floor & below_ceiling))
        if decided.any():
            at = int(decided.argmax())
            outcome = Outcome.EXCLUDES_ZERO if nonzero[at] else Outcome.WITHIN_MARGIN
            return Stop(outcome, start + at + 1)
        carried = log_wealths[:, -1:]
    return Stop(Outcome.OPEN, len(sums))


def _estimate(sums: Floats, sizes: Floats, rule: StoppingRule) -> Estimate:
    from scipy.optimize import brentq

    n, method = int(sizes.sum()), "betting"
    if not n:
        return Estimate(math.nan, -rule.limit, rule.limit, 1.0, 0, 0, method)
    observed = float(sums.sum()) / n
    # Final wealth ignores the order, so equal units are scored once. A complex number is the
    # quickest pair for NumPy to deduplicate.
    kinds, counts = np.unique(sums + 1j * sizes, return_counts=True)

    def wealth(sign: int, mean: float) -> float:
        return float(_wealth(counts @ _log_gains(sign * kinds.real, kinds.imag, mean, rule)))

    def lower_end(sign: int) -> float:
        def excess(mean: float) -> float:
            return math.log(max(wealth(sign, mean) * rule.alpha / 2, 1e-300))

        lowest = -rule.limit + 1e-9
        if sign * observed <= lowest or excess(lowest) <= 0:
            return -rule.limit
        return float(brentq(excess, lowest, sign * observed))

    p = 2 / max(2.0, wealth(1, 0.0), wealth(-1, 0.0))
    return Estimate(observed, lower_end(1), -lower_end(-1), p, n, int((sizes > 0).sum()), method)
