"""Where an experiment's ranking comes from, and the `index` and `rank` jobs that compute one."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tracker.errors import PluginError, Unavailable
from tracker.hashing import digest
from tracker.kinds import Retriever
from tracker.options import split_spec, unknown
from tracker.registry import Built, Registry, overrides
from tracker.running.lease import Lease
from tracker.running.toolbox import Toolbox, differences, settings_of
from tracker.store import datasets, queue, rankings
from tracker.store.database import Database
from tracker.store.schema import Row

if TYPE_CHECKING:
    from sqlalchemy import Connection

DEPTH = 50
SHARD = 2048
_QUESTIONS_A_JOB = 2048
_QUESTIONS_A_SEARCH = 64


class Source:
    """An imported ranking, or a retriever."""

    def __init__(
        self, database: Database, registry: Registry, dataset: Row, spec: str | None, depth: int
    ) -> None:
        imported = database.read(rankings.imported, dataset.id)
        self.dataset, self.depth = dataset, depth
        self.name = spec or (rankings.OWN if rankings.OWN in imported else "dense")
        self.retriever: Built[Retriever] | None = None
        if self.name in imported:
            self.key: str = imported[self.name].key
            return
        if (name := split_spec(self.name)[0]) not in registry.entries["retriever"]:
            raise unknown("retriever", name, [*registry.entries["retriever"], *imported])
        self.retriever = registry.build(Retriever, self.name)
        self.key = digest(self.retriever.key, depth)

    def store(self, connection: "Connection") -> Row:
        if found := rankings.find(connection, self.dataset.id, self.key):
            return found
        assert self.retriever is not None
        return rankings.add(
            connection,
            dataset_id=self.dataset.id,
            retriever=self.name,
            key=self.key,
            plugin_key=self.retriever.key,
            depth=self.depth,
            uses_labels=self.retriever.plugin.uses_labels,
        )

    def queue(
        self,
        connection: "Connection",
        ranking: Row,
        question_ids: Sequence[int],
        experiment_id: int | None,
    ) -> dict[int, int]:
        """Queue what is not ranked yet, and return the job that will rank each such question.

        Each experiment has jobs of its own, so that cancelling one never strands another. A job
        that finds its result stored does nothing.
        """
        ranked = rankings.ranked_questions(connection, ranking.id)
        needs = f"ranking {ranking.id}"
        waiting = queue.unowned(connection, "rank", needs) if experiment_id is None else {}
        due = {each: job_id for job_id, job in waiting.items() for each in job["questions"]}
        ranked_by = {each: due[each] for each in question_ids if each in due}
        missing = [each for each in question_ids if each not in ranked and each not in due]
        if self.retriever is None or not missing:
            return ranked_by

        def job(kind: str, size: int, **payload: Any) -> dict[str, Any]:
            owners = {"experiment_id": experiment_id, "needs": needs}
            return owners | {
                "kind": kind,
                "size": size,
                "payload": payload | {"ranking": ranking.id},
            }

        corpus_size = self.dataset.summary["passages"]
        encodes = overrides(self.retriever.plugin, Retriever, "encode")
        starts = range(0, corpus_size if encodes else 0, SHARD)
        index_jobs = queue.add(
            connection,
            [job("index", min(SHARD, corpus_size - s), shard=s // SHARD) for s in starts],
        )
        step = _QUESTIONS_A_JOB
        batches = [missing[start : start + step] for start in range(0, len(missing), step)]
        rank_jobs = queue.add(
            connection,
            [job("rank", len(ids), questions=ids, shards=len(starts)) for ids in batches],
        )
        queue.add_waits(connection, ((late, early) for late in rank_jobs for early in index_jobs))
        return ranked_by | {
            each: job_id for job_id, ids in zip(rank_jobs, batches, strict=True) for each in ids
        }


class Ranker:
    """Runs `index` and `rank` jobs for one ranking, keeping its retriever and index loaded."""

    def __init__(self, database: Database, toolbox: Toolbox, ranking_id: int) -> None:
        self.database, self.toolbox = database, toolbox
        self.ranking = database.read(rankings.get, ranking_id)
        self.built = toolbox.build(Retriever, self.ranking.retriever, self.ranking.plugin_key)
        self.settings = settings_of(self.built)
        self._check(self.ranking.settings or self.settings)
        plugin = self.built.plugin
        options = plugin.encoding_options()
        name = split_spec(self.built.spec)[0]
        made_by = (
            self.built.key if options is None else (name, plugin.version, self.built.code, options)
        )
        self.encoding = digest(made_by, self.settings)
        self.passage_ids: set[str] | None = None

    def index(self, lease: Lease) -> None:
        number, dataset_id = lease.job.payload["shard"], self.ranking.dataset_id
        if number in self.database.read(rankings.shard_numbers, dataset_id, self.encoding):
            self.database.write(self._fix_settings)
            return
        plugin = self.toolbox.loaded(self.built)
        numbers = range(number * SHARD, (number + 1) * SHARD)
        started = time.perf_counter()
        data = plugin.encode(self.database.read(datasets.corpus, dataset_id, numbers))

        def save(connection: "Connection") -> None:
            self._fix_settings(connection)
            rankings.add_shard(connection, dataset_id, self.encoding, number, data)

        lease.save(save, lease.job.size, queue.Spent(time.perf_counter() - started))

    def rank(self, lease: Lease) -> None:
        ranking, wanted = self.ranking, lease.job.payload["questions"]
        done = self.database.read(rankings.candidates_of, ranking.id, wanted)
        missing = [each for each in wanted if each not in done]
        for start in range(0, len(missing), _QUESTIONS_A_SEARCH):
            batch = missing[start : start + _QUESTIONS_A_SEARCH]
            self._rank(lease, batch, progress=len(done) + start + len(batch))

    def _rank(self, lease: Lease, question_ids: list[int], progress: int) -> None:
        ranking, database = self.ranking, self.database
        plugin = self.toolbox.loaded(self.built)
        if self.passage_ids is None:
            corpus = database.read(datasets.corpus, ranking.dataset_id)
            encoded = (
                database.read(rankings.shard, ranking.dataset_id, self.encoding, number)
                for number in range(lease.job.payload["shards"])
            )
            plugin.index(corpus, encoded)
            self.passage_ids = {passage.id for passage in corpus}
        started = time.perf_counter()
        rows = database.read(datasets.question_rows, ranking.dataset_id, question_ids)
        questions = [datasets.question_of(database, row, plugin.uses_labels) for row in rows]
        found = [list(ids) for ids in plugin.search(questions, ranking.depth)]
        check_lists(self.built.spec, found, len(rows), self.passage_ids)

        def save(connection: "Connection") -> None:
            self._fix_settings(connection)
            lists = zip(rows, found, strict=True)
            items = ((row.id, row.gold, ids[: ranking.depth]) for row, ids in lists)
            rankings.add_candidates(connection, ranking.id, items)

        lease.save(save, progress, queue.Spent(time.perf_counter() - started))

    def _fix_settings(self, connection: "Connection") -> None:
        self._check(rankings.fix_settings(connection, self.ranking.id, self.settings))

    def _check(self, stored: dict[str, Any]) -> None:
        if stored != self.settings:
            raise Unavailable(
                f"the ranking by {self.built.spec} was begun with other settings "
                f"({differences(stored, self.settings)}). Name them as options to start a new one."
            )


def check_lists(spec: str, found: Sequence[Sequence[str]], asked: int, known: set[str]) -> None:
    if len(found) != asked:
        raise PluginError(f"retriever {spec} returned {len(found)} lists for {asked} questions")
    for ids in found:
        if len(set(ids)) < len(ids) or not known.issuperset(ids):
            raise PluginError(f"retriever {spec} repeated a passage, or invented a passage id")
