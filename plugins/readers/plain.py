"""Read one whole prompt at a time with `generate`: the fallback, and the engine's reference."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import torch

from tracker import Answer, OutOfMemory, Prompt, TrackerError
from tracker_plugins.readers.checkpoint import quiet
from tracker_plugins.readers.devices import is_out_of_memory
from tracker_plugins.readers.inputs import ChatEncoder


class Decoding(NamedTuple):
    max_new_tokens: int = 32
    repetition_penalty: float = 1.0


@dataclass
class Completion:
    prompt_tokens: int
    tokens: list[int] = field(default_factory=list)
    """With the stop token, if one came."""
    logprobs: list[float] = field(default_factory=list)
    logits: list[torch.Tensor] = field(default_factory=list)
    """One row per token, before any penalty. Kept only on request."""
    stopped: bool = False
    attention: tuple[tuple[float, ...], ...] | None = None

    def answer(self, encoder: ChatEncoder) -> Answer:
        return Answer(
            encoder.decode(self.tokens[:-1] if self.stopped else self.tokens),
            prompt_tokens=self.prompt_tokens,
            completion_tokens=len(self.tokens),
            finish_reason="length" if self.tokens and not self.stopped else "stop",
            logprob=fmean(self.logprobs) if self.logprobs else None,
            attention=self.attention,
        )


class Generator:
    """What the plain loop and the engine have in common."""

    def __init__(self, model: Any, encoder: ChatEncoder, decoding: Decoding) -> None:
        self.model, self.encoder, self.decoding = model, encoder, decoding
        self.stop_tokens = set(model.generation_config.eos_token_id or ())

    def complete(
        self, prompts: Sequence[Prompt], keep_logits: bool = False
    ) -> list[Completion | TrackerError]:
        raise NotImplementedError

    def read(self, prompts: Sequence[Prompt]) -> list[Answer | Exception]:
        with quiet():
            return [self._answer(result) for result in self.complete(prompts)]

    def _answer(self, result: Completion | TrackerError) -> Answer | Exception:
        if isinstance(result, TrackerError):
            return result
        # An overflow still has an argmax, which would be stored and scored as a wrong answer.
        if not torch.tensor([*result.logprobs, *map(sum, result.attention or ())]).isfinite().all():
            return TrackerError("the model's output is not a number; try dtype=bfloat16 or float32")
        return result.answer(self.encoder)


class PlainGenerator(Generator):
    def complete(
        self, prompts: Sequence[Prompt], keep_logits: bool = False
    ) -> list[Completion | TrackerError]:
        results: list[Completion | TrackerError] = []
        for prompt in prompts:
            try:
                results.append(self._generate(prompt, keep_logits))
            except TrackerError as error:
                results.append(error)
            except (RuntimeError, MemoryError) as error:
                if is_out_of_memory(error):
                    raise OutOfMemory("one prompt does not fit the device's memory") from None
                raise
        return results

    @torch.inference_mode()
    def _generate(self, prompt: Prompt, keep_logits: bool) -> Completion:
        if prompt.reading != "plain":
            raise TrackerError(
                f"this model runs through `generate`, which has no `{prompt.reading}` reading; "
                "leave out the intervention that needs it"
            )
        inputs = self.encoder.stock_inputs(prompt, self.decoding.max_new_tokens)
        length = inputs["input_ids"].shape[1]
        inputs = inputs.to(self.model.device)
        if self.encoder.chat.takes_images:
            inputs = inputs.to(self.model.dtype)
        output = self.model.generate(
            **inputs,
            **self.decoding._asdict(),
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        tokens, logits = output.sequences[0, length:], torch.cat(output.logits).float()
        return Completion(
            length,
            tokens.tolist(),
            logits.log_softmax(-1).gather(1, tokens[:, None])[:, 0].tolist(),
            list(logits.cpu()) if keep_logits else [],
            stopped=int(tokens[-1]) in self.stop_tokens,
        )
