"""Hierarchical clustering: the seven methods, SciPy's matrix of their merges, and a cut through it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._kernels.pair_contract import BETWEEN, CENTRAL, FARTHER, Agglomeration, MetricSpec
from .._xp import Array, like, take_rows
from .duplicates import first_of_each, roots_of
from .executor import PairExecutor
from .merge_orders import Merges, closest_first, reciprocal_pairs, spanning_tree


class Method(NamedTuple):
    lance_williams: (
        int | None
    )  # a union's distances from those of its parts; None if only points' distances count
    by_mass: bool = True  # whether the parts count by their masses, or equally
    ward: bool = False  # whether the distance is 2 m m' / (m + m') times the squared distance

    @property
    def central(self) -> bool:
        """Whether clusters are points, whose distances are squared Euclidean distances."""
        return self.lance_williams == CENTRAL

    @property
    def needs_table(self) -> bool:
        return self.lance_williams in (FARTHER, BETWEEN)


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
    mass = np.ones(x.shape[0]) if mass is None else mass.copy()
    merges = _merges(
        lambda inverse: executor.engine.point_clusters(x, spec, inverse, executor), mass, method, executor
    )
    return _matrix(merges._replace(distances=spec.finish(merges.distances)), len(mass))


def link_table(
    condensed: Array, n: int, spec: MetricSpec, method: Method, executor: PairExecutor
) -> np.ndarray:
    """The linkage matrix of raw distances. Every method but single linkage may overwrite them."""

    def make(inverse: np.ndarray | None) -> Agglomeration:
        return executor.engine.table_clusters(
            condensed, n, method.lance_williams or FARTHER, inverse, executor
        )

    merges = _merges(make, np.ones(n), method, executor)
    return _matrix(merges._replace(distances=spec.finish(np.maximum(merges.distances, 0))), n)


def _merges(
    make: Callable[[np.ndarray | None], Agglomeration],
    mass: np.ndarray,
    method: Method,
    executor: PairExecutor,
) -> Merges:
    n = len(mass)
    executor.stage("merges", n - 1, counted=False)
    inverse = 0.5 / mass if method.ward else None
    clusters = make(inverse)

    def weigh(kept: Array, gone: Array) -> Array:
        if not method.by_mass:
            return 0.5 + 0 * gone
        mass[kept] = united = mass[kept] + mass[gone]
        if inverse is not None:
            inverse[kept] = 0.5 / united
        return mass[gone] / united

    if method.lance_williams is None:
        return spanning_tree(clusters, n, executor.advance)
    order = closest_first if method.central and not method.ward else reciprocal_pairs
    return order(clusters, n, weigh, executor.advance)


def _matrix(merges: Merges, n: int) -> np.ndarray:
    """Merges in SciPy's form: the two clusters, their distance and the size. Row i makes cluster n + i."""
    parents, sizes, rows = list(range(2 * n - 1)), [1] * n, []
    for a, b, height in zip(*(column.tolist() for column in merges), strict=True):
        while parents[a] != a:
            parents[a] = a = parents[parents[a]]
        while parents[b] != b:
            parents[b] = b = parents[parents[b]]
        if a != b:
            parents[a] = parents[b] = len(sizes)
            sizes.append(sizes[a] + sizes[b])
            rows.append((a, b, height, sizes[-1]) if a < b else (b, a, height, sizes[-1]))
    return np.array(rows, dtype=np.float64)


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
