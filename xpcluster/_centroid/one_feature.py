"""The optimal centres of rows that have one feature.

Very many values are first merged into narrow bins. With b bins to a cluster, cutting only between bins costs
about 1 / b^2 of the objective. The best clusters are as dense as the cube root of the values' density, and so
are the bins.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from .._kernels.contract import Tile, over_tiles
from .._kernels.csr import Csr
from .._rows.host import interval_means
from .._rows.rows import Rows
from .._xp import Array, like, namespace, running_sum, segment_sums, take_rows, to_host, widen

_EXACT_ROWS = 2**20
_BINS_A_CLUSTER = 256
_LEAST_BINS = 2**14


class Values(NamedTuple):
    x: Array  # (n,)
    weight: Array


def optimal_centers(rows: Rows, k: int) -> Array:
    """Exact for up to a million rows, or for few distinct values; and else within 0.01% of the optimum."""
    n = rows.shape[0]
    affordable = max(2**19, n // 8, 2 * k)  # at about 160 bytes a bin
    n_bins = _EXACT_ROWS if n <= _EXACT_ROWS else min(max(_LEAST_BINS, _BINS_A_CLUSTER * k), affordable)
    sweep = over_tiles(partial(_of_tile, n_bins), merge := partial(_merge, n_bins), width=8)
    x, weight = map(to_host, rows.reduce(sweep, merge))
    centers = interval_means(x, None if np.all(weight == 1) else weight.astype(float), k)
    return rows.as_centers(like(centers, rows.home))


def _of_tile(n_bins: int, tile: Tile) -> Values:
    x = widen((tile.x.dense() if isinstance(tile.x, Csr) else tile.x)[:, 0])
    return _binned(Values(x, namespace(x).ones_like(x) if tile.weight is None else tile.weight), n_bins)


def _merge(n_bins: int, first: Values, second: Values) -> Values:
    return _binned(Values(*map(namespace(first.x).concat, zip(first, second, strict=True))), n_bins)


def _binned(values: Values, n_bins: int) -> Values:
    """About `n_bins` means of neighbouring values, some perhaps of no weight. Few values stay as they are."""
    (x, weight), xp = values, namespace(values.x)
    if x.shape[0] <= 2 * n_bins:
        return values
    # Absent values go last, where they open no gap.
    order = xp.argsort(xp.where(weight > 0, x, xp.inf), stable=not isinstance(x, np.ndarray))
    x, weight = take_rows(x, order), take_rows(weight, order)
    gaps = xp.where(weight[1:] > 0, x[1:] - x[:-1], 0.0)
    widths = (gaps * xp.sqrt(weight[1:] + weight[:-1])) ** (2 / 3)
    # A gap takes one bin at most, so that a remote value leaves the others theirs.
    ascending = xp.sort(widths, stable=False)
    unit = xp.min(running_sum(ascending)[-n_bins:] / like(np.arange(1.0, n_bins + 1), x))
    steps = xp.where(widths > unit, 1.001, widths / xp.where(unit > 0, unit, 1.0))
    count = math.ceil(1.001 * n_bins) + 2
    bins = xp.clip(xp.astype(running_sum(xp.concat([0 * steps[:1], steps])), xp.int32), max=count - 1)
    starts = xp.searchsorted(bins, like(np.arange(count, dtype=np.int32), bins))
    firsts = take_rows(x, xp.clip(starts, max=x.shape[0] - 1))
    mass = segment_sums(weight, bins, count)
    offsets = segment_sums(weight * (x - take_rows(firsts, bins)), bins, count)
    return Values(firsts + offsets / xp.where(mass > 0, mass, 1.0), mass)
