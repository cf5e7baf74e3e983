"""`Tracker`: all that the command line does, from Python."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracker.errors import TrackerError
from tracker.kinds import JobKind, Scorer
from tracker.model import Question
from tracker.options import split_spec, unknown
from tracker.registry import Registry
from tracker.running import importing, ranking, scoring, showing, stopping
from tracker.running.examples import Example, examples
from tracker.running.planning import Enqueued, Grid, Plan
from tracker.running.request import Request, load_template
from tracker.running.study import Study
from tracker.running.worker import LEASE_SECONDS, Worked, Worker
from tracker.store import (
    answers,
    datasets,
    experiments,
    overview,
    progress,
    query,
    queue,
    rankings,
    transfer,
)
from tracker.store.database import Database
from tracker.store.schema import Row

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from tracker.analysis.report import Report

log = logging.getLogger(__name__)
DEMO = "demo"


class Tracker:
    def __init__(
        self,
        db: str | Path | None = None,
        plugins: Iterable[str | Path] | Callable[[], Registry] = (),
    ) -> None:
        """`db` is a path or URL, else TRACKER_DB, else ./tracker.db. `plugins` are files."""
        self.database = Database(db)
        self._plugins = plugins

    @cached_property
    def registry(self) -> Registry:
        return self._plugins() if callable(self._plugins) else Registry(self._plugins)

    def __enter__(self) -> Tracker:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def import_dataset(
        self, name: str, source: str | Path, format: str | None = None
    ) -> importing.Imported:
        importer = importing.choose_importer(self.registry, str(source), format)
        return importing.import_dataset(self.database, name, str(source), importer)

    def import_ranking(
        self, dataset: str, source: str | Path, name: str, format: str | None = None
    ) -> importing.Imported:
        if name in (*self.registry.entries["retriever"], rankings.OWN) or ":" in name:
            raise TrackerError(f"{name!r} would be taken for a retriever: choose another --name")
        importer = importing.choose_importer(self.registry, str(source), format, rankings_only=True)
        return importing.import_ranking(self.database, dataset, name, str(source), importer)

    def enqueue(self, **options: Any) -> Enqueued:
        """The options are those of the `enqueue` command, such as `reader="smolvlm", k=[1, 5]`."""
        grid = Grid(self.registry, Request.of(**options))
        plan = Plan(self.database, self.registry, grid, self._dataset(grid.request.dataset))
        return self.database.write(plan.store)

    def study(self, file: str | Path, **overrides: Any) -> Study:
        """Read a study file, ready for `count` or `enqueue`. See `Study` for the overrides."""
        return Study(self.database, self.registry, Path(file), **overrides)

    def work(
        self,
        experiment: str | Sequence[str] = (),
        readers: Sequence[str] = (),
        watch: bool = False,
        lease: float = LEASE_SECONDS,
    ) -> Worked:
        """Run jobs until none is left: all of them, or those of some experiments or readers."""
        names = [experiment] if isinstance(experiment, str) else experiment
        ids = tuple(self.database.read(experiments.named, name).id for name in names)
        if readers and not watch:
            known = self.database.read(progress.readers)
            for reader in set(readers) - {*known, *(split_spec(spec)[0] for spec in known)}:
                raise unknown("queued reader", reader, known)
        return Worker(self, queue.Scope(ids, tuple(readers)), lease).work(watch)

    def status(self, name: str | None = None) -> list[progress.Status]:
        if name is None and not self.database.exists():
            return []
        return self.database.read(progress.statuses, self._experiment_id(name))

    def cancel(self, name: str) -> int:
        """Returns how many jobs were stopped."""
        return self.database.write(queue.cancel, self.database.read(experiments.named, name).id)

    def retry(self, name: str | None = None) -> int:
        """Returns how many jobs were queued again."""
        return self.database.write(queue.retry, self._experiment_id(name))

    def continue_to_end(self, name: str) -> None:
        self.database.write(stopping.continue_to_end, name)

    def rescore(self, name: str | None, scorer: str) -> tuple[str, int]:
        """Returns the scorer's name in the views, and how many scores were added."""
        return scoring.rescore(self.database, name, self.registry.build(Scorer, scorer))

    def report(
        self,
        names: str | Sequence[str] | None = None,
        interval: str = "exact",
        scorer: str | None = None,
    ) -> Report:
        """On experiments or studies, adjusted together. Without a name, on the newest."""
        from tracker.analysis.building import report

        names = [names] if isinstance(names, str) else names or ()
        return report(self.database, names, interval, scorer)

    def compare(self, a: str, b: str, interval: str = "exact", scorer: str | None = None) -> Report:
        """Each side is an experiment, a reader, or `EXPERIMENT@READER`."""
        from tracker.analysis.building import comparison

        return comparison(self.database, a, b, interval, scorer)

    def show(self, prediction_id: int) -> showing.Shown:
        return self.database.read(showing.show, prediction_id)

    def prediction_ids(
        self, experiment: str | None = None, question: str | None = None, **cell: Any
    ) -> Sequence[int]:
        """One question's predictions. `cell` narrows them by `k`, `position`, `arm` or `seed`."""
        stored = self.database.read(experiments.named, experiment)
        return self.database.read(answers.prediction_ids, stored, question, **cell)

    def datasets(self) -> list[dict[str, Any]]:
        return self.database.read(overview.of_datasets) if self.database.exists() else []

    def default_dataset(self) -> str:
        """The only imported one, else the built-in demo."""
        stored = self.datasets()
        own = [each["name"] for each in stored if (each["name"], each["format"]) != (DEMO, DEMO)]
        if len(own) > 1:
            names = ", ".join(each["name"] for each in stored)
            raise TrackerError(f"choose a dataset with --dataset: {names}")
        if not own:
            log.info("No dataset is imported, so the built-in %r is used.", DEMO)
        return str(own[0]) if own else DEMO

    def experiments(self) -> list[dict[str, Any]]:
        return self.database.read(overview.of_experiments) if self.database.exists() else []

    def sql(self, select: str) -> list[dict[str, Any]]:
        with query.select(self.database, select) as (columns, rows):
            return [dict(zip(columns, row, strict=True)) for row in rows]

    def remove_dataset(self, name: str) -> None:
        self.database.read(datasets.named, name)
        self.database.write(datasets.remove, name)

    def remove_experiment(self, name: str) -> None:
        self.database.read(experiments.named, name)
        self.database.write(experiments.remove, name)

    def copy_to(self, db: str | Path) -> dict[str, int]:
        with Tracker(db) as target:
            return transfer.copy(self.database, target.database)

    def questions(self, dataset: str | None = None) -> list[Question]:
        """With their labels."""
        rows = self.database.read(datasets.question_rows, self._dataset(dataset).id)
        return [datasets.question_of(self.database, row, with_labels=True) for row in rows]

    def rank(
        self,
        dataset: str | None = None,
        retriever: str | None = None,
        questions: Iterable[str] | None = None,
    ) -> list[int]:
        """Queue a ranking outside any experiment. Returns the ids of the jobs that finish it."""
        source, rows = self._ranking_of(dataset, retriever, questions)

        def add(connection: Connection) -> dict[int, int]:
            return source.queue(
                connection, source.store(connection), [row.id for row in rows], None
            )

        return sorted(set(self.database.write(add).values()))

    def examples(
        self,
        dataset: str | None,
        k: int,
        retriever: str | None = None,
        template: str = "question-first",
        questions: Iterable[str] | None = None,
    ) -> Iterator[Example]:
        """Labelled prompts to train on, from the questions that are ranked."""
        source, rows = self._ranking_of(dataset, retriever, questions)
        stored = self.database.read(rankings.find, source.dataset.id, source.key)
        if stored is None:
            raise TrackerError(f"{source.name} has not ranked {source.dataset.name} yet")
        return examples(self.database, stored, rows, k, source.depth, load_template(template))

    def submit(self, kind: str, options: Mapping[str, Any], after: Iterable[int] = ()) -> int:
        """Queue a plugin's job, unless the same one is waiting already. Options are JSON values."""
        built = self.registry.build(JobKind, kind, options)
        payload = {"key": built.key, "options": dict(options)}
        job = {"kind": kind, "needs": f"job {built.key}", "size": 1, "payload": payload}
        return self.database.write(queue.add_once, job, list(after))

    def _ranking_of(
        self, dataset: str | None, retriever: str | None, questions: Iterable[str] | None
    ) -> tuple[ranking.Source, list[Row]]:
        stored = self._dataset(dataset)
        rows = self.database.read(datasets.question_rows, stored.id)
        wanted = None if questions is None else set(questions)
        source = ranking.Source(self.database, self.registry, stored, retriever, ranking.DEPTH)
        return source, [row for row in rows if wanted is None or row.name in wanted]

    def _experiment_id(self, name: str | None) -> int | None:
        return None if name is None else self.database.read(experiments.named, name).id

    def _dataset(self, name: str | None) -> Row:
        name = name or self.default_dataset()
        if name == DEMO and not (
            self.database.exists() and self.database.read(datasets.find, DEMO)
        ):
            self.import_dataset(DEMO, DEMO, format=DEMO)
        return self.database.read(datasets.named, name)
