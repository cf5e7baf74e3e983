"""Coverage, error rates, stopping times and power of the statistics, by seeded simulation.

Run `python -m benchmarks.simulations [coverage|stopping|power] [--runs N]`.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tabulate import tabulate

from tracker.analysis import estimates, ratios, sequential
from tracker.analysis.estimates import ALPHA, Estimate
from tracker.analysis.power import questions_needed
from tracker.analysis.sequential import Outcome, StoppingRule
from tracker.analysis.sign_flip import Floats

Units = NDArray[np.intp]
Rates = tuple[float, float]  # shares of questions right only at first, and only at last

PAPER: Rates = (0.20, 0.035)
CONTROL: Rates = (0.125, 0.05)
NULL: Rates = (0.1175, 0.1175)
QUESTIONS = 496
ACCURACY = 0.45


def gap_of(rates: Rates) -> float:
    return rates[0] - rates[1]


@dataclass(frozen=True)
class Design:
    """How questions fall into entities: `size` each, or unevenly into so many `entities`."""

    questions: int = QUESTIONS
    entities: int | None = None
    size: int = 1
    correlation: float = 0.1

    def __str__(self) -> str:
        if self.entities:
            return f"{self.entities} uneven entities"
        return f"entities of {self.size}" if self.size > 1 else f"{self.questions} independent"

    def units(self, rng: np.random.Generator) -> Units:
        if not self.entities:
            return np.arange(self.questions) // self.size
        shares = rng.lognormal(0, 1, self.entities)
        sizes = 1 + rng.multinomial(self.questions - self.entities, shares / shares.sum())
        return np.repeat(np.arange(self.entities), sizes)

    def differences(self, rng: np.random.Generator, units: Units, rates: Rates) -> Floats:
        """Each entity has its own rates, from a Dirichlet distribution around the population's."""
        concentration = np.array([*rates, 1 - sum(rates)]) * (1 / self.correlation - 1)
        own = rng.dirichlet(concentration, units[-1] + 1)[units]
        luck = rng.random(len(units))
        differences: Floats = (luck < own[:, 0]) * 1.0 - (luck > 1 - own[:, 1])
        return differences


COVERAGE_DESIGNS = [Design(), Design(100), *(Design(entities=count) for count in (10, 20, 50))]
STOPPING_DESIGNS = [Design(), Design(size=4), Design(entities=50), Design(entities=250)]


def coverage(design: Design, runs: int) -> dict[str, float]:
    """The share of 95% intervals that hold the truth, and of true nulls that are rejected."""
    rng = np.random.default_rng(1)
    trials = [_trial(design, rng) for _ in range(runs)]
    return {name: float(np.mean([trial[name] for trial in trials])) for name in trials[0]}


def _trial(design: Design, rng: np.random.Generator) -> dict[str, bool]:
    units, elsewhere = design.units(rng), design.units(rng) + design.questions
    gaps, alike, control, null = (
        design.differences(rng, units, rates) for rates in (PAPER, PAPER, CONTROL, NULL)
    )
    far_alike, far_control = (
        design.differences(rng, elsewhere - design.questions, rates) for rates in (PAPER, CONTROL)
    )
    correct = design.differences(rng, units, (ACCURACY, 0.3)) > 0
    retrieved = rng.random(len(units)) < rng.beta(5, 2, units[-1] + 1)[units]
    change, ratio = gap_of(PAPER) - gap_of(CONTROL), gap_of(PAPER) / gap_of(CONTROL)

    def covers(result: Estimate, truth: float) -> bool:
        return result.ci_low <= truth <= result.ci_high

    def rejects(result: Estimate) -> bool:
        return result.p is not None and result.p <= ALPHA

    paired, independent = estimates.paired_difference, estimates.independent_difference
    return {
        "covers accuracy": covers(estimates.accuracy(correct, units), ACCURACY),
        "covers gap": covers(paired(gaps, units), gap_of(PAPER)),
        "covers change in gap": covers(paired(gaps - control, units, limit=2), change),
        "covers ratio": covers(ratios.paired_ratio(gaps, control, units), ratio),
        "covers independent difference": covers(
            independent(gaps, far_control, units, elsewhere), change
        ),
        "covers independent ratio": covers(
            ratios.independent_ratio(gaps, far_control, units, elsewhere), ratio
        ),
        "rejects gap = 0": rejects(paired(null, units)),
        "rejects change = 0": rejects(paired(gaps - alike, units, limit=2)),
        "rejects ratio = 1": not covers(ratios.paired_ratio(gaps, alike, units), 1),
        "rejects independent difference = 0": rejects(
            independent(gaps, far_alike, units, elsewhere)
        ),
        "rejects retrieved = injected": rejects(
            independent(gaps[retrieved], gaps[~retrieved], units[retrieved], units[~retrieved])
        ),
    }


def stopping(design: Design, runs: int, job_size: int = 4) -> dict[str, float]:
    """Questions read until a verdict, with the stop noticed only at the end of a job."""
    rng = np.random.default_rng(2)

    def run(rates: Rates, margin: float) -> tuple[Outcome, int]:
        units = design.units(rng)
        rule = StoppingRule(int(np.bincount(units).max()), margin=margin)
        stop = sequential.first_stop(design.differences(rng, units, rates), units, rule)
        needed = int((units < stop.units).sum())
        return stop.outcome, min(len(units), -(-needed // job_size) * job_size)

    def share(results: list[tuple[Outcome, int]], outcome: Outcome) -> float:
        return sum(found is outcome for found, _ in results) / runs

    effect, null, unstopped = (
        [run(rates, margin) for _ in range(runs)]
        for rates, margin in [(PAPER, 0.1), (NULL, 0.1), (NULL, 0.0)]
    )
    return {
        "effect: median questions read": float(np.median([read for _, read in effect])),
        "effect: found": share(effect, Outcome.EXCLUDES_ZERO),
        "effect: wrongly within margin": share(effect, Outcome.WITHIN_MARGIN),
        "no effect: median questions read": float(np.median([read for _, read in null])),
        "no effect: within margin": share(null, Outcome.WITHIN_MARGIN),
        "no effect: ever claimed, read to the end": share(unstopped, Outcome.EXCLUDES_ZERO),
    }


POWER_CASES = {
    "16.5 points": (PAPER, 1, 0.1),
    "7.5 points": (CONTROL, 1, 0.1),
    "16.5 points, entities of 4": (PAPER, 4, 0.1),
    "7.5 points, entities of 10": (CONTROL, 10, 0.3),
}


def power(rates: Rates, size: int, correlation: float, runs: int) -> dict[str, float]:
    """How often the gap is found with the number of questions advised for a power of 0.8."""
    rng = np.random.default_rng(3)
    questions = questions_needed(
        gap_of(rates), sum(rates), questions_per_entity=size, correlation=correlation
    )
    design = Design(questions, size=size, correlation=correlation)
    units = design.units(rng)
    tests = (
        estimates.paired_difference(design.differences(rng, units, rates), units)
        for _ in range(runs)
    )
    found = sum(test.p is not None and test.p <= ALPHA for test in tests)
    return {"questions advised": questions, "gap found": found / runs}


def main() -> None:
    tables: dict[str, tuple[int, Callable[[int], dict[str, dict[str, float]]]]] = {
        "coverage": (3000, lambda runs: {str(d): coverage(d, runs) for d in COVERAGE_DESIGNS}),
        "stopping": (2000, lambda runs: {str(d): stopping(d, runs) for d in STOPPING_DESIGNS}),
        "power": (2000, lambda runs: {name: power(*c, runs) for name, c in POWER_CASES.items()}),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=tables)
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    for name in [arguments.table] if arguments.table else tables:
        default_runs, simulate = tables[name]
        columns = simulate(arguments.runs or default_runs)
        rows = [
            [figure, *(_shown(figure, column[figure]) for column in columns.values())]
            for figure in next(iter(columns.values()))
        ]
        print(tabulate(rows, [name, *columns], tablefmt="github"), end="\n\n", flush=True)


def _shown(figure: str, value: float) -> str:
    return f"{value:.0f}" if "questions" in figure else f"{value:.1%}"


if __name__ == "__main__":
    main()
