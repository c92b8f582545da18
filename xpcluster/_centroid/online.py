"""Centres that follow a stream of batches. Each is the weighted mean of all the rows it has been given."""

from collections.abc import Callable

import numpy as np

from .._rows.rows import Rows
from .._statistics.summaries import Clusters, between
from .._xp import Array, like, take_rows, to_host, widen


def absorb(
    rows: Rows, centers: Array, weights: np.ndarray, step: Callable[[Rows, Array], Clusters]
) -> tuple[Array, np.ndarray]:
    """The centres after one more batch, and the weight that each then stands for.

    A stream may bring a group that earlier batches lacked. So where it costs less to join two old clusters
    than to join a cluster with its new rows, those rows get the centre that this sets free.
    """
    clusters = step(rows, centers)
    for _ in range(centers.shape[0] - 1):
        if (moved := _make_room(rows, clusters, weights)) is None:
            break
        centers, weights = moved
        clusters = step(rows, centers)
    weights = weights + clusters.mass
    old = widen(centers)
    share = like(clusters.mass / np.maximum(weights, 1e-300), old)[:, None]
    return rows.as_centers(old + share * (clusters.means - old)), weights


def _make_room(rows: Rows, clusters: Clusters, weights: np.ndarray) -> tuple[Array, np.ndarray] | None:
    centers, totals = clusters.centers, weights + clusters.mass
    strains = _join_cost(weights, clusters.mass, clusters.shift)
    worst = int(strains.argmax())
    # By chance alone, a strain is about the squared distance of one row from its mean.
    filled = clusters.mass > 0
    spreads = np.sort(clusters.scatter[filled] / clusters.mass[filled] - clusters.shift[filled])
    if strains[worst] <= 16 * max(spreads[len(spreads) // 2], 0) * rows.mass / rows.n_present:
        return None
    # No join is cheaper than this bound, which often spares the table of all pairs.
    if strains[worst] <= np.min(totals * to_host(rows.engine.spacing(centers))) / 2:
        return None
    costs = _join_cost(totals[:, None], totals, between(rows, centers) ** 2)
    np.fill_diagonal(costs, np.inf)
    costs[worst] = costs[:, worst] = np.inf
    kept, freed = sorted(divmod(int(np.argmin(costs)), len(costs)), key=lambda j: -weights[j])
    if strains[worst] <= costs[kept, freed]:
        return None
    share = float(weights[freed] / (weights[kept] + weights[freed] or 1))
    joined = centers[kept : kept + 1, :] * (1 - share) + centers[freed : freed + 1, :] * share
    choices = rows.xp.concat([centers, rows.as_centers(joined), clusters.means[worst : worst + 1, :]])
    order, weights = np.arange(len(weights)), weights.copy()
    order[[kept, freed]] = len(order), len(order) + 1
    weights[[kept, freed]] = weights[kept] + weights[freed], 0
    return take_rows(choices, order), weights


def _join_cost(first: np.ndarray, second: np.ndarray, squared_distance: np.ndarray) -> np.ndarray:
    """What joining groups of these weights adds to the sum of squares (Ward 1963)."""
    return first * second / np.maximum(first + second, 1e-300) * squared_distance
