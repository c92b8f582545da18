"""Splitting, merging and dropping clusters. Each change is logged as an event."""

import numpy as np
from array_api_compat import device

from .._rows.rows import Rows
from .._statistics.summaries import Clusters, between
from .._xp import Array, like, take_rows, widen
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
    partner, pull = np.arange(len(clusters.mass)), np.zeros(len(clusters.mass))
    partner[first] = second
    pull[first] = clusters.mass[second] / np.maximum(clusters.mass[first] + clusters.mass[second], 1e-300)
    merged = means + like(pull, means)[:, None] * (take_rows(means, partner) - means)
    return rows.as_centers(take_rows(merged, np.delete(np.arange(len(pull)), second)))


def cheapest_pairs(costs: np.ndarray, below: float, most: int) -> np.ndarray:
    """Up to `most` pairs that cost less than `below`, the cheapest first, using each cluster once."""
    costs = np.where(np.tri(len(costs), dtype=bool), np.inf, costs)
    pairs: list[tuple[int, int]] = []
    while len(pairs) < most and costs.min() < below:
        pairs.append(divmod(int(costs.argmin()), len(costs)))
        costs[pairs[-1], :] = costs[:, pairs[-1]] = np.inf
    return np.array(pairs, int).reshape(-1, 2)


def ward_pairs(rows: Rows, clusters: Clusters, most: int) -> np.ndarray:
    """Up to `most` pairs to merge, where that raises the objective least (Ward's cost)."""
    mass = clusters.mass
    costs = between(rows, clusters.means) ** 2 * (mass * mass[:, None] / (mass + mass[:, None] + 1e-300))
    return cheapest_pairs(costs, np.inf, most)


def events(iteration: int, kind: str, sizes: np.ndarray, k: int) -> list[Event]:
    """One event for each of `sizes`, starting from k clusters."""
    step = 1 if kind == "split" else -1
    return [
        Event(iteration, kind, float(size), k + step * count) for count, size in enumerate(sizes, start=1)
    ]
