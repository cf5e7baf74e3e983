"""Built-in retrievers."""

import tracker
from tracker_plugins.retrievers.bm25 import Bm25Retriever
from tracker_plugins.retrievers.chance import RandomRetriever


@tracker.hookimpl
def register_retrievers(register: tracker.Register) -> None:
    register("bm25", Bm25Retriever)
    register("random", RandomRetriever)
