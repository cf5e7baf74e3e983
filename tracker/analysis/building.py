"""From stored scores to a report: every table's rows, then one adjustment over all their tests."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tracker.analysis import arms, findings, positions, provenance
from tracker.analysis.claims import Claim, adjust
from tracker.analysis.outputs import INTERVALS
from tracker.analysis.report import Report
from tracker.analysis.results import Record, Results, load
from tracker.options import unknown
from tracker.store import experiments
from tracker.store import results as stored
from tracker.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy import Connection


def report(database: Database, names: Sequence[str], interval: str, scorer: str | None) -> Report:
    if interval not in INTERVALS:
        raise unknown("interval", interval, INTERVALS)
    runs, controls = database.read(_load, names, scorer)
    rows: dict[str, list[Record]] = defaultdict(list)
    for results in runs:
        control = controls.get(results.experiment.control_id, [])
        for name, found in _tables_of(results, control, interval).items():
            rows[name] += found
    rows["comparisons"] += []
    tests = adjust(_claims(rows))
    for results in runs:
        own = [[r for r in rows[n] if results.who.items() <= r.items()] for n in ("gaps", "middle")]
        positions.add_shapes(*own, results.margin)
    plain = {name: [_plain(row) for row in table] for name, table in rows.items()}
    return Report(plain, list(findings.notes(plain, tests, interval)), partial(list))


def _load(
    connection: "Connection", names: Sequence[str], scorer: str | None
) -> tuple[list[Results], dict[int, list[Results]]]:
    """The runs to report, and their controls by id, each under its own scorer."""
    stored.freeze(connection)
    chosen = stored.chosen(connection, names)
    loaded = {each.id: load(connection, each, scorer) for each in chosen}
    controls = {
        each.id: (scorer is None and loaded.get(each.id)) or load(connection, each, None)
        for each in experiments.listed(connection)
        if any(user.control_id == each.id for user in chosen)
    }
    return [results for runs in loaded.values() for results in runs], controls


def _tables_of(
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
        "runs": [provenance.setup(results)],
        "exclusions": provenance.exclusions(results),
        "provenance": provenance.provenance(results),
    }


def _claims(rows: dict[str, list[Record]]) -> list[Claim]:
    values = (value for table in rows.values() for row in table for value in row.values())
    return [value for value in values if isinstance(value, Claim)]


def _plain(row: Record) -> Record:
    """With its claim spread over columns."""
    plain: Record = {}
    for key, value in row.items():
        plain |= value.columns(key) if isinstance(value, Claim) else {key: value}
    return plain
