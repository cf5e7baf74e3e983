"""Rows on one arm at a time: accuracy by slot, the gap, and the curve between its ends."""

from collections.abc import Iterator
from statistics import fmean, stdev

import numpy as np

from tracker.analysis import claims
from tracker.analysis.claims import CHANGE, GAP, Claim, Series, Words, gap_series
from tracker.analysis.estimates import accuracy, independent_difference
from tracker.analysis.results import Record, Results, mean
from tracker.analysis.verdicts import Shape, curve_shape, why_no_verdict
from tracker.protocol.cells import BASELINE

PLACED = ("first", "middle", "last", "other")


def accuracies(results: Results) -> Iterator[Record]:
    for (arm, k), placements in results.groups.items():
        for cells in placements.values():
            series = Series.of(results, cells)
            if not (known := series.known).any():
                continue
            if series.selected:
                estimate = claims.described_mean(series)
            else:
                estimate = accuracy(series.values[known], results.sample.units[known])
            yield (
                results.label(arm, k)
                | {"slot": cells[0].slot, "position": cells[0].position}
                | claims.columns(estimate, "accuracy")
                | {"biased_by_stop": series.selected}
                | results.mean_usage(cells)
            )


def gaps(results: Results, interval: str) -> Iterator[Record]:
    for (arm, k), placements in results.groups.items():
        series = gap_series(results, arm, k)
        if not (claim := series and claims.planned(series, GAP, interval, "gap", arm, k)):
            continue
        placed = [cells for cells in placements.values() if cells[0].slot is not None]
        by_slot = {cells[0]: mean(results.correct(cells)[claim.known]) for cells in placed}
        named = {cell.position: value for cell, value in by_slot.items()}
        measured = [value for value in by_slot.values() if value is not None]
        yield (
            results.label(arm, k)
            | {"gap": claim}
            | {f"accuracy_{position}": named.get(position) for position in PLACED[:3]}
            | {"accuracy_mean": fmean(measured), "accuracy_worst": min(measured)}
        )


def middles(results: Results, interval: str) -> Iterator[Record]:
    """The middle slot against each end."""
    for arm, k in results.groups:
        for one, other in ("first", "middle"), ("middle", "last"):
            sides = results.cells(arm, k, one), results.cells(arm, k, other)
            if not all(sides):
                continue
            series = Series.of(results, sides[0]) - Series.of(results, sides[1])
            words = Words(f"{one} is better", f"{other} is better", CHANGE.neither)
            if claim := claims.paired(series, words, interval):
                yield results.label(arm, k) | {"slots": f"{one} - {other}", "difference": claim}


def add_shapes(gap_rows: list[Record], middle_rows: list[Record], margin: float) -> None:
    """Give one run's gaps their curve's shape, once all claims are adjusted."""
    for row in gap_rows:
        gap: Claim = row["gap"]
        group = row["intervention"], row["k"]
        own = [each for each in middle_rows if (each["intervention"], each["k"]) == group]
        beside = {each["slots"]: each["difference"].adjusted for each in own}
        sides = beside.get("first - middle"), beside.get("middle - last")
        shape = curve_shape(gap.adjusted, *sides, margin=margin)
        untested = any(each.p is None for each in beside.values())
        if untested or why_no_verdict(gap.estimate, gap.best_accuracy):
            shape = Shape.UNDETERMINED
        for each in (row, *own):
            each["shape"] = shape.value


def retrieved_against_injected(results: Results) -> Iterator[Record]:
    """The baseline's gap where the retriever found gold, less its gap where it did not."""
    found, units = results.sample.gold_ranks > 0, results.sample.units
    for arm, k in results.groups:
        if arm != BASELINE or not (series := gap_series(results, arm, k)):
            continue
        one, other = series.known & found, series.known & ~found
        if not (one.any() and other.any()):
            continue
        sides = series.values[one], series.values[other]
        estimate = independent_difference(*sides, units[one], units[other])
        if series.selected:
            estimate = claims.described(estimate)
        identity = series.terms, hash(results.sample.ids[series.known].tobytes()), estimate.p
        claim = Claim(
            *(estimate, CHANGE, series.known, series.best_accuracy(), identity),
            biased=series.selected,
        )
        yield results.label(arm, k) | {
            "n_retrieved": len(sides[0]),
            "gap_retrieved": mean(sides[0]),
            "n_injected": len(sides[1]),
            "gap_injected": mean(sides[1]),
            "difference": claim,
        }


def seed_spreads(results: Results) -> Iterator[Record]:
    """Over the questions that every seed has, so that only the order of distractors differs."""
    for arm, k in results.groups:
        cells = results.cells(arm, k)
        seeds = [[c for c in cells if c.seed == seed] for seed in sorted({c.seed for c in cells})]
        if len(seeds) < 2 or not (known := ~np.isnan(results.correct(cells))).any():
            continue
        measures = {"accuracy": [results.correct(each) for each in seeds]}
        if gap_series(results, arm, k):
            measures["gap"] = [
                results.correct([cell for cell in each if cell.position == "first"])
                - results.correct([cell for cell in each if cell.position == "last"])
                for each in seeds
            ]
        for measure, by_seed in measures.items():
            values = [float(each[known].mean()) for each in by_seed]
            yield results.label(arm, k) | {
                "measure": measure,
                "seeds": len(values),
                "mean": fmean(values),
                "lowest": min(values),
                "highest": max(values),
                "sd": stdev(values),
            }
