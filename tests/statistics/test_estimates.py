import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

from tracker.analysis import sign_flip
from tracker.analysis.bootstrap import paired_bootstrap
from tracker.analysis.estimates import accuracy, independent_difference, paired_difference
from tracker.analysis.ratios import independent_ratio, paired_ratio

THIRDS = st.integers(-3, 3).map(lambda thirds: thirds / 3)
ROWS = st.lists(st.tuples(THIRDS, THIRDS, st.integers(0, 90)), min_size=1, max_size=200)


def differences(wins, losses, n):
    return np.repeat([1.0, -1.0, 0.0], [wins, losses, n - wins - losses])


def drawn(n, seed=0, first_only=0.2, last_only=0.035):
    chances = [first_only, last_only, 1 - first_only - last_only]
    return np.random.default_rng(seed).choice([1.0, -1.0, 0.0], n, p=chances)


def ends(result):
    return result.ci_low, result.ci_high


@pytest.mark.parametrize(("right", "published"), [(224, (0.4084, 0.4956)), (142, (0.2483, 0.3276))])
def test_accuracy_matches_the_published_intervals(right, published):
    result = accuracy(differences(right, 0, 496), np.arange(496))
    assert ends(result) == pytest.approx(published, abs=5e-5)
    assert ends(result) == pytest.approx(proportion_confint(right, 496, method="wilson"))


@pytest.mark.parametrize("right", [0, 8, 20])
def test_copies_of_a_question_add_nothing_to_an_accuracy(right):
    once = differences(right, 0, 20)
    copied = accuracy(np.repeat(once, 10), np.repeat(np.arange(20), 10))
    assert ends(copied) == pytest.approx(ends(accuracy(once)))
    assert (copied.n, copied.n_units, copied.method) == (200, 20, "wilson-effective-n")


@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 400))
def test_unshared_units_get_the_exact_mcnemar_test(wins, losses, ties):
    values = differences(wins, losses, wins + losses + ties)
    expected = mcnemar([[ties, wins], [losses, 0]], exact=True).pvalue
    assert paired_difference(values).p == expected
    assert sign_flip.p_value(values) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("wins", "losses", "n"), [(99, 17, 496), (5, 1, 30), (2, 9, 14)])
def test_tango_ends_are_where_the_score_test_rejects(wins, losses, n):
    def score(gap):
        def cost(loss):
            chances = [loss + gap, loss, 1 - 2 * loss - gap]
            return -np.log(chances) @ [wins, losses, n - wins - losses]

        bounds = max(0, -gap), (1 - gap) / 2
        loss = optimize.minimize_scalar(cost, bounds=bounds, options={"xatol": 1e-10}).x
        return (wins - losses - n * gap) / math.sqrt(n * (2 * loss + gap * (1 - gap)))

    low, high = ends(paired_difference(differences(wins, losses, n)))
    assert (score(low), score(high)) == pytest.approx((1.95996, -1.95996), abs=1e-4)


@pytest.mark.parametrize("units", [None, np.arange(30) // 3])
@pytest.mark.parametrize("value", [-1, 0, 1])
def test_unanimous_questions_still_leave_doubt(value, units):
    result = paired_difference(np.full(30, value), units)
    assert -1 <= result.ci_low <= value <= result.ci_high <= 1
    assert result.ci_high - result.ci_low > 0.1


@pytest.mark.parametrize("scale", [1, 1 / 3, math.pi / 7])
def test_sign_flip_p_equals_scipys_exact_permutation_test(scale):
    sums = np.array([3, -1, 4, 0, 2, 2, -2, 7, 1, 1, 5]) * scale
    expected = stats.permutation_test([sums], np.sum, permutation_type="samples").pvalue
    assert sign_flip.p_value(sums) == pytest.approx(expected)


@pytest.mark.parametrize(("wins", "losses"), [(5000, 4999), (5000, 4800), (5000, 4000), (4000, 0)])
def test_large_samples_keep_tiny_p_values_accurate(wins, losses):
    expected = stats.binomtest(wins, wins + losses).pvalue
    found = sign_flip.p_value(differences(wins, losses, 20_000))
    assert found == pytest.approx(expected, rel=1e-3, abs=1e-300)


def test_the_interval_is_the_test_inverted():
    sums = np.array([3.0, -1, 4, 0, 2, 2, -2, 7, 1, 5])
    sizes = np.array([9.0, 4, 20, 1, 3, 12, 8, 30, 2, 11])
    signs = np.array(list(itertools.product([1, -1], repeat=10)))

    def p(mean):
        residuals = sums - mean * sizes
        return np.mean(np.abs(signs @ residuals) >= abs(residuals.sum()) - 1e-12)

    low, high = sign_flip.interval(sums, sizes, 0.05)
    assert min(p(low + 1e-7), p(high - 1e-7)) > 0.05 >= max(p(low - 1e-7), p(high + 1e-7))


@pytest.mark.parametrize("giants", [0, 4])
@pytest.mark.parametrize("count", [30, 100, 2000])
def test_sampled_intervals_end_where_p_is_five_percent(count, giants):
    rng = np.random.default_rng(count)
    sizes = rng.integers(1, 9, count).astype(float)
    sizes[:giants] = count
    sums = sizes * rng.uniform(-0.2, 0.5, count)
    signs = rng.choice(np.array([-1, 1], dtype=np.int8), (8000, count))
    for end in sign_flip.interval(sums, sizes, 0.05):
        residuals = sums - end * sizes
        p = np.mean(np.abs(signs @ residuals) >= abs(residuals.sum()))
        assert p == pytest.approx(0.05, abs=0.01)


@given(ROWS)
def test_a_sign_flip_interval_agrees_with_its_p(rows):
    one, other, units = map(np.array, zip(*rows, strict=True))
    result = paired_difference(one - other + (one < 0), units, limit=3)
    assert result.ci_low <= result.estimate <= result.ci_high
    assert (result.p <= 0.05) == (not result.ci_low <= 0 <= result.ci_high)


@given(ROWS, st.integers(0, 99))
def test_row_order_and_unit_names_change_nothing(rows, seed):
    def everything(one, other, units):
        return repr([
            accuracy(np.abs(one), units),
            paired_difference(one, units),
            independent_difference(one, other, units, units),
            paired_ratio(np.abs(one), np.abs(other), units),
            independent_ratio(np.abs(one), np.abs(other), units),
        ])  # fmt: skip

    one, other, units = map(np.array, zip(*rows, strict=True))
    order = np.random.default_rng(seed).permutation(len(rows))
    renamed = [f"entity {99 - unit}" for unit in units[order]]
    assert everything(one, other, units) == everything(one[order], other[order], renamed)


def test_five_entities_bound_nothing():
    result = paired_difference(drawn(500), np.arange(500) % 5)
    assert (ends(result), result.p) == ((-1, 1), 0.0625)


@pytest.mark.parametrize(
    ("values", "units"), [([], None), ([math.nan], None), ([2], None), ([1, 0], ["a", None])]
)
def test_unusable_values_are_refused(values, units):
    with pytest.raises(ValueError, match=r"expected|must be"):
        paired_difference(values, units)


def test_the_bootstrap_follows_the_papers_recipe():
    values, ids = drawn(496), np.array([f"q{number}" for number in range(496)])
    indices = np.random.Generator(np.random.PCG64(42)).integers(0, 496, (10_000, 496))
    expected = np.percentile(values[np.argsort(ids)][indices].mean(axis=1), [2.5, 97.5])
    assert ends(paired_bootstrap(values, ids)) == pytest.approx(expected, abs=1e-12)
    assert paired_bootstrap(values[::-1], ids[::-1]) == paired_bootstrap(values, ids)


def test_all_methods_agree_on_a_large_independent_sample():
    values = drawn(75_000)
    tango = ends(paired_difference(values))
    assert ends(paired_bootstrap(values, np.arange(75_000))) == pytest.approx(tango, abs=2e-4)
    assert ends(paired_difference(values, limit=2)) == pytest.approx(tango, abs=1e-4)


def test_independent_questions_get_welchs_test():
    one, other = drawn(354), drawn(142, seed=1, first_only=0.1)
    expected = stats.ttest_ind(one, other, equal_var=False)
    result = independent_difference(one, other)
    assert result.p == pytest.approx(expected.pvalue)
    assert ends(result) == pytest.approx(tuple(expected.confidence_interval()))


def test_an_entity_on_both_sides_cancels_its_own_effect():
    units = np.repeat(np.arange(20), 5)
    one = np.linspace(-0.8, 0.8, 20)[units]
    other = one - 0.1 + np.random.default_rng(0).uniform(-0.05, 0.05, 100)
    assert independent_difference(one, other, units, units).p < 1e-6
    assert independent_difference(one, other, units, units + 20).p > 0.3


@pytest.mark.parametrize("ratio", [paired_ratio, independent_ratio])
def test_a_planted_ratio_comes_back(ratio):
    gaps, control = drawn(20_000, 0, 0.25, 0.05), drawn(20_000, 1, 0.15, 0.05)
    result = ratio(gaps, control)
    assert 1.7 < result.ci_low < 2 < result.ci_high < 2.3
    assert ends(ratio(gaps, -control)) == pytest.approx((-result.ci_high, -result.ci_low), abs=0.01)


@pytest.mark.parametrize("ratio", [paired_ratio, independent_ratio])
def test_a_ratio_is_unbounded_where_the_control_may_have_no_gap(ratio):
    assert ratio(drawn(496), differences(30, 25, 496)).unbounded
    assert ratio(drawn(496), differences(5, 0, 496)).unbounded
    undefined = ratio(drawn(496), differences(25, 25, 496))
    assert undefined.unbounded
    assert math.isnan(undefined.estimate)


def test_deciding_imports_no_heavy_library():
    script = (
        "import sys; from tracker.analysis import power, ratios, sequential as s;"
        "s.first_stop([1, 0], [0, 1], s.StoppingRule(1));"
        "assert not {'scipy', 'statsmodels', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
