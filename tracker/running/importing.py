"""Storing what an importer yields, all or nothing, after the checks that span records."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from tracker.errors import TrackerError
from tracker.hashing import digest
from tracker.images import Image
from tracker.kinds import Importer
from tracker.options import split_spec
from tracker.records import ImageRecord, Note, PassageRecord, QuestionRecord, RankingRecord, Record
from tracker.registry import Built, Registry
from tracker.running.bars import bar
from tracker.store import datasets, rankings
from tracker.store.database import Database, serialise
from tracker.text import check_name, contains_words, storable

if TYPE_CHECKING:
    from sqlalchemy import Connection

_BATCH = 5000


@dataclass
class Imported:
    questions: int = 0
    passages: int = 0
    images: int = 0
    entities: int = 0
    ranked: int = 0
    notes: list[str] = field(default_factory=list)
    is_new: bool = True


def choose_importer(
    registry: Registry, source: str, spec: str | None, rankings_only: bool = False
) -> Built[Importer]:
    if spec:
        return registry.build(Importer, spec)
    known, fitting = {}, []
    for name in registry.entries["importer"]:
        try:
            built = registry.build(Importer, name)
        except TrackerError:  # it needs options, so it can only be asked for by name
            continue
        if built.plugin.rankings_only == rankings_only:
            known[name] = registry.entries["importer"][name].summary
            fitting += [built] if built.plugin.recognises(source) else []
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        names = ", ".join(each.spec for each in fitting)
        raise TrackerError(f"{source} fits several formats ({names}). Name one with --format.")
    problem = "is in no known format" if os.path.exists(source) else "does not exist"
    listed = "".join(f"\n  {name}: {summary}" for name, summary in known.items())
    raise TrackerError(f"{source} {problem}. These can be imported, or named by --format:{listed}")


def import_dataset(
    database: Database, name: str, source: str, importer: Built[Importer]
) -> Imported:
    """Importing the same data under the same name again changes nothing."""
    check_name("dataset", name)
    database.create()
    with database.transaction() as connection:
        serialise(connection)
        existing = datasets.find(connection, name)
        content = hashlib.sha256()
        records = _hashed(importer.plugin.read(source), content)
        if existing is not None:
            for _ in records:
                pass
            if content.hexdigest() != existing.digest:
                raise TrackerError(
                    f"dataset {name!r} exists, with other content. Import under a new name, "
                    f"or first `remove dataset {name}`."
                )
            return replace(Imported(**existing.summary), is_new=False)
        dataset_id = datasets.start(connection, name, split_spec(importer.spec)[0])
        summary = _Import(connection, dataset_id).store(source, records)
        facts = {"scorer": importer.plugin.scorer, "digest": content.hexdigest()}
        datasets.finish(connection, dataset_id, summary=asdict(summary), **facts)
        return summary


def import_ranking(
    database: Database, dataset: str, name: str, source: str, importer: Built[Importer]
) -> Imported:
    check_name("ranking", name)
    dataset_id = database.read(datasets.named, dataset).id
    records = [_clean(record) for record in importer.plugin.read(source)]
    lists = [record for record in records if isinstance(record, RankingRecord)]
    if not lists:
        raise TrackerError(f"{source} holds no ranking")
    summary = Imported(ranked=len(lists), notes=[r.text for r in records if isinstance(r, Note)])
    with database.transaction() as connection:
        serialise(connection)
        if existing := rankings.imported(connection, dataset_id).get(name):
            if existing.key != _ranking_key(name, lists):
                raise TrackerError(f"{dataset!r} has another ranking named {name!r}: use --name")
            return replace(summary, is_new=False)
        known = datasets.passage_names(connection, dataset_id)
        summary.notes += _store_ranking(connection, dataset_id, name, lists, known)
    return summary


class _Import:
    def __init__(self, connection: "Connection", dataset_id: int) -> None:
        self.connection, self.dataset_id = connection, dataset_id
        self.passage_ids: set[str] = set()
        self.questions: dict[str, QuestionRecord] = {}
        self.images: dict[str, str] = {}
        self.undecodable: dict[str, str] = {}
        self.lists: list[RankingRecord] = []
        self.notes: list[str] = []

    def store(self, source: str, records: Iterable[Record]) -> Imported:
        rows = []
        for record in bar("Importing", "records", records):
            if not isinstance(record, PassageRecord):
                self._take(record)
                continue
            if record.id in self.passage_ids:
                raise TrackerError(f"{record.where}: passage id {record.id!r} is used twice")
            number = len(self.passage_ids)
            rows.append((self.dataset_id, number, record.id, record.title, record.text))
            self.passage_ids.add(record.id)
            if len(rows) == _BATCH:
                datasets.add_passages(self.connection, rows)
                rows.clear()
        datasets.add_passages(self.connection, rows)
        if not self.questions:
            raise TrackerError(f"{source} holds no question")
        self._store_questions()
        if self.lists:
            self.notes += _store_ranking(
                self.connection, self.dataset_id, rankings.OWN, self.lists, self.passage_ids
            )
        entities = {question.labels.entity for question in self.questions.values()} - {None}
        counts = (self.questions, self.passage_ids, self.images, entities, self.lists)
        return Imported(*map(len, counts), notes=self.notes)  # type: ignore[misc, arg-type]

    def _take(self, record: Record) -> None:
        if isinstance(record, QuestionRecord):
            if (first := self.questions.setdefault(record.id, record)) is not record:
                raise TrackerError(
                    f"{record.where}: question id {record.id!r} is used twice ({first.where})"
                )
        elif isinstance(record, ImageRecord):
            image = Image.from_bytes(record.data)
            try:
                image.open()
            except TrackerError as error:
                self.undecodable[record.name] = f"{record.name} ({error})"
            else:
                self.images[record.name] = image.sha256
                datasets.add_image(self.connection, image)
        elif isinstance(record, RankingRecord):
            self.lists.append(record)
        elif isinstance(record, Note):
            self.notes.append(record.text)

    def _store_questions(self) -> None:
        questions = list(self.questions.values())
        unanswered = []
        for start in range(0, len(questions), _BATCH):
            batch = questions[start : start + _BATCH]
            names = {name for question in batch for name in question.labels.gold_passage_ids}
            golds = datasets.passages_named(self.connection, self.dataset_id, names)
            for question in batch:
                labels = question.labels
                if not labels.gold_passage_ids:
                    raise TrackerError(f"{question.where}: the question has no gold passage")
                _check_known(question.where, labels.gold_passage_ids, golds)
                texts = [golds[name].titled_text for name in labels.gold_passage_ids]
                if not any(contains_words(t, answer) for t in texts for answer in labels.answers):
                    unanswered.append(question.id)
            datasets.add_questions(self.connection, self.dataset_id, map(self._placed, batch))
        lacking = [q.image for q in questions if q.image and q.image not in self.images]
        missing = [name for name in lacking if name not in self.undecodable]
        broken = [self.undecodable[name] for name in lacking if name in self.undecodable]
        self.notes += _note(missing, "with a missing image, which experiments will exclude")
        self.notes += _note(broken, "with an unreadable image, which experiments will exclude")
        if lacking:
            self.notes.append(
                "To include them, mend the images, `remove dataset` and import again."
            )
        self.notes += _note(unanswered, "whose gold passage lacks the answer as whole words")

    def _placed(self, question: QuestionRecord) -> tuple[QuestionRecord, str | None, str]:
        image = self.images.get(question.image or "")
        if entity := question.labels.entity:
            return question, image, f"entity:{entity.casefold()}"
        return question, image, f"image:{image}" if image else f"question:{question.id}"


def _store_ranking(
    connection: "Connection",
    dataset_id: int,
    name: str,
    lists: Sequence[RankingRecord],
    passage_ids: Collection[str],
) -> list[str]:
    unranked = {row.name: row for row in datasets.question_rows(connection, dataset_id)}
    # A published run covers a whole split, of which the dataset may be a sample.
    strangers = [each for each in lists if each.question_id not in unranked]
    if strangers and (name == rankings.OWN or len(strangers) == len(lists)):
        question_id, _, where = strangers[0]
        raise TrackerError(f"{where}: question {question_id!r} is not in the dataset")
    rows = []
    for question_id, ranked, where in [each for each in lists if each.question_id in unranked]:
        if (question := unranked.pop(question_id, None)) is None:
            raise TrackerError(f"{where}: question {question_id!r} is ranked twice")
        if len(set(ranked)) < len(ranked):
            raise TrackerError(f"{where}: a passage is ranked twice for question {question_id!r}")
        _check_known(where, ranked, passage_ids)
        rows.append((question.id, question.gold, ranked))
    ranking = rankings.add(
        connection,
        dataset_id=dataset_id,
        retriever=name,
        key=_ranking_key(name, lists),
        depth=max(len(each.passage_ids) for each in lists),
        uses_labels=False,
    )
    rankings.add_candidates(connection, ranking.id, rows)
    return [
        *_note(list(unranked), "not in the ranking, which experiments on it will exclude"),
        *_note([each.question_id for each in strangers], "not in the dataset, and skipped"),
    ]


def _ranking_key(name: str, lists: Iterable[RankingRecord]) -> str:
    return digest(name, sorted(each[:2] for each in lists))


def _check_known(where: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise TrackerError(f"{where}: passage {name!r} is not among the dataset's passages")


def _note(examples: Sequence[str], problem: str) -> list[str]:
    distinct = list(dict.fromkeys(examples))
    shown = ", ".join(distinct[:3]) + (", ..." if len(distinct) > 3 else "")
    noun = "question" if len(examples) == 1 else "questions"
    return [f"{len(examples):,} {noun} {problem}: {shown}"] if examples else []


def _hashed(records: Iterable[Record], content: "hashlib._Hash") -> Iterator[Record]:
    for record in records:
        if isinstance(record, PassageRecord):
            line = f"{record.id}\x1f{record.title}\x1f{record.text}\x1e"
            if (clean := storable(line)) != line:
                record = _clean(record)
            content.update(clean.encode())
        else:
            record = _clean(record)
            if isinstance(record, ImageRecord):
                content.update(record.data)
            elif not isinstance(record, Note):
                content.update(ascii(record._replace(where="")).encode())
        yield record


def _clean(record: Record) -> Record:
    def clean(value: Any) -> Any:
        if isinstance(value, str):
            return storable(value)
        return tuple(map(clean, value)) if isinstance(value, tuple) else value

    if isinstance(record, QuestionRecord):
        labels = {name: clean(getattr(record.labels, name)) for name in record.labels.__slots__}
        record = record._replace(labels=replace(record.labels, **labels))
    return type(record)(*map(clean, record))
