"""PreFLMR (arXiv 2402.08327), the paper's retriever: it sees the image."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tracker
from tracker_plugins.retrievers.checkpoint import HasCheckpoint

DEFAULT_INSTRUCTION = (
    "Retrieve documents that provide an answer to the question alongside the image:"
)
DEFAULT_CANDIDATES = 4096


class PreflmrRetriever(HasCheckpoint, tracker.Retriever):
    """PreFLMR: late interaction between a passage and the question with its image."""

    def __init__(
        self,
        model: str = "LinWeizheDragon/PreFLMR_ViT-G",
        revision: str | None = None,
        instruction: str | None = None,
        query_tokens: int = 32,
        candidates: int = DEFAULT_CANDIDATES,
        titles: bool = False,
    ) -> None:
        if not 32 <= query_tokens <= 512:
            raise tracker.TrackerError("query_tokens must lie between 32 and 512")
        if candidates < 1:
            raise tracker.TrackerError("candidates must be 1 or more")
        self.instruction, self.query_tokens, self.candidates = instruction, query_tokens, candidates
        self.titles = titles
        self._use(model, revision)
        self._encoding = {"model": model, "revision": revision, "titles": titles}

    def encoding_options(self) -> Mapping[str, Any]:
        return self._encoding

    def load(self) -> None:
        from tracker_plugins.readers.loading import loading
        from tracker_plugins.retrievers.preflmr_encoder import PreflmrEncoder

        with loading(self._checkpoint.name):
            self._encoder = PreflmrEncoder(self._checkpoint, self.query_tokens)

    def encode(self, passages: Sequence[tracker.Passage]) -> bytes:
        from tracker_plugins.retrievers.late_interaction import pack

        texts = [passage.titled_text if self.titles else passage.text for passage in passages]
        return pack(self._encoder.passages(texts))

    def index(self, passages: Sequence[tracker.Passage], encoded: Iterable[bytes]) -> None:
        from tracker_plugins.retrievers.late_interaction import LateInteractionIndex

        self._index = LateInteractionIndex(passages, encoded, self.candidates)

    def search(self, questions: Sequence[tracker.Question], depth: int) -> list[list[str]]:
        return [
            self._index.search(
                self._encoder.query(self._query_text(question), question.image), depth
            )
            for question in questions
        ]

    def _query_text(self, question: tracker.Question) -> str:
        # All up to the first colon is masked. That colon must not be one of the question's.
        instruction = self.instruction or question.retrieval_instruction or DEFAULT_INSTRUCTION
        return f"{instruction.strip().removesuffix(':')}: {question.text}"
