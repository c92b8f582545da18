"""Starting centres. Each start takes the rows, k and a generator, and returns centres of shape (k, d)."""

import math

import numpy as np

from .._rows.rows import Rows
from .._statistics.closest import ClosestDistances, draw_by_weight, quantiles
from .._statistics.sampling import coreset, random_indices
from .._statistics.summaries import assign, extent
from .._xp import Array, like, take_rows, to_host, widen
from .lloyd import lloyd
from .records import Stopping


def random_rows(rows: Rows, k: int, rng: np.random.Generator) -> Array:
    """k rows at random. One that repeats another's values is drawn again, from the rows that differ."""
    centers = rows.take(random_indices(rows, k, rng))
    first_equal = to_host(rows.engine.nearest(centers).run(centers)[0])
    distinct = np.flatnonzero(first_equal == np.arange(k))
    return _grow(rows, take_rows(centers, distinct), k - len(distinct), rng, trials=1)


def uniform(rows: Rows, k: int, rng: np.random.Generator) -> Array:
    """k points drawn uniformly between each feature's least and greatest value."""
    low, high = map(widen, extent(rows))
    return rows.as_centers(low + like(rng.random((k, rows.shape[1])), low) * (high - low))


def maximin(rows: Rows, k: int, rng: np.random.Generator) -> Array:
    """A random row, then always the row farthest from the centres so far."""
    centers = [draw_by_weight(rows, rng)]
    gaps = ClosestDistances(rows, centers[0])
    while len(centers) < k:
        centers.append(gaps.add_best(gaps.farthest()[0]))
    return rows.xp.concat(centers)


def kmeans_plus_plus(rows: Rows, k: int, rng: np.random.Generator) -> Array:
    """Greedy k-means++, on a coreset of the rows where they are many."""
    return greedy_seeds(coreset(rows, seeding_size(rows, k), rng), k, rng)


def greedy_seeds(rows: Rows, k: int, rng: np.random.Generator) -> Array:
    return _grow(rows, draw_by_weight(rows, rng), k - 1, rng, trials=2 + int(math.log(k)))


def kmeans_parallel(rows: Rows, k: int, rng: np.random.Generator) -> Array:
    """k-means||: a few rounds draw many candidates at once; weighted by population, they are reclustered."""
    candidates = [draw_by_weight(rows, rng)]
    gaps = ClosestDistances(rows, candidates[0])
    for round_ in range(5):
        candidates.append(gaps.draw(quantiles(rows, rng, 2 * k)))
        if round_ < 4:
            gaps.add_all(candidates[-1])
    pool = rows.xp.concat(candidates)
    pool = rows.of_points(pool, assign(rows, pool).mass)
    return lloyd(pool, kmeans_plus_plus(pool, k, rng), Stopping(30, 1e-4)).clusters.centers


def _grow(rows: Rows, centers: Array, count: int, rng: np.random.Generator, trials: int) -> Array:
    """`centers` and `count` more, each the best of `trials` rows drawn by squared distance to the rest."""
    if count == 0:
        return centers
    gaps, draws = ClosestDistances(rows, centers), quantiles(rows, rng, count, trials)
    return rows.xp.concat([centers, *(gaps.add_best(gaps.draw(draws[step, :])) for step in range(count))])


def seeding_size(rows: Rows, k: int) -> int:
    """Rows enough to seed k centres on; more where that is still cheap beside a pass over all."""
    return max(4096, 12 * k, min(rows.n_present // 32, 256 * k))
