"""The fused passes in which each centre has its own norm. `array_api.elliptic` defines them."""

from collections.abc import Callable

import numpy as np

from ..array_api import elliptic as portable
from ..contract import Block, Mapper, Products
from .jit import frozen, inline, kernel, or_empty
from .lanes import Vector, fill, load, multiply_add, peek, store, total, width
from .membership import write_memberships
from .tile import transpose_from, write_rows

# Beyond this a chunk's differences leave the cache, and the matrix products of the definition are faster.
_MOST_FEATURES = 64
_CHUNK = 16  # lane tiles that are summed in registers


def squared_distances(centers: np.ndarray, norms: np.ndarray) -> Mapper:
    if centers.shape[1] > _MOST_FEATURES:
        return portable.squared_distances(centers, norms)
    return memberships(centers, norms, 0.0)


def memberships(centers: np.ndarray, norms: np.ndarray, m: float) -> Mapper:
    if centers.shape[1] > _MOST_FEATURES:
        return portable.memberships(centers, norms, m)
    centers, norms = np.ascontiguousarray(centers), _padded(norms)

    def run(x: np.ndarray) -> tuple[np.ndarray, ...]:
        out = np.empty((len(x), len(centers)), x.dtype)
        _tabulate(frozen(x), centers, norms, float(m), out)
        return (out,)

    return Mapper(run, width=len(centers))


def fuzzy_step(centers: np.ndarray, norms: np.ndarray, m: float) -> Callable[[Block], Products]:
    if centers.shape[1] > _MOST_FEATURES:
        return portable.fuzzy_step(centers, norms, m)
    (k, d), centers, norms = centers.shape, np.ascontiguousarray(centers), _padded(norms)

    def run(block: Block) -> Products:
        # Each difference gets a 1 in front, so one triangle of products holds the mass and offsets too.
        sums, scatter = np.zeros((k, d + 1, d + 4)), np.zeros(k)
        for tile in block.tiles(width=d * d // 8):
            _fuzzy_step(frozen(tile.x), or_empty(tile.weight), centers, norms, float(m), sums, scatter)
        lower = sums[:, 1:, 1 : d + 1]
        return Products(sums[:, 0, 0], sums[:, 1:, 0], np.where(np.tri(d), lower, lower.mT), scatter)

    return run


def _padded(norms: np.ndarray) -> np.ndarray:
    """The norms with columns of zeros up to a multiple of four."""
    k, d, _ = norms.shape
    result = np.zeros((k, d, d + -d % 4), norms.dtype)
    result[:, :, :d] = norms
    return result


@inline
def _distance(tiles: np.ndarray, at: int, centers: np.ndarray, norms: np.ndarray, j: int) -> Vector:
    """Squared distances from a lane tile to centre j."""
    (_, d, columns), w = norms.shape, width(tiles)
    squared = fill(tiles, 0.0)
    for column in range(0, d, 4):
        first = second = third = fourth = fill(tiles, 0.0)
        for f in range(column, d):
            diff, entry = load(tiles, at + f * w) - peek(centers, j * d + f), (j * d + f) * columns + column
            first = multiply_add(diff, peek(norms, entry), first)
            second = multiply_add(diff, peek(norms, entry + 1), second)
            third = multiply_add(diff, peek(norms, entry + 2), third)
            fourth = multiply_add(diff, peek(norms, entry + 3), fourth)
        squared = squared + multiply_add(first, first, second * second)
        squared = squared + multiply_add(third, third, fourth * fourth)
    return squared


@kernel
def _tabulate(x: np.ndarray, centers: np.ndarray, norms: np.ndarray, m: float, out: np.ndarray) -> None:
    """Write memberships, or squared distances if `m` is 0."""
    w, k = width(x), len(centers)
    rows, tile, table = np.empty(w, np.int32), np.empty(x.shape[1] * w, x.dtype), np.empty(k * w, x.dtype)
    for start in range(0, len(x), w):
        transpose_from(x, start, rows, tile, 0)
        for j in range(k):
            store(table, j * w, _distance(tile, 0, centers, norms, j))
        if m > 0:
            write_memberships(table, 0, k, m, False, table)
        write_rows(table, out, start)


@kernel
def _fuzzy_step(
    x: np.ndarray,
    weight: np.ndarray,
    centers: np.ndarray,
    norms: np.ndarray,
    m: float,
    sums: np.ndarray,
    scatter: np.ndarray,
) -> None:
    (n, d), k, w = x.shape, len(centers), width(x)
    step = ((d + 4) | 1) * w  # an odd count of vectors keeps tiles out of each other's cache sets
    rows, amounts = np.empty(w, np.int32), np.zeros(_CHUNK * w, x.dtype)
    tiles, diffs = np.zeros(_CHUNK * step, x.dtype), np.ones(_CHUNK * step, x.dtype)
    table, shares = np.zeros(_CHUNK * k * w, x.dtype), np.zeros(_CHUNK * k * w, x.dtype)

    for start in range(0, n, _CHUNK * w):
        n_tiles = min(_CHUNK, (n - start + w - 1) // w)
        for i in range(n_tiles * w):
            amounts[i] = 0.0 if start + i >= n else peek(weight, start + i) if len(weight) else 1.0
        for t in range(n_tiles):
            transpose_from(x, start + t * w, rows, tiles, t * step)
        for j in range(k):
            for t in range(n_tiles):
                store(table, (t * k + j) * w, _distance(tiles, t * step, centers, norms, j))
        for t in range(n_tiles):
            write_memberships(table, t * k * w, k, m, True, shares)

        for j in range(k):
            summed = fill(x, 0.0)
            for t in range(n_tiles):
                share = load(shares, (t * k + j) * w) * load(amounts, t * w)
                store(shares, (t * k + j) * w, share)
                summed = multiply_add(share, load(table, (t * k + j) * w), summed)
                for f in range(d):
                    at = t * step + f * w
                    store(diffs, at + w, load(tiles, at) - peek(centers, j * d + f))
            scatter[j] += total(summed)
            _add_products(diffs, step, n_tiles, shares, j, sums)


@inline
def _add_products(
    diffs: np.ndarray, step: int, n_tiles: int, shares: np.ndarray, j: int, sums: np.ndarray
) -> None:
    """Add a chunk's shares of the products of `diffs` to the lower triangle of centre j."""
    k, w = len(sums), width(diffs)
    for f in range(sums.shape[1]):
        row = sums[j, f]
        for g in range(0, f + 1, 4):
            first = second = third = fourth = fill(diffs, 0.0)
            for t in range(n_tiles):
                share, at = load(diffs, t * step + f * w) * load(shares, (t * k + j) * w), t * step + g * w
                first = multiply_add(load(diffs, at), share, first)
                second = multiply_add(load(diffs, at + w), share, second)
                third = multiply_add(load(diffs, at + 2 * w), share, third)
                fourth = multiply_add(load(diffs, at + 3 * w), share, fourth)
            row[g] += total(first)
            row[g + 1] += total(second)
            row[g + 2] += total(third)
            row[g + 3] += total(fourth)
