"""Built-in retrievers."""

import tracker
from tracker_plugins.retrievers.bm25 import Bm25Retriever
from tracker_plugins.retrievers.chance import RandomRetriever
from tracker_plugins.retrievers.dense import DenseRetriever
from tracker_plugins.retrievers.preflmr import PreflmrRetriever


@tracker.hookimpl
def register_retrievers(register: tracker.Register) -> None:
    register("bm25", Bm25Retriever)
    register("dense", DenseRetriever)
    register("preflmr", PreflmrRetriever)
    register("random", RandomRetriever)
