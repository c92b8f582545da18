"""Choosing the fuzzifier m, so that fuzzy centres do not fall together."""

from collections.abc import Iterator

import numpy as np

from .._rows.rows import Rows
from .._rows.sampling import coreset
from .._xp import Array
from .cmeans import cmeans
from .records import Solution, Stopping

LADDER = (2.0, 1.7, 1.5, 1.35, 1.25, 1.15, 1.1, 1.05, 1.02, 1.01)
_PROBE = Stopping(max_iter=200, tol=1e-7)


def usable_ms(rows: Rows, centers: Array, rng: np.random.Generator, below: float = np.inf) -> Iterator[float]:
    """The rungs of the ladder, from the top, at which these centres stay distinct on a sample."""
    sample = coreset(rows, max(4096, 16 * centers.shape[0]), rng)
    for m in LADDER:
        if m < below:
            probe = cmeans(sample, centers, m, _PROBE, accelerate=True, probe=True)
            # With fewer distinct rows than centres some must coincide, which no m can mend.
            if not probe.collapsed or probe.clusters.is_exact(sample):
                yield m


def cmeans_at_best_m(
    rows: Rows, centers: Array, stopping: Stopping, accelerate: bool, rng: np.random.Generator
) -> Solution:
    """Fuzzy c-means at the highest m of the ladder that keeps the centres distinct, else at the lowest."""
    for m in usable_ms(rows, centers, rng):
        solution = cmeans(rows, centers, m, stopping, accelerate)
        if not solution.collapsed or solution.clusters.is_exact(rows) or m == LADDER[-1]:
            return solution
    return cmeans(rows, centers, LADDER[-1], stopping, accelerate)
