"""The paper's interval: a percentile bootstrap, paired, by question."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tracker.analysis.estimates import ALPHA, Estimate, paired_difference
from tracker.analysis.sign_flip import Floats

DRAWS = 10_000
SEED = 42
_INDEXED_QUESTIONS = 1000


def paired_bootstrap(
    differences: ArrayLike,
    question_ids: ArrayLike,
    units: ArrayLike | None = None,
    alpha: float = ALPHA,
    *,
    limit: float = 1.0,
) -> Estimate:
    """`paired_difference` with the paper's interval. The paper has no test, so p is unchanged."""
    tested = paired_difference(differences, units, alpha, limit=limit)
    means = _resampled_means(np.asarray(differences, dtype=np.float64), question_ids)
    low, high = np.quantile(means, [alpha / 2, 1 - alpha / 2])
    return replace(tested, ci_low=float(low), ci_high=float(high), method="bootstrap")


def _resampled_means(values: Floats, question_ids: ArrayLike) -> Floats:
    n = len(values)
    if n <= _INDEXED_QUESTIONS:
        in_id_order = values[np.argsort(np.asarray(question_ids))]
        means: Floats = np.einsum("dq,q->d", _times_drawn(n), in_id_order) / n
        return means
    # The same distribution without an index matrix: only how often each value is drawn matters.
    distinct, counts = np.unique(values.round(10), return_counts=True)
    return np.random.default_rng(SEED).multinomial(n, counts / n, DRAWS) @ distinct / n


@lru_cache(maxsize=8)
def _times_drawn(n: int) -> NDArray[np.uint8]:
    """How often each draw takes each question. One index matrix serves every contrast."""
    indices = np.random.Generator(np.random.PCG64(SEED)).integers(0, n, (DRAWS, n))
    return np.array([np.bincount(draw, minlength=n) for draw in indices], dtype=np.uint8)
