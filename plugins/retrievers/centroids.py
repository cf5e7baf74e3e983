"""Clustering millions of token vectors with faiss, in two levels so that a CPU can do it."""

import math
from typing import Any

import faiss
import numpy as np
import torch
from numpy.typing import NDArray

_SAMPLES_PER_CENTROID = 32
_CHUNK = 1 << 18


def cluster(vectors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """About 4 sqrt(n) centroids, and the number of each vector's centroid. Seeded."""
    count = round(4 * math.sqrt(len(vectors)))
    size = min(len(vectors), _SAMPLES_PER_CENTROID * count)
    drawn = np.random.default_rng(0).choice(len(vectors), size, replace=False)
    sample = vectors[torch.from_numpy(drawn)].float().numpy()

    regions = _kmeans(sample, math.isqrt(count))
    regions = regions[np.unique(_nearest(sample, regions))]  # a region without a sample has no use
    region_of_sample = _nearest(sample, regions)
    members = (sample[region_of_sample == region] for region in range(len(regions)))
    centroids = [_kmeans(points, math.ceil(count * len(points) / size)) for points in members]
    offsets = np.cumsum([0, *map(len, centroids)])

    codes = np.empty(len(vectors), np.int32)
    for start in range(0, len(vectors), _CHUNK):
        chunk = vectors[start : start + _CHUNK].float().numpy()
        region_of = _nearest(chunk, regions)
        for region in np.unique(region_of):
            rows = np.flatnonzero(region_of == region)
            codes[start + rows] = offsets[region] + _nearest(chunk[rows], centroids[region])
    return torch.from_numpy(np.concatenate(centroids)), torch.from_numpy(codes)


def _kmeans(points: NDArray[Any], count: int) -> NDArray[Any]:
    kmeans = faiss.Kmeans(
        points.shape[1], min(count, len(points)), niter=10, seed=0, min_points_per_centroid=1
    )
    kmeans.train(points)
    return np.asarray(kmeans.centroids)


def _nearest(points: NDArray[Any], centroids: NDArray[Any]) -> NDArray[Any]:
    _, nearest = faiss.knn(points, centroids, 1)
    return np.asarray(nearest[:, 0])
