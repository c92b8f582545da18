"""The canopy start (McCallum, Nigam and Ungar 2000), with thresholds that follow from the rows and k."""

import math
import operator

import numpy as np

from .._kernels.contract import Tile, over_tiles
from .._kernels.csr import Csr
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._statistics.closest import ClosestDistances, draw_by_weight, quantiles
from .._statistics.sampling import coreset
from .._statistics.summaries import assign
from .._xp import Array, row_sums, take_rows, to_host, widen
from .seeding import seeding_size

_SHRINK = 0.8  # of T2, each time that it gives too few canopies
_DRAWS = 16  # candidates that share the cost of a pass
_SPARSE = 0.1  # a canopy with less than this share of an even cluster's weight is only outliers


def canopy(rows: Rows, k: int, rng: np.random.Generator) -> Array:
    """The means of the k most populous canopies.

    A candidate row is drawn to lead a canopy. Rows within T1 of it join the canopy, and rows within T2 < T1
    stop being candidates. T2 shrinks until k canopies are well filled. T1 lies halfway from T2 to the
    distance between the two closest leaders, so no canopy takes in another's leader.
    """
    sample = coreset(rows, seeding_size(rows, k), rng)
    leaders, mass, tight = _leaders(sample, k, rng)
    leaders = take_rows(leaders, np.resize(np.argsort(-mass, kind="stable"), k))
    if tight**2 <= sample.space.resolution:  # every distinct row leads; if they are too few, some repeat
        return leaders
    spacing = math.sqrt(float(to_host(sample.xp.min(sample.engine.spacing(leaders)))))
    return _means_within(sample, leaders, (tight + spacing) / 2)


def _leaders(rows: Rows, k: int, rng: np.random.Generator) -> tuple[Array, np.ndarray, float]:
    """The rows that lead canopies, the weight nearest to each, and T2."""
    xp, most = rows.xp, 4 * k + 32
    leaders = draw_by_weight(rows, rng)
    closest = ClosestDistances(rows, leaders)
    tight = reach = closest.farthest()[1]  # squared, as `closest` is
    while True:
        mass = assign(rows, leaders).mass
        filled = np.count_nonzero(mass >= _SPARSE * rows.mass / k)
        if filled >= k or len(mass) >= most or reach <= rows.space.resolution:
            return leaders, mass, math.sqrt(min(tight, reach))
        # Leaders stay valid as T2 shrinks, for they are only the farther apart beside it.
        tight = reach * _SHRINK**2
        while reach > tight and leaders.shape[0] < most:
            new = _new_leaders(rows, closest.values, tight, most - leaders.shape[0], rng)
            closest.add_all(new)
            leaders, reach = xp.concat([leaders, new]), closest.farthest()[1]


def _new_leaders(rows: Rows, squared: Array, tight: float, most: int, rng: np.random.Generator) -> Array:
    """Up to `most` candidates, drawn in turn. One that an earlier one has come too near is passed over."""
    candidates = rows.xp.astype(widen(squared) > tight, squared.dtype)
    drawn = rows.engine.pick(candidates, rows.weight, quantiles(rows, rng, _DRAWS))
    points = rows.take(take_rows(drawn, rng.permutation(_DRAWS)))
    near = (to_host(rows.engine.distances(points).run(points)[0]) <= math.sqrt(tight)).tolist()
    kept: list[int] = []
    for draw in range(_DRAWS):
        if not any(near[draw][earlier] for earlier in kept):
            kept.append(draw)
    return take_rows(points, np.array(kept[:most]))


def _means_within(rows: Rows, leaders: Array, radius: float) -> Array:
    """The mean of the rows within `radius` of each leader. A row may count for several."""
    xp, distances, origin = rows.xp, rows.engine.distances(leaders), widen(leaders[:1, :])

    def sweep(tile: Tile) -> Array:
        inside = widen(widen(distances.run(tile.x)[0].T) <= radius)
        inside = inside if tile.weight is None else inside * tile.weight
        mass = row_sums(inside)[:, None]
        if isinstance(tile.x, Csr):
            return xp.concat([mass, inside @ tile.x.array - mass * origin], axis=1)
        return xp.concat([mass, inside @ (widen(tile.x) - origin)], axis=1)

    width = 4 * (leaders.shape[0] + rows.row_length)
    with serial_blas():
        sums = rows.reduce(over_tiles(sweep, operator.add, width), operator.add)
    return rows.as_centers(origin + sums[:, 1:] / sums[:, :1])
