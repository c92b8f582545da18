"""The cheapest labels that keep every cluster's size within limits, when each row has a few candidates.

This is a minimum-cost flow, solved by successive shortest paths (Ahuja, Magnanti and Orlin 1993) on a graph
of the clusters. The edge from one cluster to another keeps the rows that could go that way in a pairing heap.
Each cluster has a *quota* of rows within the limits, and node k, the *pool*, trades quota with them all. The
potentials are offsets: every row stays at its candidate of least cost minus offset.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from .choosing import by_label
from .jit import inline, strict_kernel
from .lanes import peek

_SWEEPS = 40
_WORK = 2**29  # at most so many edges are scanned between two chances for Ctrl-C


class _Flow(NamedTuple):
    candidates: np.ndarray  # (n, c) int32; -1 for none
    costs: np.ndarray  # (n, c)
    labels: np.ndarray
    offsets: np.ndarray  # (k + 1,)
    quotas: np.ndarray
    excess: np.ndarray  # (k + 1,) rows beyond the quota; for the pool, quota beyond the rows
    least: int
    most: int


class _Graph(NamedTuple):
    first_edges: np.ndarray  # (k,)
    edges: np.ndarray  # (edges, 3) the target, the next edge of the same cluster, and the top of the heap
    floors: np.ndarray  # (edges,) no more than the key at that top
    nodes: np.ndarray  # (nodes, 3) the row, the first child, and the next sibling
    keys: np.ndarray  # (nodes,) what the move adds to the cost
    counts: np.ndarray  # of the edges and of the nodes
    edge_to: np.ndarray  # (k, 2) for each target, a cluster that was opened and its edge there


class _Paths(NamedTuple):
    distances: np.ndarray  # (k + 1,) from the source
    ways: np.ndarray  # (k + 1, 2) the node before each, and the row that moves
    reached: np.ndarray  # the nodes whose distances are finite
    nearer: np.ndarray  # the steps from one node that are worth taking: where to, and the row that moves;
    further: np.ndarray  # and the distance that each gives


def transport(
    candidates: np.ndarray, costs: np.ndarray, offsets: np.ndarray, limits: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Labels and their offsets, from a guess at those. Sizes keep the limits if the candidates allow."""
    (n, c), k = candidates.shape, len(offsets)
    labels, offsets, quotas, excess = _ascend(candidates, costs, offsets, limits)
    flow = _Flow(candidates, costs, labels, np.append(offsets, 0.0), quotas, excess, *limits)
    room = n * (c - 1) + c * (n // 4 + 2 * k + 2)
    edges, nodes = np.empty((min(k * k, room), 3), np.int32), np.empty((room, 3), np.int32)
    first_edges, edge_to = np.empty(k, np.int32), np.empty((k, 2), np.int32)
    graph = _Graph(first_edges, edges, np.empty(len(edges)), nodes, np.empty(room), np.full(2, room), edge_to)
    source = 0
    while excess[source:].max(initial=0) > 0:
        if graph.counts[1] + c * k > room:  # the heaps are full of rows that have moved on
            _build(flow, graph, *by_label(labels, k))
        source = _drain(flow, graph, source)
    return labels, flow.offsets[:k] - flow.offsets[k]


def _ascend(
    candidates: np.ndarray, costs: np.ndarray, offsets: np.ndarray, limits: tuple[int, int]
) -> tuple[np.ndarray, ...]:
    """The labels, offsets, quotas and excess that leave the paths least to do, after some dual ascent.

    Each cluster's step grows while its offset keeps its direction, and halves when that turns.
    """
    n, k, (least, most) = len(costs), len(offsets), limits
    if least < most and offsets.all():  # every quota is at a limit, so the level settles their sum
        offsets = offsets - np.sort(offsets)[round((k - 1) * (n / k - least) / (most - least))]
    few = slice(0, n, 1 + n // 1024)
    cheapest = costs[few, :2] - offsets[candidates[few, :2]]
    margin = np.sort(np.abs(cheapest[:, -1] - cheapest[:, 0]))[len(cheapest) // 2]
    steps, moves, least_left = np.full(k, 0.5 * margin * k / n), np.zeros(k), np.inf
    for _ in range(_SWEEPS):
        labels = np.empty(n, np.int32)
        _label(candidates, costs, offsets, labels)
        sizes = np.bincount(labels, minlength=k)
        quotas = np.minimum(np.maximum(sizes, least), most)
        quotas[offsets > 0], quotas[offsets < 0] = limits
        excess = np.concatenate([sizes - quotas, [quotas.sum() - n]])
        if (left := np.abs(excess).sum()) < least_left:
            least_left, best = left, (labels, offsets, quotas, excess)
        if left <= max(k, 64) / 2:
            break
        before, moves = moves, np.sign(quotas - sizes)
        steps *= np.where(before * moves < 0, 0.5, np.where(before * moves > 0, 1.2, 1.0))
        offsets = np.minimum(
            np.maximum(offsets + steps * (least - sizes), 0), offsets + steps * (most - sizes)
        )
    return best


@strict_kernel
def _label(candidates: np.ndarray, costs: np.ndarray, offsets: np.ndarray, labels: np.ndarray) -> None:
    for i in range(len(labels)):
        least, labels[i] = np.inf, candidates[i, 0]
        for slot in range(candidates.shape[1]):
            j = candidates[i, slot]
            if j >= 0 and costs[i, slot] - offsets[j] < least:
                least, labels[i] = costs[i, slot] - offsets[j], j


@inline
def _meld(graph: _Graph, first: int, second: int) -> int:
    if first < 0 or second < 0:
        return max(first, second)
    if graph.keys[second] < graph.keys[first]:
        first, second = second, first
    graph.nodes[second, 2], graph.nodes[first, 1] = graph.nodes[first, 1], second
    return first


@inline
def _pop(graph: _Graph, top: int) -> int:
    """The heap without its top (Fredman et al. 1986): meld the children in pairs, then the pairs."""
    nodes, pairs = graph.nodes, -1
    child: Any = np.int64(nodes[top, 1])
    while child >= 0:
        other = np.int64(nodes[child, 2])
        following = nodes[other, 2] if other >= 0 else -1
        pair = _meld(graph, child, other)
        nodes[pair, 2], pairs, child = pairs, pair, following
    top = -1
    while pairs >= 0:
        following = nodes[pairs, 2]
        top, pairs = _meld(graph, top, pairs), following
    return top


@inline
def _open(graph: _Graph, cluster: int) -> None:
    edge = graph.first_edges[cluster]
    while edge >= 0:
        target = graph.edges[edge, 0]
        graph.edge_to[target, 0], graph.edge_to[target, 1] = cluster, edge
        edge = graph.edges[edge, 1]


@inline
def _admit(flow: _Flow, graph: _Graph, row: int, cluster: int) -> None:
    """Put a row in the cluster that was last opened, and on the edges to its other candidates."""
    edges, nodes, edge_to, own = graph.edges, graph.nodes, graph.edge_to, 0.0
    flow.labels[row] = cluster
    for slot in range(flow.costs.shape[1]):
        own = flow.costs[row, slot] if flow.candidates[row, slot] == cluster else own
    for slot in range(flow.costs.shape[1]):
        target = flow.candidates[row, slot]
        if target < 0 or target == cluster:
            continue
        if edge_to[target, 0] != cluster:
            edge = graph.counts[0]
            edges[edge, 0], edges[edge, 1], edges[edge, 2] = target, graph.first_edges[cluster], -1
            edge_to[target, 0], edge_to[target, 1], graph.first_edges[cluster] = cluster, edge, edge
            graph.counts[0] += 1
        node, edge = graph.counts[1], edge_to[target, 1]
        nodes[node, 0], nodes[node, 1], graph.keys[node] = row, -1, flow.costs[row, slot] - own
        edges[edge, 2] = _meld(graph, np.int64(edges[edge, 2]), node)
        graph.floors[edge] = graph.keys[edges[edge, 2]]
        graph.counts[1] += 1


@strict_kernel
def _build(flow: _Flow, graph: _Graph, rows: np.ndarray, starts: np.ndarray) -> None:
    graph.counts[0] = graph.counts[1] = 0
    for cluster in range(len(flow.quotas)):
        graph.first_edges[cluster] = graph.edge_to[cluster, 0] = -1
    for cluster in range(len(flow.quotas)):
        for at in range(starts[cluster], starts[cluster + 1]):
            _admit(flow, graph, np.int64(rows[at]), cluster)


@strict_kernel
def _drain(flow: _Flow, graph: _Graph, source: int) -> int:
    """Send excess along shortest paths, from `source` on, while room and work last. Returns where it got."""
    k, c = len(flow.quotas), flow.costs.shape[1]
    distances, ways, work = np.full(k + 1, np.inf), np.empty((k + 1, 2), np.int64), 0
    reached = np.empty(k + 2, np.int64)
    paths = _Paths(distances, ways, reached, np.empty((k + 1, 2), np.int64), np.empty(k + 1))
    while source <= k and work < _WORK and graph.counts[1] + c * k <= len(graph.keys):
        if flow.excess[source] <= 0:
            source += 1
            continue
        sink, n_reached, scanned = _search(flow, graph, source, paths)
        length, work = distances[sink], work + scanned
        for node in reached[:n_reached]:
            flow.offsets[node] -= max(length - distances[node], 0.0) if sink >= 0 else 0.0
            distances[node] = np.inf
        if sink < 0:
            source += 1
        else:
            _send(flow, graph, source, sink, ways)
    return source


@strict_kernel
def _search(flow: _Flow, graph: _Graph, source: int, paths: _Paths) -> tuple[int, int, int]:
    """Dijkstra's search for the nearest node that lacks rows, or -1; with the nodes reached, and the work."""
    queue, sink, bound, n_reached, scanned = [(0.0, source)], -1, np.inf, 1, 0
    distances, ways, reached, nearer, further = paths
    distances[source], reached[0], excess = 0.0, source, flow.excess
    while len(queue) and queue[0][0] < bound:
        distance, node = heapq.heappop(queue)
        if distance > distances[node]:
            continue
        scanned += len(flow.quotas)
        for at in range(_shortcuts(flow, graph, paths, node, bound)):
            target = nearer[at, 0]
            if further[at] < bound:
                reached[n_reached] = target
                n_reached += distances[target] == np.inf
                distances[target], ways[target, 0], ways[target, 1] = further[at], node, nearer[at, 1]
                if excess[target] < 0:
                    sink, bound = target, further[at]
                else:
                    heapq.heappush(queue, (further[at], target))
    return sink, n_reached, scanned


@inline
def _shortcuts(flow: _Flow, graph: _Graph, paths: _Paths, node: int, bound: float) -> int:
    """List the nodes that are nearer through this one than was known, and than `bound`. Returns the count."""
    k, offsets, edges, count = len(flow.quotas), flow.offsets, graph.edges, 0
    edge = np.int64(graph.first_edges[node]) if node < k else -1
    base = paths.distances[node] + offsets[node]
    while edge >= 0:
        target = np.int64(peek(edges, 3 * edge))
        limit = min(bound, peek(paths.distances, target)) - base + peek(offsets, target)
        if peek(graph.floors, edge) < limit:
            top: Any = np.int64(edges[edge, 2])
            while top >= 0 and flow.labels[graph.nodes[top, 0]] != node:
                top = _pop(graph, top)
            edges[edge, 2], graph.floors[edge] = top, graph.keys[top] if top >= 0 else np.inf
            if top >= 0:
                count += _offer(paths, count, node, target, graph.nodes[top, 0], graph.keys[top], offsets)
        edge = np.int64(peek(edges, 3 * edge + 1))
    if node < k and flow.quotas[node] < flow.most:
        count += _offer(paths, count, node, k, -1, 0.0, offsets)
    for cluster in range(k if node == k else 0):
        if flow.quotas[cluster] > flow.least:
            count += _offer(paths, count, node, cluster, -1, 0.0, offsets)
    return count


@inline
def _offer(paths: _Paths, at: int, node: int, target: int, row: int, key: float, offsets: np.ndarray) -> bool:
    """Write a step into the list, and say whether it is worth its place."""
    paths.nearer[at, 0], paths.nearer[at, 1] = target, row
    paths.further[at] = paths.distances[node] + max(key + offsets[node] - offsets[target], 0.0)
    return bool(paths.further[at] < paths.distances[target])


@inline
def _send(flow: _Flow, graph: _Graph, source: int, sink: int, ways: np.ndarray) -> None:
    """Move one row along each edge of a path; or as much quota as it takes, if no row has to move."""
    k, quotas = len(flow.quotas), flow.quotas
    amount, node = min(flow.excess[source], -flow.excess[sink]), sink
    while node != source:
        before = ways[node, 0]
        room = flow.most - quotas[before] if node == k else quotas[node] - flow.least if before == k else 1
        amount, node = min(amount, room), before
    flow.excess[source] -= amount
    flow.excess[sink] += amount
    node = sink
    while node != source:
        before = ways[node, 0]
        if node == k:
            quotas[before] += amount
        elif before == k:
            quotas[node] -= amount
        else:
            _open(graph, node)
            _admit(flow, graph, ways[node, 1], node)
        node = before
