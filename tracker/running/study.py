"""A study file: datasets to import and experiments to queue, all checked before any is."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracker.analysis.outputs import INTERVALS
from tracker.errors import TrackerError
from tracker.files import read_text
from tracker.options import unknown
from tracker.records import QuestionRecord
from tracker.registry import Registry
from tracker.running import importing
from tracker.running.planning import Enqueued, Grid, Plan
from tracker.running.request import Request
from tracker.store import datasets, experiments
from tracker.store.database import Database

_KEYS = {"name": str, "interval": str, "datasets": dict, "defaults": dict, "experiments": dict}


@dataclass(frozen=True)
class Count:
    experiment: str
    questions: int
    prompts: int
    computed: int
    """Those with a stored prediction."""
    shared: int
    """Those of the rest that an earlier experiment of the study asks for too."""

    @property
    def to_compute(self) -> int:
        return self.prompts - self.computed - self.shared


class Study:
    def __init__(
        self,
        database: Database,
        registry: Registry,
        path: Path,
        sources: Mapping[str, str] | None = None,
        name: str | None = None,
        reader: Sequence[str] = (),
        retriever: str | None = None,
        limit: int | None = None,
    ) -> None:
        """The further arguments replace the file's: where datasets are, and in every experiment
        its readers, its retriever if it names one, and its limit if that is larger."""
        self.database, self.registry, self.folder = database, registry, path.parent
        text = read_text(path)
        try:
            file = tomllib.loads(text)
            _check_keys(file, _KEYS)
            self.name = name or file.get("name", path.stem)
            self.interval = file.get("interval", "exact")
            if self.interval not in INTERVALS:
                raise unknown("interval", self.interval, INTERVALS)
            self.datasets = self._datasets(file.get("datasets", {}), sources or {})
            self.grids = list(self._grids(file, reader, retriever, limit))
        except (TrackerError, tomllib.TOMLDecodeError) as error:
            raise TrackerError(f"{path}: {error}") from error

    def import_datasets(self) -> Iterator[tuple[str, importing.Imported]]:
        importers = {
            name: importing.choose_importer(self.registry, source, format_)
            for name, (source, format_) in self.datasets.items()
        }
        for name, (source, _) in self.datasets.items():
            yield name, importing.import_dataset(self.database, name, source, importers[name])

    def enqueue(self) -> list[Enqueued]:
        """All of its experiments, or none. Their datasets must be imported."""
        plans = [self._plan(grid) for grid in self.grids]
        return self.database.write(lambda connection: [plan.store(connection) for plan in plans])

    def count(self) -> list[Count]:
        """Changes nothing, and reads a dataset's files only if no `limit` gives its size."""
        stored = self.database.read(datasets.listed) if self.database.exists() else []
        asked: set[tuple[str, int]] = set()
        counts = []
        for grid in self.grids:
            request, done = grid.request, set[tuple[str, int]]()
            if request.dataset in self.datasets.keys() - {row.name for row in stored}:
                keys = grid.cell_keys((request.dataset, request.retriever, request.sample_seed))
                ids = list(range(self._size(request)))
            else:
                plan = self._plan(grid)
                keys, ids = plan.cell_keys, [row.id for row in plan.sample]
                done = self.database.read(experiments.answered, set(keys.values()))
            wanted = {(key, each) for key in keys.values() for each in ids}
            shared = len((wanted - done) & asked)
            counts.append(
                Count(str(request.name), len(ids), len(wanted), len(wanted & done), shared)
            )
            asked |= wanted
        return counts

    def _plan(self, grid: Grid) -> Plan:
        dataset = self.database.read(datasets.named, str(grid.request.dataset))
        return Plan(self.database, self.registry, grid, dataset)

    def _size(self, request: Request) -> int:
        if sizes := [n for n in (request.limit, len(request.questions or ())) if n]:
            return min(sizes)
        source, format_ = self.datasets[str(request.dataset)]
        records = importing.choose_importer(self.registry, source, format_).plugin.read(source)
        return sum(isinstance(record, QuestionRecord) for record in records)

    def _datasets(
        self, tables: Mapping[str, Any], sources: Mapping[str, str]
    ) -> dict[str, tuple[str, str | None]]:
        for name in sources.keys() - tables.keys():
            raise unknown("dataset", name, tables)
        found = {}
        for name, table in tables.items():
            if not isinstance(table, dict) or "source" not in table:
                raise TrackerError(f"[datasets.{name}] needs a source")
            _check_keys(table, {"source": str, "format": str})
            found[name] = sources.get(name) or self._beside(table["source"]), table.get("format")
        return found

    def _grids(
        self,
        file: Mapping[str, Any],
        reader: Sequence[str],
        retriever: str | None,
        limit: int | None,
    ) -> Iterator[Grid]:
        if not file.get("experiments"):
            raise TrackerError("there is no [experiments.NAME] table")
        earlier: set[str] = set()
        for entry, table in file["experiments"].items():
            try:
                if not isinstance(table, dict) or "name" in table:
                    raise TrackerError("it must be a table, whose own name names the experiment")
                merged = {**file.get("defaults", {}), **table}
                options = {key.replace("-", "_"): value for key, value in merged.items()}
                options["reader"] = reader or options.get("reader")
                if retriever and options.get("retriever", "dataset") != "dataset":
                    options["retriever"] = retriever
                if limit:
                    options["limit"] = min(limit, options.get("limit", limit))
                for key in ("template", "questions"):
                    if isinstance(options.get(key), str):
                        options[key] = self._beside(options[key])
                if options.get("control") in earlier:
                    options["control"] = f"{self.name}/{options['control']}"
                for name, dataset in self._per_dataset(entry, options.pop("dataset", None)):
                    request = Request.of(
                        **options | {"name": f"{self.name}/{name}", "dataset": dataset}
                    )
                    yield Grid(self.registry, request)
                    earlier.add(name)
            except (TrackerError, TypeError) as error:
                raise TrackerError(f"[experiments.{entry}]: {error}") from error

    def _per_dataset(self, entry: str, dataset: str | list[str] | None) -> list[tuple[str, str]]:
        if isinstance(dataset, list):
            return [(f"{entry}-{each}", each) for each in dataset]
        if dataset is None and len(self.datasets) != 1:
            raise TrackerError("it needs a dataset")
        return [(entry, dataset or next(iter(self.datasets)))]

    def _beside(self, name: str) -> str:
        """A path counts from the study file. Anything else, such as a hub name, stays as it is."""
        return str(self.folder / name) if (self.folder / name).exists() else name


def _check_keys(table: Mapping[str, Any], kinds: Mapping[str, type]) -> None:
    for key, value in table.items():
        if key not in kinds:
            raise unknown("key", key, kinds)
        if not isinstance(value, kinds[key]):
            raise TrackerError(f"{key} must be {'text' if kinds[key] is str else 'a table'}")
