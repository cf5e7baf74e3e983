"""Built-in interventions."""

import tracker
from tracker_plugins.interventions.attention import AttentionRerank
from tracker_plugins.interventions.cross_encoder import CrossEncoder
from tracker_plugins.interventions.images import ImageLast, NoImage, TextOnly
from tracker_plugins.interventions.mmr import Mmr
from tracker_plugins.interventions.orders import FixedOrder, Oracle, Reorder, Shuffle
from tracker_plugins.interventions.parallel import Parallel
from tracker_plugins.interventions.vote import Vote


@tracker.hookimpl
def register_interventions(register: tracker.Register) -> None:
    register("mmr", Mmr)
    register("cross-encoder", CrossEncoder)
    register("oracle", Oracle)
    register("reorder", Reorder)
    register("shuffle", Shuffle)
    register("image-last", ImageLast)
    register("text-only", TextOnly)
    register("no-image", NoImage)
    register("vote", Vote)
    register("parallel", Parallel)
    register("attention-rerank", AttentionRerank)
    register("fixed-order", FixedOrder)
