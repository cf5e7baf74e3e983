import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.analysis.sequential import Outcome, Stop, StoppingRule, decide, first_stop


def stream(seed, n, first_only, last_only):
    chances = [first_only, last_only, 1 - first_only - last_only]
    return np.random.default_rng(seed).choice([1.0, -1.0, 0.0], n, p=chances)


@given(st.integers(0, 999), st.sampled_from([0.0, 0.1, 0.15, 0.4]), st.integers(1, 4))
def test_the_stop_is_the_first_point_that_the_interval_supports(seed, first_only, size):
    values, positions = stream(seed, 1500, first_only, 0.15), np.arange(1500) // size
    rule = StoppingRule(size, alpha=0.01)
    decision = decide(values, positions, rule)
    found = decision.at_stop
    excludes_zero = decision.stop.outcome is Outcome.EXCLUDES_ZERO
    assert excludes_zero == (found.p <= 0.01) == (not found.ci_low <= 0 <= found.ci_high)
    if not excludes_zero:
        within = found.ci_low >= -0.1 and found.ci_high <= 0.1
        assert within == (decision.stop.outcome is Outcome.WITHIN_MARGIN)

    assert first_stop(values[: found.n], positions[: found.n], rule) == decision.stop
    earlier = found.n - size
    assert first_stop(values[:earlier], positions[:earlier], rule).outcome is Outcome.OPEN
    assert decide(values[::-1], positions[::-1], rule) == decision


def test_a_continued_comparison_keeps_its_stop_and_narrows():
    decision = decide(stream(0, 75_000, 0.2, 0.035), np.arange(75_000), StoppingRule(1))
    assert decision.at_stop.n < 200
    assert 0.155 < decision.at_end.ci_low < 0.165 < decision.at_end.ci_high < 0.175


def test_excluded_units_are_skipped():
    values, rule = stream(0, 300, 0.2, 0.035), StoppingRule(1)
    dense, sparse = decide(values, np.arange(300), rule), decide(values, np.arange(300) * 2, rule)
    assert sparse.at_stop == dense.at_stop
    assert sparse.stop.units == 2 * dense.stop.units - 1


def test_small_units_cannot_outvote_large_ones():
    # Nine in ten entities favour the first slot, yet the gap over questions is zero.
    rng = np.random.default_rng(0)
    claims = 0
    for _ in range(200):
        large = rng.random(200) < 0.1
        positions = np.repeat(np.arange(200), np.where(large, 9, 1))
        stop = first_stop(np.where(large, -1, 1)[positions], positions, StoppingRule(9))
        claims += stop.outcome is Outcome.EXCLUDES_ZERO
    assert claims <= 10


@pytest.mark.parametrize("limit", [1, 2])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_most_extreme_results_stay_in_range(sign, limit):
    decision = decide([sign * limit] * 5000, np.arange(5000), StoppingRule(1, limit=limit))
    assert decision.stop.outcome is Outcome.EXCLUDES_ZERO
    assert 6 <= decision.stop.units <= 8
    assert max(abs(decision.at_end.ci_low), abs(decision.at_end.ci_high)) == limit


def test_an_empty_prefix_is_open():
    decision = decide([], [], StoppingRule(1))
    assert decision.stop == Stop(Outcome.OPEN, 0)
    assert (decision.at_end.ci_low, decision.at_end.ci_high, decision.at_end.p) == (-1, 1, 1)


def test_a_unit_larger_than_planned_is_refused():
    with pytest.raises(ValueError, match="more than the planned 2"):
        first_stop([1, 1, 1], [0, 0, 0], StoppingRule(2))
