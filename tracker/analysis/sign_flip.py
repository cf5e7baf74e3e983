"""The sign-flip test on units' sums, and that test inverted.

Flipping the signs of a subset of units gives a total at least as far from zero as the observed one
exactly when the subset's sum and the other units' sum do not share a sign. Both the p-value and
the interval are therefore questions about random subsets of the units.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ENUMERATED_UNITS = 15
_SUBSETS = 2 ** (ENUMERATED_UNITS - 1)
_SAMPLED_UNITS = 64
_EXACT_UNITS = 3000
_EXACT_STEPS = 5_000_000
# Divisible by every likely number of seeds, so it turns means over seeds into whole numbers.
_COMMON_DENOMINATOR = 720_720 * 25
_TIE = 1e-9


def p_value(sums: Floats) -> float:
    """Two-sided p that each unit's sum is as likely to be negative as positive."""
    weights = np.sort(np.abs(sums[np.abs(sums) > _TIE]))
    smaller_side = float(min(sums[sums > 0].sum(), -sums[sums < 0].sum()))
    if smaller_side <= _TIE:
        return min(1.0, 2.0 ** (1 - len(weights)))
    step = _lattice_step(weights)
    steps = round(smaller_side / step) if step else math.inf
    if len(weights) <= _EXACT_UNITS and len(weights) * steps <= _EXACT_STEPS:
        tail = _convolved_tail(np.rint(weights / step).astype(np.int64), int(steps))
    elif len(weights) <= ENUMERATED_UNITS:
        inside = _subsets(len(weights)) @ weights
        tail = float(np.mean(np.append(inside, weights.sum() - inside) <= smaller_side + _TIE))
    else:
        tail = _saddlepoint_tail(weights, smaller_side + step / 2, step)
    return min(1.0, 2 * tail)


def interval(sums: Floats, denominators: Floats, alpha: float) -> tuple[float, float]:
    """The values r for which the test accepts `sums - r * denominators`. May be infinite.

    With the units' sizes as denominators, r is the mean per question.
    """
    total = denominators.sum()
    ratio = float(sums.sum() / total)
    residual, inside = _subset_totals(sums - ratio * denominators, denominators)
    outside = total - inside
    # A split accepts the values between its two halves' ratios. Where a half is empty, or the
    # halves' denominators differ in sign, it is counted as accepting everything.
    bounded = inside * outside > _TIE
    with np.errstate(divide="ignore", invalid="ignore"):
        one, other = residual / inside, -residual / outside
    below = np.where(bounded, -np.minimum(one, other), np.inf)
    above = np.where(bounded, np.maximum(one, other), np.inf)
    rank = len(residual) - 1 - int(alpha * len(residual))
    return (
        ratio - float(np.partition(below, rank)[rank]),
        ratio + float(np.partition(above, rank)[rank]),
    )


def _lattice_step(weights: Floats) -> float:
    """The largest number of which every weight is a multiple, or 0 if there is none."""
    scaled = weights * _COMMON_DENOMINATOR
    whole = np.rint(scaled)
    if np.abs(scaled - whole).max() > _TIE * _COMMON_DENOMINATOR:
        return 0.0
    return int(np.gcd.reduce(whole.astype(np.int64))) / _COMMON_DENOMINATOR


def _convolved_tail(weights: NDArray[np.int64], bound: int) -> float:
    """The exact chance that a random subset of the weights sums to at most `bound`."""
    chances = np.zeros(bound + 1)
    chances[0] = 1.0
    for weight in weights.tolist():
        chances[weight:] += chances[:-weight]
        chances *= 0.5
    return float(chances.sum())


def _saddlepoint_tail(weights: Floats, bound: float, step: float) -> float:
    """The same chance by a saddlepoint approximation, which stays accurate far into the tail."""
    from scipy.optimize import brentq
    from scipy.special import expit, ndtr

    values, counts = np.unique(weights, return_counts=True)
    spread = math.sqrt(counts @ values**2) / 2
    z = (bound - weights.sum() / 2) / spread
    if z > -0.05:  # the saddlepoint formula is 0/0 at the centre
        return float(ndtr(z))

    def excess(tilt: float) -> float:
        return float(counts @ (values * expit(tilt * values))) - bound

    tilt = brentq(excess, -50 / values[0], 0, xtol=1e-14, maxiter=500)
    chosen = expit(tilt * values)
    cumulant = counts @ (np.logaddexp(0, tilt * values) - math.log(2))
    root = -math.sqrt(2 * (tilt * bound - cumulant))
    slope = 2 * math.sinh(tilt * step / 2) / step if step else tilt
    curvature = math.sqrt(counts @ (values**2 * chosen * (1 - chosen)))
    return float(ndtr(root + math.log(slope * curvature / root) / root))


def _subset_totals(residuals: Floats, denominators: Floats) -> tuple[Floats, Floats]:
    """Totals of both columns over the subsets of units.

    The most influential units are really drawn. The total over the many others is normal.
    """
    columns = np.stack([residuals, denominators])
    influence = (columns**2 / ((columns**2).sum(axis=1, keepdims=True) + _TIE)).sum(axis=0)
    columns = columns[:, np.argsort(-influence, kind="stable")]
    drawn, rest = columns[:, :_SAMPLED_UNITS], columns[:, _SAMPLED_UNITS:]
    subsets = _subsets(drawn.shape[1])
    totals = np.stack([subsets @ column for column in drawn])
    if rest.size:
        root = np.linalg.cholesky(rest @ rest.T / 4 * (1 + _TIE * np.eye(2)) + _TIE**2 * np.eye(2))
        totals += rest.sum(axis=1, keepdims=True) / 2 + root @ _normal_pairs()
    return totals[0], totals[1]


def _subsets(units: int) -> Floats:
    """A 0/1 row per split of the units: all of them for a few units, else a seeded sample."""
    if units <= ENUMERATED_UNITS:
        return _all_subsets()[: 2 ** (units - 1), :units]
    return _sampled_subsets()[:, :units]


@cache
def _all_subsets() -> Floats:
    bits = (np.arange(_SUBSETS) >> np.arange(ENUMERATED_UNITS)[:, None]) & 1
    return bits.astype(np.float64).T


@cache
def _sampled_subsets() -> Floats:
    return np.random.default_rng(0).integers(0, 2, (_SAMPLED_UNITS, _SUBSETS)).astype(np.float64).T


@cache
def _normal_pairs() -> Floats:
    """Shuffled quantiles rather than draws, so that a large sample's interval has no noise."""
    from scipy.special import ndtri

    quantiles = ndtri((np.arange(_SUBSETS) + 0.5) / _SUBSETS)
    return np.random.default_rng(1).permuted(np.stack([quantiles, quantiles]), axis=1)
