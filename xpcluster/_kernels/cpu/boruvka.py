"""Single linkage, as a minimum spanning tree, by Boruvka's method in a k-d tree."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..merge_orders import by_distance
from ..pair_contract import Executor, Merges
from .jit import inline, kernel
from .kd_tree import LEAF, STACK, KdTree, descend, measure_leaf, within_reach
from .lanes import bits, fill, least, load, lowest_bit, minimum, store, where
from .strips import LANES


class _Forest(NamedTuple):
    """Groups of points that are joined already. Points go by their places in the k-d tree."""

    groups: np.ndarray  # (n + LEAF,) numbered from 0
    node_groups: np.ndarray  # (nodes,) the group of all a node's points, or -1
    partners: np.ndarray  # (n,) the nearest point of another group, if it is not of the same by now
    distances: np.ndarray  # (n,) to that; or else a lower bound


def spanning_tree(tree: KdTree, executor: Executor) -> Merges:
    """Each round, every group takes its shortest edge to another (March, Ram and Gray 2010)."""
    n = len(tree.order)
    forest = _Forest(np.arange(n + LEAF), np.full(len(tree.boxes), -1), np.arange(n), np.zeros(n))
    edges = Merges(np.empty(n - 1, np.int64), np.empty(n - 1, np.int64), np.empty(n - 1))
    bounds = np.full(n, np.inf)
    while (count := len(bounds)) > 1:
        executor.run(partial(_search, tree, forest, bounds), n, 1000.0 * tree.boxes.shape[2], LEAF)
        bounds = _join(forest, count, edges)
        executor.advance(count - len(bounds))
    edges = edges._replace(first=tree.order[edges.first], second=tree.order[edges.second])
    return by_distance(edges, stable=False)


@inline
def _outside(groups: np.ndarray, start: int, group: int) -> int:
    """Those of the `LEAF` points from `start` that are not of the group."""
    found = 0
    for lane in range(0, LEAF, LANES):
        found |= bits(load(groups, start + lane) != group) << lane
    return found


@inline
def _least_outside(values: np.ndarray, groups: np.ndarray, start: int, group: int) -> tuple[int, float]:
    """Which of those has the least of their `values`, and that value."""
    lowest, found = fill(values, np.inf), 0
    for lane in range(0, LEAF, LANES):
        lowest = where(load(groups, start + lane) != group, minimum(lowest, load(values, lane)), lowest)
    value = least(lowest)
    for lane in range(0, LEAF, LANES):
        found |= bits(load(values, lane) <= value) << lane
    return lowest_bit(found & _outside(groups, start, group)), value


@kernel
def _search(tree: KdTree, forest: _Forest, bounds: np.ndarray, first: int, last: int) -> None:
    """Find partners for those points that may have an edge shorter than their group's bound."""
    groups, node_groups, partners, distances = forest
    # Bounds fall as edges are found. Sharing that between threads would make ties depend on timing.
    private = len(bounds) <= 4 * (last - first)
    bounds = bounds.copy() if private else bounds
    stack, limits, measured = np.empty((STACK, 2), np.int64), np.zeros(LEAF), np.empty(LEAF)
    for start in range(first, last, LEAF):
        asking = 0
        for i in range(start, min(start + LEAF, last)):
            limits[i - start] = bounds[groups[i]]
            asking |= ((groups[partners[i]] == groups[i]) & (distances[i] < bounds[groups[i]])) << (i - start)
        stack[0, 0], stack[0, 1] = 1, asking
        depth = 1
        while depth:
            depth -= 1
            node = stack[depth, 0]
            wanted = stack[depth, 1] & _outside(groups, start, node_groups[node])
            if wanted:
                wanted &= within_reach(tree, node, tree.tiles, start, limits)
            if wanted and node < len(tree.axes):
                depth = descend(tree, node, tree.tiles, start, wanted, stack, depth)
                continue
            leaf = (node - len(tree.axes)) * LEAF
            while wanted:
                i = start + lowest_bit(wanted)
                wanted &= wanted - 1
                near = measure_leaf(tree, leaf, tree.tiles, i, limits[i - start], measured)
                if near & _outside(groups, leaf, groups[i]):
                    best, shortest = _least_outside(measured, groups, leaf, groups[i])
                    partners[i], distances[i] = leaf + best, shortest
                    for lane in range(0, LEAF, LANES):  # only the group's shortest edge counts
                        old = load(limits, lane)
                        store(
                            limits,
                            lane,
                            where(load(groups, start + lane) != groups[i], old, minimum(old, shortest)),
                        )
        while asking:
            i = start + lowest_bit(asking)
            asking &= asking - 1
            if distances[i] != limits[i - start]:
                partners[i], distances[i] = i, limits[i - start]
            if private:
                bounds[groups[i]] = limits[i - start]


@inline
def _root(parents: np.ndarray, group: int) -> int:
    while parents[group] != group:
        parents[group] = group = parents[parents[group]]
    return group


@kernel
def _join(forest: _Forest, count: int, edges: Merges) -> np.ndarray:
    """Join each of the `count` groups along its shortest edge. Returns the new groups' shortest known."""
    groups, node_groups, partners, distances = forest
    n = len(partners)
    ends, shortest, parents = np.empty(count, np.int64), np.empty(count), np.empty(count, np.int64)
    for group in range(count):
        shortest[group], parents[group] = np.inf, group
    for i in range(n):
        if (groups[partners[i]] != groups[i]) & (distances[i] < shortest[groups[i]]):
            ends[groups[i]], shortest[groups[i]] = i, distances[i]
    made = n - count
    for group in range(count):
        i = ends[group]
        a, b = _root(parents, group), _root(parents, groups[partners[i]])
        if a != b:  # equal edges can close a cycle
            parents[max(a, b)] = min(a, b)
            edges.first[made], edges.second[made], edges.distances[made] = i, partners[i], distances[i]
            made += 1

    left = 0
    for group in range(count):  # parents come first, and have their new numbers by now
        if parents[group] == group:
            parents[group], shortest[left] = left, np.inf
            left += 1
        else:
            parents[group] = parents[parents[group]]
    for i in range(n):
        groups[i] = parents[groups[i]]
    first_leaf = len(node_groups) // 2
    for i in range(n):
        shortest[groups[i]] = min(
            shortest[groups[i]], distances[i] if groups[partners[i]] != groups[i] else np.inf
        )
    for start in range(0, n, LEAF):
        node_groups[first_leaf + start // LEAF] = (
            -1 if _outside(groups, start, groups[start]) else groups[start]
        )
    for node in range(first_leaf - 1, 0, -1):
        node_groups[node] = (
            node_groups[2 * node] if node_groups[2 * node] == node_groups[2 * node + 1] else -1
        )
    return shortest[:left]
