"""NQ-Open as the "Lost in the Middle" study distributes it."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracker import (
    Importer,
    Labels,
    Note,
    PassageRecord,
    QuestionRecord,
    RankingRecord,
    Record,
    TrackerError,
)
from tracker_plugins.importers import cells
from tracker_plugins.importers.files import beginning, extension, json_objects


class LostInTheMiddle(Importer):
    """NQ-Open in the lost-in-the-middle JSONL layout; its distractors become the ranking."""

    scorer = "subspan"

    def recognises(self, source: str) -> bool:
        path = Path(source)
        return extension(path) == ".jsonl" and '"ctxs":' in beginning(path).partition("\n")[0]

    def read(self, source: str) -> Iterator[Record]:
        path = Path(source)
        contents: dict[str, str] = {}
        rankings = []
        for index, (number, row) in enumerate(json_objects(path)):
            where = f"{path.name}, row {number}"
            with cells.located(where):
                golds, ranked = _passages(row, where)
                for passage in (*golds, *ranked):
                    digest = _digest(passage.title, passage.text)
                    if passage.id not in contents:
                        contents[passage.id] = digest
                        yield passage
                    elif contents[passage.id] != digest:
                        raise cells.BadCell(f"passage {passage.id!r} had another text above.")
                labels = Labels(
                    cells.texts(row.get("answers"), "answers"),
                    tuple(dict.fromkeys(gold.id for gold in golds)),
                    entity=golds[0].title or None,
                )
                text = cells.required_text(row.get("question"), "question")
            question_id = f"nq-{index:04d}"
            yield QuestionRecord(question_id, text, labels, where)
            passage_ids = tuple(dict.fromkeys(passage.id for passage in ranked))
            rankings.append(RankingRecord(question_id, passage_ids, where))
        if not rankings:
            raise TrackerError(f"{path.name} has no questions.")
        if not any(ranking.passage_ids for ranking in rankings):
            yield Note(
                f"{path.name} has gold passages only, so no ranking comes with it: "
                "a retriever will draw distractors from the other questions' gold passages."
            )
            return
        yield from rankings
        yield Note(
            "A gold passage that was placed among the retrieved ones has no rank of its own, "
            "so the ranking leaves it out, and recall does not count it."
        )


def _digest(title: str, text: str) -> str:
    return hashlib.sha256(f"{title}\n{text}".encode(errors="replace")).hexdigest()[:16]


def _passage(context: dict[str, Any], where: str, *, is_gold: bool) -> PassageRecord:
    title = cells.text(context.get("title"), "a passage's title")
    text = cells.required_text(context.get("text"), "a passage's text")
    if is_gold:  # it has no id, and several questions may share it
        return PassageRecord(f"gold-{_digest(title, text)}", text, title, where)
    return PassageRecord(cells.identifier(context.get("id"), "a passage's id"), text, title, where)


def _passages(row: dict[str, Any], where: str) -> tuple[list[PassageRecord], list[PassageRecord]]:
    """The gold passages, and the retrieved ones best first."""
    contexts = row.get("ctxs")
    if not isinstance(contexts, list) or not all(type(each) is dict for each in contexts):
        raise cells.BadCell("ctxs must be a list of passages, each with a title and a text.")
    marked = [context for context in contexts if context.get("isgold")]
    if not marked and isinstance(annotated := row.get("nq_annotated_gold"), dict):
        marked = [{"title": annotated.get("title"), "text": annotated.get("chunked_long_answer")}]
    if not marked:
        raise cells.BadCell("no passage has isgold, and there is no nq_annotated_gold.")
    golds = [_passage(context, where, is_gold=True) for context in marked]

    retrieved = [context for context in contexts if not context.get("isgold")]
    rank = "original_retrieval_index"
    if all(context.get(rank) is not None for context in retrieved):
        retrieved.sort(key=lambda context: cells.number(context[rank], rank))
    ranked = [_passage(context, where, is_gold=False) for context in retrieved]
    # A retrieved copy of the gold passage is the gold passage, never a distractor.
    gold_by_content = {(gold.title, gold.text): gold for gold in golds}
    return golds, [gold_by_content.get((each.title, each.text), each) for each in ranked]
