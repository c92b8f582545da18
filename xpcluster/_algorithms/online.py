"""Centres that follow a stream of batches. Each is the weighted mean of all the rows it has been given."""

from collections.abc import Callable

import numpy as np

from .._rows.gaps import Gaps, quantiles
from .._rows.rows import Rows
from .._rows.sampling import miniature
from .._rows.statistics import Clusters, between
from .._xp import Array, like, namespace, take_rows, to_host, widen

Step = Callable[[Rows, Array], Clusters]


def absorb(
    rows: Rows, centers: Array, weights: np.ndarray, step: Step, rng: np.random.Generator
) -> tuple[Array, np.ndarray]:
    """The centres after one more batch, and the weight that each then stands for.

    A stream may bring a group that earlier batches lacked. So while a new centre would save more on this
    batch than joining two old clusters would cost on all earlier ones, two are joined and one is set free.
    """
    clusters = step(rows, centers)
    for _ in range(centers.shape[0] - 1):
        if (moved := _make_room(rows, clusters, weights, rng)) is None:
            break
        centers, weights = moved
        clusters = step(rows, centers)
    weights = weights + clusters.mass
    old = widen(centers)
    share = like(clusters.mass / np.where(weights > 0, weights, 1), old)[:, None]
    return rows.as_centers(old + share * (widen(clusters.means) - old)), weights


def _make_room(
    rows: Rows, clusters: Clusters, weights: np.ndarray, rng: np.random.Generator
) -> tuple[Array, np.ndarray] | None:
    centers, xp, totals = clusters.centers, rows.xp, weights + clusters.mass
    # A new centre saves little more than the scatter of one cluster, and a join costs no less than this.
    if 2 * clusters.scatter.max() <= np.min(totals * to_host(rows.engine.spacing(centers))) / 2:
        return None
    pooled = totals[:, None] + totals
    costs = between(rows, centers) ** 2 * totals[:, None] * totals / np.where(pooled > 0, pooled, 1)  # Ward's
    np.fill_diagonal(costs, np.inf)
    kept, freed = sorted(np.unravel_index(np.argmin(costs), costs.shape), key=lambda j: -weights[j])
    row, saving = _best_new_center(miniature(rows, 4096, rng), centers, rng)
    if saving <= costs[kept, freed]:
        return None
    share = float(weights[freed] / (weights[kept] + weights[freed] or 1))
    joined = centers[kept : kept + 1, :] * (1 - share) + centers[freed : freed + 1, :] * share
    order, weights = np.arange(len(weights)), weights.copy()
    order[[kept, freed]] = len(order), len(order) + 1
    weights[[kept, freed]] = weights[kept] + weights[freed], 0
    return take_rows(xp.concat([centers, rows.as_centers(joined), row]), order), weights


def _best_new_center(rows: Rows, centers: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """A row that would lower the hard objective by much, and by how much."""
    gaps = Gaps(rows, centers)
    before = gaps.values
    row = gaps.add_best(gaps.draw(quantiles(rows, rng, 8)))
    saved = widen(before - gaps.values)
    return row, float(to_host(namespace(saved).sum(saved if rows.weight is None else saved * rows.weight)))
