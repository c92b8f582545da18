"""The scatter that k clusters would leave in rows with no groups (Tibshirani, Walther and Hastie 2001)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._kernels.space import PLAIN
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._scores.separation import euclidean_engine
from .._statistics.sampling import random_indices
from .._xp import like, to_host, widen
from .lloyd import lloyd
from .merge_down import merge_down
from .minibatch import best_start
from .records import Stopping

_DRAWS = 10
_SETTLE = Stopping(max_iter=30, tol=0.002, stop_on="membership")


class Reference(NamedTuple):
    log_scatter: float  # the expected logarithm of the mean squared distance from a row to its centre
    error: float  # the standard error of its difference from one more such draw


def uniform_references(rows: Rows, ks: Sequence[int], rng: np.random.Generator) -> dict[int, Reference]:
    """K-means for each of the ascending `ks`, on uniform draws from the box along the principal axes."""
    xp, dtype, count = rows.xp, rows.space.dtype, min(rows.n_present, max(4096, 50 * ks[-1]))
    points = widen(rows.take(random_indices(rows, count, rng)))
    with serial_blas():
        axes, lengths, _ = xp.linalg.svd(points - xp.mean(points, axis=0), full_matrices=False)
    sides = to_host((xp.max(axes, axis=0) - xp.min(axes, axis=0)) * lengths)

    logs = np.empty((_DRAWS, len(ks)))
    for draw in logs:
        values = like((rng.random((count, len(sides))) * sides).astype(dtype), points)
        uniform = Rows(values, PLAIN[dtype], euclidean_engine(rows), n_clusters=ks[-1])
        solution = lloyd(uniform, best_start(uniform, ks[-1], rng), _SETTLE)
        for place, k in reversed(list(enumerate(ks))):
            solution = lloyd(uniform, merge_down(uniform, solution, k), _SETTLE)
            draw[place] = math.log(solution.clusters.objective / count or 1e-300)
    errors = logs.std(axis=0) * math.sqrt(1 + 1 / _DRAWS)
    return dict(zip(ks, map(Reference, logs.mean(axis=0), errors), strict=True))
