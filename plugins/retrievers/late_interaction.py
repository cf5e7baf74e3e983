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

_PROBES = 8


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
        self._vectors = vectors.to(self._device)
        if len(passages) > candidates:
            self._centroids, self._codes = (part.to(self._device) for part in cluster(vectors))
            sizes = self._codes.bincount(minlength=len(self._centroids))
            self._members = torch.split(self._codes.argsort(stable=True), sizes.tolist())
            self._row_of_token = torch.repeat_interleave(self._lengths).to(self._device)

    def search(self, query: Tensor, depth: int) -> list[str]:
        rows, count = self._all_rows, max(self._candidates, depth)
        if len(rows) > count:
            rows = np.argsort(-self._estimates(query), kind="stable")[:count]
        return self._ordering.rescored(rows, lambda rows: self.scores(query, rows), depth)

    def scores(self, query: Tensor, rows: NDArray[Any]) -> NDArray[Any]:
        """Exact: the sum over query vectors of the best product with a vector of the passage."""
        columns = query.to(self._device).T.contiguous()
        best = self._best_products(rows, lambda tokens: self._token_vectors(tokens) @ columns)
        return best.sum(1).cpu().numpy()

    def _estimates(self, query: Tensor) -> NDArray[Any]:
        """The scores with centroids in place of all tokens but those near a query vector."""
        query = query[query.any(1)].to(self._device)
        products = self._centroids @ query.T
        table = _as_bytes(products)
        best = self._best_products(
            self._all_rows, lambda tokens: table.index_select(0, self._codes[tokens])
        ).T.contiguous()
        # A rare word, such as a name, is lost in its centroid, and it is what decides a ranking.
        closeness = products - self._centroids.square().sum(1, keepdim=True) / 2
        nearest = closeness.topk(min(_PROBES, len(closeness)), dim=0).indices.T.tolist()
        for vector, centroids, best_of_vector in zip(query, nearest, best, strict=True):
            tokens = torch.cat([self._members[centroid] for centroid in centroids])
            exact = _as_bytes(self._token_vectors(tokens) @ vector)
            best_of_vector.scatter_reduce_(0, self._row_of_token[tokens], exact, "amax")
        return best.sum(0).cpu().numpy()

    def _token_vectors(self, tokens: Tensor) -> Tensor:
        return self._vectors.index_select(0, tokens).float()

    def _best_products(self, rows: NDArray[Any], products: Callable[[Tensor], Tensor]) -> Tensor:
        """[passage, query vector]: the largest of `products` over the passage's tokens."""
        lengths, by_length = self._lengths[rows].sort(stable=True)
        starts = self._starts[rows][by_length].to(self._device)
        last_tokens = starts + lengths.to(self._device) - 1
        size = 1024 if self._device.type == "cuda" else 32
        best = []
        for first in range(0, len(rows), size):
            batch = slice(first, first + size)
            steps = torch.arange(int(lengths[batch][-1]), device=self._device)
            # A shorter passage repeats its last token, which changes no maximum.
            tokens = torch.minimum(starts[batch, None] + steps, last_tokens[batch, None])
            best.append(products(tokens.flatten()).view(*tokens.shape, -1).amax(1))
        return torch.cat(best)[by_length.argsort()]


def _as_bytes(products: Tensor) -> Tensor:
    """From -1..1 to 0..254, so that the table of all centroids fits a CPU's cache."""
    return ((products + 1) * 127).round().to(torch.uint8)


def _unpack(shards: Iterable[bytes]) -> tuple[Tensor, Tensor]:
    # A bytearray grows in place, where joining tensors would hold the index twice.
    data, lengths = bytearray(), []
    for shard in map(safetensors.torch.load, shards):
        data += shard["vectors"].numpy().data
        lengths.append(shard["lengths"])
    joined = torch.cat(lengths)
    return torch.frombuffer(data, dtype=torch.float16).view(int(joined.sum()), -1), joined
