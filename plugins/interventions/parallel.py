"""Parallel context windows (arXiv 2212.10947)."""

from collections.abc import Sequence
from dataclasses import replace

import tracker
from tracker import Answer, Prompt
from tracker_plugins.interventions.impartial import hash_order, read_groups


class Parallel(tracker.Intervention):
    """Encode each passage on its own, all at the same positions, so that no slot is first."""

    needs: tuple[tracker.Ability, ...] = ("independent",)

    def answer(self, prompts: Sequence[Prompt], reader: tracker.StoredReader) -> list[Answer]:
        groups = [[_independent(prompt)] for prompt in prompts]
        return [answer for (answer,) in read_groups(groups, reader)]


def _independent(prompt: Prompt) -> Prompt:
    if not prompt.passages or prompt.reading != "plain":
        return prompt
    # Order moves the logits only by rounding. Fixing it makes all slots one call, and keeps
    # rounding from passing for a gap.
    return replace(prompt.reordered(hash_order(prompt.passages)), reading="independent")
