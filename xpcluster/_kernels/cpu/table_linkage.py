"""The merges of a table of distances, by the two algorithms of Müllner (2011), on cached rows."""

from typing import NamedTuple

import numpy as np

from ..pair_contract import Executor, Merges, Method
from .cached_rows import BLOCK, Clusters, cached, copy, make_clusters, unite
from .jit import inline, kernel
from .lanes import Vector, bits, fill, least, load, lowest_bit, minimum
from .point_clusters import beats
from .strips import LANES

_LARGEST = float(np.finfo(np.float64).max)
_NOBODY = 2**62  # loses every tie
_STEP = 2**22  # table entries between two reports of progress, where Ctrl-C is noticed too


class _Candidates(NamedTuple):
    """For each cluster, the nearest of those that it watches, as of its last search."""

    partners: np.ndarray
    distances: np.ndarray  # a lower bound, if the partner has merged since
    searched: np.ndarray  # how many merges had been made then
    merged: np.ndarray  # how many had been made when the cluster itself last merged
    unmerged: np.ndarray  # as `Clusters.inverse`, but NaN for unions too


def one_by_one(
    table: np.ndarray, method: Method, mass: np.ndarray, heights: np.ndarray, executor: Executor
) -> Merges:
    """The merges, on one thread, of clusters that were made at these `heights`. Overwrites the arrays."""
    n = len(mass)
    clusters = make_clusters(table, method, mass)
    merges = Merges(np.empty(n - 1, np.int64), np.empty(n - 1, np.int64), np.empty(n - 1))
    chain, depth = np.empty(n, np.int64), 0
    candidates = _Candidates(
        np.arange(n), np.zeros(n + BLOCK), np.full(n, -1), np.zeros(n, np.int64), clusters.inverse.copy()
    )
    step = _STEP // n + 1
    for start in range(0, n - 1, step):
        stop = min(start + step, n - 1)
        if method.reducible:
            depth = _follow_chain(clusters, chain, depth, heights, merges, start, stop)
        else:
            _merge_closest(clusters, candidates, merges, start, stop)
        executor.advance(stop - start)
    return merges


@inline
def _distances(row: np.ndarray, inverse: np.ndarray, own: float, ward: bool, j: int) -> Vector:
    """NaN where `inverse` is. Unless the method is Ward's, the inverses add up to 1."""
    summed = load(inverse, j) + own
    return load(row, j) / summed if ward else load(row, j) * summed


@inline
def _nearest(
    row: np.ndarray, inverse: np.ndarray, own: float, ward: bool, start: int, name: int
) -> tuple[int, float]:
    """The cluster from `start` on that is nearest to `name`, whose row this is, and its distance."""
    partner, best = _NOBODY, _LARGEST
    for first in range(start, len(inverse) - BLOCK, BLOCK):
        lowest = fill(row, np.inf)
        for j in range(0, BLOCK, LANES):
            lowest = minimum(_distances(row, inverse, own, ward, first + j), lowest)
        if bits(lowest <= best):
            distance, pending = least(lowest), 0
            for j in range(0, BLOCK, LANES):
                pending |= bits(_distances(row, inverse, own, ward, first + j) <= distance) << j
            while pending:
                other = first + lowest_bit(pending)
                pending &= pending - 1
                if beats(distance, other, best, partner, name):
                    partner, best = other, distance
    return partner, best


@kernel
def _follow_chain(
    c: Clusters, chain: np.ndarray, depth: int, heights: np.ndarray, merges: Merges, made: int, stop: int
) -> int:
    """Go from each cluster to its nearest, until two are each other's. Returns the depth of the chain."""
    while made < stop:
        if depth == 0:
            chain[0], depth = c.living[0], 1
        name = chain[depth - 1]
        line = cached(c, name, -1)
        partner, distance = _nearest(c.rows[line], c.inverse, c.inverse[name], c.ward, 0, name)
        if depth == 1 or partner != chain[depth - 2]:
            for link in range(depth - 2):
                if chain[link] == partner:  # a tie or rounding has made an old link wrong
                    chain[0], depth = name, 1
                    break
            chain[depth] = partner
            depth += 1
            continue
        depth -= 2
        other = cached(c, partner, line)
        kept, gone = min(name, partner), max(name, partner)
        unite(c, line if kept == name else other, other if kept == name else line)
        # Rounding must not put a merge below those of its parts.
        heights[kept] = max(distance, max(heights[kept], heights[gone]))
        merges.first[made], merges.second[made], merges.distances[made] = kept, gone, heights[kept]
        made += 1
    return depth


@kernel
def _merge_closest(c: Clusters, known: _Candidates, merges: Merges, made: int, stop: int) -> None:
    """Merge the closest pair each time, as is needed where a union can come nearer to a third cluster.

    A point watches the later points, which lie along its row of the table, and a union watches everything.
    A cluster searches again only when its lower bound is the least of all.
    """
    n, later = len(c.origins), np.zeros(len(c.inverse))
    unsearched = 0 if made == 0 else n
    while made < stop:
        name = unsearched if unsearched < n else _nearest(known.distances, c.inverse, 0.5, False, 0, 0)[0]
        unsearched += 1
        partner = known.partners[name]
        current = partner != _NOBODY and known.merged[partner] <= known.searched[name]
        if not current and known.merged[name] == 0:
            copy(c.table, c.origins[name] + name + 1, later, name + 1, n - name - 1)
            found = _nearest(later, known.unmerged, 0.5, False, name + 1, name)
        else:
            line = cached(c, name, -1)
            if current:
                other = cached(c, partner, line)
                if partner < name:
                    name, partner, line, other = partner, name, other, line
                merges.first[made], merges.second[made], merges.distances[made] = (
                    name,
                    partner,
                    c.rows[line, partner],
                )
                made += 1
                unite(c, line, other)
                known.merged[name] = known.merged[partner] = made
                known.unmerged[name] = known.unmerged[partner] = np.nan
            found = _nearest(c.rows[line], c.inverse, 0.5, False, 0, name)
        known.partners[name], known.distances[name] = found
        known.searched[name] = made
