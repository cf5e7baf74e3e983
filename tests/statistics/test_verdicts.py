import pytest

from tracker.analysis.estimates import Estimate
from tracker.analysis.verdicts import NoVerdict, Shape, curve_shape, holm, why_no_verdict


def between(low, high, p=None, n=496, units=496):
    p = p or (0.5 if low <= 0 <= high else 0.001)
    return Estimate((low + high) / 2, low, high, p, n, units, "test")


ABOVE, BELOW = between(0.1, 0.2), between(-0.2, -0.1)
NARROW, WIDE = between(-0.03, 0.04), between(-0.05, 0.15)


def test_holm_keeps_the_order_and_never_lets_a_larger_p_overtake():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert holm([]) == []


@pytest.mark.parametrize(
    ("differences", "shape"),
    [
        ((ABOVE, ABOVE, NARROW), Shape.PRIMACY),
        ((BELOW,), Shape.RECENCY),
        ((ABOVE, ABOVE, BELOW), Shape.U),
        ((NARROW, NARROW, NARROW), Shape.FLAT),
        ((NARROW, WIDE, NARROW), Shape.UNDETERMINED),
        ((WIDE, ABOVE, WIDE), Shape.UNDETERMINED),
        ((ABOVE, BELOW, ABOVE), Shape.UNDETERMINED),
        ((between(0.01, 0.2, p=0.3),), Shape.UNDETERMINED),
        ((between(-0.01, 0.01, units=5),), Shape.UNDETERMINED),
    ],
)
def test_a_shape_is_claimed_only_with_support(differences, shape):
    assert curve_shape(*differences) is shape


@pytest.mark.parametrize(
    ("difference", "best_accuracy", "reason"),
    [
        (between(0.1, 0.2, units=5), 0.5, NoVerdict.FEW_UNITS),
        (between(0.1, 0.2, units=6), 0.5, None),
        (between(-0.1, 0.2, n=30, units=30), 5 / 30, NoVerdict.LOW_ACCURACY),
        (NARROW, 0.03, NoVerdict.LOW_ACCURACY),
        (between(0.02, 0.04), 0.04, None),
    ],
)
def test_when_there_is_no_verdict(difference, best_accuracy, reason):
    assert why_no_verdict(difference, best_accuracy) is reason
