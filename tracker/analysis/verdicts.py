"""What a report may claim from its estimates."""

from collections.abc import Sequence
from enum import StrEnum

from tracker.analysis.estimates import ALPHA, MIN_UNITS, Estimate

MARGIN = 0.10
LOW_ACCURACY = 0.05


class NoVerdict(StrEnum):
    FEW_UNITS = "too few units"
    LOW_ACCURACY = "accuracy too low to show a gap"


class Shape(StrEnum):
    PRIMACY = "primacy"
    RECENCY = "recency"
    U = "U"
    FLAT = "flat"
    UNDETERMINED = "undetermined"


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values adjusted for their number, in the order given."""
    if not len(p_values):
        return []
    from statsmodels.stats.multitest import multipletests

    return [float(p) for p in multipletests(p_values, method="holm")[1]]


def why_no_verdict(difference: Estimate, best_accuracy: float) -> NoVerdict | None:
    """Why a comparison cannot speak, given the highest accuracy among the cells that it compares.

    A reader that is almost never right has no gap to show, which must not pass for having none.
    """
    if difference.n_units < MIN_UNITS:
        return NoVerdict.FEW_UNITS
    few_right = round(best_accuracy * difference.n, 6) < MIN_UNITS
    if few_right or (best_accuracy < LOW_ACCURACY and not _direction(difference, ALPHA)):
        return NoVerdict.LOW_ACCURACY
    return None


def within_margin(difference: Estimate, margin: float = MARGIN) -> bool:
    return -margin <= difference.ci_low and difference.ci_high <= margin


def curve_shape(
    first_last: Estimate,
    first_middle: Estimate | None = None,
    middle_last: Estimate | None = None,
    margin: float = MARGIN,
    alpha: float = ALPHA,
) -> Shape:
    """The shape that the slots' differences support. Each is the first slot named minus the second.

    Give them their adjusted p: a direction needs both that and an interval that excludes zero.
    """
    measured = [each for each in (first_last, first_middle, middle_last) if each is not None]
    if any(each.n_units < MIN_UNITS for each in measured):
        return Shape.UNDETERMINED
    into_middle, out_of_middle = _direction(first_middle, alpha), _direction(middle_last, alpha)
    if into_middle > 0 > out_of_middle:
        return Shape.U
    peaks_in_middle = into_middle < 0 < out_of_middle
    if (slope := _direction(first_last, alpha)) and not peaks_in_middle:
        return Shape.PRIMACY if slope > 0 else Shape.RECENCY
    if all(within_margin(each, margin) for each in measured):
        return Shape.FLAT
    return Shape.UNDETERMINED


def _direction(difference: Estimate | None, alpha: float) -> int:
    if difference is None or difference.p is None or difference.p > alpha:
        return 0
    return int(difference.ci_low > 0) - int(difference.ci_high < 0)
