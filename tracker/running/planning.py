"""From a request to cells, a sample of questions and queued jobs. No model is loaded."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

from tracker.errors import TrackerError
from tracker.hashing import digest
from tracker.kinds import Intervention, Reader, Scorer
from tracker.model import identities
from tracker.options import split_spec
from tracker.protocol.cells import BASELINE, Cell, placements
from tracker.protocol.comparisons import comparisons
from tracker.protocol.contexts import seeded_order
from tracker.registry import Built, Registry
from tracker.running import ranking
from tracker.running.arms import Arm, chain_of
from tracker.running.request import Request, load_template
from tracker.store import datasets, experiments, queue
from tracker.store.database import Database, serialise
from tracker.store.schema import Row

if TYPE_CHECKING:
    from sqlalchemy import Connection

log = logging.getLogger(__name__)

MAX_PREDICTIONS = 100_000_000


@dataclass(frozen=True)
class Enqueued:
    name: str
    questions: int
    predictions: int
    is_new: bool


class Grid:
    """The part of a plan that needs no data: readers, arms, template and cells."""

    def __init__(self, registry: Registry, request: Request) -> None:
        self.request = request
        self.readers = [registry.build(Reader, spec) for spec in request.reader]
        self.template = load_template(request.template)
        self.arms = {
            name: Arm([registry.build(Intervention, spec) for spec in chain_of(name)])
            for name in (BASELINE, *request.intervention)
        }
        if request.scorer:
            registry.build(Scorer, request.scorer)
        self.depth = request.depth or max(ranking.DEPTH, 2 * max(request.k) + 10)
        self.cells = list(self._cells())
        self._check_abilities()
        if request.until_decided and not comparisons(self.cells):
            raise TrackerError("nothing to decide: run first and last slots, or an intervention")

    def cell_keys(self, ranking_key: object) -> dict[tuple[str, Cell], str]:
        """By reader and cell: a hash that is equal wherever the same prompts go to that reader."""
        shared = digest(ranking_key, asdict(self.template), self.request.distractors, self.depth)
        arms = {name: [link.key for link in arm.links] for name, arm in self.arms.items()}
        return {
            (reader.spec, cell): digest(shared, reader.key, arms[cell.arm], cell[1:])
            for reader in self.readers
            for cell in self.cells
        }

    def _cells(self) -> Iterator[Cell]:
        request = self.request
        slots = {name: request.slots or arm.default_slots for name, arm in self.arms.items()}
        slots[BASELINE] = [slot for each in slots.values() for slot in each]
        for name, arm in self.arms.items():
            for k in request.k:
                if k == 0 and arm.links and not arm.stages["compose"]:
                    continue  # closed book leaves this arm nothing to act on
                for seed in request.seeds:
                    yield from (Cell(name, k, seed, each) for each in placements(k, slots[name]))

    def _check_abilities(self) -> None:
        for reader in self.readers:
            for link in (link for arm in self.arms.values() for link in arm.links):
                if missing := set(link.plugin.needs) - set(reader.plugin.abilities):
                    raise TrackerError(
                        f"{link.spec} needs the reader ability {', '.join(sorted(missing))}, "
                        f"which {reader.spec} lacks"
                    )


class Plan:
    """A grid on a stored dataset."""

    def __init__(self, database: Database, registry: Registry, grid: Grid, dataset: Row) -> None:
        self.grid, self.dataset, self.request = grid, dataset, grid.request
        request = grid.request
        self.scorer = registry.build(Scorer, request.scorer or dataset.scorer)
        self.source = ranking.Source(database, registry, dataset, request.retriever, grid.depth)
        self.cell_keys = grid.cell_keys((dataset.id, self.source.key))
        self.sample = _sample(database.read(datasets.question_rows, dataset.id), request)
        self.predictions = len(self.sample) * len(grid.cells) * len(grid.readers)
        if self.predictions > MAX_PREDICTIONS:
            raise TrackerError(
                f"that is {self.predictions:,} predictions; the limit is {MAX_PREDICTIONS:,}"
            )
        self.design = {
            "template": asdict(grid.template),
            "distractors": request.distractors,
            "depth": grid.depth,
            "arms": {
                name: [[link.spec, link.key] for link in arm.links]
                for name, arm in grid.arms.items()
            },
            "margin": request.margin / 100,
            "sample_seed": request.sample_seed,
        }
        for reader in grid.readers:
            self._refuse_training_questions(database, reader)

    def store(self, connection: "Connection") -> Enqueued:
        serialise(connection)
        request = self.request
        control = request.control and self._control(connection, request.control)
        key = digest(
            sorted(self.cell_keys.values()),
            [row.id for row in self.sample],
            (self.scorer.key, request.until_decided, request.margin, control),
        )
        wanted = {"key": key} if request.name is None else {"name": request.name}
        experiment = experiments.find(connection, **wanted)
        is_new = experiment is None
        if experiment is None:
            experiment = self._add(connection, key, control or None)
        elif experiment.key != key:
            raise TrackerError(
                f"experiment {request.name!r} exists with other settings, or with a plugin that "
                "has changed. Choose another --name: stored answers are reused where they apply."
            )
        if request.priority is not None:
            queue.set_priority(connection, experiment.id, request.priority)
        return Enqueued(experiment.name, len(self.sample), self.predictions, is_new)

    def _control(self, connection: "Connection", name: str) -> int:
        control = experiments.named(connection, name)
        runs = [
            experiments.load_run(connection, i) for i in experiments.run_ids(connection, control.id)
        ]
        theirs = {(r.row.reader, c.k) for r in runs for c in r.cells if c.position == "last"}
        if not any((reader, k) in theirs for reader in self.request.reader for k in self.request.k):
            raise TrackerError(f"the control {name!r} has no gap for the same reader and k")
        return int(control.id)

    def _add(self, connection: "Connection", key: str, control_id: int | None) -> Row:
        request, scorer = self.request, self.scorer
        stored_ranking = self.source.store(connection)
        readers = "-".join(dict.fromkeys(split_spec(spec)[0] for spec in request.reader))
        experiment = experiments.add(
            connection,
            [row.id for row in self.sample],
            name=request.name or f"{self.dataset.name}-{readers}-{key[:6]}",
            key=key,
            dataset_id=self.dataset.id,
            ranking_id=stored_ranking.id,
            retriever=self.source.name,
            template=request.template,
            design=self.design,
            control_id=control_id,
            stopping="until-decided" if request.until_decided else "fixed",
        )
        names = {"scorer": scorer.spec, "spec": scorer.spec, "key": scorer.key}
        experiments.add_scoring(connection, experiment_id=experiment.id, is_primary=True, **names)
        question_ids = [row.id for row in self.sample]
        ranked_by = self.source.queue(connection, stored_ranking, question_ids, experiment.id)
        for reader in self.grid.readers:
            self._add_run(connection, experiment, reader, ranked_by)
        return experiment

    def _add_run(
        self,
        connection: "Connection",
        experiment: Row,
        reader: Built[Reader],
        ranked_by: dict[int, int],
    ) -> None:
        cells = [self._cell_values(reader, cell) for cell in self.grid.cells]
        run_id = experiments.add_run(connection, experiment, reader.spec, reader.key, cells)
        step = self._questions_a_job()
        batches = {
            start: self.sample[start : start + step] for start in range(0, len(self.sample), step)
        }
        common = {"kind": "read", "experiment_id": experiment.id, "run_id": run_id}
        common |= {"reader": reader.spec, "needs": f"run {run_id}"}
        job_ids = queue.add(
            connection,
            [common | {"payload": {"start": s}, "size": len(rows)} for s, rows in batches.items()],
        )
        queue.add_waits(
            connection,
            (
                (job_id, ranked_by[row.id])
                for job_id, rows in zip(job_ids, batches.values(), strict=True)
                for row in rows
                if row.id in ranked_by
            ),
        )

    def _questions_a_job(self) -> int:
        """Few, so that work spreads over many workers; more where there are jobs enough."""
        if self.request.until_decided:
            return 4  # a decision is looked for after each job
        return min(32, max(8, len(self.sample) // 128))

    def _cell_values(self, reader: Built[Reader], cell: Cell) -> dict[str, Any]:
        plugins = [link.plugin for link in self.grid.arms[cell.arm].links]
        return cell._asdict() | {
            "slot": cell.slot,
            "position": cell.position,
            "is_control": any(plugin.is_control for plugin in plugins),
            "uses_labels": any(plugin.uses_labels for plugin in plugins),
            "key": self.cell_keys[reader.spec, cell],
        }

    def _refuse_training_questions(self, database: Database, reader: Built[Reader]) -> None:
        if not (trained := set(reader.plugin.trained_on())):
            return
        questions = (datasets.question_of(database, row, with_labels=True) for row in self.sample)
        if seen := [question.id for question in questions if identities(question) & trained]:
            raise TrackerError(
                f"{reader.spec} was trained on {len(seen)} of these questions, or their entities "
                f"or images (such as {seen[0]}). Evaluate it on held-out ones with --questions."
            )


def _sample(rows: Sequence[Row], request: Request) -> list[Row]:
    """The chosen questions in running order: whole units, in a seeded random order."""
    by_name = {row.name: row for row in rows}
    for name, where in (request.questions or {}).items():
        if name not in by_name:
            raise TrackerError(f"{where}: the dataset has no question {name!r:.80}")
    names = list(by_name if request.questions is None else request.questions)
    if not names:
        raise TrackerError("the list of questions is empty")
    if request.limit is not None:
        names = seeded_order(names, f"sample {request.sample_seed}")[: request.limit]
    chosen = sorted((by_name[name] for name in names), key=lambda row: (row.unit, row.name))
    units = {unit: list(group) for unit, group in groupby(chosen, key=lambda row: row.unit)}
    return [
        row for unit in seeded_order(units, f"units {request.sample_seed}") for row in units[unit]
    ]
