"""InfoSeek and Encyclopedic-VQA, as the M2KR benchmark's Parquet tables and image archives."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from tracker import (
    Importer,
    Labels,
    Note,
    PassageRecord,
    QuestionRecord,
    Record,
    TrackerError,
)
from tracker_plugins.importers import cells, m2kr_files
from tracker_plugins.importers.tables import Table

_QUESTION_COLUMNS = ("question_id", "question", "answers", "img_path", "pos_item_ids")
_INFOSEEK_COLUMNS = ("answer_eval", "wikidata_range", "entity_text")
_OPTIONAL_COLUMNS = ("gold_answer", "question_type", "instruction", "pos_item_contents")

Row = dict[str, Any]


class M2kr(Importer):
    """InfoSeek or Encyclopedic-VQA as M2KR Parquet and image archives: a folder or a hub name."""

    def __init__(
        self,
        task: Literal["infoseek", "evqa"] | None = None,
        split: Literal["test", "valid", "train"] = "test",
        images: str | None = None,
        limit: int | None = None,
    ) -> None:
        if limit is not None and limit < 1:
            raise TrackerError("limit must be at least 1.")
        self.task = task
        self.split = split
        self.images = Path(images).expanduser() if images else None
        self.limit = limit

    def recognises(self, source: str) -> bool:
        return m2kr_files.is_hub_name(source) or bool(m2kr_files.tasks_in(Path(source)))

    def read(self, source: str) -> Iterator[Record]:
        from tracker_plugins.importers.archives import find_images

        if self.images and not self.images.exists():
            raise TrackerError(f"images={self.images} does not exist.")
        on_hub = m2kr_files.is_hub_name(source)
        task = self.task or _only_task(source, on_hub)
        self.scorer = "infoseek" if task == "infoseek" else "containment"
        patterns = m2kr_files.table_patterns(task, self.split)
        folder = m2kr_files.download(source, patterns) if on_hub else Path(source)
        question_files, passage_files = (m2kr_files.shards(folder, each) for each in patterns)

        corpus = _Corpus(passage_files)
        images: set[str] = set()
        for record in self._questions(task, question_files, corpus):
            if isinstance(record, QuestionRecord) and record.image:
                images.add(record.image)
            yield record
        yield from corpus.records()

        archives = m2kr_files.image_archives(task, self.split, images)
        places = [self.images or folder]
        if on_hub and images and not self.images:
            cache = m2kr_files.download(m2kr_files.HUB_IMAGES, archives)
            places = [cache / archive for archive in archives]
        absent = len(images)
        for record in find_images(images, places, [Path(archive).name for archive in archives]):
            absent -= not isinstance(record, Note)
            yield record
        if absent:
            yield Note(
                f"The images are in {' and '.join(archives)} of {m2kr_files.HUB_IMAGES}. Put them "
                "in the folder, or name their place with --format m2kr:images=PATH."
            )

    def _questions(self, task: str, files: list[Path], corpus: "_Corpus") -> Iterator[Record]:
        sample = _sample(files, self.limit) if self.limit else None
        required = _QUESTION_COLUMNS + (_INFOSEEK_COLUMNS if task == "infoseek" else ())
        without_gold = []
        for where, row in _rows(files, required, _OPTIONAL_COLUMNS):
            with cells.located(where):
                question_id = cells.identifier(row["question_id"], "question_id")
                if sample is not None and question_id not in sample:
                    continue
                golds = corpus.golds(row, where)
                if not golds:
                    without_gold.append(where)
                    continue
                yield QuestionRecord(
                    question_id,
                    cells.required_text(row["question"], "question"),
                    _infoseek_labels(row, golds)
                    if task == "infoseek"
                    else _evqa_labels(row, golds),
                    where,
                    cells.required_text(row["img_path"], "img_path"),
                    cells.text(row["instruction"], "instruction") or None,
                )
        if without_gold:
            yield Note(
                "Questions left out for having no positive passage: "
                f"{len(without_gold):,} ({without_gold[0]})."
            )


class _Corpus:
    """The passages. Where an id is repeated or absent, a question's copy of its gold counts."""

    def __init__(self, files: list[Path]) -> None:
        self._files = files
        self._counts: Counter[str] = Counter()
        for where, row in _rows(files, ("passage_id",)):
            with cells.located(where):
                self._counts[cells.identifier(row["passage_id"], "passage_id")] += 1
        self._quoted: dict[str, dict[str, PassageRecord]] = {}
        """By id and then by text."""

    def golds(self, row: Row, where: str) -> tuple[str, ...]:
        ids = cells.identifiers(row["pos_item_ids"], "pos_item_ids")
        texts = row["pos_item_contents"] or []
        for index, gold in enumerate(ids):
            if self._counts[gold] != 1 and len(texts) == len(ids) and texts[index]:
                copies = self._quoted.setdefault(gold, {})
                own_id = f"{gold}#{len(copies) + 1}" if copies else gold
                passage = _passage(own_id, texts[index], None, where)
                ids[index] = copies.setdefault(passage.text, passage).id
        return tuple(dict.fromkeys(ids))

    def records(self) -> Iterator[Record]:
        """Call it after `golds` has seen every question."""
        for copies in self._quoted.values():
            yield from copies.values()
        given = set(self._quoted)
        for where, row in _rows(self._files, ("passage_id", "passage_content"), ("title",)):
            with cells.located(where):
                passage_id = cells.identifier(row["passage_id"], "passage_id")
                if passage_id not in given:
                    given.add(passage_id)
                    yield _passage(passage_id, row["passage_content"], row["title"], where)
        if repeated := [passage for passage, count in self._counts.items() if count > 1]:
            yield Note(
                f"Passage ids that occur more than once: {len(repeated):,} ({repeated[0]}). Each "
                "keeps the text that a question quotes as its gold, or else its first text."
            )
        if absent := [passage for passage in self._quoted if not self._counts[passage]]:
            yield Note(
                "Gold passages that the passage table lacks, taken from pos_item_contents: "
                f"{len(absent):,} ({absent[0]})."
            )


def _only_task(source: str, on_hub: bool) -> str:
    tasks = list(m2kr_files.CONFIGS) if on_hub else m2kr_files.tasks_in(Path(source))
    if not tasks:
        raise TrackerError(f"{source} has neither an Infoseek_data nor an EVQA_data folder.")
    if len(tasks) > 1:
        choices = " or ".join(f"--format m2kr:task={task}" for task in tasks)
        raise TrackerError(f"{source} holds more than one task. Choose with {choices}.")
    return tasks[0]


def _rows(
    files: list[Path], required: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[str, Row]]:
    for file in files:
        table = Table(file, required, optional)
        for number, values in table:
            yield table.where(number), dict(zip(table.columns, values, strict=True))


def _sample(files: list[Path], size: int) -> set[str]:
    """By hash, since the first rows may all share an entity. A larger sample holds a smaller."""
    ids = (str(row["question_id"]).strip() for _, row in _rows(files, ("question_id",)))
    return set(heapq.nsmallest(size, ids, key=lambda id_: hashlib.sha256(id_.encode()).digest()))


def _article(passage_id: str) -> str:
    """The title in an E-VQA id, `WikiWeb_<title>_<n>`."""
    if not passage_id.startswith("WikiWeb_"):
        return ""
    return passage_id.removeprefix("WikiWeb_").rpartition("_")[0]


def _passage(passage_id: str, content: object, title: object, where: str) -> PassageRecord:
    # The text stays as it is, since the published retriever and figures rest on it.
    cells.text(content, "passage_content")
    text = str(content or "")
    holds_title = text.lstrip().startswith("title: ")
    heading = "" if holds_title else cells.text(title, "title")
    return PassageRecord(passage_id, text, heading, where)


def _answers(accepted: object, row: Row) -> tuple[str, ...]:
    """The canonical answer first."""
    canonical = cells.text(row["gold_answer"], "gold_answer")
    return tuple(sorted(cells.texts(accepted, "answers"), key=lambda each: each != canonical))


def _infoseek_labels(row: Row, golds: tuple[str, ...]) -> Labels:
    kind = cells.text(row["question_type"], "question_type").capitalize()
    if kind not in ("String", "Time", "Numerical"):  # every training row says "train"
        kind = "Numerical" if row["wikidata_range"] else "String"
    entity = cells.text(row["entity_text"], "entity_text") or None
    if kind != "Numerical":
        return Labels(_answers(row["answer_eval"] or row["answers"], row), golds, entity, kind)
    answer_range = cells.number_range(row["wikidata_range"], "wikidata_range")
    if answer_range is None:
        raise cells.BadCell("the question is Numerical, but wikidata_range is empty.")
    return Labels(_answers(row["answers"], row), golds, entity, kind, answer_range)


def _evqa_labels(row: Row, golds: tuple[str, ...]) -> Labels:
    listed = [row["gold_answer"], *cells.items(row["answers"], "answers")]
    # `|` joins alternatives. `&&` joins the parts of one answer, and is the scorer's to read.
    accepted = [each for answer in listed for each in cells.text(answer, "answers").split("|")]
    kind = cells.text(row["question_type"], "question_type") or None
    return Labels(_answers(accepted, row), golds, _article(golds[0]) or None, kind)
