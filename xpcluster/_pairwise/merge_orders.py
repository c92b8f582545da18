"""Three ways to find the merges of a hierarchy, each from nearest-cluster searches alone.

A cluster is named by its first point. Each way returns n - 1 merges, as two names and a distance, in an order
in which they can be made.
"""

import heapq
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._kernels.pair_contract import Agglomeration

Advance = Callable[[int], None]
# Records that the second clusters join the first, one pair or arrays of them, and returns their shares.
Weigh = Callable[[Any, Any], Any]

_BATCH = 64  # clusters that have lost their partners and search again together


class Merges(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    distances: np.ndarray


def _by_distance(rounds: list[Merges]) -> Merges:
    merges = Merges(*map(np.concatenate, zip(*rounds, strict=True)))
    order = np.argsort(merges.distances, kind="stable")
    return Merges(*(column[order] for column in merges))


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
    return _by_distance(rounds)


def reciprocal_pairs(clusters: Agglomeration, n: int, weigh: Weigh, advance: Advance) -> Merges:
    """Merge, each round, all clusters that are each other's nearest.

    That is right if a union is never nearer to a third cluster than both of its parts were. Then a
    partner also stays the nearest until it merges, and its distance stays a lower bound after that.
    """
    partners, distances, heights = np.zeros(n, np.int64), np.zeros(n), np.zeros(n)
    known, gone_by_now = np.zeros(n, bool), np.zeros(n, bool)
    living = asked = np.arange(n)
    rounds = []
    while len(living) > 1:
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
    return _by_distance(rounds)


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


def closest_first(clusters: Agglomeration, n: int, weigh: Weigh, advance: Advance) -> Merges:
    """Merge the closest pair, one at a time, as is needed where a union can come nearer to a third cluster.

    Each cluster watches only those made before it, so a union is the only one that has to search anew.
    Those whose partners have gone search when one's old distance, now a lower bound, is the least of all.
    """
    births = np.arange(n)  # these are the clusters' groups; one that has gone is later than any
    partners, distances = map(np.array, clusters.nearest(np.arange(n), earlier=True))
    queue = sorted(zip(distances.tolist(), range(n), strict=True))
    merges: list[tuple[int, int, float]] = []
    while len(merges) < n - 1:
        distance, name = heapq.heappop(queue)
        if distance != distances[name]:
            continue
        partner = partners.item(name)
        if births[partner] < births[name]:
            kept, gone = (name, partner) if name < partner else (partner, name)
            births[kept] = birth = n + len(merges)
            births[gone], distances[gone] = 2 * n, math.inf
            merges.append((kept, gone, distance))
            partners[kept], distances[kept] = _, distance = clusters.merge_one(
                kept, gone, weigh(kept, gone), birth
            )
            heapq.heappush(queue, (distance, kept))
            advance(1)
        else:
            lost = np.union1d(_lowest(np.flatnonzero(births[partners] > births), distances, _BATCH), [name])
            partners[lost], distances[lost] = clusters.nearest(lost, earlier=True)
            for entry in zip(distances[lost].tolist(), lost.tolist(), strict=True):
                heapq.heappush(queue, entry)
    return Merges(*map(np.array, zip(*merges, strict=True)))
