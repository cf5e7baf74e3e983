"""Built-in scorers."""

import tracker
from tracker_plugins.scorers.evqa import EvqaScorer
from tracker_plugins.scorers.infoseek import InfoSeekScorer
from tracker_plugins.scorers.substring import ContainmentScorer, SubspanScorer
from tracker_plugins.scorers.words import WordsScorer


@tracker.hookimpl
def register_scorers(register: tracker.Register) -> None:
    register("words", WordsScorer)
    register("infoseek", InfoSeekScorer)
    register("evqa", EvqaScorer)
    register("containment", ContainmentScorer)
    register("subspan", SubspanScorer)
