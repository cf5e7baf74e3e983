"""Two-stage search over token vectors: centroids choose candidates, exact scores order them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

import tracker
from tracker_plugins.retrievers.batches import best_device
from tracker_plugins.retrievers.centroids import cluster
from tracker_plugins.retrievers.ordering import Ordering


def pack(passages: Sequence[Tensor]) -> bytes:
    """A shard of the index, from each passage's unit vectors. They are kept in float16."""
    lengths = torch.tensor([len(vectors) for vectors in passages])
    return safetensors.torch.save({"vectors": torch.cat(list(passages)).half(), "lengths": lengths})


class LateInteractionIndex:
    def __init__(
        self, passages: Sequence[tracker.Passage], shards: Iterable[bytes], candidates: int
    ) -> None:
        self._ordering, self._candidates = Ordering(passages), candidates
        self._device = best_device()
        vectors, self._lengths = _unpack(shards)
        self._starts = self._lengths.cumsum(0) - self._lengths
        self._all_rows = np.arange(len(passages))
        if len(passages) > candidates:
            self._centroids, self._codes = (part.to(self._device) for part in cluster(vectors))
        self._vectors = vectors.to(self._device)

    def search(self, query: Tensor, depth: int) -> list[str]:
        rows, count = self._all_rows, max(self._candidates, depth)
        if len(rows) > count:
            rows = np.argsort(-self._estimates(query), kind="stable")[:count]
        return self._ordering.rescored(rows, lambda rows: self.scores(query, rows), depth)

    def scores(self, query: Tensor, rows: NDArray[Any]) -> NDArray[Any]:
        """Exact: the sum over query vectors of the best product with a vector of the passage."""
        columns = query.to(self._device).T.contiguous()
        return self._sum_of_best(
            rows, lambda tokens: self._vectors.index_select(0, tokens).float() @ columns
        )

    def _estimates(self, query: Tensor) -> NDArray[Any]:
        """The scores with each token replaced by its centroid: a look-up in place of a product."""
        products = self._centroids @ query.to(self._device).T
        table = ((products + 1) * 127).round().to(torch.uint8)  # small enough for a CPU's cache
        return self._sum_of_best(
            self._all_rows, lambda tokens: table.index_select(0, self._codes[tokens])
        )

    def _sum_of_best(
        self, rows: NDArray[Any], products: Callable[[Tensor], Tensor]
    ) -> NDArray[Any]:
        lengths, by_length = self._lengths[rows].sort(stable=True)
        starts = self._starts[rows][by_length].to(self._device)
        last_tokens = starts + lengths.to(self._device) - 1
        size = 1024 if self._device.type == "cuda" else 32
        sums = torch.empty(len(rows), device=self._device)
        for first in range(0, len(rows), size):
            batch = slice(first, first + size)
            steps = torch.arange(int(lengths[batch][-1]), device=self._device)
            # A shorter passage repeats its last token, which changes no maximum.
            tokens = torch.minimum(starts[batch, None] + steps, last_tokens[batch, None])
            best = products(tokens.flatten()).unflatten(0, tokens.shape).amax(1)
            sums[batch] = best.float().sum(1)
        return sums.cpu()[by_length.argsort()].numpy()


def _unpack(shards: Iterable[bytes]) -> tuple[Tensor, Tensor]:
    # A bytearray grows in place, where joining tensors would hold the index twice.
    data, lengths = bytearray(), []
    for shard in map(safetensors.torch.load, shards):
        data += shard["vectors"].numpy().data
        lengths.append(shard["lengths"])
    joined = torch.cat(lengths)
    return torch.frombuffer(data, dtype=torch.float16).view(int(joined.sum()), -1), joined
