"""One reader's results in one experiment, as arrays with one entry a planned question."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tracker.analysis.sign_flip import Floats
from tracker.analysis.stops import Stopped, last_read, stops
from tracker.errors import TrackerError
from tracker.options import split_spec
from tracker.protocol.cells import Cell
from tracker.protocol.comparisons import Comparison
from tracker.store import experiments
from tracker.store import results as stored
from tracker.store.results import GRADES, PACKING, Usage
from tracker.store.schema import Row

if TYPE_CHECKING:
    from sqlalchemy import Connection

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Record = dict[str, Any]
"""A row of a report's table."""

ABSENT, UNSCORED = -1, GRADES.index("unscored")
# The value of each grade. The last entry is the one that ABSENT reaches.
_VALUES = np.array([{"right": 1, "unscored": np.nan}.get(g, 0) for g in GRADES] + [np.nan])


@dataclass(frozen=True)
class Sample:
    """An experiment's questions, in the order of their ids."""

    ids: Ints
    names: NDArray[Any]
    unit_names: NDArray[Any]
    turns: Ints
    gold_ranks: Ints
    """From 1. It is 0 where gold was not retrieved, and -1 where nothing is ranked yet."""

    @classmethod
    def of(cls, columns: Sequence[list[Any]]) -> "Sample":
        order, kinds = np.argsort(columns[0]), (np.int64, object, object, np.int64, np.int64)
        return cls(*(np.array(c, kind)[order] for c, kind in zip(columns, kinds, strict=True)))

    @cached_property
    def units(self) -> Ints:
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(name, len(numbers)) for name in self.unit_names])

    def has(self, ids: Sequence[int]) -> Mask:
        return np.isin(self.ids, ids)

    def unpack(self, packed: str) -> NDArray[np.int16]:
        ids, small = np.divmod(np.fromstring(packed, dtype=np.int64, sep=" "), PACKING)
        values = np.full(len(self.ids), ABSENT, dtype=np.int16)
        values[np.searchsorted(self.ids, ids)] = small
        return values


@dataclass(eq=False)
class Results:
    run: experiments.Run
    dataset: Row
    ranking: Row
    scoring: Row
    sample: Sample
    grades: dict[Cell, NDArray[np.int16]]
    gold_slots: dict[Cell, NDArray[np.int16]]
    """Of the native cells only."""
    usage: dict[Cell, Usage]
    outcomes: Sequence[Row]
    environments: list[dict[str, Any]]
    stops: dict[Comparison, Stopped] = field(default_factory=dict)

    @property
    def experiment(self) -> Row:
        return self.run.experiment

    @property
    def reader(self) -> str:
        return str(self.run.row.reader)

    @property
    def settings(self) -> dict[str, Any]:
        return self.run.row.settings or {}

    @property
    def margin(self) -> float:
        return float(self.experiment.design["margin"])

    def count(self, state: str) -> int:
        return sum(row.questions for row in self.outcomes if row.state == state)

    @property
    def unread(self) -> int:
        return int(self.experiment.size - sum(row.questions for row in self.outcomes))

    @property
    def selected(self) -> bool:
        """Whether the answers decided how much was read, which no fixed-size method allows."""
        stopping = self.experiment.stopping
        return bool(stopping == "until-decided" or (stopping == "continued" and self.unread))

    @cached_property
    def groups(self) -> dict[tuple[str, int], dict[str, list[Cell]]]:
        """By arm and k, then by placement: its cells, one a seed."""
        found: dict[tuple[str, int], dict[str, list[Cell]]] = defaultdict(dict)
        for cell in self.run.cells:
            found[cell.arm, cell.k].setdefault(cell.placement, []).append(cell)
        return dict(found)

    def cells(self, arm: str, k: int, *positions: str) -> list[Cell]:
        """In these positions, or in all."""
        every = (cell for seeds in self.groups.get((arm, k), {}).values() for cell in seeds)
        return [cell for cell in every if not positions or cell.position in positions]

    def correct(self, cells: Sequence[Cell]) -> Floats:
        """Each question's mean over the cells. NaN unless it is scored in all of them."""
        total: Floats = sum((_VALUES[self.grades[cell]] for cell in cells), np.zeros(1))
        return total / len(cells)

    def mean_usage(self, cells: Iterable[Cell]) -> Record:
        """For one prediction."""
        used = [self.usage[cell] for cell in cells]
        count = sum(each.predictions for each in used)
        tokens = [(u.prompt_tokens, u.predictions) for u in used if u.prompt_tokens is not None]
        counted = sum(n for _, n in tokens)
        return {
            "prompt_tokens": sum(mean * n for mean, n in tokens) / counted if counted else None,
            "seconds": sum(each.seconds for each in used) / count if count else None,
            "cut": sum(each.cut for each in used) / count if count else None,
        }

    @property
    def who(self) -> Record:
        return {"experiment": self.experiment.name, "reader": self.reader}

    def owns(self, row: Record) -> bool:
        return self.who.items() <= row.items()

    @property
    def conditions(self) -> tuple[Any, ...]:
        """What must be equal for two runs' answers to differ by reader, arm or template alone."""
        design = self.experiment.design
        return self.ranking.id, design["distractors"], design["depth"], self.scoring.key

    def uses(self, arm: str, intervention: str) -> bool:
        links = self.experiment.design["arms"][arm]
        return any(split_spec(spec)[0] == intervention for spec, _ in links)

    def label(self, arm: str, k: int) -> Record:
        """The columns that say what a row is about."""
        oracle = self.run.cells[self.cells(arm, k)[0]].uses_labels
        return self.who | {"intervention": arm, "oracle": bool(oracle), "k": k}


def load(connection: "Connection", experiment: Row, scorer: str | None) -> list[Results]:
    """One for each reader. Without `scorer`, the one that the experiment was run with."""
    scoring = _scoring(experiments.scorings_of(connection, experiment.id), experiment, scorer)
    dataset, ranking = stored.dataset_and_ranking(connection, experiment)
    sample = Sample.of(stored.sample(connection, experiment))
    loaded = []
    for run_id in experiments.run_ids(connection, experiment.id):
        run = experiments.load_run(connection, run_id)
        cells = run.cells.items()
        used = stored.usage(connection, experiment, run.cells.values())
        results = Results(
            *(run, dataset, ranking, scoring, sample),
            grades={c: sample.unpack(stored.grades(connection, scoring.id, r)) for c, r in cells},
            gold_slots={
                cell: sample.unpack(stored.gold_slots(connection, experiment, row))
                for cell, row in cells
                if cell.placement == "native"
            },
            usage={cell: used[row.id] for cell, row in cells},
            outcomes=stored.outcome_counts(connection, run_id),
            environments=stored.environments_of(connection, run_id),
        )
        if experiment.stopping != "fixed":
            results.stops = stops(connection, run, scoring.id)
        if experiment.stopping == "until-decided":
            # How far workers read past a stop depends on their timing, so that part is left out.
            for cell, grades in results.grades.items():
                counted = sample.has(last_read(cell, results.stops)) | (grades == UNSCORED)
                grades[~counted] = ABSENT
        loaded.append(results)
    return loaded


def _scoring(scorings: Sequence[Row], experiment: Row, scorer: str | None) -> Row:
    for scoring in scorings:
        if scoring.is_primary if scorer is None else scoring.scorer == scorer:
            return scoring
    raise TrackerError(
        f"{experiment.name} has no scores by {scorer!r}, only by "
        f"{', '.join(each.scorer for each in scorings)}. "
        f"Add them with `rescore {experiment.name} --scorer {scorer}`."
    )


def mean(values: Floats) -> float | None:
    """Of the values that are there."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None
