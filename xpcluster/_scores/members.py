"""How the rows stand to their clusters: their distances, the most typical ones, and their categories."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from .._kernels.space import Space
from .._xp import spans


def distances_to_centers(model: Any, X: Any, labels: np.ndarray) -> np.ndarray:
    """Each row's distance to the centre of its own cluster, in the units of `transform`; NaN for label -1."""
    centers = model.cluster_centers_
    if not (hasattr(model, "covariances_") or model.metric == "cityblock" or model.nan_policy == "partial"):
        return _euclidean(X, labels, centers, model._space)  # which need not look at the other centres

    def own(x: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        return model.transform(x)[np.arange(len(x)), clusters]

    return _for_labelled(own, X, labels, sum(centers.shape))


def _euclidean(X: Any, labels: np.ndarray, centers: np.ndarray, space: Space) -> np.ndarray:
    centers = space.for_centers().transform(centers)

    def own(x: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        differences = space.transform(x) - centers[clusters]
        return np.sqrt(np.einsum("ij,ij->i", differences, differences, dtype=float)) * space.length

    return _for_labelled(own, X, labels, centers.shape[1])


def _for_labelled(function: Callable[..., np.ndarray], X: Any, labels: np.ndarray, width: int) -> np.ndarray:
    """A function of rows and their labels, which holds `width` values a row, applied piece by piece."""
    result = np.full(len(labels), np.nan)
    for span in spans(0, len(labels), max(1, 2**21 // width)):
        if len(kept := np.flatnonzero(labels[span] >= 0)):
            result[span.start + kept] = function(X[span][kept], labels[span][kept])
    return result


def typical_rows(
    X: Any, labels: np.ndarray, centers: np.ndarray, space: Space, count: int
) -> list[np.ndarray]:
    """For each centre, the `count` rows of its cluster that lie nearest to it in `space`, nearest first."""
    distances = _euclidean(X, labels, centers, space)
    order = np.lexsort((distances, labels))  # a row with gaps has NaN, and comes last
    starts = np.searchsorted(labels[order], np.arange(len(centers) + 1))
    return [order[start:stop][:count] for start, stop in pairwise(starts)]


def cross_table(labels: np.ndarray, codes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """How many rows of each cluster have each code. Rows with -1 for either are not counted."""
    known = (labels >= 0) & (codes >= 0)
    cells = np.ravel_multi_index((labels[known], codes[known]), shape)
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def adjusted_rand_index(first: np.ndarray, second: np.ndarray) -> float:
    """How well two labellings agree on which pairs of rows go together (Hubert and Arabie 1985)."""

    def pairs(labels: np.ndarray) -> int:
        sizes = np.unique(labels, return_counts=True)[1]
        return int(sizes @ (sizes - 1)) // 2

    a, b, total = pairs(first), pairs(second), len(first) * (len(first) - 1) // 2
    both = pairs(first.astype(np.int64) * 2**32 + second)
    return 1.0 if a == b == both else 2 * (both * total - a * b) / ((a + b) * total - 2 * a * b)


def cramers_v(counts: np.ndarray) -> float:
    """How closely the rows and columns of a table of counts go together, from 0 to 1.

    It is corrected for the association that chance gives in a small table (Bergsma 2013).
    """
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    n = counts.sum()
    if min(counts.shape) < 2 or n <= max(counts.shape):
        return 0.0
    freedom = np.array(counts.shape) - 1
    phi_squared = np.sum(counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))) - 1
    excess = max(0.0, phi_squared - freedom.prod() / (n - 1))
    return min(1.0, math.sqrt(excess / np.min(freedom - freedom**2 / (n - 1))))
