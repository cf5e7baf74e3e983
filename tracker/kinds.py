"""The base class of each kind of plugin.

A plugin's options are its constructor's arguments. The constructor runs at `enqueue`, so it only
checks them, raising `TrackerError` or `ValueError`; heavy imports and weights wait for `load`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

from tracker.model import Answer, Labels, Passage, Question
from tracker.prompt import Part, Prompt
from tracker.records import Record

if TYPE_CHECKING:
    from tracker.api import Tracker

Ability = Literal["logprobs", "attention", "independent"]


class Plugin:
    version: str = "1"
    """Change it when the same options would give other results."""

    uses_labels: bool = False
    """Ask for `Question.labels`. Reports then mark the plugin as an oracle."""

    def files_stamp(self) -> str:
        """A quick mark, such as sizes and times, of local files that results depend on.

        When it changes, `enqueue` makes a new experiment instead of finding the old one.
        """
        return ""

    def load(self) -> None:
        """Called once, by a worker, before first use. An error here leaves the job queued."""

    def settings(self) -> Mapping[str, Any]:
        """What else determines results and only a worker can find out: revision, dtype, decoding.

        JSON values. Called before `load`, so it should be quick. It is stored, and a worker with
        other settings leaves the experiment alone. A reader's are part of the hash of each call.
        It must hold no secret.
        """
        return {}


class Reader(Plugin, ABC):
    abilities: Collection[Ability] = ()

    batch_size: int = 64
    """`read` gets whole questions, up to about this many prompts. Read after `settings`."""

    settings_are_complete: bool = False
    """`settings` alone determines answers, so options such as a memory budget stay unhashed."""

    @abstractmethod
    def read(self, prompts: Sequence[Prompt]) -> Sequence[Answer | Exception]:
        """One answer per prompt, in order. One question's prompts are adjacent.

        An error in a prompt's place fails that question alone; `PromptTooLong` excludes it.
        Raising works too, but the host must then ask again, question by question.
        """

    def environment(self) -> Mapping[str, Any]:
        """Hardware and library versions, for the record. Called after `load`; not hashed.

        The key `gpus` counts the GPUs that a call occupies.
        """
        return {}

    def trained_on(self) -> Collection[str]:
        """The `tracker.identities` of training questions. Evaluating on these is refused."""
        return ()


class Retriever(Plugin, ABC):
    def encode(self, passages: Sequence[Passage]) -> bytes:
        """Optional: the costly part of indexing. Each shard is a job, and its result is stored."""
        raise NotImplementedError

    def encoding_options(self) -> Mapping[str, Any] | None:
        """The options that `encode` depends on, where retrievers can share stored shards."""
        return None

    @abstractmethod
    def index(self, passages: Sequence[Passage], encoded: Iterable[bytes]) -> None:
        """Get ready to search this corpus. `encoded` streams `encode`'s results in corpus order."""

    @abstractmethod
    def search(self, questions: Sequence[Question], depth: int) -> Sequence[Sequence[str]]:
        """For each question, at most `depth` passage ids, best first, ties broken by id."""


class StoredReader(Protocol):
    """The reader as an intervention sees it: stored answers are reused, and errors are raised."""

    def read(self, prompts: Sequence[Prompt]) -> list[Answer]: ...


class Intervention(Plugin):
    """Override one or more of the four stages. No stage may drop, add or repeat a passage."""

    needs: Collection[Ability] = ()

    slots: Sequence[str] | None = None
    """Where this arm puts gold when the user names no slots. The baseline runs there too."""

    is_control: bool = False
    """The arm is a text-only control, whose gap `v_amplification` divides by."""

    def rerank(self, question: Question, passages: Sequence[Passage]) -> Sequence[Passage]:
        """Reorder the ranking's candidates, before the cut to k."""
        return passages

    def arrange(self, question: Question, passages: Sequence[Passage]) -> Sequence[Passage]:
        """Reorder the k passages, once gold is placed."""
        return passages

    def compose(self, question: Question, parts: Sequence[Part]) -> Sequence[Part]:
        """Change the prompt's parts."""
        return parts

    def answer(self, prompts: Sequence[Prompt], reader: StoredReader) -> Sequence[Answer]:
        """Answer one question's prompts, calling the reader as often as needed."""
        return reader.read(prompts)


class Reranker(Intervention, ABC):
    @abstractmethod
    def rerank(self, question: Question, passages: Sequence[Passage]) -> Sequence[Passage]: ...


class Scorer(Plugin, ABC):
    @abstractmethod
    def score(self, prediction: str, labels: Labels) -> bool | None:
        """Whether the prediction is right, or None where the rules give no verdict."""


class Importer(Plugin, ABC):
    scorer: str = "words"
    """The dataset's own scorer. Read after `read` is exhausted."""

    rankings_only: bool = False
    """The format holds a ranking for a dataset that is already stored."""

    @abstractmethod
    def recognises(self, source: str) -> bool:
        """Whether this file, folder or hub name is in the importer's format. Quick."""

    @abstractmethod
    def read(self, source: str) -> Iterator[Record]:
        """Stream the records. Raise `TrackerError`, naming file, row and cause, on bad input.

        The host checks what spans records: repeated ids, unknown ids, images that do not decode.
        """


class JobKind(Plugin, ABC):
    """Work that a plugin queues with `Tracker.submit`. Its options are the job's arguments."""

    gpus: int = 0
    """How many GPUs it occupied, for the record of costs. Read after `run`."""

    @abstractmethod
    def run(self, tracker: Tracker) -> None:
        """Do the work. A job that was interrupted is run again, so resume from what is there."""
