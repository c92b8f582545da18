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

_BATCH = 2**22  # neighbours that are searched for at a time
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
    shares: Array  # each neighbour's share of the rows in the neighbourhood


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
        for each in _neighborhoods(search, spec, points, np.arange(n), counts, k, itself=True):
            room -= len(each.queries) * each.shares.shape[1]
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
    xp, everyone = namespace(density.counts), np.arange(queries.shape[0])
    if density.counts.shape[0] == 1:  # with no density to compare with, any distance is infinitely far
        distances = search(queries, 1)[0][:, 0]
        return xp.where(distances > 0, xp.inf, xp.ones_like(distances))
    found = _neighborhoods(search, spec, queries, everyone, density.counts, k, itself=False)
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
    while len(queries):
        unsettled = []
        for batch in np.array_split(queries, -(-len(queries) * width // max(_BATCH, width))):
            raw, neighbors = search(take_rows(points, batch), width)
            distances = spec._replace(length=1.0).finish(raw)
            k_distance = distances[:, k + itself - 1]
            weights = xp.where(distances <= k_distance[:, None] * tie, gather(counts, neighbors), 0.0)
            if itself:
                weights = xp.where(neighbors == like(batch, neighbors)[:, None], weights - 1, weights)
            tables = k_distance, distances, neighbors, weights / xp.sum(weights, axis=1, keepdims=True)
            tied = to_host(distances[:, -1] <= k_distance * tie) & (width < n)
            unsettled.append(batch[tied])
            if not tied.any():
                yield Neighborhoods(batch, *tables)
            elif not tied.all():
                yield Neighborhoods(
                    batch[~tied], *(take_rows(each, np.flatnonzero(~tied)) for each in tables)
                )
        queries, width = np.concatenate(unsettled), min(3 * width, n)


def _mean_reach_distance(found: Neighborhoods, k_distance: Array) -> Array:
    return _mean(found, namespace(k_distance).maximum(found.distances, gather(k_distance, found.neighbors)))


def _mean_density(found: Neighborhoods, density: Density) -> Array:
    return _mean(found, gather(1 / density.mean_reach_distance, found.neighbors))


def _mean(found: Neighborhoods, values: Array) -> Array:
    return namespace(values).sum(values * found.shares, axis=1)


def gather(values: Array, indices: Array) -> Array:
    """``values[indices]`` for a table of indices."""
    xp = namespace(values)
    return xp.reshape(xp.take(values, xp.reshape(indices, (-1,))), indices.shape)


def _collect(found: Iterator[Neighborhoods], result: Callable[[Neighborhoods], Array]) -> Array:
    """One result for each query, in the order of the queries."""
    queries, results = zip(*((each.queries, result(each)) for each in found), strict=True)
    return take_rows(
        namespace(results[0]).concat(results), np.argsort(np.concatenate(queries), kind="stable")
    )
