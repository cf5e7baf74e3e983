"""Accuracies and differences with their intervals, from one value and one unit label a question.

`units=None` means that every question is its own unit. docs/statistics.md explains each method.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tracker.analysis import sign_flip
from tracker.analysis.sign_flip import Floats

ALPHA = 0.05
MIN_UNITS = 6  # with five units, no sign-flip or McNemar p can be below 0.0625


@dataclass(frozen=True)
class Estimate:
    """A figure with its interval, as fractions. `p` is two-sided, and None if nothing is tested."""

    estimate: float
    ci_low: float
    ci_high: float
    p: float | None
    n: int
    n_units: int
    method: str

    @property
    def unbounded(self) -> bool:
        return math.isinf(self.ci_low) or math.isinf(self.ci_high)


def checked_values(values: ArrayLike, low: float, high: float) -> Floats:
    """One finite value a question, within its range."""
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != 1 or not array.size:
        raise ValueError("expected one value for each of at least one question")
    if not (low - 1e-9 <= array.min() and array.max() <= high + 1e-9):
        raise ValueError(f"values must be numbers from {low} to {high}")
    return array


def unit_totals(units: ArrayLike | None, *columns: Floats) -> list[Floats]:
    """Each column summed by unit, the units in an order that ignores the order of the rows."""
    return _totals(_unit_codes(units, len(columns[0])), *columns)


def _totals(codes: NDArray[np.intp], *columns: Floats) -> list[Floats]:
    # Rounding removes the trace that the order of addition leaves in fractional sums.
    totals = np.round([np.bincount(codes, column) for column in columns], 10)
    return list(totals[:, np.lexsort(totals)])


def _unit_codes(units: ArrayLike | None, n: int) -> NDArray[np.intp]:
    if units is None:
        return np.arange(n)
    from pandas import factorize  # hashes, where NumPy would sort the labels

    labels: NDArray[Any] = np.asarray(units, dtype=None if hasattr(units, "dtype") else object)
    codes = factorize(labels)[0]
    if len(codes) != n or codes.min() < 0:
        raise ValueError("expected one unit label for each question")
    return codes


def mean_of(values: Floats) -> float:
    """The mean, whatever the order of the rows, and exactly 0 where fractions cancel."""
    return round(float(np.sort(values).sum()), 10) / len(values) + 0.0


def normal_quantile(alpha: float) -> float:
    """The z of a two-sided interval."""
    from scipy.special import ndtri

    return float(ndtri(1 - alpha / 2))


def accuracy(correct: ArrayLike, units: ArrayLike | None = None, alpha: float = ALPHA) -> Estimate:
    """Wilson's interval, on the effective number of questions where units are shared."""
    from statsmodels.stats.proportion import proportion_confint

    values = checked_values(correct, 0, 1)
    n, mean = len(values), mean_of(values)
    codes = _unit_codes(units, n)
    n_units = int(codes.max()) + 1
    effective, method = float(n), "wilson"
    if n_units < n:
        sums, sizes = _totals(codes, values, np.ones(n))
        effective, method = _effective_n(sums, sizes, alpha), "wilson-effective-n"
    low, high = proportion_confint(mean * effective, effective, alpha, method="wilson")
    return Estimate(mean, min(float(low), mean), max(float(high), mean), None, n, n_units, method)


def above_chance(
    hits: ArrayLike, chances: ArrayLike, units: ArrayLike | None = None, alpha: float = ALPHA
) -> Estimate:
    """The share of hits less its chance: Wilson's interval and a binomial test, on the effective n.

    A hit less a small chance is far from symmetric, so the sign-flip test would not hold here.
    """
    from scipy.stats import binom

    values, chance = checked_values(hits, 0, 1), mean_of(checked_values(chances, 0, 1))
    share, n = accuracy(values, units, alpha), len(values)
    if share.n_units < n:
        sums, sizes = unit_totals(units, values, np.ones(n))
        n = max(1, int(_effective_n(sums, sizes, alpha)))
    # A fractional count is rounded in favour of chance.
    count = round(share.estimate * n, 6)
    tails = binom.cdf(math.ceil(count), n, chance), binom.sf(math.floor(count) - 1, n, chance)
    excess, low, high = (each - chance for each in (share.estimate, share.ci_low, share.ci_high))
    p = min(1.0, 2 * float(min(tails)))
    return Estimate(excess, low, high, p, share.n, share.n_units, "binomial-wilson")


def _effective_n(sums: Floats, sizes: Floats, alpha: float) -> float:
    """How many independent questions would give this precision.

    It lies between the figure for units whose questions always agree and the number of questions.
    """
    from scipy.special import stdtrit

    n, fewest = float(sizes.sum()), _even_units(sizes)
    mean = float(sums.sum()) / n
    if len(sizes) < 2 or not 0 < mean < 1:
        return fewest
    variance = float((_jackknife(sums, sizes) ** 2).sum())
    # A variance taken from few units is itself uncertain, which Student's t allows for.
    variance *= (float(stdtrit(_freedom(sizes), 1 - alpha / 2)) / normal_quantile(alpha)) ** 2
    return min(n, max(fewest, mean * (1 - mean) / variance)) if variance else n


def _even_units(sizes: Floats) -> float:
    """Kish's count: the number of equal units that would carry as much information."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def _freedom(sizes: Floats) -> float:
    return max(1.0, _even_units(sizes) - 1)


def _jackknife(sums: Floats, sizes: Floats) -> Floats:
    """Each unit's pull on the mean, scaled so that the squares add up to the mean's variance."""
    n, count = sizes.sum(), np.count_nonzero(sizes)
    pulls: Floats = (sums - sizes * sums.sum() / n) / (n - sizes) * math.sqrt(1 - 1 / count)
    return pulls


def paired_difference(
    differences: ArrayLike,
    units: ArrayLike | None = None,
    alpha: float = ALPHA,
    *,
    limit: float = 1.0,
) -> Estimate:
    """The mean of per-question differences, which lie within ±`limit` (2 for a change in gap)."""
    values = checked_values(differences, -limit, limit)
    n, mean = len(values), mean_of(values)
    codes = _unit_codes(units, n)
    if codes.max() + 1 == n and limit == 1 and np.array_equal(values, np.rint(values)):
        return _mcnemar(int((values > 0).sum()), int((values < 0).sum()), n, alpha)

    sums, sizes = _totals(codes, values, np.ones(n))
    p = sign_flip.p_value(sums)
    low, high = sign_flip.interval(sums, sizes, alpha)
    # Units that all agree would give an interval of no width. This is Tango's for that case.
    least = 1 / (1 + n / normal_quantile(alpha) ** 2)
    low, high = max(-limit, min(low, mean - least)), min(limit, max(high, mean + least))
    # The p-value is finer than the sampled interval, so it settles which side zero falls on.
    if p > alpha:
        low, high = min(low, 0.0), max(high, 0.0)
    elif mean > 0:
        low = max(low, mean * 1e-6)
    else:
        high = min(high, mean * 1e-6)
    return Estimate(mean, low, high, p, n, len(sizes), "sign-flip")


def _mcnemar(wins: int, losses: int, n: int, alpha: float) -> Estimate:
    from statsmodels.stats.contingency_tables import mcnemar

    p = float(mcnemar([[0, wins], [losses, 0]], exact=True).pvalue)
    z = normal_quantile(alpha)
    low, high = -_tango_upper(losses, wins, n, z), _tango_upper(wins, losses, n, z)
    return Estimate((wins - losses) / n, low, high, p, n, n, "mcnemar-tango")


def _tango_upper(wins: int, losses: int, n: int, z: float) -> float:
    """The difference above the observed one at which Tango's score statistic reaches z."""
    from scipy.optimize import brentq

    def excess(difference: float) -> float:
        linear = (2 * n - wins + losses) * difference - wins - losses
        discriminant = linear**2 + 8 * n * losses * difference * (1 - difference)
        loss_rate = (math.sqrt(max(0, discriminant)) - linear) / (4 * n)
        variance = n * (2 * loss_rate + difference * (1 - difference))
        return n * difference - (wins - losses) - z * math.sqrt(max(0, variance))

    if wins == n:
        return 1.0
    return float(brentq(excess, (wins - losses) / n + 1e-12, 1))


@dataclass(frozen=True)
class TwoSamples:
    """The means of two sets of questions, with the jackknife's (co)variances over their units."""

    means: tuple[float, float]
    variances: tuple[float, float]
    covariance: float
    freedoms: tuple[float, float]
    n: int
    n_units: int  # of the side with fewer, since that side limits what can be claimed

    @classmethod
    def of(
        cls,
        first: ArrayLike,
        second: ArrayLike,
        units: ArrayLike | None,
        other_units: ArrayLike | None,
    ) -> "TwoSamples":
        """A label that appears on both sides is one unit."""
        first, second = checked_values(first, -1, 1), checked_values(second, -1, 1)
        n = len(first) + len(second)
        in_first = (np.arange(n) < len(first)).astype(np.float64)
        values = np.append(first, second)
        labels = _joined_labels(units, len(first), other_units, len(second))
        sums, sizes, other_sums, other_sizes = unit_totals(
            labels, values * in_first, in_first, values * (1 - in_first), 1 - in_first
        )
        means = mean_of(first), mean_of(second)
        fewer = int(min(np.count_nonzero(sizes), np.count_nonzero(other_sizes)))
        if fewer < 2:
            return cls(means, (math.inf, math.inf), 0.0, (1.0, 1.0), n, fewer)
        one, other = _jackknife(sums, sizes), _jackknife(other_sums, other_sizes)
        variances = _variance(one, len(first)), _variance(other, len(second))
        freedoms = _freedom(sizes), _freedom(other_sizes)
        return cls(means, variances, float(one @ other), freedoms, n, fewer)

    def freedom(self, weight: float = 1.0) -> float:
        """Welch and Satterthwaite's degrees of freedom for `first - weight * second`."""
        one, other = self.variances[0], weight**2 * self.variances[1]
        return (one + other) ** 2 / (one**2 / self.freedoms[0] + other**2 / self.freedoms[1])


def _variance(pulls: Floats, n: int) -> float:
    """A sample without any spread is given that of one differing answer, never certainty."""
    variance = float(pulls @ pulls)
    return variance if variance > 1e-18 else 1 / n**2


def _joined_labels(
    units: ArrayLike | None, n: int, other_units: ArrayLike | None, other_n: int
) -> NDArray[Any]:
    if units is None or other_units is None:
        return np.append(_unit_codes(units, n), n + _unit_codes(other_units, other_n))
    return np.append(np.asarray(units, dtype=object), np.asarray(other_units, dtype=object))


def independent_difference(
    first: ArrayLike,
    second: ArrayLike,
    first_units: ArrayLike | None = None,
    second_units: ArrayLike | None = None,
    alpha: float = ALPHA,
) -> Estimate:
    """First mean minus second, over different questions: Welch's t with variances by unit."""
    from scipy.special import stdtr, stdtrit

    both = TwoSamples.of(first, second, first_units, second_units)
    difference = both.means[0] - both.means[1]
    p, reach = 1.0, math.inf
    if both.n_units >= 2:
        variance = sum(both.variances) - 2 * both.covariance
        error = math.sqrt(variance if variance > 1e-18 else sum(both.variances))
        p = float(2 * stdtr(both.freedom(), -abs(difference) / error))
        reach = error * float(stdtrit(both.freedom(), 1 - alpha / 2))
    low, high = max(-2.0, difference - reach), min(2.0, difference + reach)
    return Estimate(difference, low, high, p, both.n, both.n_units, "independent-welch")
