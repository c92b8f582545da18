"""The local outlier factor (Breunig, Kriegel, Ng and Sander 2000), over distinct positions.

A position's k-distance is its distance to the k-th nearest other one, and its neighbours are all rows
within that, its own duplicates among them. With reach(a, b) = max(d(a, b), k-distance(b)), its density
is the inverse of the mean reach to its neighbours, and its factor the mean ratio of their densities to its
own. k-distances are positive, so no epsilon is needed and the factors depend on no unit.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._kernels.pair_contract import MetricSpec, NeighborSearch
from .._xp import Array, like, namespace, take_rows, to_host

_BATCH = 2**19  # neighbours that are searched for at a time
_KEPT = 2**23  # neighbours that are kept between passes, beyond those that k calls for


class Density(NamedTuple):
    """What is known of each fitted position."""

    counts: Array  # how many rows lie there
    k_distance: Array
    mean_reach_distance: Array


class Neighborhoods(NamedTuple):
    """The neighbours of some queries. Tables have a line for each, filled up with ones that do not count."""

    queries: np.ndarray
    k_distance: Array
    distances: Array
    neighbors: Array
    shares: Array | None  # each neighbour's share of the rows in the neighbourhood; None if all are equal


def fit_factors(
    search: NeighborSearch, spec: MetricSpec, points: Array, counts: Array, k: int
) -> tuple[Density, Array]:
    """The density at the positions that `search` finds, which are `points`, and their factors."""
    xp, n = namespace(counts), counts.shape[0]
    if n == 1:
        return Density(counts, xp.zeros_like(counts), xp.zeros_like(counts)), xp.ones_like(counts)
    kept: list[Neighborhoods] = []
    again, room = [np.empty(0, np.int64)], _KEPT + n * (k + 2)

    def first_pass() -> Iterator[Neighborhoods]:
        nonlocal room
        for each in _neighborhoods(search, spec, points, search.arrange(points), counts, k, itself=True):
            room -= len(each.queries) * each.distances.shape[1]
            if room >= 0:
                kept.append(each)
            else:  # ties can make every row a neighbour of every other
                again.append(each.queries)
            yield each

    def later_pass() -> Iterator[Neighborhoods]:
        yield from kept
        yield from _neighborhoods(search, spec, points, np.concatenate(again), counts, k, itself=True)

    k_distance = _collect(first_pass(), lambda each: each.k_distance)
    density = Density(
        counts, k_distance, _collect(later_pass(), lambda each: _mean_reach_distance(each, k_distance))
    )
    return density, density.mean_reach_distance * _collect(
        later_pass(), lambda each: _mean_density(each, density)
    )


def new_factors(search: NeighborSearch, spec: MetricSpec, queries: Array, density: Density, k: int) -> Array:
    """The factors of new points among the fitted ones."""
    xp = namespace(density.counts)
    if density.counts.shape[0] == 1:  # with no density to compare with, any distance is infinitely far
        distances = search.nearest(queries, 1)[0][:, 0]
        return xp.where(distances > 0, xp.inf, xp.ones_like(distances))
    found = _neighborhoods(search, spec, queries, search.arrange(queries), density.counts, k, itself=False)
    return _collect(
        found, lambda each: _mean_reach_distance(each, density.k_distance) * _mean_density(each, density)
    )


def _neighborhoods(
    search: NeighborSearch,
    spec: MetricSpec,
    points: Array,
    queries: np.ndarray,
    counts: Array,
    k: int,
    itself: bool,
) -> Iterator[Neighborhoods]:
    """The neighbours of each of ``points[queries]``, which with `itself` are among the targets.

    A search asks for one more than it needs. Where that one is tied, it is repeated for more.
    """
    xp, n = namespace(counts), counts.shape[0]
    # Distances that differ by no more than this are tied, as they would be but for rounding.
    tie = 1 + max(1e-9, 16 * float(xp.finfo(counts.dtype).eps))
    width = min(k + itself + 1, n)
    once_each = float(to_host(xp.max(counts))) == 1
    while len(queries):
        unsettled = []
        step = _BATCH // width // 64 * 64 or max(1, _BATCH // width)
        for batch in np.split(queries, range(step, len(queries), step)):
            everything = len(batch) == points.shape[0] and bool((batch[1:] > batch[:-1]).all())
            raw, neighbors = search.nearest(points if everything else take_rows(points, batch), width)
            distances = xp.sqrt(raw) if spec.root else raw
            k_distance = distances[:, k + itself - 1]
            tied = to_host(distances[:, -1] <= k_distance * tie) & (width < n)
            unsettled.append(batch[tied])
            if tied.all():
                continue
            if tied.any():
                settled = np.flatnonzero(~tied)
                batch = batch[settled]
                distances, neighbors, k_distance = (
                    take_rows(each, settled) for each in (distances, neighbors, k_distance)
                )
            own = like(batch, neighbors)
            # Without ties or duplicates, the neighbours are the same columns for all.
            if (
                once_each
                and width == k + itself + 1 < n
                and (not itself or to_host(xp.all(neighbors[:, 0] == own)))
            ):
                columns = slice(int(itself), width - 1)
                yield Neighborhoods(batch, k_distance, distances[:, columns], neighbors[:, columns], None)
                continue
            weights = xp.where(distances <= k_distance[:, None] * tie, gather(counts, neighbors), 0.0)
            if itself:
                weights = xp.where(neighbors == own[:, None], weights - 1, weights)
            shares = weights / xp.sum(weights, axis=1, keepdims=True)
            yield Neighborhoods(batch, k_distance, distances, neighbors, shares)
        queries, width = np.concatenate(unsettled), min(3 * width, n)


def _mean_reach_distance(found: Neighborhoods, k_distance: Array) -> Array:
    return _mean(found, namespace(k_distance).maximum(found.distances, gather(k_distance, found.neighbors)))


def _mean_density(found: Neighborhoods, density: Density) -> Array:
    return _mean(found, 1 / gather(density.mean_reach_distance, found.neighbors))


def _mean(found: Neighborhoods, values: Array) -> Array:
    xp = namespace(values)
    return xp.mean(values, axis=1) if found.shares is None else xp.sum(values * found.shares, axis=1)


def gather(values: Array, indices: Array) -> Array:
    """``values[indices]`` for a table of indices."""
    xp = namespace(values)
    return xp.reshape(xp.take(values, xp.reshape(indices, (-1,))), indices.shape)


def inverse_of(order: np.ndarray) -> np.ndarray:
    """The permutation that undoes one."""
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse


def _collect(found: Iterator[Neighborhoods], result: Callable[[Neighborhoods], Array]) -> Array:
    """One result for each query, in the order of the queries."""
    queries, results = zip(*((each.queries, result(each)) for each in found), strict=True)
    return take_rows(namespace(results[0]).concat(results), inverse_of(np.concatenate(queries)))
