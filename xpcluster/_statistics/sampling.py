"""Samples of the rows. Every draw comes from one host generator and skips the absent rows."""

import numpy as np

from .._rows.rows import Rows
from .._rows.stored import Stored
from .._xp import Array, like, namespace, to_host, widen
from .closest import ClosestDistances

_SMALL_COPY = 2**22  # values; a copy of so many is always affordable


def random_indices(rows: Rows, count: int, rng: np.random.Generator) -> Array:
    """`count` different present rows, in their order."""
    return rows.present(np.sort(rng.choice(rows.n_present, count, replace=False)))


def uniform_sample(rows: Rows, size: int, rng: np.random.Generator) -> Rows:
    """At most `size` rows, each as likely as any other."""
    if rows.n_present <= size:
        return rows
    return rows.subset(random_indices(rows, size, rng)).but(fraction=size / rows.n_present)


def training_sample(rows: Rows, size: int, rng: np.random.Generator) -> Rows:
    """What a fit under ``max_samples=size`` runs on: a uniform sample, and the remote rows that it missed.

    Where the copy would take more memory than a fit may, that is all the rows, as they are.
    """
    if min(size, rows.n_present) > rows.shape[0] // 3 + _SMALL_COPY // rows.row_length:
        return rows
    if rows.n_present <= size:
        return rows if rows.remembers else _in_memory(rows)
    drawn = to_host(random_indices(rows, size, rng))
    sample = rows.subset(drawn).but(fraction=size / rows.n_present)
    remote = _remote_rows(rows, sample, size // 8, rng)
    if not len(remote):
        return sample
    del sample  # so that two are never held
    drawn = rng.choice(drawn, size - len(remote), replace=False)
    fraction = len(drawn) / (rows.n_present - len(remote))
    indices = np.sort(np.concatenate([drawn, remote]))
    # A drawn row stands for 1 / fraction rows, and a remote one for itself.
    weight = like(np.where(np.isin(indices, remote), fraction, 1.0), rows.home)
    if rows.weight is not None:
        weight = weight * rows.gather(rows.weight, indices)
    return rows.subset(indices, weight).but(fraction=fraction)


def _remote_rows(rows: Rows, sample: Rows, most: int, rng: np.random.Generator) -> np.ndarray:
    """The indices of the `most` rows that would cost most, among those far costlier than any in `sample`.

    A row's cost is its weight times its squared distance to the nearest of a few rows that span the sample.
    """
    pivots = [sample.take(random_indices(sample, min(rows.n_clusters, sample.n_present, 24), rng))]
    closest = ClosestDistances(sample, pivots[0])
    for _ in range(8):
        pivots.append(closest.add_best(closest.farthest()[0]))

    def weighted(closest: ClosestDistances) -> Array:
        return closest.values if closest.rows.weight is None else closest.values * closest.rows.weight

    usual = float(to_host(sample.xp.max(weighted(closest))))
    costs = weighted(ClosestDistances(rows, rows.xp.concat(pivots)))
    xp = namespace(costs)
    beyond = rows.but(weight=rows.keep(xp.astype(costs > 2 * usual, xp.int8)))
    if not beyond.n_present:
        return np.empty(0, int)
    indices = to_host(beyond.present(np.arange(beyond.n_present)))
    return indices[np.argsort(-to_host(rows.gather(costs, indices)), kind="stable")[:most]]


def coreset(rows: Rows, size: int, rng: np.random.Generator) -> Rows:
    """About `size` weighted rows in memory that stand for all of them; or all, if that would save little.

    Half of the draws follow weight, and half follow weight times the squared distance to a few random
    rows, so a small group far from the rest is kept. Each row then weighs its weight over its chance.
    """
    if rows.n_present <= 2 * size:
        at_hand = rows.remembers and not isinstance(rows.values, Stored)
        return rows if at_hand else _in_memory(rows)
    pivots = rows.take(random_indices(rows, min(rows.n_clusters, 32), rng))
    gaps = widen(ClosestDistances(rows, pivots).values)
    xp = namespace(gaps)
    if rows.weight is not None:
        gaps *= rows.weight

    # A few wild rows would take every draw, so the gaps are capped until none holds more than a small share.
    # That cannot end if few rows have any gap, which the count of rounds allows for.
    for rounds_left in reversed(range(9)):
        total, largest = to_host(xp.stack([xp.sum(gaps), xp.max(gaps)])).tolist()
        if largest <= 64 * total / size or not rounds_left:
            break
        gaps = xp.where(gaps < 2 * total / size, gaps, 2 * total / size)
    chances = gaps
    chances /= total or 1.0
    chances += (1.0 if rows.weight is None else rows.weight) / rows.mass

    strata = (np.arange(size) + 1 - rng.random(size)) / size
    indices, draws = np.unique(to_host(rows.pick(chances, None, like(strata, rows.home))), return_counts=True)
    expected_draws = rows.gather(chances, indices) * (size / (2 if total else 1))
    weight = like(draws.astype(float), rows.home) / expected_draws
    return rows.subset(indices, weight if rows.weight is None else weight * rows.gather(rows.weight, indices))


def _in_memory(rows: Rows) -> Rows:
    return rows.subset(rows.present(np.arange(rows.n_present)))
