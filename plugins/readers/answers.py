"""Greedy decoding of many answers at once, from prompts that are already in the pool."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from tracker_plugins.readers.attention import View
from tracker_plugins.readers.decoder import Decoder, Piece
from tracker_plugins.readers.drafts import draft, spell
from tracker_plugins.readers.inputs import Ints, Span
from tracker_plugins.readers.kernels import on_device
from tracker_plugins.readers.layout import Chain
from tracker_plugins.readers.plain import Completion, Decoding


@dataclass
class _Answer:
    chain: Chain
    completion: Completion
    prompt: str
    guess: list[int] = field(default_factory=list)

    def piece(self) -> Piece:
        """The last token, which the model has yet to see, and the guess after it."""
        chain, written = self.chain, self.completion.tokens
        tokens = np.array([written[-1], *self.guess])
        own = Span(chain.slot, chain.slots.stop + len(written) + len(self.guess))
        positions = chain.prompt.positions[:, -1:] + len(written) + np.arange(len(tokens))
        return Piece(View(len(tokens), own, chain.context), tokens, positions, len(tokens))


@dataclass
class Greedy:
    decoder: Decoder
    decoding: Decoding
    stop_tokens: Collection[int]
    draft_tokens: int
    """How many guessed tokens a pass may check, over all answers."""
    keep_logits: bool

    def run(self, chains: Sequence[Chain], logits: Tensor) -> list[Completion]:
        """`logits` holds one row for the last token of each chain."""
        answers = [
            _Answer(chain, Completion(chain.stop), spell(chain.prompt.tokens.tolist()))
            for chain in chains
        ]
        active = answers
        while active := self._accept(active, logits):
            written = [spell(answer.completion.tokens) for answer in answers]
            share = max(1, self.draft_tokens // len(active)) if self.draft_tokens else 0
            for answer in active:
                tokens = answer.completion.tokens
                limit = min(share, self.decoding.max_new_tokens - len(tokens) - 1)
                answer.guess = draft(spell(tokens), answer.prompt, written, limit)
            logits = self.decoder.forward([answer.piece() for answer in active])
            self.decoder.counts.answer_tokens += len(logits)
            self.decoder.counts.decoding_passes += 1
        return [answer.completion for answer in answers]

    def _accept(self, answers: Sequence[_Answer], logits: Tensor) -> list[_Answer]:
        """Take the model's tokens for as long as the guesses were right. Returns the unfinished."""
        best = self._penalised(answers, logits).argmax(-1)
        logprob = logits.gather(1, best[:, None])[:, 0] - logits.logsumexp(-1)
        # One transfer from the device a pass; float32 holds any token id exactly.
        tokens, logprobs = torch.stack([best.float(), logprob]).tolist()
        unfinished, first = [], 0
        for answer in answers:
            completion = answer.completion
            for row, guessed in enumerate([*answer.guess, None], first):
                token = int(tokens[row])
                completion.tokens.append(token)
                completion.logprobs.append(logprobs[row])
                if self.keep_logits:
                    completion.logits.append(logits[row].cpu())
                completion.stopped = token in self.stop_tokens
                if completion.stopped or token != guessed:
                    break
            first += len(answer.guess) + 1
            if not completion.stopped and len(completion.tokens) < self.decoding.max_new_tokens:
                unfinished.append(answer)
        return unfinished

    def _penalised(self, answers: Sequence[_Answer], logits: Tensor) -> Tensor:
        """As in `generate`, the penalty covers the prompt's tokens as well as the answer's."""
        penalty = self.decoding.repetition_penalty
        if penalty == 1:
            return logits
        seen: list[Ints] = []
        for answer in answers:
            tokens = np.union1d(answer.chain.prompt.tokens, np.array(answer.completion.tokens, int))
            for count in range(len(answer.guess) + 1):
                row = np.append(tokens, np.array(answer.guess[:count], int))
                seen.append(row + len(seen) * logits.shape[1])
        where = on_device(np.concatenate(seen), logits.device)
        scores = logits.flatten().clone()
        before = scores[where]
        scores[where] = torch.where(before < 0, before * penalty, before / penalty)
        return scores.view_as(logits)
