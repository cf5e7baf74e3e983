"""The `read` job: a few whole questions for one reader, saved as they finish."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from tracker.errors import PluginError, Unavailable, describe
from tracker.hashing import digest
from tracker.kinds import Intervention, Scorer
from tracker.model import Passage
from tracker.protocol.cells import Cell
from tracker.registry import Built
from tracker.running import prompts
from tracker.running.arms import Arm
from tracker.running.calls import Calls
from tracker.running.lease import MAX_ATTEMPTS, MAX_DEATHS, Failed, Lease, Postponed
from tracker.running.predicting import Predictor
from tracker.running.toolbox import Toolbox, differences, settings_of
from tracker.store import answers, datasets, experiments, queue
from tracker.store.answers import Outcome
from tracker.store.database import Database, DatabaseError
from tracker.store.schema import Row
from tracker.text import storable

if TYPE_CHECKING:
    from sqlalchemy import Connection

_PASSAGES_KEPT = 200_000
_SECONDS_WORTH_SAVING = 0.1


class Reading:
    """Runs the read jobs of one run."""

    def __init__(
        self, database: Database, toolbox: Toolbox, run: experiments.Run, calls: Calls
    ) -> None:
        self.database, self.toolbox, self.run, self.calls = database, toolbox, run, calls
        arms = {
            name: Arm([toolbox.build(Intervention, spec, key) for spec, key in links])
            for name, links in run.experiment.design["arms"].items()
        }
        scorers = {each.id: toolbox.build(Scorer, each.spec, each.key) for each in run.scorings}
        others: list[Built[Any]] = [link for arm in arms.values() for link in arm.links]
        others += scorers.values()
        # A reranker's revision shapes the results as the reader's does, though no call's hash.
        theirs = {f"{o.spec}: {k}": value for o in others for k, value in settings_of(o).items()}
        self.settings = calls.settings | theirs
        self.identity = digest(calls.identity, theirs) if theirs else calls.identity
        self._check_identity(run.row)
        for each in others:
            toolbox.loaded(each)
        self.predictor = Predictor(run, calls, arms, scorers)
        self.corpus: dict[str, Passage] = {}
        self._recorded: tuple[object, ...] = ()

    def read(self, lease: Lease) -> None:
        job = lease.job
        rows, pending = self.database.write(self._start, job)
        progress = len(rows) - len(pending)
        failed = any(row.state == "failed" for row in rows)
        again: list[str] = []
        # After deaths, one question at a time: the one that kills workers is then always first.
        step = (
            1 if job.deaths else max(1, self.calls.reader.plugin.batch_size // len(self.run.cells))
        )
        finished: list[Outcome] = []
        started = time.perf_counter()
        with self._calls_kept():
            for start in range(0, len(pending), step):
                batch = pending[start : start + step]
                if start == 0 and job.deaths >= MAX_DEATHS:
                    cause = f"its worker died {job.deaths} times while reading it"
                    finished.append(Outcome(batch[0][0].id, "failed", cause))
                else:
                    finished += self._predict(batch, job, again)
                seconds = time.perf_counter() - started
                if (
                    seconds < _SECONDS_WORTH_SAVING
                    and not job.deaths
                    and start + step < len(pending)
                ):
                    continue
                progress += len(finished)
                spent = self.calls.spent()._replace(seconds=seconds)
                lease.save(partial(self._save, finished=finished), progress, spent)
                self.calls.unsaved.clear()
                self._recorded = (self.calls.environment,)
                failed = failed or any(each.state == "failed" for each in finished)
                finished, started = [], time.perf_counter()
        if again:
            raise Failed(again[0], retry=True)
        if failed:
            raise Failed(None, retry=False)

    def _start(
        self, connection: "Connection", job: queue.Job
    ) -> tuple[Sequence[Row], list[tuple[Row, list[Cell]]]]:
        """The job's questions, and those still to read with the cells that each lacks."""
        experiment = self.run.experiment
        turns = range(job.payload["start"], job.payload["start"] + job.size)
        rows = answers.questions_at(connection, experiment, self.run.row.id, turns)
        todo = [row for row in rows if row.state is None]
        if not queue.hold(connection, job, self.calls.identity, [row.id for row in todo]):
            raise Postponed
        if len(self.corpus) > _PASSAGES_KEPT:
            self.corpus.clear()
        depth = experiment.design["depth"]
        names = prompts.passage_names((row, row.ranked and row.ranked[:depth]) for row in todo)
        if missing := [name for name in names if name not in self.corpus]:
            self.corpus |= datasets.passages_named(connection, experiment.dataset_id, missing)
        if experiment.stopping == "fixed":
            return rows, [(row, list(self.run.cells)) for row in todo]
        cells = experiments.load_run(connection, self.run.row.id).cells
        live = {cell: each.first_prediction for cell, each in cells.items() if not each.stopped}
        ids = [first + row.turn for first in live.values() for row in todo]
        made = answers.existing_predictions(connection, ids)
        return rows, [
            (r, [c for c, first in live.items() if first + r.turn not in made]) for r in todo
        ]

    def _predict(
        self, batch: Sequence[tuple[Row, list[Cell]]], job: queue.Job, again: list[str]
    ) -> list[Outcome]:
        """Errors that deserve another attempt are added to `again`."""
        results = self.predictor.predict(batch, self.corpus)
        finished = []
        for row, _ in batch:
            result = results[row.id]
            if isinstance(result, Outcome):
                finished.append(result)
            elif isinstance(result, PluginError) or job.attempts + 1 >= MAX_ATTEMPTS:
                finished.append(Outcome(row.id, "failed", storable(describe(result))))
            else:
                again.append(f"question {row.name}: {describe(result)}")
        return finished

    def _save(self, connection: "Connection", finished: Sequence[Outcome]) -> None:
        run_id, calls = self.run.row.id, self.calls
        if self._recorded != (calls.environment,):
            row = experiments.fix_identity(connection, run_id, self.identity, self.settings)
            self._check_identity(row)
            if calls.environment is not None:
                experiments.add_environment(connection, run_id, calls.environment)
        if self.run.experiment.stopping != "fixed":
            cell_ids = [cell.id for cell in self.run.cells.values()]
            for each in finished:
                if each.state == "excluded":
                    answers.withdraw(connection, cell_ids, each.question_id)
        answers.add_calls(connection, calls.unsaved)
        answers.add_outcomes(connection, run_id, finished)

    @contextmanager
    def _calls_kept(self) -> Iterator[None]:
        """A finished call is right whoever holds the job, and whoever reads next reuses it."""
        try:
            yield
        except BaseException:
            with suppress(DatabaseError), self.database.patience(False):
                self.database.write(answers.add_calls, self.calls.unsaved)
                self.calls.unsaved.clear()
            raise

    def _check_identity(self, row: Row) -> None:
        if row.identity not in (None, self.identity):
            raise Unavailable(
                f"{row.reader} began this experiment with other settings "
                f"({differences(row.settings, self.settings)}), and answers are never mixed. "
                "Use a matching machine, or enqueue under a new --name."
            )
