"""Starts from a membership matrix: the fuzzy centres that it implies."""

from collections.abc import Callable

import numpy as np

from .._kernels.csr import Csr
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._statistics.sampling import uniform_sample
from .._xp import Array, like, spans, to_host, widen


def given_blend(rows: Rows, memberships: np.ndarray, m: float) -> Array:
    """The centres of a matrix that has a line for each row. Absent rows' lines are not read."""
    return _blend(rows, memberships.shape[1], lambda indices: memberships[indices].astype(np.float64) ** m)


def random_blend(rows: Rows, k: int, rng: np.random.Generator, m: float = 2.0) -> Array:
    """The centres of a random matrix, for a sample of the rows where they are many."""

    def shares(indices: np.ndarray) -> np.ndarray:
        draws = 1 - rng.random((len(indices), k))
        # The factor k / 2 cancels in the mean, and keeps a high power from underflow.
        return (draws * (k / 2 / draws.sum(axis=1, keepdims=True))) ** m

    return _blend(uniform_sample(rows, max(2**14, 8 * k), rng), k, shares)


def _blend(rows: Rows, k: int, shares_of: Callable[[np.ndarray], np.ndarray]) -> Array:
    """The means of the present rows under these shares, each coordinate over the rows that have it."""
    xp, present = rows.xp, to_host(rows.present(np.arange(rows.n_present)))
    origin = widen(rows.take(present[:1]))
    offsets = mass = 0.0
    with serial_blas():
        for span in spans(0, len(present), max(1, 2**20 // (k + rows.shape[1]))):
            shares, raw = like(shares_of(present[span]), origin), rows.raw(present[span])
            if rows.weight is not None:
                shares = shares * rows.gather(rows.weight, present[span])[:, None]
            x = widen(rows.transform(raw.dense() if isinstance(raw, Csr) else raw)) - origin
            offsets = offsets + shares.T @ xp.where(xp.isfinite(x), x, 0.0)
            mass = mass + shares.T @ widen(xp.isfinite(x))
    return rows.as_centers(origin + offsets / xp.where(mass > 0, mass, 1.0))
