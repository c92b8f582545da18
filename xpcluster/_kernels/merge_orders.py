"""Three ways to find the merges of a hierarchy, each from nearest-cluster searches alone.

A search serves many clusters at once, so threads share it and a device is seldom waited for.
"""

import heapq
import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .pair_contract import Merges, Method

Advance = Callable[[int], None]
# Records that the second clusters join the first, one pair or arrays of them, and returns their shares.
Weigh = Callable[[Any, Any], Any]

_BATCH = 64  # clusters that have lost their partners and search again together


class Agglomeration(Protocol):
    """Clusters that are being merged, each named by its first point.

    They are given `Method.inverses` as `inverse`, which is brought up to date before each merge.
    """

    def nearest(self, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of the ascending `names`, the nearest cluster of another group, and its distance."""

    def regroup(self, groups: np.ndarray) -> None:
        """Give each point a group, before any merge. Until then a point's group is its name."""

    def merge(self, kept: np.ndarray, gone: np.ndarray, share: np.ndarray) -> None:
        """Merge disjoint pairs, where `gone` has that `share` of the union."""


class OrderedAgglomeration(Agglomeration, Protocol):
    """What `closest_first` needs beyond that."""

    def nearest(self, names: np.ndarray, earlier: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """With `earlier`, only groups of a lower number count. If there is none, the distance is infinite."""

    def merge_one(self, kept: int, gone: int, share: float, group: int) -> tuple[int, float]:
        """Merge one pair into a new, highest group, and return the union's `nearest`. Not for `inverse`."""


def by_distance(*rounds: Merges, stable: bool = True) -> Merges:
    """All the merges, shortest first."""
    first, second, distances = (
        rounds[0] if len(rounds) == 1 else map(np.concatenate, zip(*rounds, strict=True))
    )
    order = distances.argsort(stable=stable)
    return Merges(first[order], second[order], distances[order])


def agglomerate(clusters: Any, method: Method, mass: np.ndarray, advance: Advance, until: int = 1) -> Merges:
    """The merges of clusters of these masses. Rounds of pairs end at `until` clusters or fewer."""
    n = len(mass)

    def weigh(kept: Any, gone: Any) -> Any:
        if not method.by_mass:
            return 0.5 + 0 * gone
        mass[kept] = united = mass[kept] + mass[gone]
        if method.ward:
            clusters.inverse[kept] = 0.5 / united
        return mass[gone] / united

    if method.lance_williams is None:
        return spanning_tree(clusters, n, advance)
    if method.reducible:
        return reciprocal_pairs(clusters, n, weigh, advance, until)
    return closest_first(clusters, n, weigh, advance)


def spanning_tree(clusters: Agglomeration, n: int, advance: Advance) -> Merges:
    """Single linkage, by Boruvka's method: each round, every group takes its shortest edge to another.

    Equal edges can close a cycle, so there may be spare merges, of points that are joined already.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    groups, count = np.arange(n), n
    partners, distances = np.arange(n), np.zeros(n)
    rounds = []
    while count > 1:
        # The distance to a partner that has joined the group is a lower bound on the next one's. The largest
        # group need not search at all, as the others come to it.
        searching = groups != np.argmax(np.bincount(groups))
        for first_try in (True, False):
            known = groups[partners] != groups
            shortest = np.full(count, np.inf)
            np.minimum.at(shortest, groups[known], distances[known])
            asked = np.flatnonzero(searching & ~known & (distances < shortest[groups]))
            asked = asked[::16] if first_try and count < n else asked
            if len(asked):
                partners[asked], distances[asked] = clusters.nearest(asked)

        known = np.flatnonzero(searching & (groups[partners] != groups))
        known = known[np.argsort(distances[known], kind="stable")]
        ends = known[np.unique(groups[known], return_index=True)[1]]
        rounds.append(Merges(ends, partners[ends], distances[ends]))
        edges = coo_array((np.ones(len(ends)), (groups[ends], groups[partners[ends]])), shape=(count, count))
        left, renumbered = connected_components(edges, directed=False)
        advance(count - left)
        groups, count = renumbered[groups].astype(np.int64), left
        clusters.regroup(groups)
    return by_distance(*rounds)


def reciprocal_pairs(clusters: Agglomeration, n: int, weigh: Weigh, advance: Advance, until: int) -> Merges:
    """Merge, each round, all clusters that are each other's nearest.

    That is right if a union is never nearer to a third cluster than both of its parts were. Then a
    partner also stays the nearest until it merges, and its distance stays a lower bound after that.
    """
    partners, distances, heights = np.zeros(n, np.int64), np.zeros(n), np.zeros(n)
    known, gone_by_now = np.zeros(n, bool), np.zeros(n, bool)
    living = asked = np.arange(n)
    rounds = []
    while len(living) > until:
        partners[asked], distances[asked] = clusters.nearest(asked)
        known[asked] = True
        sure = living[known[living]]
        mates = partners[sure]
        kept = sure[known[mates] & (partners[mates] == sure) & (sure < mates)]
        gone = partners[kept]
        if not len(kept) and known[mates].all():  # ties or rounding made a ring, whose closest pair is safe
            closest = np.argmin(distances[sure])
            kept, gone = np.sort([[sure[closest]], [mates[closest]]], axis=0)
            distances[kept] = distances[sure[closest]]
        if len(kept):
            # Rounding must not put a merge below those of its parts.
            heights[kept] = np.maximum(distances[kept], np.maximum(heights[kept], heights[gone]))
            rounds.append(Merges(kept, gone, heights[kept]))
            clusters.merge(kept, gone, weigh(kept, gone))
            advance(len(kept))
            merged = np.zeros(n, bool)
            merged[kept] = merged[gone] = True
            known[sure[merged[sure] | merged[mates]]] = known[kept] = known[gone] = False
            gone_by_now[gone] = True
            living = living[~gone_by_now[living]]
        asked = _worth_asking(living, known, partners, distances, 2 * len(kept) + 4)
    return by_distance(*rounds)


def _worth_asking(
    living: np.ndarray, known: np.ndarray, partners: np.ndarray, distances: np.ndarray, spare: int
) -> np.ndarray:
    """Of the clusters with no known partner, the `spare` of least bound, and as many that another waits for.

    Asking all of them would take cubic time where many keep choosing one cluster that keeps growing.
    """
    unknown = living[~known[living]]
    if len(unknown) <= spare:
        return unknown
    wanted = np.zeros(len(known), bool)
    wanted[partners[known]] = True
    return np.union1d(_lowest(unknown, distances, spare), _lowest(unknown[wanted[unknown]], distances, spare))


def _lowest(names: np.ndarray, distances: np.ndarray, count: int) -> np.ndarray:
    return names if len(names) <= count else names[np.argpartition(distances[names], count)[:count]]


def closest_first(clusters: OrderedAgglomeration, n: int, weigh: Weigh, advance: Advance) -> Merges:
    """Merge the closest pair, one at a time, as is needed where a union can come nearer to a third cluster.

    Each cluster watches only those made before it, so a union is the only one that has to search anew.
    Those whose partners have gone search when one's old distance, now a lower bound, is the least of all.
    """
    births = np.arange(n)  # these are the clusters' groups; one that has gone is later than any
    partners, distances = map(np.array, clusters.nearest(np.arange(n), earlier=True))
    queue = sorted(zip(distances.tolist(), range(n), strict=True))
    merges: list[tuple[int, int, float]] = []
    birth_of, distance_of, partner_of = births.data, distances.data, partners.data  # quick to index
    for birth in range(n, 2 * n - 1):
        while True:
            distance, name = heapq.heappop(queue)
            if distance != distance_of[name]:
                continue
            if birth_of[partner := partner_of[name]] < birth_of[name]:
                break
            lost = np.union1d(_lowest(np.flatnonzero(births[partners] > births), distances, _BATCH), [name])
            partners[lost], distances[lost] = clusters.nearest(lost, earlier=True)
            for entry in zip(distances[lost].tolist(), lost.tolist(), strict=True):
                heapq.heappush(queue, entry)
        kept, gone = (name, partner) if name < partner else (partner, name)
        merges.append((kept, gone, distance))
        births[kept] = birth
        births[gone] = 2 * n
        distances[gone] = math.inf
        partner, distance = clusters.merge_one(kept, gone, weigh(kept, gone), birth)
        partners[kept] = partner
        distances[kept] = distance
        heapq.heappush(queue, (distance, kept))
        advance(1)
    return Merges(*map(np.array, zip(*merges, strict=True)))


def number_merges(first: np.ndarray, second: np.ndarray, heights: np.ndarray, n: int) -> np.ndarray:
    """Merges of n points in SciPy's form: two clusters, their distance and the size. Row i makes n + i.

    Merges within a cluster are passed over. This is a plain union-find, which Numba can compile too.
    """
    matrix = np.empty((n - 1, 4))
    parents = np.arange(2 * n - 1)
    made = 0
    for i in range(len(heights)):
        a, b = first[i], second[i]
        while parents[a] != a:
            parents[a] = a = parents[parents[a]]
        while parents[b] != b:
            parents[b] = b = parents[parents[b]]
        if a != b:
            parents[a] = parents[b] = n + made
            matrix[made, 0] = min(a, b)
            matrix[made, 1] = max(a, b)
            matrix[made, 2] = heights[i]
            matrix[made, 3] = (1.0 if a < n else matrix[a - n, 3]) + (1.0 if b < n else matrix[b - n, 3])
            made += 1
    return matrix
