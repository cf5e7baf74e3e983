"""The promised error rates: in full when marked slow, and with room for noise on fewer runs."""

import pytest

from benchmarks import simulations
from benchmarks.simulations import Design


def check_coverage(design, runs, noise):
    figures = simulations.coverage(design, runs)
    for name, share in figures.items():
        assert share >= 0.92 - noise if name.startswith("covers") else share <= 0.06 + noise, name
    assert figures["covers gap"] <= 0.97 + noise


@pytest.mark.parametrize("design", [Design(), Design(entities=10)], ids=str)
def test_coverage_on_a_few_runs(design):
    check_coverage(design, runs=200, noise=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("design", simulations.COVERAGE_DESIGNS, ids=str)
def test_coverage(design):
    check_coverage(design, runs=3000, noise=0)


@pytest.mark.parametrize("runs", [300, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("design", simulations.STOPPING_DESIGNS, ids=str)
def test_stopping(design, runs):
    figures = simulations.stopping(design, runs)
    assert figures["no effect: ever claimed, read to the end"] <= 0.05
    assert figures["effect: wrongly within margin"] <= 0.05
    if not design.entities:
        assert figures["effect: median questions read"] <= {1: 100, 4: 165}[design.size]


@pytest.mark.parametrize(
    ("runs", "noise"), [(200, 0.05), pytest.param(2000, 0, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("case", simulations.POWER_CASES)
def test_the_advised_size_has_its_power(case, runs, noise):
    found = simulations.power(*simulations.POWER_CASES[case], runs)["gap found"]
    assert 0.8 - noise <= found <= 0.92 + noise
