"""Differences with their tests, one adjustment over all of them, and the verdicts that follow."""

import math
from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tracker.analysis.bootstrap import paired_bootstrap
from tracker.analysis.estimates import ALPHA, Estimate, mean_of, paired_difference
from tracker.analysis.results import Mask, Record, Results, mean
from tracker.analysis.sign_flip import Floats
from tracker.analysis.verdicts import holm, why_no_verdict, within_margin
from tracker.protocol.cells import Cell

UNTESTED = "not tested"


class Words(NamedTuple):
    """A verdict for each direction of a difference."""

    positive: str
    negative: str
    neither: str


GAP = Words("first is better", "last is better", "no separable gap")
CHANGE = Words("higher", "lower", "not separable")


@dataclass(frozen=True)
class Series:
    """One value a question: an accuracy, or a difference of series. NaN where it is missing."""

    results: Results
    values: Floats
    accuracies: tuple[Floats, ...]
    """Those that it is made of."""
    terms: frozenset[tuple[int, str, str]]
    """Sign, cell and scorer of each part, which tell the same test in another experiment."""
    selected: bool

    @classmethod
    def of(cls, results: Results, cells: Sequence[Cell]) -> "Series":
        values = results.correct(cells)
        terms = frozenset((1, results.run.cells[c].key, results.scoring.key) for c in cells)
        return cls(results, values, (values,), terms, results.selected)

    @property
    def known(self) -> Mask:
        return ~np.isnan(self.values)

    def within(self, mask: Mask) -> "Series":
        return replace(self, values=np.where(mask, self.values, np.nan))

    def on(self, results: Results) -> "Series":
        """Laid out over another experiment's questions."""
        ids = self.results.sample.ids, results.sample.ids
        if ids[0] is ids[1]:
            return self
        _, here, there = np.intersect1d(*ids, assume_unique=True, return_indices=True)
        moved = np.full((1 + len(self.accuracies), len(ids[1])), np.nan)
        moved[:, there] = np.stack([self.values, *self.accuracies])[:, here]
        return replace(self, results=results, values=moved[0], accuracies=tuple(moved[1:]))

    def __sub__(self, other: "Series") -> "Series":
        other = other.on(self.results)
        return Series(
            self.results,
            self.values - other.values,
            self.accuracies + other.accuracies,
            self.terms | _negated(other.terms),
            self.selected or other.selected,
        )

    def best_accuracy(self) -> float:
        known = self.known
        return max(mean(each[known]) or 0.0 for each in self.accuracies)


def _negated(terms: frozenset[tuple[int, str, str]]) -> frozenset[tuple[int, str, str]]:
    return frozenset((-sign, cell, scorer) for sign, cell, scorer in terms)


def gap_series(
    results: Results, arm: str, k: int, seeds: Container[int] | None = None
) -> Series | None:
    first, last = (
        [cell for cell in results.cells(arm, k, position) if seeds is None or cell.seed in seeds]
        for position in ("first", "last")
    )
    return Series.of(results, first) - Series.of(results, last) if first and last else None


@dataclass(eq=False)
class Claim:
    estimate: Estimate
    words: Words
    known: Mask
    """The questions that it rests on."""
    best_accuracy: float = 1.0
    identity: Hashable = None
    """Equal for two claims that are the same test, which Holm then counts once."""
    p_adjusted: float | None = None
    margin: float | None = None
    """Only an anytime-valid claim has one."""
    biased: bool = False

    @property
    def adjusted(self) -> Estimate:
        return replace(self.estimate, p=self.p_adjusted)

    @property
    def direction(self) -> int:
        """The sign of the difference, where the report may claim one."""
        return {self.words.positive: 1, self.words.negative: -1}.get(self.verdict, 0)

    @property
    def verdict(self) -> str:
        if self.p_adjusted is None:
            return UNTESTED
        if reason := why_no_verdict(self.estimate, self.best_accuracy):
            return reason.value
        if self.p_adjusted <= ALPHA:
            return self.words.positive if self.estimate.estimate > 0 else self.words.negative
        if self.margin is None:
            return self.words.neither
        return "within margin" if within_margin(self.estimate, self.margin) else "undecided"

    def columns(self, name: str) -> Record:
        return columns(self.estimate, name) | {
            "p": self.estimate.p,
            "p_adjusted": self.p_adjusted,
            "verdict": self.verdict,
            "biased_by_stop": self.biased,
        }


def columns(estimate: Estimate, name: str) -> Record:
    counts = {"n": estimate.n, "n_units": estimate.n_units, "method": estimate.method}
    figures = {name: estimate.estimate, "ci_low": estimate.ci_low, "ci_high": estimate.ci_high}
    return counts | {key: finite(value) for key, value in figures.items()}


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def described(estimate: Estimate) -> Estimate:
    """A figure from data that a stop selected, for which no fixed-size interval or test holds."""
    return replace(estimate, ci_low=math.nan, ci_high=math.nan, p=None, method="descriptive")


def described_mean(series: Series) -> Estimate:
    values = series.values[series.known]
    units = np.unique(series.results.sample.units[series.known])
    return described(Estimate(mean_of(values), 0, 0, None, len(values), len(units), ""))


def paired(series: Series, words: Words, interval: str) -> Claim | None:
    """The claim that a difference is not zero. None while no question is finished on all sides."""
    known, sample = series.known, series.results.sample
    if not known.any():
        return None
    if series.selected:
        return Claim(described_mean(series), words, known, biased=True)
    values, units, limit = series.values[known], sample.units[known], len(series.accuracies) / 2
    if interval == "bootstrap":
        estimate = paired_bootstrap(values, sample.names[known], units, limit=limit)
    else:
        estimate = paired_difference(values, units, limit=limit)
    either_way = frozenset([series.terms, _negated(series.terms)])
    identity = either_way, hash(sample.ids[known].tobytes()), estimate.p
    return Claim(estimate, words, known, series.best_accuracy(), identity)


def planned(series: Series, words: Words, interval: str, *which: object) -> Claim | None:
    """As `paired`, for the kind, arm and k of a comparison that `--until-decided` may stop."""
    results = series.results
    stop = next((s for c, s in results.stops.items() if (c.kind, c.arm, c.k) == which), None)
    if stop is None:
        return paired(series, words, interval)
    if not stop.question_ids:
        return None
    known = results.sample.has(stop.question_ids)
    return Claim(
        *(stop.estimate, words, known, series.within(known).best_accuracy()),
        p_adjusted=min(1.0, (stop.estimate.p or 0.0) * ALPHA / stop.alpha),
        margin=results.margin,
        biased=stop.decided and results.selected,
    )


def adjust(claims: Iterable[Claim]) -> int:
    """Holm over the fixed-size tests, whose number is returned. The others have their share."""
    tests: dict[Hashable, list[Claim]] = {}
    for claim in claims:
        if claim.margin is None and claim.estimate.p is not None:
            tests.setdefault(claim.identity or claim, []).append(claim)
    adjusted = holm([same[0].estimate.p or 0.0 for same in tests.values()])
    for same, p in zip(tests.values(), adjusted, strict=True):
        for claim in same:
            claim.p_adjusted = p
    return len(tests)
