"""The public API: all that a plugin or a notebook imports."""

from typing import TYPE_CHECKING, Any

from tracker.current import current_tracker, program
from tracker.errors import (
    Excluded,
    OutOfMemory,
    PluginError,
    PromptTooLong,
    TrackerError,
    Unavailable,
)
from tracker.files import read_ids
from tracker.hashing import digest
from tracker.hookspecs import Register, hookimpl
from tracker.images import Image
from tracker.kinds import (
    Ability,
    Importer,
    Intervention,
    JobKind,
    Reader,
    Reranker,
    Retriever,
    Scorer,
    StoredReader,
)
from tracker.model import Answer, Labels, Passage, Question, identities
from tracker.prompt import Message, Part, Prompt
from tracker.records import (
    ImageRecord,
    Note,
    PassageRecord,
    QuestionRecord,
    RankingRecord,
    Record,
)
from tracker.text import contains_words, words

if TYPE_CHECKING:
    from tracker.api import Tracker

__version__ = "0.1.0"

__all__ = [
    "Ability",
    "Answer",
    "Excluded",
    "Image",
    "ImageRecord",
    "Importer",
    "Intervention",
    "JobKind",
    "Labels",
    "Message",
    "Note",
    "OutOfMemory",
    "Part",
    "Passage",
    "PassageRecord",
    "PluginError",
    "Prompt",
    "PromptTooLong",
    "Question",
    "QuestionRecord",
    "RankingRecord",
    "Reader",
    "Record",
    "Register",
    "Reranker",
    "Retriever",
    "Scorer",
    "StoredReader",
    "Tracker",
    "TrackerError",
    "Unavailable",
    "contains_words",
    "current_tracker",
    "digest",
    "hookimpl",
    "identities",
    "program",
    "read_ids",
    "words",
]


def __getattr__(name: str) -> Any:
    # `Tracker` brings in the database libraries, which a plugin or the engine alone never needs.
    if name == "Tracker":
        from tracker.api import Tracker

        return Tracker
    raise AttributeError(f"module 'tracker' has no attribute {name!r}")
