"""Hierarchical clustering: the seven methods, SciPy's matrix of their merges, and a cut through it."""

import numpy as np

from .._kernels.pair_contract import BETWEEN, CENTRAL, FARTHER, Merges, Method, MetricSpec
from .._xp import Array, like, take_rows
from .duplicates import first_of_each, roots_of
from .executor import PairExecutor

METHODS = {
    "single": Method(None),
    "complete": Method(FARTHER),
    "average": Method(BETWEEN),
    "weighted": Method(BETWEEN, by_mass=False),
    "centroid": Method(CENTRAL),
    "median": Method(CENTRAL, by_mass=False),
    "ward": Method(CENTRAL, ward=True),
}


def link_points(
    x: Array, spec: MetricSpec, method: Method, executor: PairExecutor, mass: np.ndarray | None = None
) -> np.ndarray:
    """The linkage matrix of points, in linear memory, for a method that needs no table."""
    n = x.shape[0]
    executor.stage("merges", n - 1, counted=False)
    merges = executor.engine.merge_points(
        x, spec, method, np.ones(n) if mass is None else mass.copy(), executor
    )
    return _matrix(merges, n, spec, executor)


def link_table(
    condensed: Array, n: int, spec: MetricSpec, method: Method, executor: PairExecutor
) -> np.ndarray:
    """The linkage matrix of raw distances. Every method but single linkage may overwrite them."""
    executor.stage("merges", n - 1, counted=False)
    return _matrix(executor.engine.merge_table(condensed, method, np.ones(n), executor), n, spec, executor)


def _matrix(merges: Merges, n: int, spec: MetricSpec, executor: PairExecutor) -> np.ndarray:
    heights = spec.finish(np.maximum(merges.distances, 0))
    return executor.engine.number_merges(merges.first, merges.second, heights, n)


def cut(matrix: np.ndarray, k: int) -> np.ndarray:
    """Each point's cluster before the last k - 1 merges, numbered in the order of their first points."""
    n = len(matrix) + 1
    parents = np.arange(2 * n - k)
    parents[matrix[: n - k, :2].astype(np.int64)] = np.arange(n, 2 * n - k)[:, None]
    return first_of_each(roots_of(parents)[:n])[1]


def means(x: Array, labels: np.ndarray, mass: np.ndarray) -> Array:
    """The weighted mean of each cluster's points. They are paired off, so the cost does not grow with k."""
    order = np.argsort(labels, kind="stable")
    x, labels, mass = take_rows(x, order), labels[order], mass[order]
    while len(labels) > labels[-1] + 1:
        firsts = np.flatnonzero((np.arange(len(labels)) - np.searchsorted(labels, labels)) % 2 == 0)
        seconds = np.append(firsts[1:], len(labels)) - 1  # one that is left over is paired with itself
        united, first = np.add.reduceat(mass, firsts), take_rows(x, firsts)
        x = first + like(mass[seconds] / united, x)[:, None] * (take_rows(x, seconds) - first)
        labels, mass = labels[firsts], united
    return x
