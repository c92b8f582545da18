"""How the rows stand to their clusters: their distances, the most typical ones, and their categories."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from .._kernels.space import Space
from .._xp import spans


def distances_to_centers(model: Any, X: Any, labels: np.ndarray) -> np.ndarray:
    """Each row's distance to the centre of its own cluster, in the units of `transform`; NaN for label -1."""
    result = np.full(len(labels), np.nan)
    for span in spans(0, len(labels), max(1, 2**23 // sum(model.cluster_centers_.shape))):
        kept = np.flatnonzero(labels[span] >= 0)
        if len(kept):
            table = model.transform(X[span][kept])
            result[span.start + kept] = table[np.arange(len(kept)), labels[span][kept]]
    return result


def typical_rows(
    X: Any, labels: np.ndarray, centers: np.ndarray, space: Space, count: int
) -> list[np.ndarray]:
    """For each centre, the `count` rows of its cluster that lie nearest to it in `space`, nearest first."""
    centers = space.for_centers().transform(centers)
    distances = np.full(len(labels), np.nan)
    for span in spans(0, len(labels), max(1, 2**21 // centers.shape[1])):
        kept = np.flatnonzero(labels[span] >= 0)
        differences = space.transform(X[span][kept]) - centers[labels[span][kept]]
        distances[span.start + kept] = np.einsum("ij,ij->i", differences, differences)
    order = np.lexsort((distances, labels))  # a row with gaps has NaN, and comes last
    starts = np.searchsorted(labels[order], np.arange(len(centers) + 1))
    return [order[start:stop][:count] for start, stop in pairwise(starts)]


def cross_table(labels: np.ndarray, codes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """How many rows of each cluster have each code. Rows with -1 for either are not counted."""
    known = (labels >= 0) & (codes >= 0)
    cells = np.ravel_multi_index((labels[known], codes[known]), shape)
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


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
