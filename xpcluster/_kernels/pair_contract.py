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
    """What the rows layer lends to a pass."""

    def run(self, task: Callable[[int, int], None], count: int, work: float) -> None:
        """Call ``task(start, stop)`` over ``range(count)``, of which each item takes `work` multiply-adds."""


class Agglomeration(Protocol):
    """Clusters that are being merged, each named by its first point."""

    def nearest(self, names: np.ndarray, earlier: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """For each of the ascending `names`, the nearest cluster of another group, and its distance.

        With `earlier`, only groups of a lower number count. That is infinite if there is none.
        Among equal distances the least ``name ^ other`` wins. Both clusters see that key alike, so a crowd of
        equal points pairs off, where the lowest name would send them all to one.
        """

    def regroup(self, groups: np.ndarray) -> None:
        """Give each point a group, before any merge. Until then a point's group is its name."""

    def merge(self, kept: np.ndarray, gone: np.ndarray, share: np.ndarray) -> None:
        """Merge disjoint pairs, where `gone` has that `share` of the union."""

    def merge_one(self, kept: int, gone: int, share: float, group: int) -> tuple[int, float]:
        """Merge one pair into a new, highest group, and return the union's `nearest`. Not for `inverse`."""


# From points and a count k: the raw distances to each one's k nearest targets, ascending, and those targets.
NeighborSearch = Callable[[Array, int], tuple[Array, Array]]


class PairEngine(NamedTuple):
    """One implementation of every pass over pairs. `pairs` and `merging` document them.

    Clusters may be given `inverse`, half the reciprocal of each one's mass by name, which its owner keeps
    up to date before each merge. Their distance is then the raw one over the sum of the two inverses.
    """

    name: str
    triangles: int  # the condensed tables' worth of memory that `table_clusters` adds
    rectangle: Callable[[Array, Array, MetricSpec, Array, Executor], Array]
    triangle: Callable[[Array, MetricSpec, Array, Executor], Array]
    search: Callable[[Array, MetricSpec, Executor, int], NeighborSearch]
    point_clusters: Callable[[Array, MetricSpec, np.ndarray | None, Executor], Agglomeration]
    table_clusters: Callable[[Array, int, int, np.ndarray | None, Executor], Agglomeration]


def row_start(row: Array, n: int) -> Array:
    """Where the distances from `row` to the later rows begin, in the condensed table of n rows."""
    return row * (2 * n - row - 1) // 2
