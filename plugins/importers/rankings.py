"""Rankings computed elsewhere: a plain table, an FLMR report, a TREC run."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

from tracker import Importer, Note, RankingRecord, Record, TrackerError
from tracker_plugins.importers import cells
from tracker_plugins.importers.files import beginning, extension, lines, open_text, reading
from tracker_plugins.importers.tables import DELIMITED, EXTENSIONS, Table

MAX_REPORT_BYTES = 2_000_000_000

_TREC_LINE = re.compile(r"(\S+)\s+\S+\s+(\S.*?)\s+(\d+)\s+([-+]?[\d.,]+(?:[eE][-+]?\d+)?)\s+\S+")


def _checked(path: Path, rankings: Iterable[RankingRecord]) -> Iterator[Record]:
    """Each passage once, at its best place; at least one ranking."""
    with_repeats, empty = [], True
    for ranking in rankings:
        distinct = tuple(dict.fromkeys(ranking.passage_ids))
        if len(distinct) < len(ranking.passage_ids):
            with_repeats.append(ranking.where)
        empty = False
        yield ranking._replace(passage_ids=distinct)
    if empty:
        raise TrackerError(f"{path.name} ranks no question.")
    if with_repeats:
        yield Note(
            "Rankings that list a passage twice, which keeps its better place: "
            f"{len(with_repeats):,} ({with_repeats[0]})."
        )


def plain_ranking(
    path: Path, question_id: Callable[[str], str], passage_id: Callable[[str], str]
) -> Iterator[Record]:
    """A row for each question with a list of passages, or a row for each candidate."""
    table = Table(
        path,
        ("question_id", "passage_id"),
        ("rank", "score"),
        aliases={"passage_ids": "passage_id", "query_id": "question_id", "qid": "question_id"},
    )
    candidates: dict[str, list[tuple[float, str]]] = defaultdict(list)
    starts: dict[str, tuple[int, str]] = {}
    for number, (question, passages, rank, score) in table:
        with cells.located(table.where(number)):
            question = question_id(cells.identifier(question, "question_id"))
            if not cells.is_missing(rank):
                order, place = "rank", cells.number(rank, "rank")
            elif not cells.is_missing(score):
                order, place = "score", -cells.number(score, "score")
            else:
                order, place = "neither rank nor score", number
            start, first_order = starts.setdefault(question, (number, order))
            if order != first_order:
                raise cells.BadCell(
                    f"this row gives {order}, but row {start} of the same question "
                    f"gives {first_order}. Fill the same columns in both."
                )
            listed = cells.identifiers(passages, "passage_id")
            if not listed and passages not in ([], "[]"):
                raise cells.BadCell("passage_id is empty. Delete the row, or write [] for none.")
            if len(listed) > 1 and number != start:
                raise cells.BadCell(f"question {question!r} is already ranked in row {start}.")
            candidates[question] += [(place, sys.intern(passage_id(each))) for each in listed]
    rankings = (
        RankingRecord(
            question,
            tuple(passage for _, passage in sorted(ranked, key=itemgetter(0))),
            table.where(starts[question][0]),
        )
        for question, ranked in candidates.items()
    )
    yield from _checked(path, rankings)
    yield from table.notes()


class PlainRanking(Importer):
    """A table of question_id, passage_id and rank or score; or of question_id and passage_ids."""

    rankings_only = True

    def recognises(self, source: str) -> bool:
        path = Path(source)
        return (
            path.is_file()
            and extension(path) in EXTENSIONS
            and not (Flmr().recognises(source) or Trec().recognises(source))
        )

    def read(self, source: str) -> Iterator[Record]:
        path = Path(source)
        resolve = cells.without_point_zero if extension(path) in DELIMITED else str
        return plain_ranking(path, resolve, resolve)


class Flmr(Importer):
    """FLMR's JSON report, or a Parquet table with its retrieved_passage column."""

    rankings_only = True

    def recognises(self, source: str) -> bool:
        path = Path(source)
        if extension(path) != ".parquet":
            return extension(path) == ".json" and '"retrieved_passage"' in beginning(path)
        try:
            return next(iter(self._table(path)), None) is not None
        except TrackerError:
            return False

    def read(self, source: str) -> Iterator[Record]:
        path = Path(source)
        return _checked(path, (self._ranking(*entry) for entry in self._entries(path)))

    @staticmethod
    def _table(path: Path) -> Table:
        return Table(path, ("question_id", "retrieved_passage"))

    def _entries(self, path: Path) -> Iterator[tuple[object, object, str]]:
        if extension(path) == ".parquet":
            table = self._table(path)
            for number, (question, retrieved) in table:
                yield question, retrieved, table.where(number)
            return
        with reading(path, ValueError, RecursionError), open_text(path) as file:
            if path.stat().st_size > MAX_REPORT_BYTES:
                raise TrackerError(
                    f"{path.name} is over the limit of {MAX_REPORT_BYTES:,} bytes. "
                    "Keep fewer passages for each question, or write a TREC run."
                )
            report = json.load(file)
        if not isinstance(report, dict):
            raise TrackerError(f"{path.name} must be one JSON object, keyed by question id.")
        for question, entry in report.items():
            retrieved = entry.get("retrieved_passage") if isinstance(entry, dict) else None
            yield question, retrieved, f"{path.name}, question {question!r}"

    @staticmethod
    def _ranking(question: object, retrieved: Any, where: str) -> RankingRecord:
        with cells.located(where):
            if not isinstance(retrieved, list) or not all(type(hit) is dict for hit in retrieved):
                raise cells.BadCell('retrieved_passage must be a list of {"passage_id": ...}.')
            # The scores are coarse enough to tie, so the list's own order is the ranking.
            passages = (cells.identifier(hit.get("passage_id"), "passage_id") for hit in retrieved)
            return RankingRecord(cells.identifier(question, "question_id"), tuple(passages), where)


class Trec(Importer):
    """A TREC run, ordered by score as trec_eval orders it."""

    rankings_only = True

    def recognises(self, source: str) -> bool:
        path = Path(source)
        if extension(path) in (".json", ".jsonl", ".ndjson", ".csv"):
            return False
        # A few lines, so that a title above the run gets a message about that line.
        top = beginning(path).splitlines()[: 1 if extension(path) == ".tsv" else 10]
        return any(_TREC_LINE.fullmatch(line.strip()) for line in top if len(line) < 2000)

    def read(self, source: str) -> Iterator[Record]:
        path = Path(source)
        scores: dict[str, dict[str, float]] = defaultdict(dict)
        starts: dict[str, str] = {}
        for number, line in enumerate(lines(path), 1):
            if line.isspace():
                continue
            where = f"{path.name}, row {number}"
            with cells.located(where):
                question, passage, score = self._fields(line)
                if passage in scores[question]:
                    raise cells.BadCell(f"{passage!r} is listed twice for {question!r}.")
            scores[question][passage] = score
            starts.setdefault(question, where)
        rankings = (
            RankingRecord(
                question,
                tuple(sorted(scored, key=lambda each: (scored[each], each), reverse=True)),
                starts[question],
            )
            for question, scored in scores.items()
        )
        return _checked(path, rankings)

    @staticmethod
    def _fields(line: str) -> tuple[str, str, float]:
        if len(line.split()) < 6:
            raise cells.BadCell(
                "a run has six fields: question id, Q0, passage id, rank, score and tag."
            )
        # From both ends, because E-VQA's passage ids hold spaces.
        question, _, rest = line.split(None, 2)
        passage, rank, score, _ = rest.rsplit(None, 3)
        cells.number(rank, "the rank")  # unused, but it shows that the fields line up
        return (
            cells.identifier(question, "the question id"),
            sys.intern(cells.identifier(passage, "the passage id")),
            cells.number(score, "the score"),
        )
