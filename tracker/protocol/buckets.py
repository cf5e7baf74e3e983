"""Where a wrong answer came from."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tracker.model import Passage
from tracker.text import contains_words, spaced_words

_REFUSAL = re.compile(
    r"^ (unknown|none|n a|no answer|unanswerable) $|^ (sorry|i m sorry) "
    r"| (do not|don t) know | (cannot|can t|unable to) (be )?(answer|determine|identif|tell|find)"
    r"| (no|not enough|insufficient) information "
    r"| not (provided|mentioned|specified|stated|given) "
    r"| (does not|doesn t) (provide|mention|specify|contain|say) "
)
_ARTICLE = re.compile(r"^ (a|an|the) ")
_FUNCTION_WORDS = {
    *("a", "an", "the", "this", "that", "it", "its", "they", "their", "s", "and", "which"),
    *("is", "are", "was", "were", "has", "have", "of", "in", "on", "at", "to", "for", "with", "by"),
    *("answer", "image", "shown", "called", "about", "approximately"),
}


class Bucket(NamedTuple):
    name: str
    """`refused`, `gold`, `distractor` or `nowhere`."""
    slots: tuple[int, ...] = ()
    """The slots of the distractors that hold the answer."""


def bucket(
    answer: str, question: str, passages: Sequence[Passage], gold_ids: Collection[str]
) -> Bucket:
    """The first rule that fits: a refusal or empty, in a gold passage, in a distractor, nowhere."""
    said = spaced_words(answer)
    if said.isspace() or _REFUSAL.search(said):
        return Bucket("refused")
    phrase = _ARTICLE.sub(" ", said)
    texts = [passage.titled_text for passage in passages]
    holders = [slot for slot, text in enumerate(texts) if contains_words(text, phrase)]
    if not holders:
        # A whole sentence restates the question, so only what it adds can come from a passage.
        added = set(said.split()) - set(spaced_words(question).split()) - _FUNCTION_WORDS
        holders = [
            slot
            for slot, text in enumerate(texts)
            if added and all(contains_words(text, word) for word in added)
        ]
    if any(passages[slot].id in gold_ids for slot in holders):
        return Bucket("gold")
    return Bucket("distractor", tuple(holders)) if holders else Bucket("nowhere")
