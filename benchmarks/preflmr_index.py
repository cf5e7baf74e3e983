"""Build and search a `preflmr` index of InfoSeek's size, on synthetic vectors of the real shape.

Prints peak memory, and how much of the exhaustive top 50 the two stages keep.
"""

import argparse
import resource
import sys
import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from tracker import Passage
from tracker_plugins.retrievers.late_interaction import LateInteractionIndex, pack
from tracker_plugins.retrievers.preflmr import DEFAULT_CANDIDATES

INFOSEEK_PASSAGES = 98_276
WIDTH, QUERY_VECTORS, DEPTH, SHARD = 128, 320, 50, 2048
SHORTEST, LONGEST = 80, 200


class Language:
    """Clustered like token vectors: words in families, Zipf's law, topics, and noise from context.

    There are more words than the index has centroids, so no centroid stands for one word alone.
    """

    WORDS, FAMILIES, TOPIC_WORDS, CONTEXTS = 60_000, 2_000, 40, 1 << 17

    def __init__(self, topics: int) -> None:
        families = _directions(self.FAMILIES)[torch.randint(self.FAMILIES, (self.WORDS,))]
        self.words = normalize(families + 0.7 * _directions(self.WORDS))
        self.contexts = 0.6 * _directions(self.CONTEXTS)
        self.topics = torch.randint(self.WORDS, (topics, self.TOPIC_WORDS))

    def texts(self, lengths: Tensor) -> tuple[Tensor, ...]:
        """Each text has one topic, from which 30% of its words come."""
        count = int(lengths.sum())
        topic = torch.randint(len(self.topics), lengths.shape).repeat_interleave(lengths)
        topical = self.topics[topic, torch.randint(self.TOPIC_WORDS, (count,))]
        common = (self.WORDS ** torch.rand(count)).long() - 1
        vectors = self.words.index_select(0, torch.where(torch.rand(count) < 0.3, topical, common))
        vectors += self.contexts.index_select(0, torch.randint(self.CONTEXTS, (count,)))
        return torch.split(normalize(vectors, out=vectors), lengths.tolist())


def _directions(count: int) -> Tensor:
    return normalize(torch.randn(count, WIDTH))


def shards(language: Language, passages: int) -> Iterator[bytes]:
    for lengths in torch.split(torch.randint(SHORTEST, LONGEST + 1, (passages,)), SHARD):
        yield pack(language.texts(lengths))


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=INFOSEEK_PASSAGES)
    parser.add_argument("--queries", type=int, default=3)
    parser.add_argument("--candidates", type=int, default=DEFAULT_CANDIDATES)
    arguments = parser.parse_args()
    count = arguments.passages

    torch.manual_seed(0)
    # About 10 passages a topic, so most of a top 50 is decided by small differences.
    language = Language(topics=max(1, count // 10))
    passages = [Passage(str(row), str(row)) for row in range(count)]
    started = time.perf_counter()
    index = LateInteractionIndex(passages, shards(language, count), arguments.candidates)
    print(f"{count:,} passages drawn and indexed in {time.perf_counter() - started:.0f} s")

    shares = []
    for query in language.texts(torch.full((arguments.queries,), QUERY_VECTORS)):
        started = time.perf_counter()
        found = set(map(int, index.search(query, DEPTH)))
        searched = time.perf_counter()
        exhaustive = np.argsort(-index.scores(query, np.arange(count)))[:DEPTH].tolist()
        shares.append(len(found.intersection(exhaustive)) / len(exhaustive))
        print(
            f"two stages {searched - started:.1f} s, "
            f"exhaustive {time.perf_counter() - searched:.1f} s, kept {shares[-1]:.2f}"
        )
    print(f"share of the exhaustive top {DEPTH} kept: {np.mean(shares):.3f} (target: 0.95 or more)")
    print(f"peak memory: {peak_gigabytes():.1f} GB (target: under 16)")


if __name__ == "__main__":
    main()
