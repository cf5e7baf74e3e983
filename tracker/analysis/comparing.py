"""Two runs on their common questions: as the user names them, or as their templates pair them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from tracker.analysis import claims
from tracker.analysis.claims import CHANGE, Series, gap_series
from tracker.analysis.results import Record, Results, load, mean
from tracker.errors import TrackerError
from tracker.hashing import digest
from tracker.options import unknown
from tracker.store import experiments
from tracker.store import results as stored
from tracker.store.schema import Row

if TYPE_CHECKING:
    from sqlalchemy import Connection

Pair = tuple[Results, Results]


def rows(
    a: Results, b: Results, groups: Sequence[tuple[str, int]], interval: str
) -> Iterator[Record]:
    names = dict(zip("ab", _names(a, b), strict=True))
    for arm, k in groups:
        # Over the placements and seeds that both have, so that nothing else differs.
        shared = [cell for cell in a.cells(arm, k) if cell in b.run.cells]
        if not shared:
            continue
        measures = {"accuracy": (Series.of(a, shared), Series.of(b, shared))}
        seeds = {cell.seed for cell in shared}
        if (one := gap_series(a, arm, k, seeds)) and (other := gap_series(b, arm, k, seeds)):
            measures["gap"] = one, other
        for measure, (one, other) in measures.items():
            if claim := claims.paired(one - other, CHANGE, interval):
                values = mean(one.values[claim.known]), mean(other.on(a).values[claim.known])
                yield (
                    names
                    | {key: a.label(arm, k)[key] for key in ("intervention", "oracle", "k")}
                    | {"measure": measure, "value_a": values[0], "value_b": values[1]}
                    | {"difference": claim}
                )


def _names(a: Results, b: Results) -> list[str]:
    if a.experiment.id == b.experiment.id:
        return [a.reader, b.reader]
    return [f"{each.experiment.name}@{each.reader}" for each in (a, b)]


def between_templates(runs: Sequence[Results], interval: str) -> Iterator[Record]:
    """Experiments repeat their baselines, so an arm and k is compared in the closest pair only."""
    pairs = [
        (a, b)
        for a, b in combinations(runs, 2)
        if (a.conditions, a.run.row.key) == (b.conditions, b.run.row.key)
        and _template(a) != _template(b)
    ]
    done = set()
    for a, b in sorted(pairs, key=_distance):
        setting = a.conditions, a.run.row.key, frozenset(map(_template, (a, b)))
        arms = a.experiment.design["arms"], b.experiment.design["arms"]
        groups = [
            (arm, k)
            for arm, k in a.groups
            if arms[0][arm] == arms[1].get(arm) and (setting, arm, k) not in done
        ]
        for row in rows(a, b, groups, interval):
            done.add((setting, row["intervention"], row["k"]))
            yield row | {"template_a": a.experiment.template, "template_b": b.experiment.template}


def _template(results: Results) -> str:
    return digest(results.experiment.design["template"])


def _distance(pair: Pair) -> tuple[int, int]:
    a, b = pair
    return -min(a.experiment.size, b.experiment.size), len(a.run.cells.keys() ^ b.run.cells.keys())


def named_pairs(connection: "Connection", a: str, b: str, scorer: str | None) -> list[Pair]:
    stored.freeze(connection)
    every = stored.readers_run(connection)
    chosen = _choose(_matching(every, a), _matching(every, b), a, b)
    wanted = {run.experiment_id for pair in chosen for run in pair}
    loaded = {
        results.run.row.id: results
        for experiment in experiments.listed(connection)
        if experiment.id in wanted
        for results in load(connection, experiment, scorer)
    }
    pairs = [(loaded[one.id], loaded[other.id]) for one, other in chosen]
    return [(one, _renumbered(connection, other, one)) for one, other in pairs]


def _matching(runs: Sequence[Row], name: str) -> list[Row]:
    for found in (
        [run for run in runs if run.experiment == name],
        [run for run in runs if run.reader == name],
        [run for run in runs if f"{run.experiment}@{run.reader}" == name],
    ):
        if found:
            return found
    known = {each for run in runs for each in (run.experiment, run.reader)}
    raise unknown("experiment or reader", name, known)


def _choose(ones: list[Row], others: list[Row], a: str, b: str) -> list[tuple[Row, Row]]:
    """Two experiments reader by reader; two readers in the newest experiment that has both."""
    pairs = [(one, other) for one in ones for other in others if one.id != other.id]
    if a == b or not pairs:
        raise TrackerError(f"{a} and {b} are the same: there is nothing to compare")
    if len(pairs) == 1:
        return pairs
    if (ones[0].experiment, others[0].experiment) == (a, b):
        found = [pair for pair in pairs if pair[0].reader == pair[1].reader]
    else:
        found = [pair for pair in pairs if pair[0].experiment == pair[1].experiment][-1:]
    if not found:
        listed = ", ".join(f"{run.experiment}@{run.reader}" for run in ones + others)
        raise TrackerError(f"say which two to compare, as EXPERIMENT@READER: {listed}")
    return found


def _renumbered(connection: "Connection", results: Results, like: Results) -> Results:
    """With the other dataset's ids for the questions that both hold, and none for the rest."""
    if results.dataset.id == like.dataset.id:
        return results
    same = stored.same_questions(connection, results.dataset.id, like.dataset.id)
    ids = np.array([same.get(each, -each) for each in results.sample.ids.tolist()])
    return replace(results, sample=replace(results.sample, ids=ids))
