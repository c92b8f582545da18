"""What an iteration learns from the rows: one pass, and one small transfer to the host."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._kernels.array_api.incomplete import offsets_and_mass
from .._kernels.contract import Mapper, Step, Sums, Tile, over_tiles
from .._kernels.membership_rule import MembershipRule
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._xp import Array, to_host, widen

_CANCELLING = 1 / 25  # a variance, over the squared offset of the mean, below which too many digits are lost


class Clusters(NamedTuple):
    """How the rows fall among some centres. The k-by-d tables stay on the device; the rest is on the host."""

    centers: Array
    means: Array  # where each centre moves next; an empty cluster's stays
    mass: np.ndarray  # (k,) weight
    scatter: np.ndarray  # (k,) weighted squared distances to `centers`
    shift: np.ndarray  # (k,) squared distance from `centers` to `means`
    moved: float  # weight of the rows whose label changed since the previous hard pass
    spacing: np.ndarray  # (k,) squared distance from each mean to the next; empty in a plain hard pass
    widest: np.ndarray  # (k,) the largest of each cluster's `variances`; empty without them
    variances: Array | None  # (k, d) about the means, if asked for by feature
    objective: float
    labels: tuple[Array, ...] = ()  # of each block, after a hard step on rows whose blocks are at hand

    @property
    def gain(self) -> float:
        """What moving the centres to the means takes from a sum of squares."""
        return float(np.add.reduce(self.mass * self.shift))

    def is_exact(self, rows: Rows) -> bool:
        """Whether every row lies on a centre."""
        return bool(self.scatter.sum() <= self.mass.sum() * rows.space.resolution)


def assign(rows: Rows, centers: Array, by_feature: bool = False) -> Clusters:
    """Give each row to its nearest centre. Under cityblock no offsets are summed, so the means stay put."""

    def run(step: Step) -> tuple[Sums, tuple[Array, ...]]:
        return rows.reassign(rows.engine.hard_step(centers, step))

    return _gather(rows, centers, run, by_feature, by_feature)


def share(
    rows: Rows, centers: Array, m: float, by_feature: bool = False, noise: float = math.inf
) -> Clusters:
    """Share each row among the centres by its memberships to the power `m`.

    A noise cluster, at the squared distance `noise` from every row, counts in the objective alone.
    """
    rule = MembershipRule(m, noise)

    def run(step: Step) -> tuple[Sums, tuple[Array, ...]]:
        return rows.reduce(rows.engine.fuzzy_step(centers, rule, step), Sums.plus), ()

    clusters = _gather(rows, centers, run, by_feature, True)
    if not rule.has_noise:
        return clusters
    # A fuzzy step's first tally is the noise cluster's mass.
    return clusters._replace(moved=0.0, objective=clusters.objective + noise * clusters.moved)


def _gather(
    rows: Rows,
    centers: Array,
    run: Callable[[Step], tuple[Sums, tuple[Array, ...]]],
    by_feature: bool,
    spaced: bool,
) -> Clusters:
    xp, k, variances = rows.xp, centers.shape[0], None
    # Checking doubtful rows makes a device wait, and most data has none. So a pass only counts them,
    # unless the one before met some; if it meets any after all, it is made again with care.
    for careful in (rows.known.doubts or not rows.remembers, True):
        sums, labels = run(Step(by_feature, careful))
        means, summary = rows.engine.summarize(centers, sums, rows.space.spherical)
        if spaced:
            summary = xp.concat([summary, widen(rows.engine.spacing(means))])
        if by_feature:
            divisor = xp.where(sums.mass > 0, sums.mass, 1.0)[:, None]
            variances = xp.abs(sums.squares / divisor - (sums.offsets / divisor) ** 2)
            summary = xp.concat([summary, xp.max(variances, axis=1)])
        summary = to_host(summary).astype(np.float64, copy=False)
        moved, doubts = summary[3 * k : 3 * k + 2].tolist()
        rows.known.doubts = doubts > 0
        if careful or not doubts:
            break
    mass, scatter, shift = summary[:k], summary[k : 2 * k], summary[2 * k : 3 * k]
    spacing, widest = summary[3 * k + 2 : 4 * k + 2], summary[4 * k + 2 :]
    objective = float(np.add.reduce(scatter))
    return Clusters(
        centers, means, mass, scatter, shift, moved, spacing, widest, variances, objective, labels
    )


class Moments(NamedTuple):
    mean: Array  # (d,) in the widest float
    variances: Array  # (d,)


def moments(rows: Rows) -> Moments:
    """The weighted mean and variance of each feature."""
    if rows.known.moments is None:
        # The first round finds the mean, about which the second can sum squares without cancellation.
        xp, origin = rows.xp, rows.take(rows.present(np.zeros(1, int)))
        origin = xp.astype(widen(origin) + _about(rows, origin, Step())[0], origin.dtype)
        offset, mean_square = _about(rows, origin, Step(by_feature=True))
        variances = mean_square - offset * offset
        rows.known.moments = widen(origin[0, :]) + offset, xp.where(variances > 0, variances, 0.0)
    return Moments(*rows.known.moments)


def host_moments(rows: Rows) -> np.ndarray:
    """`moments` on the host, shape (2, d). One pass serves, unless the first row lies far out."""
    origin = rows.take(rows.present(np.zeros(1, int)))
    about = _about(rows, origin, Step(by_feature=True))
    first, offset, mean_square = to_host(rows.xp.stack([widen(origin[0, :]), *about])).astype(float)
    variances = mean_square - offset * offset
    if (variances < _CANCELLING * offset * offset).any():
        return to_host(rows.xp.stack(moments(rows))).astype(float)
    return np.stack([first + offset, variances])


def observed_means(rows: Rows) -> np.ndarray:
    """Roughly, each feature's mean over the rows that have it, on the host; NaN if none has."""
    origin = rows.xp.zeros_like(rows.take(rows.present(np.zeros(1, int))))
    with np.errstate(all="ignore"):
        return to_host(_about(rows, origin, Step())[0]).astype(np.float64)


def _about(rows: Rows, origin: Array, step: Step) -> tuple[Array, Array]:
    """Each feature's mean difference from a point; and its mean square, if the step is by feature."""
    # With one centre every membership is 1, so the fuzzy step sums all rows and keeps no state.
    sums = rows.reduce(rows.engine.fuzzy_step(origin, MembershipRule(2.0), step), Sums.plus)
    offsets, mass = offsets_and_mass(sums)
    return (offsets / mass)[0, :], (sums.squares / mass)[0, :]


def mean_products(rows: Rows) -> Array:
    """The weighted mean product of each pair of features: their covariance, if they are centred."""
    d = rows.shape[1]

    def products(tile: Tile) -> Array:
        x = widen(tile.x)
        return x.T @ (x if tile.weight is None else x * tile.weight[:, None])

    with serial_blas():
        summed = rows.but(n_clusters=d).reduce(over_tiles(products, operator.add, 4 * d), operator.add)
    return summed / rows.mass


def mean_variance(rows: Rows) -> float:
    """The variance of a feature, averaged over the features."""
    if rows.known.mean_variance is None:
        rows.known.mean_variance = float(to_host(rows.xp.mean(moments(rows).variances)))
    return rows.known.mean_variance


def extent(rows: Rows) -> tuple[Array, Array]:
    """Each feature's least and greatest value."""
    xp = rows.xp

    def merge(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        return xp.minimum(a[0], b[0]), xp.maximum(a[1], b[1])

    width = rows.engine.temporaries * rows.row_length
    return rows.reduce(over_tiles(rows.engine.extent, merge, width), merge)


def largest_change(rows: Rows, before: Mapper, after: Mapper) -> float:
    """The largest difference between two passes' values for a present row."""
    xp = rows.xp

    def largest(tile: Tile) -> Array:
        change = xp.abs(after.run(tile.x)[0] - before.run(tile.x)[0])
        return xp.max(change if tile.weight is None else xp.where(tile.weight[:, None] > 0, change, 0.0))

    return float(to_host(rows.reduce(over_tiles(largest, xp.maximum, 3 * after.width), xp.maximum)))
