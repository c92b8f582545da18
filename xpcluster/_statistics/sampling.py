"""Samples of the rows. Every draw comes from one host generator and skips the absent rows."""

import numpy as np

from .._rows.rows import Rows
from .._rows.stored import Stored
from .._rows.threads import serial_blas
from .._xp import Array, like, namespace, spans, take_rows, to_host, widen
from .closest import ClosestDistances


def random_indices(rows: Rows, count: int, rng: np.random.Generator) -> Array:
    """`count` different present rows, in their order."""
    return rows.present(np.sort(rng.choice(rows.n_present, count, replace=False)))


def uniform_sample(rows: Rows, size: int, rng: np.random.Generator) -> Rows:
    """At most `size` rows, each as likely as any other."""
    if rows.n_present <= size:
        return rows
    return rows.subset(random_indices(rows, size, rng)).but(fraction=size / rows.n_present)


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


def random_blend(rows: Rows, k: int, rng: np.random.Generator, m: float = 2.0) -> Array:
    """The fuzzy centres of a random membership matrix, for a sample of the rows where they are many."""
    rows = _in_memory(uniform_sample(rows, max(2**14, 8 * k), rng))
    xp, (n, d) = rows.xp, rows.shape
    origin = widen(rows.take(np.zeros(1, int)))
    offsets = mass = 0.0
    with serial_blas():
        for span in spans(0, n, max(1, 2**20 // (k + d))):
            chunk = np.arange(span.start, span.stop)
            draws = 1 - rng.random((len(chunk), k))
            # The factor k / 2 cancels in the mean, and keeps a high power from underflow.
            shares = like((draws * (k / 2 / draws.sum(axis=1, keepdims=True))) ** m, origin)
            if rows.weight is not None:
                shares = shares * take_rows(rows.weight, chunk)[:, None]
            offsets = offsets + shares.T @ (widen(rows.take(chunk)) - origin)
            mass = mass + xp.sum(shares, axis=0)[:, None]
    return rows.as_centers(origin + offsets / mass)
