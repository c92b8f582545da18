"""Samples of the rows. Every draw comes from one host generator and skips the absent rows."""

from dataclasses import replace

import numpy as np

from .._xp import Array, like, take_rows, to_host, widen
from .gaps import Gaps
from .rows import Rows
from .threads import serial_blas


def random_indices(rows: Rows, count: int, rng: np.random.Generator) -> Array:
    """`count` different present rows, in their order."""
    return rows.present(np.sort(rng.choice(rows.n_present, count, replace=False)))


def uniform_sample(rows: Rows, size: int, rng: np.random.Generator) -> Rows:
    """At most `size` rows, each as likely as any other."""
    if rows.n_present <= size:
        return rows
    return replace(rows.subset(random_indices(rows, size, rng)), fraction=size / rows.n_present)


def miniature(rows: Rows, size: int, rng: np.random.Generator) -> Rows:
    """About `size` weighted rows that stand for all of them; or `rows`, if that would save little.

    Half of the draws follow weight, and half follow weight times the squared distance to a few random
    rows, so a small group far from the rest is kept. Each row then weighs its weight over its chance.
    """
    if rows.n_present <= 2 * size:
        return rows
    xp = rows.xp
    pivots = rows.take(random_indices(rows, min(rows.n_clusters, 32), rng))
    gaps = widen(Gaps(rows, pivots).values)
    weight = xp.ones_like(gaps) if rows.weight is None else rows.weight
    gaps *= weight

    # A few wild rows would take every draw, so the gaps are capped until none holds more than a small share.
    # That cannot end if few rows have any gap, which the count of rounds allows for.
    for _ in range(8):
        total, largest = to_host(xp.stack([xp.sum(gaps), xp.max(gaps)])).tolist()
        if largest <= 64 * total / size:
            break
        gaps = xp.where(gaps < 2 * total / size, gaps, 2 * total / size)
    chances = weight / xp.sum(weight)
    if total > 0:
        chances += gaps / xp.sum(gaps)

    strata = (np.arange(size) + 1 - rng.random(size)) / size
    picks = to_host(rows.engine.pick(chances, None, like(strata, chances)))
    indices, draws = np.unique(picks, return_counts=True)
    expected_draws = take_rows(chances, indices) * (size / xp.sum(chances))
    return rows.subset(
        indices, take_rows(weight, indices) * like(draws.astype(float), chances) / expected_draws
    )


def random_blend(rows: Rows, k: int, rng: np.random.Generator, m: float = 2.0) -> Array:
    """The fuzzy centres of a random membership matrix, which is drawn and used a few rows at a time."""
    xp, (n, d) = rows.xp, rows.shape
    indices = to_host(rows.present(np.arange(rows.n_present))) if rows.n_present < n else None
    origin = widen(rows.take(rows.present(np.zeros(1, int))))
    step = max(1, 2**20 // (k + d))
    offsets = mass = 0.0
    with serial_blas():
        for start in range(0, rows.n_present, step):
            stop = min(start + step, rows.n_present)
            chunk = np.arange(start, stop) if indices is None else indices[start:stop]
            draws = 1 - rng.random((stop - start, k))
            # The factor k / 2 cancels in the mean, and keeps a high power from underflow.
            shares = like((draws * (k / 2 / draws.sum(axis=1, keepdims=True))) ** m, origin)
            if rows.weight is not None:
                shares = shares * take_rows(rows.weight, chunk)[:, None]
            offsets = offsets + shares.T @ (widen(rows.take(chunk)) - origin)
            mass = mass + xp.sum(shares, axis=0)[:, None]
    return rows.as_centers(origin + offsets / mass)
