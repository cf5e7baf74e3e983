"""The plain format: a folder with questions, passages and, optionally, a ranking."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tracker import (
    ImageRecord,
    Importer,
    Labels,
    Note,
    PassageRecord,
    QuestionRecord,
    Record,
    TrackerError,
    contains_words,
)
from tracker_plugins.importers import cells
from tracker_plugins.importers.demo import Demo
from tracker_plugins.importers.files import extension, reading
from tracker_plugins.importers.lost_in_the_middle import LostInTheMiddle
from tracker_plugins.importers.m2kr import M2kr
from tracker_plugins.importers.plain_ids import Ids
from tracker_plugins.importers.plain_images import ImageFolder, image_name
from tracker_plugins.importers.rankings import plain_ranking
from tracker_plugins.importers.tables import EXTENSIONS, Table

_CONVERTIBLE = (".json", ".xlsx", ".xls", ".ods")
_MISSING = {
    "questions": "Rename that file, or import it in place of the folder.",
    "passages": "Put one there, with the columns id and text: the passages that prompts draw on.",
}


class Plain(Importer):
    """A folder with questions.*, passages.* and optionally ranking.*: JSONL, CSV/TSV or Parquet."""

    def recognises(self, source: str) -> bool:
        path = Path(source)
        if Demo().recognises(source) or M2kr().recognises(source):
            return False
        if path.is_dir():
            return bool(_candidates(path, "questions") or _candidates(path, "passages"))
        return (
            path.is_file()
            and ("questions" in path.name.lower() or _is_beside_passages(path))
            and not LostInTheMiddle().recognises(source)
        )

    def read(self, source: str) -> Iterator[Record]:
        path = Path(source)
        if not path.exists():
            raise TrackerError(f"{source} does not exist.")
        folder = path if path.is_dir() else path.parent
        question_table = Table(
            _required_file(folder, "questions") if path.is_dir() else path,
            ("id", "question", "answers", "gold_passage_id"),
            ("image", "entity", "question_type", "answer_range", "retrieval_instruction"),
            aliases={
                "question_id": "id",
                "answer": "answers",
                "gold_passage_ids": "gold_passage_id",
                "image_path": "image",
            },
        )
        passage_table = Table(
            _required_file(folder, "passages"),
            ("id", "text"),
            ("title",),
            aliases={"passage_id": "id"},
        )
        ranking_file = _file(folder, "ranking")
        question_ids, passage_ids = Ids(), Ids()
        # First, so that a mistake in a question shows before a long corpus is read.
        questions = list(_questions(question_table, question_ids))
        gold_texts = dict.fromkeys(_golds_of_doubtful_numbers(questions), "")

        for passage in _passages(passage_table, passage_ids):
            if passage.id in gold_texts:
                gold_texts[passage.id] = passage.text
            yield passage
        yield from _settled(questions, passage_ids, gold_texts)
        if ranking_file:
            yield from plain_ranking(ranking_file, question_ids.resolve, passage_ids.resolve)
        images = ImageFolder(folder)
        for name in dict.fromkeys(question.image for question in questions):
            if name and (data := images.read(name)) is not None:
                yield ImageRecord(name, data)
        yield from images.notes()
        passage_table.unknown_columns.discard("entity")  # part of the layout, though unused
        yield from question_table.notes()
        yield from passage_table.notes()


def _is_beside_passages(path: Path) -> bool:
    tables = (*EXTENSIONS, *_CONVERTIBLE)
    return extension(path) in tables and bool(_candidates(path.parent, "passages"))


def _candidates(folder: Path, table: str) -> list[Path]:
    """Files in a format that can be read; failing that, those that the user must convert."""
    with reading(folder):
        named = sorted(
            path
            for path in folder.iterdir()
            if re.fullmatch(rf"{table.removesuffix('s')}s?\.\w+(\.gz)?", path.name.lower())
        )
    readable = [path for path in named if extension(path) in EXTENSIONS]
    return readable or [path for path in named if extension(path) in _CONVERTIBLE]


def _file(folder: Path, table: str) -> Path | None:
    found = _candidates(folder, table)
    if len(found) > 1:
        names = " and ".join(path.name for path in found)
        raise TrackerError(f"{folder} has {names}. Keep only the one with the {table} to import.")
    return found[0] if found else None


def _required_file(folder: Path, table: str) -> Path:
    if found := _file(folder, table):
        return found
    raise TrackerError(f"{folder} has no {table}.jsonl, .csv, .tsv or .parquet. {_MISSING[table]}")


def _passages(table: Table, ids: Ids) -> Iterator[PassageRecord]:
    name, number = table.path.name, 0
    try:
        for number, (passage_id, text, title) in ids.rows(table):
            yield PassageRecord(
                cells.identifier(passage_id, "id"),
                cells.required_text(text, "text"),
                cells.text(title, "title"),
                f"{name}, row {number}",
            )
    except cells.BadCell as error:
        raise TrackerError(f"{table.where(number)}: {error}") from None
    if not number:
        raise TrackerError(f"{name} has no passages.")


def _questions(table: Table, ids: Ids) -> Iterator[QuestionRecord]:
    number = 0
    for number, row in ids.rows(table):
        question_id, text, answers, golds, image, entity, kind, answer_range, instruction = row
        with cells.located(table.where(number)):
            labels = Labels(
                cells.texts(answers, "answers"),
                tuple(cells.identifiers(golds, "gold_passage_id")),
                # Spaced two ways, one entity would count as two independent units.
                " ".join(cells.text(entity, "entity").split()) or None,
                cells.text(kind, "question_type") or None,
                cells.number_range(answer_range, "answer_range"),
            )
            if not labels.gold_passage_ids:
                raise cells.BadCell("gold_passage_id is empty.")
            if labels.answer_range and labels.answer_range[0] > labels.answer_range[1]:
                raise cells.BadCell(f"answer_range {answer_range!r} must be [low, high].")
            yield QuestionRecord(
                cells.identifier(question_id, "id"),
                cells.required_text(text, "question"),
                labels,
                table.where(number),
                image_name(image),
                cells.text(instruction, "retrieval_instruction") or None,
            )
    if not number:
        raise TrackerError(f"{table.path.name} has no questions.")


def _respelled(answer: str) -> str:
    """The number as it was before a spreadsheet made it `29,4` or a float column `1874.0`."""
    if re.fullmatch(r"-?\d+,\d+", answer):
        return answer.replace(",", ".")
    return cells.without_point_zero(answer)


def _golds_of_doubtful_numbers(questions: list[QuestionRecord]) -> Iterator[str]:
    for question in questions:
        if any(_respelled(answer) != answer for answer in question.labels.answers):
            for gold in question.labels.gold_passage_ids:
                yield from (gold, cells.without_point_zero(gold))


def _settled(
    questions: list[QuestionRecord], passage_ids: Ids, gold_texts: dict[str, str]
) -> Iterator[Record]:
    """The questions, with ids and numbers spelled as their gold passages spell them."""
    changes = []
    for question in questions:
        golds = tuple(dict.fromkeys(map(passage_ids.resolve, question.labels.gold_passage_ids)))
        evidence = " ".join(gold_texts.get(gold, "") for gold in golds)
        answers = []
        for answer in question.labels.answers:
            other = _respelled(answer)
            if (
                evidence
                and contains_words(evidence, other)
                and not contains_words(evidence, answer)
            ):
                changes.append(f"{question.where}: {answer} as {other}")
                answer = other
            answers.append(answer)
        labels = replace(question.labels, answers=tuple(answers), gold_passage_ids=golds)
        yield question._replace(labels=labels)
    if changes:
        yield Note(
            f"Numbers read as their gold passage writes them: {len(changes):,} ({changes[0]})."
        )
