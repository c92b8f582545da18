"""A k-d tree (Friedman, Bentley and Finkel 1977), which a packet of nearby queries walks together.

Node 1 is the root, and node i has the children 2 i and 2 i + 1. Each leaf but the last holds `LEAF` points,
so a node's number says which points are its own. A packet is as many queries, one in each lane; a set of
them is an integer with a bit for each.
"""

from typing import NamedTuple

import numpy as np

from ..pair_contract import CHEBYSHEV, SQUARES, SUM, Executor, MetricSpec
from .jit import inline, kernel
from .lanes import bits, fill, load, maximum, minimum, peek, store
from .strips import LANES, add_difference, pack

LEAF = 32
TERMS = (SQUARES, SUM, CHEBYSHEV)  # the metrics that it serves
STACK = 256  # entries: a walk leaves at most two on each level


class KdTree(NamedTuple):
    order: np.ndarray  # (n,) the points, leaf by leaf
    tiles: np.ndarray  # those in lane tiles, filled up with infinity to whole leaves
    boxes: np.ndarray  # (nodes, 2, d) the lower and upper corners; infinitely far if a node is empty
    axes: np.ndarray  # (nodes / 2,) the feature that each inner node splits
    term: int
    factor: np.ndarray


def build(x: np.ndarray, spec: MetricSpec, executor: Executor) -> KdTree:
    """Split each node along its widest feature, a level at a time."""
    n, d = x.shape
    levels = ((n - 1) // LEAF).bit_length()
    factor = np.ones(d) if spec.factor is None else spec.factor
    boxes = np.full((2 << levels, 2, d), np.inf)
    axes = np.zeros(2 << levels, np.int64)
    points, spare_points = np.full((2, n + -n % LEAF, d), np.inf)
    order, spare_order = np.arange(n), np.empty(n, np.int64)
    points[:n] = x

    def split(start: int, stop: int) -> None:
        span, nodes = slice(start * size, min(stop * size, n)), slice(first + start, first + stop)
        keys = np.empty((stop - start, size))
        _measure_nodes(points[span], factor, boxes[nodes], axes[nodes], keys)
        if size > LEAF:
            keys.partition(size // 2 - 1)
            _deal(points[span], order[span], axes[nodes], keys, spare_points[span], spare_order[span])

    for level in range(levels + 1):
        first, size = 1 << level, LEAF << (levels - level)
        executor.run(split, -(-n // size), size * 40.0 * (d + 3), grain=1)
        if size > LEAF:
            points, spare_points, order, spare_order = spare_points, points, spare_order, order
    return KdTree(order, pack(points), boxes, axes[: 1 << levels], spec.term, factor)


@kernel
def _measure_nodes(
    points: np.ndarray, factor: np.ndarray, boxes: np.ndarray, axes: np.ndarray, keys: np.ndarray
) -> None:
    """Find each node's box and widest feature, and list its values of that, filled up with infinity."""
    (n, d), size = points.shape, keys.shape[1]
    for node in range(len(keys)):
        start, count, widest = node * size, min(size, n - node * size), -1.0
        for f in range(d):
            low = high = points[start, f]
            for i in range(start, start + count):
                value = peek(points, i * d + f)
                low = value if value < low else low
                high = value if value > high else high
            boxes[node, 0, f], boxes[node, 1, f] = low, high
            if (high - low) * factor[f] > widest:
                axes[node], widest = f, (high - low) * factor[f]
        for i in range(size):
            keys[node, i] = peek(points, (start + i) * d + axes[node]) if i < count else np.inf


@kernel
def _deal(
    points: np.ndarray,
    order: np.ndarray,
    axes: np.ndarray,
    keys: np.ndarray,
    new_points: np.ndarray,
    new_order: np.ndarray,
) -> None:
    """Deal each node's points to its two halves, given keys that are partitioned at the middle."""
    (n, d), size = points.shape, keys.shape[1]
    for node in range(len(keys)):
        axis, pivot, ties = axes[node], keys[node, size // 2 - 1], 0
        for i in range(size // 2):
            ties += keys[node, i] == pivot
        left, right = node * size, node * size + size // 2
        for i in range(node * size, min(node * size + size, n)):
            key = peek(points, i * d + axis)
            ties -= key == pivot
            lower = np.int64((key < pivot) | ((key == pivot) & (ties >= 0)))
            to = np.uint64(right + lower * (left - right))
            left += lower
            right += 1 - lower
            new_order[to] = peek(order, i)
            for f in range(d):
                new_points[to, f] = peek(points, i * d + f)


@inline
def within_reach(tree: KdTree, node: int, queries: np.ndarray, start: int, limits: np.ndarray) -> int:
    """Those of the packet from `start` that are nearer to a node's box than their limits."""
    d, near = queries.shape[1], 0
    for lane in range(0, LEAF, LANES):
        distance = fill(queries, 0.0)
        for f in range(d):
            x = load(queries, (start + lane) * d + f * LANES)
            low, high = peek(tree.boxes, 2 * node * d + f), peek(tree.boxes, (2 * node + 1) * d + f)
            nearest = minimum(maximum(x, low), high)
            distance = add_difference(tree.term, distance, x, nearest, peek(tree.factor, f))
        near |= bits(distance < load(limits, lane)) << lane
    return near


@inline
def descend(
    tree: KdTree, node: int, queries: np.ndarray, start: int, wanted: int, stack: np.ndarray, depth: int
) -> int:
    """Push a node's children, such that each `wanted` query meets the nearer first. Returns the depth."""
    d, axis, leftward = queries.shape[1], peek(tree.axes, node), 0
    middle = peek(tree.boxes, (4 * node + 1) * d + axis) / 2 + peek(tree.boxes, (4 * node + 2) * d + axis) / 2
    for lane in range(0, LEAF, LANES):
        leftward |= bits(load(queries, (start + lane) * d + axis * LANES) <= middle) << lane
    for child, who in ((2 * node, wanted & ~leftward), (2 * node + 1, wanted), (2 * node, wanted & leftward)):
        stack[depth, 0], stack[depth, 1] = child, who
        depth += who != 0
    return depth


@inline
def measure_leaf(
    tree: KdTree, start: int, queries: np.ndarray, i: int, limit: float, distances: np.ndarray
) -> int:
    """Write the raw distances from query i to the leaf from `start`, and return those below `limit`."""
    d, near = queries.shape[1], 0
    own = (i & -LANES) * d + (i & (LANES - 1))
    for lane in range(0, LEAF, LANES):
        distance = fill(queries, 0.0)
        for f in range(d):
            x, y = load(tree.tiles, (start + lane) * d + f * LANES), peek(queries, own + f * LANES)
            distance = add_difference(tree.term, distance, x, y, peek(tree.factor, f))
        store(distances, lane, distance)
        near |= bits(distance < limit) << lane
    return near
