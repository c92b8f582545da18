"""Splitting, merging and dropping clusters. Each change is logged as an event."""

import numpy as np
from array_api_compat import device

from .._rows.rows import Rows
from .._statistics.summaries import Clusters
from .._xp import Array, like, replace_rows, spans, take_rows, to_host, widen
from .records import Event


def split(rows: Rows, clusters: Clusters, chosen: np.ndarray) -> Array:
    """Replace each chosen mean by two, half a deviation to either side along its widest feature."""
    assert clusters.variances is not None
    xp, means = rows.xp, widen(clusters.means)
    k, d = means.shape
    widest = xp.argmax(clusters.variances, axis=1, keepdims=True)
    along = xp.arange(d, dtype=widest.dtype, device=device(means)) == widest
    half = np.where(np.isin(np.arange(k), chosen), np.sqrt(clusters.widest) / 2, 0)
    step = xp.where(along, like(half, means)[:, None], 0.0)
    return rows.as_centers(xp.concat([means - step, take_rows(means + step, chosen)]))


def merge(rows: Rows, clusters: Clusters, pairs: np.ndarray) -> Array:
    """Replace each pair of means, shape (pairs, 2), by their size-weighted mean in the place of the first."""
    means, (first, second) = widen(clusters.means), pairs.T
    pull = clusters.mass[second] / np.maximum(clusters.mass[first] + clusters.mass[second], 1e-300)
    homes = take_rows(means, first)
    merged = replace_rows(
        means, first, homes + like(pull, means)[:, None] * (take_rows(means, second) - homes)
    )
    kept = np.ones(len(clusters.mass), bool)
    kept[second] = False
    return rows.as_centers(take_rows(merged, kept.nonzero()[0]))


def cheapest_pairs(
    rows: Rows, means: Array, below: float, most: int, mass: np.ndarray | None = None
) -> np.ndarray:
    """Up to `most` pairs that cost less than `below`, the cheapest first, using each cluster once.

    A pair costs its distance, or given `mass` what merging it adds to the objective (Ward 1963). Two clusters
    that are each other's cheapest partner are paired, and those who lose theirs look again.
    """
    k, distances = means.shape[0], rows.engine.distances(means)
    partners, costs, taken = np.zeros(k, int), np.zeros(k), np.zeros(k, bool)
    pairs, looking = np.empty((0, 2), int), np.arange(k)
    while most > 0:
        for span in spans(0, len(looking), max(1, 2**18 // k)):
            these = looking[span]
            table = to_host(distances.run(take_rows(means, these))[0]).astype(np.float64)
            if mass is not None:
                table = table**2 * (mass * mass[these, None] / (mass + mass[these, None] + 1e-300))
            table[:, taken] = table[np.arange(len(these)), these] = np.inf
            partners[these], costs[these] = table.argmin(axis=1), table.min(axis=1)
        hopeful = np.flatnonzero(~taken & (costs < below))
        if not len(hopeful):
            break
        if most == 1:
            first = hopeful[costs[hopeful].argmin()]
            return np.sort([[first, partners[first]]])
        firsts = hopeful[(partners[partners[hopeful]] == hopeful) & (hopeful < partners[hopeful])]
        if not len(firsts):  # rounding can make a cost differ by its direction
            firsts = hopeful[[costs[hopeful].argmin()]]
        pairs = np.concatenate([pairs, np.c_[firsts, partners[firsts]]])
        taken[pairs] = True
        pairs = pairs[np.argsort(costs[pairs[:, 0]], kind="stable")[:most]]
        if len(pairs) == most:
            below = costs[pairs[-1, 0]]
        looking = np.flatnonzero(~taken & taken[partners] & (costs < below))
    return pairs


def ward_pairs(rows: Rows, clusters: Clusters, most: int) -> np.ndarray:
    """Up to `most` pairs to merge, where that raises the objective least."""
    return cheapest_pairs(rows, clusters.means, np.inf, most, clusters.mass)


def events(iteration: int, kind: str, sizes: np.ndarray, k: int) -> list[Event]:
    """One event for each of `sizes`, starting from k clusters."""
    step = 1 if kind == "split" else -1
    return [
        Event(iteration, kind, float(size), k + step * count) for count, size in enumerate(sizes, start=1)
    ]
