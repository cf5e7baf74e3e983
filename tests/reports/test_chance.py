import numpy as np
import pytest
from scipy.stats import binomtest

from tracker.analysis.estimates import above_chance


def test_independent_questions_get_scipys_figures():
    estimate = above_chance([1] * 14 + [0] * 6, [0.5] * 20)
    expected = binomtest(14, 20, 0.5)
    assert estimate.p == pytest.approx(expected.pvalue)
    assert estimate.ci_low + 0.5 == pytest.approx(expected.proportion_ci(method="wilson").low)


@pytest.mark.parametrize(("units", "size"), [(20, 1), (200, 1), (10, 8), (30, 4)])
def test_a_small_chance_is_rejected_at_most_one_time_in_twenty(units, size):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(units), size)
    rejected = 0
    for _ in range(400):
        rates = random.beta(0.5, 4, units)  # a mean of 1/9, which differs by unit
        hits = random.random(len(labels)) < rates[labels]
        rejected += above_chance(hits, np.full(len(labels), 1 / 9), labels).p <= 0.05
    assert rejected <= 0.06 * 400
