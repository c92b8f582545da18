"""Exact nearest neighbours: by the distance tile, behind a 16-bit grid, or in a k-d tree."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..array_api.pairs import smallest
from ..pair_contract import Executor, MetricSpec, NeighborSearch
from . import kd_tree
from .grid import MOST_FEATURES, Grid, encode, make_grid, survivors, threshold
from .heaps import Heaps, empty_heaps, make_heaps, replace_farthest
from .jit import inline, kernel
from .kd_tree import LEAF, STACK, KdTree, descend, measure_leaf, within_reach
from .lanes import bits, load, lowest_bit, peek
from .strips import (
    LANES,
    QUERIES,
    SPAN,
    grouped,
    measure_strip,
    metric_arrays,
    pack,
    raw_triangle,
    scrambled,
    strip_span,
    work_of,
)

_Nearest = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]


def search(targets: np.ndarray, spec: MetricSpec, executor: Executor, n_queries: int) -> NeighborSearch:
    n, d = targets.shape
    if n == n_queries <= 1024 and d >= 128:
        return NeighborSearch(partial(_among_few, targets, spec, executor))
    # Building a tree costs hundreds of sweeps. A Euclidean sweep has the grid, so it is harder to beat.
    tree = paying_tree(targets, spec, executor, 0.25 if spec.plain else 0.5) if n_queries >= 256 else None
    if tree is None:
        return NeighborSearch(_in_sweeps(targets, spec, executor, n_queries))

    def arrange(points: np.ndarray) -> np.ndarray:
        return (tree if points is targets else kd_tree.build(points, spec, executor)).order

    return NeighborSearch(_in_heaps(partial(_in_tree, tree), tree.order, 0, LEAF, executor), arrange)


def paying_tree(x: np.ndarray, spec: MetricSpec, executor: Executor, share: float) -> KdTree | None:
    """A k-d tree of the points, if in a trial it measures less than that `share` of all distances."""
    n, d = x.shape
    if spec.term not in kd_tree.TERMS or n < 1024 or d > min(64, n // 256):
        return None
    tree = kd_tree.build(x, spec, executor)
    if d <= 3:
        return tree
    leaves = tree.order[: n - n % LEAF].reshape(-1, LEAF)
    every = max(64, len(leaves) // 8)
    trial = x[leaves[min(every, len(leaves)) // 2 :: every].ravel()]
    return tree if _in_tree(tree, trial, make_heaps(len(trial), 16)) < len(trial) * n * share else None


def _in_tree(tree: KdTree, queries: np.ndarray, heaps: Heaps) -> int:
    return int(_walk(tree, pack(queries), heaps))


def _among_few(
    targets: np.ndarray, spec: MetricSpec, executor: Executor, queries: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where the queries are the targets, a table measures each pair only once."""
    if queries is not targets and not np.array_equal(queries, targets):
        return _in_sweeps(targets, spec, executor, len(queries))(queries, k)
    from scipy.spatial.distance import squareform

    return smallest(squareform(raw_triangle(targets, spec, executor)), k)


def _in_sweeps(targets: np.ndarray, spec: MetricSpec, executor: Executor, n_queries: int) -> _Nearest:
    n, d = targets.shape
    order = scrambled(n)
    targets = np.ascontiguousarray(targets[order])
    if spec.plain and 2 < d <= MOST_FEATURES and min(n // 16, n_queries) >= 64:
        grid = make_grid(targets)

        def screened(queries: np.ndarray, heaps: Heaps) -> int:
            coded = encode(queries, grid.origin, grid.scale, QUERIES)
            return int(_measure_survivors(grid, *coded, targets, queries, heaps))

        # Where the grid is too coarse to rule out most targets, measuring all of them is quicker.
        if screened(targets[:16], make_heaps(16, 4)) < 16 * n / 8:
            return _in_heaps(screened, order, n * (d / 4 + 2), QUERIES, executor)
    metric, tiles = metric_arrays(spec, d), pack(targets)
    return _in_heaps(
        lambda *band: _measure_all(metric, tiles, n, *band), order, n * work_of(spec, d), QUERIES, executor
    )


def _in_heaps(
    sweep: Callable[..., object], order: np.ndarray, work: float, grain: int, executor: Executor
) -> _Nearest:
    """A search by ``sweep(queries, heaps)``, which offers each target to each query's heap."""

    def run(queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        distances, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def task(start: int, stop: int) -> None:
            heaps = make_heaps(stop - start, k)
            sweep(grouped(queries[start:stop], grain), heaps)
            empty_heaps(heaps, order, distances[start:stop], indices[start:stop])

        executor.run(task, len(queries), work + 2000 * k, grain)
        return distances, indices

    return run


@kernel
def _walk(tree: KdTree, queries: np.ndarray, heaps: Heaps) -> int:
    """Offer each query the leaves that may hold its neighbours. Returns the count of distances measured."""
    count, measured = len(heaps.distances), 0
    stack, limits, found = np.empty((STACK, 2), np.int64), np.empty(LEAF), np.empty(LEAF)
    for start in range(0, count, LEAF):
        for lane in range(LEAF):
            limits[lane] = np.inf
        stack[0, 0], stack[0, 1] = 1, (1 << min(LEAF, count - start)) - 1
        depth = 1
        while depth:
            depth -= 1
            node = stack[depth, 0]
            wanted = stack[depth, 1] & within_reach(tree, node, queries, start, limits)
            measured += LEAF
            if wanted and node < len(tree.axes):
                depth = descend(tree, node, queries, start, wanted, stack, depth)
                continue
            leaf = (node - len(tree.axes)) * LEAF
            while wanted:
                i = start + lowest_bit(wanted)
                wanted &= wanted - 1
                keys = heaps.distances[i]
                near = measure_leaf(tree, leaf, queries, i, keys[0], found)
                while near:
                    lane = lowest_bit(near)
                    near &= near - 1
                    if peek(found, lane) < keys[0]:
                        replace_farthest(heaps, i, peek(found, lane), leaf + lane)
                limits[i - start] = keys[0]
                measured += LEAF
    return measured


@kernel
def _measure_all(
    metric: tuple[int, np.ndarray, float],
    tiles: np.ndarray,
    n: int,
    queries: np.ndarray,
    heaps: Heaps,
) -> None:
    count, strip, span = len(heaps.distances), np.empty(QUERIES * SPAN), strip_span(queries.shape[1])
    for start in range(0, n, span):
        stop = min(start + span, n)
        for i in range(0, count, QUERIES):
            measure_strip(metric, tiles, start, stop, queries, i, strip)
            for line in range(min(QUERIES, count - i)):
                _offer(strip, line * SPAN - start, start, stop, heaps, i + line)


@inline
def _offer(
    strip: np.ndarray,
    at: int,
    start: int,
    stop: int,
    heaps: Heaps,
    i: int,
) -> None:
    """Offer heap i the targets from `start` to `stop`, whose distances are at ``strip[at + j]``."""
    keys = heaps.distances[i]
    for first in range(start, stop, 64):
        pending, limit = 0, keys[0]
        for j in range(0, 64, LANES):
            pending |= bits(load(strip, at + first + j) < limit) << j
        while pending:
            j = first + lowest_bit(pending)
            pending &= pending - 1
            if j < stop and peek(strip, at + j) < keys[0]:
                replace_farthest(heaps, i, peek(strip, at + j), j)


@kernel
def _measure_survivors(
    grid: Grid,
    codes: np.ndarray,
    squares: np.ndarray,
    targets: np.ndarray,
    queries: np.ndarray,
    heaps: Heaps,
) -> int:
    """Measure only the targets that the grid cannot rule out, and return the count of those."""
    count, (n, d), measured = len(heaps.distances), targets.shape, 0
    limits, span = np.full(len(codes), np.inf, np.float32), 4 * strip_span(d)
    limits[:count] = -np.inf
    for start in range(0, n, span):
        for group in range(0, count, QUERIES):
            for first in range(start, min(start + span, n), 64):
                for line, pending in enumerate(survivors(grid, first, codes, group, limits)):
                    if pending:
                        i = group + line
                        measured += _offer_listed(pending, first, targets, queries, heaps, i)
                        limits[i] = threshold(grid, squares[i], heaps.distances[i, 0])
    return measured


@inline
def _offer_listed(
    pending: int,
    first: int,
    targets: np.ndarray,
    queries: np.ndarray,
    heaps: Heaps,
    i: int,
) -> int:
    """Offer heap i the targets from `first` that have a bit in `pending`, and count them."""
    (n, d), keys, count = targets.shape, heaps.distances[i], 0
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
            replace_farthest(heaps, i, distance, j)
        count += 1
    return count
