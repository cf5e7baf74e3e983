import math

import pytest
from scipy import stats

from tracker import TrackerError
from tracker.analysis.power import questions_needed


@pytest.mark.parametrize(("gap", "discordance"), [(0.165, 0.235), (0.05, 0.2), (0.3, 0.6)])
@pytest.mark.parametrize(("alpha", "power"), [(0.05, 0.8), (0.01, 0.9)])
def test_the_advice_gives_mcnemar_its_power_with_little_waste(gap, discordance, alpha, power):
    def exact_power(n):
        discordant = range(n + 1)
        losses_allowed = stats.binom.ppf(alpha / 2, discordant, 0.5) - 1
        rejects = stats.binom.cdf(losses_allowed, discordant, (1 - gap / discordance) / 2)
        return stats.binom.pmf(discordant, n, discordance) @ rejects

    n = questions_needed(gap, discordance, alpha, power)
    assert exact_power(int(n * 0.85)) < power <= exact_power(n)


def test_fully_correlated_questions_count_about_once():
    shared = questions_needed(0.05, 0.2, questions_per_entity=5, correlation=1)
    assert shared == pytest.approx(5 * questions_needed(0.05, 0.2), rel=0.06)


def test_the_advice_is_never_under_six_entities():
    assert questions_needed(0.9, 0.9, questions_per_entity=100) >= 600


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"gap": 0}, "gap"),
        ({"gap": math.nan}, "gap"),
        ({"discordance": 0.05}, "discordance"),
        ({"alpha": 5}, "alpha"),
        ({"power": 80}, "power"),
        ({"questions_per_entity": 0}, "per entity"),
        ({"correlation": 2}, "correlation"),
    ],
)
def test_impossible_settings_are_named(change, named):
    with pytest.raises(TrackerError, match=named):
        questions_needed(**{"gap": 0.1, "discordance": 0.2, **change})
