"""Built-in importers."""

import tracker
from tracker_plugins.importers.demo import Demo
from tracker_plugins.importers.lost_in_the_middle import LostInTheMiddle
from tracker_plugins.importers.m2kr import M2kr
from tracker_plugins.importers.plain import Plain
from tracker_plugins.importers.rankings import Flmr, PlainRanking, Trec


@tracker.hookimpl
def register_importers(register: tracker.Register) -> None:
    register("plain", Plain)
    register("demo", Demo)
    register("m2kr", M2kr)
    register("lost-in-the-middle", LostInTheMiddle)
    register("plain-ranking", PlainRanking)
    register("flmr", Flmr)
    register("trec", Trec)
