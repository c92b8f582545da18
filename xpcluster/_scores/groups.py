"""What scores learn from rows whose groups are given: sums by group, samples and fuzziness.

`codes` number the groups from 0 to k - 1, and are -1 for exactly the rows that are absent.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from array_api_compat import device

from .._kernels.contract import Block, Mapper, Tile, over_tiles
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._xp import (
    Array,
    like,
    merge_pairwise,
    namespace,
    one_hot,
    row_sums,
    take_rows,
    to_host,
    widen,
)

# The fewest rows that a sample takes from a group that has as many.
_LEAST_SAMPLED = 10


class Groups(NamedTuple):
    """The sizes, places and spreads of k groups. The k-by-d tables stay on the device."""

    mass: np.ndarray  # (k,) weight
    means: Array  # (k, d) in the widest float
    variances: Array  # (k, d)
    scatter: np.ndarray  # (k,) weighted sum of squared distances to the mean
    spread: np.ndarray  # (k,) mean distance to the mean


def describe(rows: Rows, codes: Array, k: int, near: Array | None = None) -> Groups:
    """The groups' statistics. Giving their means as `near` saves a pass."""
    xp, d, engine = rows.xp, rows.shape[1], rows.engine

    def sums_about(centers: Array) -> tuple[Array, Array]:
        width = engine.group_temporaries * (k + d)
        sums = _sum_labelled(
            rows, codes, lambda tile, labels: engine.group_sums(tile, labels, centers), width
        )
        return sums[:, 0], sums[:, 1:] / xp.where(sums[:, :1] > 0, sums[:, :1], 1.0)

    if near is None:
        origin = xp.broadcast_to(widen(rows.take(rows.present(np.zeros(1, int)))), (k, d))
        near = origin + sums_about(origin)[1][:, 1 : d + 1]
    mass, averages = sums_about(widen(near))
    offsets = averages[:, 1 : d + 1]
    variances = xp.abs(averages[:, d + 1 :] - offsets * offsets)
    summary = xp.stack([mass, mass * xp.sum(variances, axis=1), averages[:, 0]])
    mass, scatter, spread = to_host(summary).astype(np.float64)
    return Groups(mass, widen(near) + offsets, variances, scatter, spread)


def covariances(rows: Rows, codes: Array, means: Array, mass: np.ndarray, axes: Array | None) -> Array:
    """Each group's covariance about its mean, along the columns of `axes` or else along the features."""
    xp, (k, d), engine, means = rows.xp, means.shape, rows.engine, widen(means)
    r = d if axes is None else axes.shape[1]

    def products(tile: Tile, labels: Array) -> Array:
        labels = labels if tile.weight is None else xp.where(labels < 0, 0, labels)
        differences = tile.x - xp.take(means, labels, axis=0)
        return engine.group_products(
            differences if axes is None else differences @ axes, tile.weight, labels, k
        )

    summed = _sum_labelled(rows, codes, products, 8 * d + engine.group_temporaries * (k + r * r) // 4)
    return summed / like(np.where(mass > 0, mass, 1), summed)[:, None, None]


def _sum_labelled(rows: Rows, codes: Array, sums: Callable[[Tile, Array], Array], width: int) -> Array:
    def sweep(block: Block) -> Array:
        labels = codes[block.start : block.start + block.size]
        return merge_pairwise((sums(tile, labels[tile.span]) for tile in block.tiles(width)), operator.add)

    return rows.reduce(sweep, operator.add)


class Members(NamedTuple):
    """Present rows, listed group by group."""

    indices: Array
    bounds: np.ndarray  # (k + 1,) where each group starts
    stands_for: np.ndarray  # (k,) how many rows each listed row of a group stands for

    def codes(self) -> Array:
        xp = namespace(self.indices)
        places = xp.arange(self.indices.shape[0], dtype=self.indices.dtype, device=device(self.indices))
        return xp.searchsorted(like(self.bounds[1:], places, places.dtype), places, side="right")


def members(codes: Array, k: int) -> Members:
    """Every present row. Groups without rows are passed over."""
    xp = namespace(codes)
    order = xp.argsort(codes, stable=True)
    starts = xp.searchsorted(xp.take(codes, order), like(np.arange(k + 1), codes, codes.dtype))
    bounds = np.unique(to_host(starts)).astype(np.int64)
    return Members(order[int(bounds[0]) :], bounds - bounds[0], np.ones(len(bounds) - 1))


def thin(listed: Members, size: int, rng: np.random.Generator) -> Members:
    """About `size` of the rows, shared out by the groups' sizes, and more where a group would get too few."""
    counts = np.diff(listed.bounds)
    if size >= counts.sum():
        return listed
    least = np.clip(size // len(counts), 2, _LEAST_SAMPLED)
    quotas = np.minimum(counts, np.maximum(least, np.diff(listed.bounds * size // counts.sum())))
    ranks = [
        start + np.sort(rng.choice(count, quota, replace=False))
        for start, count, quota in zip(listed.bounds[:-1], counts, quotas, strict=True)
    ]
    return Members(take_rows(listed.indices, np.concatenate(ranks)), np.cumsum([0, *quotas]), counts / quotas)


def row_mean(rows: Rows, table: Mapper, terms: Callable[[Array], Array]) -> float:
    """The weighted mean over the rows of the summed `terms` of each row of a table."""
    xp = rows.xp

    def sweep(tile: Tile) -> Array:
        values = terms(widen(table.run(tile.x)[0]))
        return xp.sum(values if tile.weight is None else row_sums(values) * tile.weight)

    with serial_blas():
        summed = rows.reduce(over_tiles(sweep, operator.add, 4 * table.width), operator.add)
    return float(to_host(summed)) / rows.mass


def leads(rows: Rows, memberships: Mapper) -> tuple[Array, Array]:
    """Each row's highest membership: its cluster, and by how much it exceeds the second."""
    xp = rows.xp

    def run(x: Array) -> tuple[Array, ...]:
        table = memberships.run(x)[0].T
        top = xp.argmax(table, axis=0)
        return top, xp.max(table, axis=0) - xp.max(xp.where(one_hot(top, table.shape[0]), 0.0, table), axis=0)

    top, lead = rows.map(
        Mapper(run, 3 * memberships.width), rows.empty("int32"), rows.empty(rows.space.dtype)
    )
    return without_absent(rows, top), lead


def without_absent(rows: Rows, labels: Array) -> Array:
    """`labels` with -1 for the rows that have no weight."""
    return labels if rows.weight is None else rows.xp.where(rows.weight > 0, labels, -1)
