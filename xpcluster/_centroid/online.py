"""Centres that follow a stream of batches. Each is the weighted mean of all the rows it has been given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._pairwise.duplicates import roots_of
from .._rows.batches import BatchPasses
from .._rows.rows import Rows
from .._statistics.summaries import Clusters, assign
from .._xp import Array, like, row_sums, segment_sums, take_rows, to_host, widen
from .minibatch import best_start
from .probing import Filing


class Past(NamedTuple):
    """What earlier batches have left."""

    means: Array  # (k, d) in the widest float, so that the small steps of a long stream are not lost
    mass: np.ndarray  # (k,)


def absorb(rows: Rows, past: Past, usual: float, step: Callable[[Array], Clusters]) -> Past:
    """Take in one more batch. `usual` is the mean squared distance to the centres in the last one.

    A stream may bring groups that earlier batches lacked. If this one fits badly, it is clustered on its own,
    and the old and new clusters are merged by Ward's criterion until k are left.
    """
    clusters = step(rows.as_centers(past.means))
    if _is_novel(rows, past, clusters, usual):
        past, centers = _regroup(rows, past)
        clusters = step(centers)
    mass = past.mass + clusters.mass
    share = like(clusters.mass / np.maximum(mass, 1e-300), past.means)[:, None]
    means = past.means + share * (widen(clusters.means) - past.means)
    return Past(widen(rows.as_centers(means)) if rows.space.spherical else means, mass)


def _is_novel(rows: Rows, past: Past, clusters: Clusters, usual: float) -> bool:
    """Whether some cluster's new rows, beyond chance, would gain more from a centre than a merge costs."""
    displaced = _ward(past.mass, clusters.mass, clusters.shift)
    scattered = clusters.scatter - 2 * usual * clusters.mass
    gain = np.maximum(displaced, scattered).max()
    if len(past.mass) == 1 or gain <= 16 * usual * rows.mass / rows.n_present:
        return False
    filing = Filing(BatchPasses(rows), np.random.default_rng(0))
    return bool(gain > _merge_costs(filing, past)[1].min())


def _regroup(rows: Rows, past: Past) -> tuple[Past, Array]:
    """The past, with some of its clusters merged; and centres for it and the batch together."""
    xp, k, rng = rows.xp, len(past.mass), np.random.default_rng(0)
    new = assign(rows.but(), best_start(rows, min(k, rows.n_present), rng))
    filled = np.flatnonzero(new.mass)
    pool = Past(
        xp.concat([past.means, widen(take_rows(new.means, filled))]),
        np.concatenate([past.mass, new.mass[filled]]),
    )
    filing, owners = Filing(BatchPasses(rows), rng), np.arange(len(pool.mass))
    while (surplus := len(pool.mass) - k) > 0:
        neighbors, costs = _merge_costs(filing, pool)
        targets = np.arange(len(costs))
        costs[(neighbors[neighbors] == targets) & (targets < neighbors)] = np.inf  # a pair counts once
        cheapest = np.argsort(costs, kind="stable")[: min((surplus + 1) // 2, len(costs) // 4 + 1)]
        # A cluster that is joined stays, so no chain is merged at once.
        joined = np.full(len(costs), len(costs))
        joined[neighbors[cheapest[::-1]]] = np.arange(len(cheapest))[::-1]
        cheapest = cheapest[joined[cheapest] > np.arange(len(cheapest))]
        targets[cheapest] = neighbors[cheapest]
        labels = np.unique(roots_of(targets), return_inverse=True)[1]
        pool, owners = _merged(pool, labels, int(labels.max()) + 1), labels[owners]

    # A cluster keeps the number of its heaviest old part. The new ones take the numbers that this frees.
    by_mass = np.argsort(-past.mass, kind="stable")
    inherited, firsts = np.unique(owners[by_mass], return_index=True)
    numbers = np.full(k, -1)
    numbers[inherited] = by_mass[firsts]
    numbers[numbers < 0] = np.setdiff1d(np.arange(k), numbers)
    centers = take_rows(pool.means, np.argsort(numbers))
    past = _merged(past, numbers[owners[:k]], k)
    means = xp.where(like(past.mass > 0, centers)[:, None], past.means, centers)
    return Past(means, past.mass), rows.as_centers(centers)


def _merge_costs(filing: Filing, pool: Past) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's nearest neighbour, and what merging the two would add to the sum of squares."""
    centers, every = filing.passes.rows.as_centers(pool.means), np.arange(len(pool.mass))
    filing.update(centers)
    neighbors = filing.neighbors(centers, every)
    neighbors = np.where(neighbors == every, (every + 1) % len(every), neighbors)
    squared = to_host(row_sums((pool.means - take_rows(pool.means, neighbors)) ** 2))
    return neighbors, _ward(pool.mass, pool.mass[neighbors], squared)


def _merged(pool: Past, labels: np.ndarray, count: int) -> Past:
    """One cluster for each label. Summing about one of its parts leaves a cluster of one part as it is."""
    mass, parts = np.bincount(labels, pool.mass, count), np.zeros(count, int)
    parts[labels] = np.arange(len(labels))
    origins = take_rows(pool.means, parts)
    shares = like(pool.mass / np.maximum(mass[labels], 1e-300), origins)[:, None]
    offsets = shares * (pool.means - take_rows(origins, labels))
    return Past(origins + segment_sums(offsets, like(labels, origins), count), mass)


def _ward(first: np.ndarray, second: np.ndarray, squared_distance: np.ndarray) -> np.ndarray:
    """What joining groups of these weights adds to the sum of squares (Ward 1963)."""
    return first * second / np.maximum(first + second, 1e-300) * squared_distance
