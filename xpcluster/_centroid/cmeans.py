"""Fuzzy c-means (Dunn 1973; Bezdek 1981), with or without a noise cluster (Davé 1991)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from .._kernels.contract import Mapper
from .._kernels.membership_rule import MembershipRule
from .._rows.rows import Rows
from .._statistics.sampling import coreset
from .._statistics.summaries import Clusters, share
from .._xp import Array, namespace
from .fuzzifier import has_twins
from .model import SoftModel, Update
from .records import Solution, Stopping
from .soft_loop import iterate_soft
from .stopping import FuzzyTest

_PROBE = Stopping(max_iter=200, tol=1e-7, on_collapse=True)


@dataclass(frozen=True, eq=False)
class FuzzyMeans(SoftModel):
    """Minimises J = sum u_ij^m d_ij^2 by alternating two exact steps:

    memberships ``u_ij = 1 / sum_l (d_ij / d_il)^(2 / (m - 1))``, and centres
    ``v_j = sum_i u_ij^m x_i / sum_i u_ij^m``. The sums over clusters take in the noise cluster.
    """

    noise: float = math.inf  # the squared distance from every row to the noise cluster

    def step(self, rows: Rows) -> Update:
        clusters = share(rows, self.centers, self.m, noise=self.noise)
        return Update(self, clusters, FuzzyMeans(clusters.means, self.m, self.noise))

    def prefers(self, trial: Clusters, current: Clusters) -> bool:
        """Near the end, objectives differ by their rounding, and the size of the next step says more."""
        rise = trial.objective - current.objective
        rounding = 64 * float(namespace(self.centers).finfo(self.centers.dtype).eps) * current.objective
        return rise <= 0 or (rise <= rounding and trial.gain < current.gain)

    def memberships(self, rows: Rows) -> Mapper:
        return rows.engine.memberships(self.centers, MembershipRule(self.m, self.noise))

    def labels(self, rows: Rows) -> Array:
        """A row that is nearer to the noise cluster than to any centre gets -1."""
        if self.noise == math.inf:
            return super().labels(rows)
        search = rows.engine.nearest(self.centers)

        def label(x: Array) -> tuple[Array, ...]:
            nearest, squared = search.run(x)
            return (namespace(nearest).where(squared > self.noise, -1, nearest),)

        return rows.mark_omitted(rows.map(Mapper(label, search.width), rows.empty("int32"))[0], -1)


def probing_sample(rows: Rows, k: int, rng: np.random.Generator) -> Rows:
    return coreset(rows, max(4096, 16 * k), rng)


def probe(sample: Rows, model: FuzzyMeans, resumed: bool = False) -> tuple[Solution, bool]:
    """A quick run, and whether its clusters can be told apart, or need not be."""
    found = iterate_soft(sample, model, _PROBE, True, partial(FuzzyTest, resumed=resumed))
    merging = found.collapsed or found.crowded or found.closing or has_twins(sample, found)
    return found, not merging or found.clusters.is_exact(sample)


def distinctness_probe(rows: Rows, centers: Array, rng: np.random.Generator) -> Callable[[float], bool]:
    """A function that says whether these centres stay distinct at some m. It tries them on a coreset."""
    sample = cache(lambda: probing_sample(rows, centers.shape[0], rng))
    return lambda m: probe(sample(), FuzzyMeans(centers, m))[1]
