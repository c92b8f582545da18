"""Fuzzy c-means (Dunn 1973; Bezdek 1981)."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from .._kernels.contract import Mapper
from .._rows.rows import Rows
from .._statistics.sampling import coreset
from .._statistics.summaries import share
from .._xp import Array
from .model import SoftModel, Update
from .records import Stopping
from .soft_loop import iterate_soft

_PROBE = Stopping(max_iter=200, tol=1e-7, on_collapse=True)


class FuzzyMeans(SoftModel):
    """Minimises J = sum u_ij^m d_ij^2 by alternating two exact steps:

    memberships ``u_ij = 1 / sum_l (d_ij / d_il)^(2 / (m - 1))``, and centres
    ``v_j = sum_i u_ij^m x_i / sum_i u_ij^m``.
    """

    def step(self, rows: Rows) -> Update:
        clusters = share(rows, self.centers, self.m)
        return Update(self, clusters, replace(self, centers=clusters.means))

    def memberships(self, rows: Rows) -> Mapper:
        return rows.engine.memberships(self.centers, self.m)


def distinctness_probe(rows: Rows, centers: Array, rng: np.random.Generator) -> Callable[[float], bool]:
    """A function that says whether these centres stay distinct at some m. It tries them on a coreset."""
    sample = cache(lambda: coreset(rows, max(4096, 16 * centers.shape[0]), rng))

    def stays_distinct(m: float) -> bool:
        probe = iterate_soft(sample(), FuzzyMeans(centers, m), _PROBE, accelerate=True)
        return not (probe.collapsed or probe.crowded or probe.closing) or probe.clusters.is_exact(sample())

    return stays_distinct
