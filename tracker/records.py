"""What an importer yields, in any order. `where` names the file and row, for error messages."""

from typing import NamedTuple

from tracker.model import Labels


class PassageRecord(NamedTuple):
    id: str
    text: str
    title: str
    where: str


class QuestionRecord(NamedTuple):
    id: str
    text: str
    labels: Labels
    where: str
    image: str | None = None
    """The name of an `ImageRecord`. One that never arrives is reported as a missing image."""
    retrieval_instruction: str | None = None


class ImageRecord(NamedTuple):
    name: str
    data: bytes


class RankingRecord(NamedTuple):
    question_id: str
    passage_ids: tuple[str, ...]
    """Best first."""
    where: str


class Note(NamedTuple):
    """Something that the user should know about their data, shown after the import."""

    text: str


Record = PassageRecord | QuestionRecord | ImageRecord | RankingRecord | Note
