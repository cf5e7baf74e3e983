"""From stored scores to a report: every table's rows, then one adjustment over all their tests."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from tracker.analysis import (
    arms,
    comparing,
    findings,
    flips,
    positions,
    provenance,
    published,
    recall,
    remedies,
    wrong_answers,
)
from tracker.analysis.claims import Claim, adjust
from tracker.analysis.outputs import INTERVALS
from tracker.analysis.report import Report
from tracker.analysis.results import Record, Results, load
from tracker.errors import TrackerError
from tracker.options import unknown
from tracker.store import experiments
from tracker.store import results as stored
from tracker.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy import Connection

Rows = dict[str, list[Record]]


def report(database: Database, names: Sequence[str], interval: str, scorer: str | None) -> Report:
    _check(interval)
    runs, controls, copies = database.read(_load, names, scorer)
    rows: Rows = defaultdict(list, shuffle=copies, published=[])
    for results in runs:
        control = controls.get(results.experiment.control_id, [])
        for name, found in (_measured(results, control, interval) | _described(results)).items():
            rows[name] += found
    rows["comparisons"] += comparing.between_templates(runs, interval)
    rows["remedies"] += remedies.candidates(runs, rows["gaps"], interval)

    tests = adjust(_claims(rows))
    rows["remedies"] = [remedies.judged(row) for row in rows["remedies"]]
    for results in runs:
        gaps, middles = (list(filter(results.owns, rows[name])) for name in ("gaps", "middle"))
        positions.add_shapes(gaps, middles, results.margin)
    rows = _plain(rows)
    for results in runs:
        rows["published"] += published.beside(results, rows)
    notes = list(findings.notes(rows, tests, interval))
    return Report(rows, notes, lambda: database.read(flips.read, runs))


def comparison(database: Database, a: str, b: str, interval: str, scorer: str | None) -> Report:
    _check(interval)
    pairs = database.read(comparing.named_pairs, a, b, scorer)
    rows: Rows = defaultdict(list)
    for one, other in pairs:
        rows["comparisons"] += comparing.rows(one, other, list(one.groups), interval)
    if not rows["comparisons"]:
        raise TrackerError(
            f"{a} and {b} have no question that both have finished with the same arm, k and slot"
        )
    for results in (each for pair in pairs for each in pair):
        for name, found in _described(results).items():
            rows[name] += found
    tests = adjust(_claims(rows))
    rows = _plain(rows)
    notes = list(findings.notes(rows, tests, interval))
    if any(one.scoring.key != other.scoring.key for one, other in pairs):
        notes.append("The two sides have different scorers. `rescore` and --scorer give them one.")
    return Report(rows, notes, lambda: flips.Flips([], 0, 0))


def _check(interval: str) -> None:
    if interval not in INTERVALS:
        raise unknown("interval", interval, INTERVALS)


def _load(
    connection: "Connection", names: Sequence[str], scorer: str | None
) -> tuple[list[Results], dict[int, list[Results]], list[Record]]:
    """The runs, their controls by id (each under its own scorer), and the shuffle's rows."""
    stored.freeze(connection)
    chosen = stored.chosen(connection, names)
    loaded = {each.id: load(connection, each, scorer) for each in chosen}
    controls = {
        each.id: (scorer is None and loaded.get(each.id)) or load(connection, each, None)
        for each in experiments.listed(connection)
        if any(user.control_id == each.id for user in chosen)
    }
    runs = [results for each in loaded.values() for results in each]
    return runs, controls, [row for each in runs for row in wrong_answers.copies(connection, each)]


def _measured(
    results: Results, control: Sequence[Results], interval: str
) -> dict[str, Iterable[Record]]:
    return {
        "accuracy": positions.accuracies(results),
        "gaps": positions.gaps(results, interval),
        "middle": positions.middles(results, interval),
        "retrieved": positions.retrieved_against_injected(results),
        "seeds": positions.seed_spreads(results),
        "changes": arms.changes(results, interval),
        "oracle": arms.oracles(results, interval),
        "amplification": arms.amplifications(results, control, interval),
        "recall": recall.recalls(results),
        "ranks": recall.by_rank(results),
        "failures": wrong_answers.failures(results),
    }


def _described(results: Results) -> dict[str, Iterable[Record]]:
    return {
        "runs": [provenance.setup(results)],
        "exclusions": provenance.exclusions(results),
        "provenance": provenance.provenance(results),
    }


def _claims(rows: Mapping[str, list[Record]]) -> list[Claim]:
    values = (value for table in rows.values() for row in table for value in row.values())
    return [value for value in values if isinstance(value, Claim)]


def _plain(rows: Mapping[str, list[Record]]) -> Rows:
    return {name: [_spread(row) for row in table] for name, table in rows.items()}


def _spread(row: Record) -> Record:
    """With its claim spread over columns."""
    plain: Record = {}
    for key, value in row.items():
        plain |= value.columns(key) if isinstance(value, Claim) else {key: value}
    return plain
