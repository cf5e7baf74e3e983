"""The amplification ratio: a gap divided by its control's gap, from per-question gaps.

Where the control's gap may be zero, the interval is (-inf, inf) and `unbounded` is true. Where it
is exactly zero, the estimate is NaN. No p is given: the difference of the two gaps is the test.
"""

import math

from numpy.typing import ArrayLike

from tracker.analysis import sign_flip
from tracker.analysis.estimates import (
    ALPHA,
    Estimate,
    TwoSamples,
    checked_values,
    mean_of,
    paired_difference,
    unit_totals,
)

_UNBOUNDED = -math.inf, math.inf


def paired_ratio(
    gaps: ArrayLike, control: ArrayLike, units: ArrayLike | None = None, alpha: float = ALPHA
) -> Estimate:
    """Over the same questions: each r for which the sign-flip test accepts gap - r * control."""
    above, below = checked_values(gaps, -1, 1), checked_values(control, -1, 1)
    sums, control_sums = unit_totals(units, above, below)
    bounded = sign_flip.p_value(control_sums) <= alpha
    low, high = sign_flip.interval(sums, control_sums, alpha) if bounded else _UNBOUNDED
    ratio = _ratio(mean_of(above), mean_of(below))
    return Estimate(ratio, low, high, None, len(above), len(sums), "sign-flip-fieller")


def independent_ratio(
    gaps: ArrayLike,
    control: ArrayLike,
    units: ArrayLike | None = None,
    control_units: ArrayLike | None = None,
    alpha: float = ALPHA,
) -> Estimate:
    """Against a control on other questions: Fieller's interval with variances by unit."""
    both = TwoSamples.of(gaps, control, units, control_units)
    control_p = paired_difference(control, control_units, alpha).p
    bounded = both.n_units >= 2 and control_p is not None and control_p <= alpha
    low, high = _fieller(both, alpha) if bounded else _UNBOUNDED
    ratio = _ratio(*both.means)
    return Estimate(ratio, low, high, None, both.n, both.n_units, "independent-fieller")


def _ratio(gap: float, control: float) -> float:
    return gap / control if control else math.nan


def _fieller(both: TwoSamples, alpha: float) -> tuple[float, float]:
    from scipy.special import stdtrit

    gap, control = both.means
    critical = float(stdtrit(both.freedom(gap / control), 1 - alpha / 2)) ** 2
    square = control**2 - critical * both.variances[1]
    if square <= 0:
        return _UNBOUNDED
    cross = gap * control - critical * both.covariance
    reach = math.sqrt(max(0, cross**2 - square * (gap**2 - critical * both.variances[0])))
    return (cross - reach) / square, (cross + reach) / square
