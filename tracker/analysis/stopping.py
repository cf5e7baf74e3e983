"""The finished prefix of each comparison of an `--until-decided` run.

The worker and the report both decide from this, so neither depends on when answers arrived.
"""

from collections import Counter
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from tracker.analysis.estimates import ALPHA
from tracker.analysis.sequential import Outcome, StoppingRule, first_stop
from tracker.protocol.comparisons import Comparison, comparisons
from tracker.store.experiments import Run
from tracker.store.stopping import Evidence


class Prefix(NamedTuple):
    """One entry a question, in running order."""

    question_ids: list[int]
    differences: list[float]
    positions: list[int]
    rule: StoppingRule


def prefixes(run: Run, seen: Evidence) -> dict[Comparison, Prefix]:
    planned = comparisons(list(run.cells))
    rule = StoppingRule(
        largest_unit=max(Counter(turn.unit for turn in seen.turns).values()),
        alpha=ALPHA / (len(planned) * seen.readers),
        margin=run.experiment.design["margin"],
    )
    return {comparison: _prefix(comparison, seen, rule) for comparison in planned}


def undecided(run: Run, seen: Evidence) -> list[Comparison]:
    return [
        comparison
        for comparison, prefix in prefixes(run, seen).items()
        if first_stop(prefix.differences, prefix.positions, prefix.rule).outcome is Outcome.OPEN
    ]


def _prefix(comparison: Comparison, seen: Evidence, rule: StoppingRule) -> Prefix:
    prefix = Prefix([], [], [], rule)
    columns = [seen.scores[cell] for cell in comparison.plus + comparison.minus]
    sides = len(comparison.plus)
    for position, (_, unit) in enumerate(groupby(seen.turns, key=lambda turn: turn.unit)):
        counted = [turn for turn in unit if turn.state not in ("excluded", "failed")]
        if any(turn.question_id not in column for turn in counted for column in columns):
            break
        for turn in counted:
            values = [v for column in columns if (v := column[turn.question_id]) is not None]
            if len(values) == len(columns):
                prefix.question_ids.append(turn.question_id)
                prefix.differences.append(fmean(values[:sides]) - fmean(values[sides:]))
                prefix.positions.append(position)
    return prefix
