"""Exact nearest neighbours: by the distance tile, behind a 16-bit grid, or in SciPy's k-d tree."""

import math
from collections.abc import Callable

import numpy as np

from ..pair_contract import CHEBYSHEV, SQUARES, SUM, Executor, MetricSpec, NeighborSearch
from .grid import MOST_FEATURES, Grid, encode, make_grid, survivors, threshold
from .jit import inline, kernel
from .lanes import bits, load, lowest_bit, peek
from .strips import (
    LANES,
    QUERIES,
    SPAN,
    grouped,
    measure_strip,
    metric_arrays,
    pack,
    scrambled,
    strip_span,
    work_of,
)

_TREE_NORMS = {
    SQUARES: 2.0,
    SUM: 1.0,
    CHEBYSHEV: math.inf,
}  # a tree does not guard other powers from overflow


def search(targets: np.ndarray, spec: MetricSpec, executor: Executor, n_queries: int) -> NeighborSearch:
    n, d = targets.shape
    # A tree's search takes twice as long for each dimension that the data fill, and a sweep's grows with n.
    # Building a tree costs hundreds of sweeps.
    affordable = math.log2(n) - 11
    if spec.term not in _TREE_NORMS or spec.factor is not None or affordable < 1 or n_queries < 256 or d > 64:
        return _in_sweeps(targets, spec, executor, n_queries)
    if d > affordable:
        sweeps = _in_sweeps(targets, spec, executor, n_queries)
        radii = spec._replace(root=spec.plain).finish(sweeps(targets[:: n // 32], 128)[0])
        # In m dimensions, four times the neighbours lie within 4^(1/m) times the radius.
        if np.mean(radii[:, 127] > radii[:, 31] * 4 ** (1 / affordable)) < 0.75:
            return sweeps
    return _in_tree(targets, spec, executor)


def _in_sweeps(targets: np.ndarray, spec: MetricSpec, executor: Executor, n_queries: int) -> NeighborSearch:
    n, d = targets.shape
    order = scrambled(n)
    targets = np.ascontiguousarray(targets[order])
    if spec.plain and 2 < d <= MOST_FEATURES and min(n // 16, n_queries) >= 64:
        grid = make_grid(targets)

        def screened(queries: np.ndarray, distances: np.ndarray, indices: np.ndarray) -> int:
            coded = encode(queries, grid.origin, grid.scale, QUERIES)
            return int(_measure_survivors(grid, *coded, targets, queries, distances, indices))

        # Where the grid is too coarse to rule out most targets, measuring all of them is quicker.
        if screened(targets[:16], *_heaps(16, 4)) < 16 * n / 8:
            return _in_heaps(screened, order, n * (d / 4 + 2), executor)
    metric, tiles = metric_arrays(spec, d), pack(targets)
    return _in_heaps(
        lambda *band: _measure_all(metric, tiles, n, *band), order, n * work_of(spec, d), executor
    )


def _heaps(count: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full((count, k), np.inf), np.zeros((count, k), np.int64)


def _in_heaps(
    sweep: Callable[..., object], order: np.ndarray, work: float, executor: Executor
) -> NeighborSearch:
    """A search by ``sweep(queries, distances, indices)``, which offers each target to each query's heap."""

    def run(queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        distances, indices = _heaps(len(queries), k)

        def task(start: int, stop: int) -> None:
            sweep(grouped(queries[start:stop]), distances[start:stop], indices[start:stop])
            _sort(order, distances[start:stop], indices[start:stop])

        executor.run(task, len(queries), work + 4000 * k)
        return distances, indices

    return run


def _in_tree(targets: np.ndarray, spec: MetricSpec, executor: Executor) -> NeighborSearch:
    from scipy.spatial import KDTree

    tree = KDTree(targets, leafsize=24, balanced_tree=False)

    def run(queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        distances, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        order = _by_locality(queries)

        def task(start: int, stop: int) -> None:
            band = order[start:stop]
            found, at = tree.query(queries[band], k, p=_TREE_NORMS[spec.term])
            distances[band] = (found * found if spec.plain else found).reshape(-1, k)
            indices[band] = at.reshape(-1, k)

        executor.run(task, len(queries), 4000.0 * k)
        return distances, indices

    return run


def _by_locality(x: np.ndarray) -> np.ndarray:
    """An order in which consecutive points are near each other, so that they search the same leaves."""
    from scipy.spatial import KDTree

    return KDTree(x, leafsize=128, compact_nodes=False, balanced_tree=False).indices


@inline
def _replace_top(keys: np.ndarray, values: np.ndarray, size: int, key: float, value: int) -> None:
    """Put an entry in place of the greatest of a heap."""
    at, child = np.uint64(0), np.uint64(1)
    while child < size:
        if child + np.uint64(1) < size:
            child += np.uint64(keys[child + np.uint64(1)] > keys[child])
        if keys[child] <= key:
            break
        keys[at], values[at] = keys[child], values[child]
        at, child = child, child + child + np.uint64(1)
    keys[at], values[at] = key, value


@kernel
def _sort(order: np.ndarray, distances: np.ndarray, indices: np.ndarray) -> None:
    """Turn each heap into an ascending list, and its positions in `order` into the targets there."""
    for i in range(len(distances)):
        keys, values = distances[i], indices[i]
        for size in range(len(keys) - 1, -1, -1):
            key, value = keys[0], values[0]
            _replace_top(keys, values, size, keys[size], values[size])
            keys[size], values[size] = key, order[value]


@kernel
def _measure_all(
    metric: tuple[int, np.ndarray, float],
    tiles: np.ndarray,
    n: int,
    queries: np.ndarray,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    (count, k), strip, span = distances.shape, np.empty(QUERIES * SPAN), strip_span(queries.shape[1])
    for start in range(0, n, span):
        stop = min(start + span, n)
        for i in range(0, count, QUERIES):
            measure_strip(metric, tiles, start, stop, queries, i, strip)
            for line in range(min(QUERIES, count - i)):
                _offer(strip, line * SPAN - start, start, stop, distances, indices, i + line, k)


@inline
def _offer(
    strip: np.ndarray,
    at: int,
    start: int,
    stop: int,
    distances: np.ndarray,
    indices: np.ndarray,
    i: int,
    k: int,
) -> None:
    """Offer heap i the targets from `start` to `stop`, whose distances are at ``strip[at + j]``."""
    keys = distances[i]
    for first in range(start, stop, 64):
        pending, limit = 0, keys[0]
        for j in range(0, 64, LANES):
            pending |= bits(load(strip, at + first + j) < limit) << j
        while pending:
            j = first + lowest_bit(pending)
            pending &= pending - 1
            if j < stop and peek(strip, at + j) < keys[0]:
                _replace_top(keys, indices[i], k, peek(strip, at + j), j)


@kernel
def _measure_survivors(
    grid: Grid,
    codes: np.ndarray,
    squares: np.ndarray,
    targets: np.ndarray,
    queries: np.ndarray,
    distances: np.ndarray,
    indices: np.ndarray,
) -> int:
    """Measure only the targets that the grid cannot rule out, and return the count of those."""
    (count, k), (n, d), measured = distances.shape, targets.shape, 0
    limits, span = np.full(len(codes), np.inf, np.float32), 4 * strip_span(d)
    limits[:count] = -np.inf
    for start in range(0, n, span):
        for group in range(0, count, QUERIES):
            for first in range(start, min(start + span, n), 64):
                for line, pending in enumerate(survivors(grid, first, codes, group, limits)):
                    if pending:
                        i = group + line
                        measured += _offer_listed(pending, first, targets, queries, distances, indices, i, k)
                        limits[i] = threshold(grid, squares[i], distances[i, 0])
    return measured


@inline
def _offer_listed(
    pending: int,
    first: int,
    targets: np.ndarray,
    queries: np.ndarray,
    distances: np.ndarray,
    indices: np.ndarray,
    i: int,
    k: int,
) -> int:
    """Offer heap i the targets from `first` that have a bit in `pending`, and count them."""
    (n, d), keys, count = targets.shape, distances[i], 0
    while pending:
        j = first + lowest_bit(pending)
        if j >= n:
            break
        pending &= pending - 1
        distance = 0.0
        for f in range(d):
            difference = queries[i, f] - targets[np.uint64(j), f]
            distance += difference * difference
        if distance < keys[0]:
            _replace_top(keys, indices[i], k, distance, j)
        count += 1
    return count
