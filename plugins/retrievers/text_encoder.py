"""transformers text models: one that embeds texts, and one that scores pairs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

import tracker
from tracker_plugins.readers.loading import loading
from tracker_plugins.retrievers.batches import best_device, in_batches
from tracker_plugins.retrievers.checkpoint import Checkpoint

# Each takes hidden states [text, token, width] and a mask [text, token], padded on the right.
_POOLINGS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "mean": lambda hidden, mask: (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True),
    "cls": lambda hidden, mask: hidden[:, 0],
    "max": lambda hidden, mask: hidden.masked_fill(mask[..., None] == 0, -torch.inf).amax(1),
    "last": lambda hidden, mask: hidden[torch.arange(len(hidden)), mask.sum(1) - 1],
}
_DECLARED_POOLINGS = {
    "mean_tokens": "mean",
    "cls_token": "cls",
    "max_tokens": "max",
    "lasttoken": "last",
}
_KNOWN_MODULES = {"Transformer", "Pooling", "Normalize"}


class _TextModel:
    def __init__(self, checkpoint: Checkpoint, auto_class: Any) -> None:
        with loading(checkpoint.name):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                checkpoint.folder, padding_side="right", split_special_tokens=True
            )
            model, report = auto_class.from_pretrained(
                checkpoint.folder, dtype=torch.float32, output_loading_info=True
            )
            self._model = model.to(best_device()).eval()
            declared = checkpoint.declared("sentence_bert_config.json").get("max_seq_length")
        # Some checkpoints leave out the pooler, which embedding does not use.
        if missing := sorted(
            key for key in report["missing_keys"] if not key.startswith("pooler.")
        ):
            raise tracker.TrackerError(
                f"{checkpoint.name} has no weight {missing[0]}, so it is another kind of model"
            )
        positions = getattr(model.config, "max_position_embeddings", 512)
        self._max_tokens = declared or min(self._tokenizer.model_max_length, positions)

    def _run(self, *columns: list[str]) -> tuple[Any, torch.Tensor]:
        inputs = self._tokenizer(
            *columns,
            padding=True,
            truncation=True,
            max_length=self._max_tokens,
            return_tensors="pt",
        ).to(self._model.device)
        return self._model(**inputs), inputs["attention_mask"]


class TextEncoder(_TextModel):
    """What is not given here is taken from the checkpoint's sentence-transformers files."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        pooling: str | None = None,
        similarity: str | None = None,
        query_prefix: str | None = None,
        passage_prefix: str | None = None,
    ) -> None:
        super().__init__(checkpoint, transformers.AutoModel)
        modules = {
            module["type"].rpartition(".")[2]: module["path"]
            for module in checkpoint.declared("modules.json")
        }
        usage = checkpoint.declared("config_sentence_transformers.json")
        if similarity is None and "Normalize" not in modules:
            similarity = usage.get("similarity_fn_name")
        prompts = usage.get("prompts", {})
        if query_prefix is None:
            query_prefix = prompts.get("query", "")
        if passage_prefix is None:
            passage_prefix = prompts.get("document") or prompts.get("passage", "")
        self._pool = _POOLINGS[pooling or _declared_pooling(checkpoint, modules)]
        self._normalises = similarity != "dot"
        self._query_prefix, self._passage_prefix = query_prefix, passage_prefix
        self.width: int = self._model.config.hidden_size

    def queries(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return np.stack(in_batches([self._query_prefix + text for text in texts], self._embed))

    def passages(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return np.stack(in_batches([self._passage_prefix + text for text in texts], self._embed))

    def _embed(self, texts: list[str]) -> list[NDArray[np.float32]]:
        output, mask = self._run(texts)
        vectors = self._pool(output.last_hidden_state, mask)
        if self._normalises:
            vectors = torch.nn.functional.normalize(vectors, dim=-1)
        return list(vectors.contiguous().cpu().numpy())


class PairScorer(_TextModel):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint, transformers.AutoModelForSequenceClassification)
        if (labels := self._model.config.num_labels) != 1:
            raise tracker.TrackerError(
                f"{checkpoint.name} has {labels} outputs; a reranker has one, its relevance score"
            )

    def scores(self, query: str, texts: Sequence[str]) -> list[float]:
        def score(batch: list[str]) -> list[float]:
            output, _ = self._run([query] * len(batch), batch)
            return list(output.logits[:, 0].tolist())

        return in_batches(texts, score)


def _declared_pooling(checkpoint: Checkpoint, modules: dict[str, str]) -> str:
    if "Pooling" not in modules:
        return "mean"
    config = checkpoint.declared(f"{modules['Pooling']}/config.json")
    flags = [key.removeprefix("pooling_mode_") for key, value in config.items() if value is True]
    modes = [flag for flag in flags if flag != "include_prompt"]
    mode = str(config.get("pooling_mode") or "+".join(modes))
    mode = _DECLARED_POOLINGS.get(mode, mode)
    unknown = sorted(modules.keys() - _KNOWN_MODULES)
    if unknown or mode not in _POOLINGS:
        step = f"a {unknown[0]} module" if unknown else f"the pooling {mode}"
        raise tracker.TrackerError(
            f"{checkpoint.name} declares {step}, which is not supported; "
            "choose another model, or set pooling= to use its encoder alone"
        )
    return mode
