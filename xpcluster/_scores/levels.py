"""The distinct values of each feature, which tell whole numbers and categories from measurements."""

from typing import NamedTuple

import numpy as np

from .._rows.rows import Rows
from .._xp import Array, namespace, widen


class Levels(NamedTuple):
    count: Array  # (d,) distinct values
    step: Array  # (d,) the least difference between two of them; 0 for a constant feature


def probe_rows(rows: Rows) -> Array:
    """Evenly spaced rows, dense and in the widest float: enough to show the levels, in bounded memory."""
    n, d = rows.n_present, rows.shape[1]
    count = min(n, 2048, max(64, 2**21 // d))
    return widen(rows.take(rows.present(np.arange(count) * n // count)))


def levels(points: Array) -> Levels:
    xp = namespace(points)
    ordered = xp.sort(xp.concat([points, points[:1, :]]), axis=0, stable=False)
    differences = ordered[1:, :] - ordered[:-1, :]
    count = xp.count_nonzero(differences, axis=0) + 1
    least = xp.min(xp.where(differences > 0, differences, xp.inf), axis=0)
    return Levels(count, xp.where(count > 1, least, 0.0))
