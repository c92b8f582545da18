"""Scores of how well a partition fits the rows."""

import math
from typing import Any

import numpy as np

from .._kernels.array_api.distances import Distances
from .._kernels.contract import Mapper
from .._rows.rows import Rows
from .._xp import FEW_DIFFERENCES, Array, like, namespace, squared_differences, take_rows, to_host, widen
from .groups import Groups, Members, row_mean
from .mean_distances import mean_distances


def calinski_harabasz(groups: Groups, n: float) -> float:
    """The scatter between groups over that within them, each by its degrees of freedom."""
    xp, k = namespace(groups.means), np.count_nonzero(groups.mass)
    mass = like(groups.mass, groups.means)[:, None]
    means = groups.means - groups.means[int(groups.mass.argmax()), :]
    offsets = means - xp.sum(mass * means, axis=0) / float(groups.mass.sum())
    between, within = float(to_host(xp.sum(mass * offsets * offsets))), float(groups.scatter.sum())
    return between / within * (n - int(k)) / (int(k) - 1) if within > 0 else math.inf


def davies_bouldin(groups: Groups) -> float:
    """The mean over groups of the worst ratio of two groups' summed spreads to the distance between them."""
    filled = np.flatnonzero(groups.mass)
    means, k = take_rows(groups.means, filled), len(filled)
    xp, spread = namespace(means), like(groups.spread[filled], means)
    metric = Distances(means) if k * k * means.shape[1] > FEW_DIFFERENCES else None
    step, worst = max(1, 2**20 // k), []
    for start in range(0, k, step):
        span = slice(start, min(start + step, k))
        apart = xp.sqrt(metric.table(means[span, :])[0] if metric else squared_differences(means, means))
        worst.append(xp.max((spread[:, None] + spread[span]) / xp.where(apart > 0, apart, xp.inf), axis=0))
    return float(to_host(xp.mean(xp.concat(worst))))


def silhouettes(rows: Rows, listed: Members, metric: Any, **options: Any) -> Array:
    """``(b - a) / max(a, b)`` for each listed row, and 0 for a row alone in its group.

    a is the row's mean distance to the rest of its group, and b that to the nearest other group.
    """
    xp, (a, b) = rows.xp, mean_distances(rows, listed, metric, options)
    larger = xp.maximum(a, b)
    return xp.where(larger > 0, (b - a) / xp.where(larger > 0, larger, 1.0), 0.0)


def listed_mean(values: Array, listed: Members, *weights: Array | None) -> float:
    """The mean over all rows, from one value for each listed row. Each of the `weights` has all rows."""
    xp = namespace(values)
    weight = xp.take(like(listed.stands_for, values), listed.codes())
    for factor in weights:
        if factor is not None:
            weight = weight * widen(take_rows(factor, listed.indices))
    summed, whole = to_host(xp.stack([xp.sum(weight * values), xp.sum(weight)])).tolist()
    return summed / whole if whole > 0 else 0.0


def partition_coefficient(rows: Rows, memberships: Mapper) -> float:
    """The mean over the rows of sum u^2."""
    return row_mean(rows, memberships, lambda u: u * u)


def partition_entropy(rows: Rows, memberships: Mapper) -> float:
    """The mean over the rows of -sum u ln u."""
    xp = rows.xp
    return 0.0 - row_mean(rows, memberships, lambda u: u * xp.log(xp.where(u > 0, u, 1.0)))


def xie_beni(rows: Rows, mean_objective: float, centers: Array) -> float:
    """The objective a row, over the least squared distance between centres."""
    nearest = float(to_host(rows.xp.min(rows.engine.spacing(centers))))
    return mean_objective / nearest if nearest > 0 else math.inf
