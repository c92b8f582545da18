"""Three ways to find the merges of a hierarchy, each from nearest-cluster searches alone.

A cluster is named by its first point. Each way returns n - 1 merges, as two names and a gap, in an order
in which they can be made.
"""

import heapq
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._passes.pair_contract import Clusters

Merge = Callable[[np.ndarray, np.ndarray], None]
Advance = Callable[[int], None]


class Merges(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    gaps: np.ndarray


def _by_gap(rounds: list[Merges]) -> Merges:
    merges = Merges(*map(np.concatenate, zip(*rounds, strict=True)))
    order = np.argsort(merges.gaps, kind="stable")
    return Merges(*(column[order] for column in merges))


def spanning_tree(clusters: Clusters, n: int, advance: Advance) -> Merges:
    """Single linkage, by Boruvka's method: each round, every group takes its shortest edge to another.

    Equal edges can close a cycle, so there may be spare merges, of points that are joined already.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    groups, count = np.arange(n), n
    partners, gaps = np.arange(n), np.zeros(n)
    rounds = []
    while count > 1:
        # A partner that has joined the group leaves its gap as a floor under the next one. The largest
        # group need not search at all, as the others come to it.
        searching = groups != np.argmax(np.bincount(groups))
        for first_try in (True, False):
            known = groups[partners] != groups
            shortest = np.full(count, np.inf)
            np.minimum.at(shortest, groups[known], gaps[known])
            asked = np.flatnonzero(searching & ~known & (gaps < shortest[groups]))
            asked = asked[::16] if first_try and count < n else asked
            if len(asked):
                partners[asked], gaps[asked] = clusters.nearest(asked)

        known = np.flatnonzero(searching & (groups[partners] != groups))
        known = known[np.argsort(gaps[known], kind="stable")]
        ends = known[np.unique(groups[known], return_index=True)[1]]
        rounds.append(Merges(ends, partners[ends], gaps[ends]))
        edges = coo_array((np.ones(len(ends)), (groups[ends], groups[partners[ends]])), shape=(count, count))
        left, renumbered = connected_components(edges, directed=False)
        advance(count - left)
        groups, count = renumbered[groups].astype(np.int64), left
        clusters.regroup(groups)
    return _by_gap(rounds)


def reciprocal_pairs(clusters: Clusters, n: int, merge: Merge) -> Merges:
    """Merge, each round, all clusters that are each other's nearest.

    That is right if a union is never nearer to a third cluster than both of its parts were. Then a
    partner also stays the nearest until it merges, and its gap stays a floor after that.
    """
    partners, gaps, heights = np.zeros(n, np.int64), np.zeros(n), np.zeros(n)
    known, gone_by_now = np.zeros(n, bool), np.zeros(n, bool)
    living = asked = np.arange(n)
    rounds = []
    while len(living) > 1:
        partners[asked], gaps[asked] = clusters.nearest(asked)
        known[asked] = True
        sure = living[known[living]]
        mates = partners[sure]
        kept = sure[known[mates] & (partners[mates] == sure) & (sure < mates)]
        gone = partners[kept]
        if not len(kept) and known[mates].all():  # ties or rounding made a ring, whose closest pair is safe
            closest = np.argmin(gaps[sure])
            kept, gone = np.sort([[sure[closest]], [mates[closest]]], axis=0)
            gaps[kept] = gaps[sure[closest]]
        if len(kept):
            # Rounding must not put a merge below those of its parts.
            heights[kept] = np.maximum(gaps[kept], np.maximum(heights[kept], heights[gone]))
            rounds.append(Merges(kept, gone, heights[kept]))
            merge(kept, gone)
            known[kept] = known[gone] = False
            gone_by_now[gone] = True
            living = living[~gone_by_now[living]]
            known[sure[np.isin(mates, np.concatenate([kept, gone]), kind="table")]] = False
        asked = _worth_asking(living, known, partners, gaps, 2 * len(kept) + 8)
    return _by_gap(rounds)


def _worth_asking(
    living: np.ndarray, known: np.ndarray, partners: np.ndarray, gaps: np.ndarray, spare: int
) -> np.ndarray:
    """Of the clusters with no known partner, those that another waits for, and `spare` of the lowest floors.

    Asking all of them would take cubic time where many keep choosing one cluster that keeps growing.
    """
    unknown = living[~known[living]]
    if len(unknown) <= spare:
        return unknown
    wanted = np.zeros(len(known), bool)
    wanted[partners[known]] = True
    wanted[unknown[np.argpartition(gaps[unknown], spare)[:spare]]] = True
    return unknown[wanted[unknown]]


def closest_first(clusters: Clusters, n: int, merge: Merge) -> Merges:
    """Merge the closest pair, one at a time, as is needed where a union can come nearer to a third cluster.

    Each cluster watches only those made before it, so a union is the only one that has to search anew.
    One whose partner has gone searches when its old gap, now a floor, is the least of all.
    """
    births = list(range(n))  # these are the clusters' groups; one that has gone is later than any
    partners, gaps = clusters.nearest(np.arange(n), earlier=True)
    queue = list(zip(gaps.tolist(), births, births, partners.tolist(), strict=True))[1:]
    heapq.heapify(queue)
    merges: list[tuple[int, int, float]] = []
    while len(merges) < n - 1:
        gap, birth, name, partner = heapq.heappop(queue)
        if births[name] != birth:
            continue
        if births[partner] < birth:
            name, partner = min(name, partner), max(name, partner)
            merge(np.array([name]), np.array([partner]))
            births[name], births[partner] = n + len(merges), 2 * n
            merges.append((name, partner, gap))
        partners, gaps = clusters.nearest(np.array([name]), earlier=True)
        if (gap := gaps.item()) < math.inf:
            heapq.heappush(queue, (gap, births[name], name, partners.item()))
    return Merges(*map(np.array, zip(*merges, strict=True)))
