"""Fuzzy maximum-likelihood clustering (Gath and Geva 1989), with the priors of Höppner et al. (1999)."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from .._rows.rows import Rows
from .._statistics.summaries import Clusters
from .fuzzifier import search_m
from .gaussians import Mixture, MixtureTest, expectation_maximization
from .mixture_search import sample_for_shapes
from .model import Model, Update
from .records import Solution, Stopping
from .soft_loop import iterate_soft

_SETTLE = Stopping(max_iter=50, tol=1e-3, stop_on="objective")
_PROBE = Stopping(max_iter=100, tol=1e-6, on_collapse=True)


class FuzzyMixture(Mixture):
    """Fuzzy c-means with ``d_ij^2 = sqrt(det F_j) / p_j * exp((x_i - v_j)' F_j^-1 (x_i - v_j) / 2)``.

    p_j, v_j and F_j are the share, mean and covariance of the rows, weighted by u^m. The steps lead to a
    fixed point, but lower no objective on their way, so their own size is the measure of progress.
    """

    def prefers(self, trial: Clusters, current: Clusters) -> bool:
        return bool(trial.shift.sum() < current.shift.sum())


class _FixedPointTest(MixtureTest):
    """Also notes a collapse: weights of u^m favour large clusters, which can starve their neighbours."""

    def __init__(self, rows: Rows, stopping: Stopping, start: Update) -> None:
        super().__init__(rows, stopping, start)
        self._least_shift = math.inf
        self._was_exact = False
        self._starved = start.clusters.mass / start.clusters.mass.sum() / 3
        if not stopping.on_collapse:  # a poor start may rightly lose more, so only a handful of rows counts
            self._starved = np.minimum(self._starved, 2 * (rows.shape[1] + 1) / rows.n_present)

    def observe(self, earlier: Update, later: Update) -> None:
        super().observe(earlier, later)
        # Once every row lies on a centre, any spare clusters only starve and are refilled in turn.
        if later.clusters.is_exact(self.rows):
            self.converged = self.finished = self.converged or self._was_exact
            self._was_exact = True
        mass = later.clusters.mass
        self.collapsed = bool(np.any(mass < self._starved * mass.sum()))
        self.finished |= self.collapsed and self.stopping.on_collapse
        # Only the shortest step so far is extrapolated, or the run could return to a narrow pass for ever.
        self._least_shift = min(self._least_shift, earlier.clusters.shift.sum())
        self.may_extrapolate &= bool(later.clusters.shift.sum() < self._least_shift)


def gath_geva(
    rows: Rows,
    start: Mixture,
    ms: Sequence[float],
    stopping: Stopping,
    accelerate: bool,
    explore: bool,
    rng: np.random.Generator,
) -> Solution:
    """The solution at the first of `ms` at which no cluster starves, or else at the last.

    If it may `explore`, the run on all the rows goes on from the one that tried its m on a sample.
    """
    sample = cache(lambda: sample_for_shapes(rows, start.centers.shape[0], start.family, rng))
    settled = cache(lambda: expectation_maximization(sample(), start, _SETTLE, accelerate=True).model)

    @cache
    def probe(m: float) -> Solution:
        return _run(sample(), settled(), m, _PROBE, accelerate=True)

    def solve(m: float) -> Solution:
        return _run(rows, probe(m).model if explore and m != ms[-1] else start, m, stopping, accelerate)

    return search_m(rows, ms, lambda m: not probe(m).collapsed, solve)


def _run(rows: Rows, start: Model, m: float, stopping: Stopping, accelerate: bool) -> Solution:
    assert isinstance(start, Mixture)
    model = FuzzyMixture(start.centers, m, start.factors, start.weights, start.family, start.roots)
    return iterate_soft(rows, model, stopping, accelerate, _FixedPointTest)
