"""The passes over pairs of points: what they are given, and the set of them that makes an engine.

Points are in the widest float. Whatever names points or clusters is a NumPy array of integers.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from .._xp import Array

# How the features' differences g = factor * |x - y| make a distance. Integers, so that kernels can take them.
SQUARES = 0  # sum g^2
SUM = 1  # sum g
CHEBYSHEV = 2  # max g
POWERS = 3  # (sum g^p)^(1/p)
HAMMING = 4  # sum of the factors where x and y differ
JACCARD = 5  # for rows of 0 and 1: sum g over the sum of the factors where either is 1

# The distance from a third cluster to a union, from its distances a and b to the parts, which are c apart.
FARTHER = 0  # max(a, b)
BETWEEN = 1  # a + share (b - a)
CENTRAL = 2  # a + share (b - a) - share (1 - share) c: the squared distance to a point between the parts


class MetricSpec(NamedTuple):
    """A metric. Searches compare *raw* distances; `finish` gives the ones that are reported."""

    term: int = SQUARES
    factor: np.ndarray | None = None  # (d,) positive
    p: float = 2.0
    root: bool = False
    length: float = 1.0

    @property
    def plain(self) -> bool:
        """Whether raw distances are squared Euclidean ones."""
        return self.term == SQUARES and self.factor is None

    def finish(self, raw: Array) -> Array:
        return (raw**0.5 if self.root else raw) * self.length


class Executor(Protocol):
    """What a job lends to a pass."""

    def run(self, task: Callable[[int, int], None], count: int, work: float, grain: int = 4) -> None:
        """Call ``task(start, stop)`` over ``range(count)``, of which each item takes `work` multiply-adds.

        Each start is a multiple of `grain`.
        """

    def advance(self, steps: int) -> None:
        """Report that so many more merges have been made."""


class Method(NamedTuple):
    """A linkage: how far apart two clusters are."""

    lance_williams: int | None  # a union's distances from its parts'; None if only points' distances count
    by_mass: bool = True  # whether the parts count by their masses, or equally
    ward: bool = False  # whether the distance is 2 m m' / (m + m') times the squared one between the means

    @property
    def central(self) -> bool:
        """Whether clusters are points, whose raw distances are squared Euclidean ones."""
        return self.lance_williams == CENTRAL

    @property
    def needs_table(self) -> bool:
        return self.lance_williams in (FARTHER, BETWEEN)

    @property
    def reducible(self) -> bool:
        """Whether a union is never nearer to a third cluster than both of its parts were."""
        return self.ward or not self.central

    def inverses(self, mass: np.ndarray) -> np.ndarray:
        """A number for each cluster, such that the distance of two is the raw one over their sum."""
        return 0.5 / mass if self.ward else np.full(len(mass), 0.5)


class Merges(NamedTuple):
    """Pairs of clusters, each named by one of its points, in an order in which they can be merged.

    Each pair is a closest one. Among equal distances the least ``name ^ other`` wins: both clusters see that
    key alike, so a crowd of equal points pairs off, where the lowest name would send them all to one.
    """

    first: np.ndarray
    second: np.ndarray
    distances: np.ndarray  # raw


def _as_given(points: Array) -> np.ndarray:
    return np.arange(points.shape[0])


class NeighborSearch(NamedTuple):
    # From points and a count k: the raw distances to each one's k nearest targets, ascending, and those.
    nearest: Callable[[Array, int], tuple[Array, Array]]
    arrange: Callable[[Array], np.ndarray] = _as_given  # the order of points in which that is quickest


class PairEngine(NamedTuple):
    """One implementation of every pass over pairs. `pairs` and `merging` document them.

    `merge_points` is for methods that need no table. `merge_table` overwrites its condensed table, unless
    the method is single linkage. Both are given the points' masses, which they may overwrite too.
    """

    name: str
    triangles: int  # the condensed tables' worth of memory that `merge_table` adds
    rectangle: Callable[[Array, Array, MetricSpec, Array, Executor], Array]
    triangle: Callable[[Array, MetricSpec, Array, Executor], Array]
    search: Callable[[Array, MetricSpec, Executor, int], NeighborSearch]
    merge_points: Callable[[Array, MetricSpec, Method, np.ndarray, Executor], Merges]
    merge_table: Callable[[Array, Method, np.ndarray, Executor], Merges]
    number_merges: Callable[[np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]


def row_start(row: Array, n: int) -> Array:
    """Where the distances from `row` to the later rows begin, in the condensed table of n rows."""
    return row * (2 * n - row - 1) // 2
