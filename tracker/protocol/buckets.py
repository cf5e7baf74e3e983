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


class Bucket(NamedTuple):
    name: str
    """`refused`, `gold`, `distractor` or `nowhere`."""
    slots: tuple[int, ...] = ()
    """The slots of the distractors that hold the answer."""


def bucket(answer: str, passages: Sequence[Passage], gold_ids: Collection[str]) -> Bucket:
    """The first rule that fits: a refusal or empty, in a gold passage, in a distractor, nowhere."""
    said = spaced_words(answer)
    if said.isspace() or _REFUSAL.search(said):
        return Bucket("refused")
    said = _ARTICLE.sub(" ", said)
    holders = [slot for slot, each in enumerate(passages) if contains_words(each.titled_text, said)]
    if any(passages[slot].id in gold_ids for slot in holders):
        return Bucket("gold")
    return Bucket("distractor", tuple(holders)) if holders else Bucket("nowhere")
