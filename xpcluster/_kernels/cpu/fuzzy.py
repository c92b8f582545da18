"""The fuzzy endings of the distance tile: memberships, and the fused step, which stores none of them."""

from collections.abc import Callable

import numpy as np

from ..contract import Block, Mapper, Step, Sums
from ..membership_rule import MembershipRule
from .jit import frozen, inline, kernel, or_empty
from .lanes import BYTES, fill, load, multiply_add, peek, total, width
from .membership import CHUNK, read_weights, share_out, write_memberships
from .share_products import add_by_products, workspace
from .tile import measure_all, padded, transpose_from, write_rows

_LONG_ROW = 2 * BYTES  # from so many bytes a row, a matrix product sums the shares faster


def memberships(centers: np.ndarray, rule: MembershipRule) -> Mapper:
    k, centers = len(centers), padded(centers)

    def run(x: np.ndarray) -> tuple[np.ndarray, ...]:
        out = np.empty((len(x), k), x.dtype)
        _memberships(frozen(x), centers, float(rule.m), rule.noise, out)
        return (out,)

    return Mapper(run, width=k)


def fuzzy_step(centers: np.ndarray, rule: MembershipRule, step: Step) -> Callable[[Block], Sums]:
    (k, d), points = centers.shape, padded(centers)
    long_rows = d * centers.itemsize >= _LONG_ROW and not step.by_feature
    sweep = _step_on_long_rows if long_rows else _step

    def run(block: Block) -> Sums:
        mass, offsets, scatter, tallies = np.zeros(k), np.zeros((k, d)), np.zeros(k), np.zeros(2)
        squares = np.zeros((k * step.by_feature, d))
        sums = (mass, offsets, scatter) if long_rows else (mass, offsets, scatter, squares)
        for _, x, weight in block.tiles():
            tallies[0] += sweep(frozen(x), or_empty(weight), points, float(rule.m), rule.noise, *sums)
        return Sums(mass, offsets, squares if step.by_feature else scatter[:, None], tallies)

    return run


@kernel
def _memberships(x: np.ndarray, centers: np.ndarray, m: float, noise: float, out: np.ndarray) -> None:
    w, k = width(x), out.shape[1]
    rows = np.empty(w, np.int32)
    tile, table = np.empty(x.shape[1] * w, x.dtype), np.empty(len(centers) * w, x.dtype)
    for start in range(0, len(x), w):
        transpose_from(x, start, rows, tile, 0)
        measure_all(tile, 0, centers, table, 0)
        write_memberships(table, 0, k, m, False, table, noise)
        write_rows(table, out, start)


@kernel
def _step(
    x: np.ndarray,
    weight: np.ndarray,
    centers: np.ndarray,
    m: float,
    noise: float,
    mass: np.ndarray,
    offsets: np.ndarray,
    scatter: np.ndarray,
    squares: np.ndarray,
) -> float:
    """Add to the sums, and to `squares` unless it is empty. Returns the noise cluster's mass."""
    (n, d), k, w = x.shape, len(mass), width(x)
    # An odd count of vectors between tiles keeps them out of each other's cache sets.
    tile_step, table_step = ((d + 3) | 1) * w, (len(centers) + 1) * w
    rows = np.empty(w, np.int32)
    tiles, weights = np.zeros(CHUNK * tile_step, x.dtype), np.empty(CHUNK * w, x.dtype)
    table, shares = np.empty(CHUNK * table_step, x.dtype), np.empty(CHUNK * table_step, x.dtype)
    noise_mass = 0.0

    for start in range(0, n, CHUNK * w):
        count = min(CHUNK * w, n - start)
        n_tiles = (count + w - 1) // w
        for t in range(n_tiles):
            transpose_from(x, start + t * w, rows, tiles, t * tile_step)
            measure_all(tiles, t * tile_step, centers, table, t * table_step)
        read_weights(weight, start, count, weights)
        noise_mass += share_out(table, table_step, n_tiles, m, noise, weights, shares, mass, scatter)
        for f in range(0, d, 4):
            for j in range(k):
                _add_offsets(tiles, tile_step, shares, table_step, n_tiles, centers, j, f, offsets)
        for f in range(d):
            for j in range(len(squares)):
                squared = fill(x, 0.0)
                for t in range(n_tiles):
                    diff = load(tiles, t * tile_step + f * w) - centers[j, f]
                    squared = multiply_add(diff * diff, load(shares, t * table_step + j * w), squared)
                squares[j, f] += total(squared)
    return noise_mass


@kernel
def _step_on_long_rows(
    x: np.ndarray,
    weight: np.ndarray,
    centers: np.ndarray,
    m: float,
    noise: float,
    mass: np.ndarray,
    offsets: np.ndarray,
    scatter: np.ndarray,
) -> float:
    """As `_step`. It keeps no lane tiles, since the product reads the rows themselves."""
    (n, d), w, room = x.shape, width(x), workspace(centers, len(mass))
    chunk, step = room.chunk, (len(centers) + 1) * w
    rows = np.empty(w, np.int32)
    tile, weights = np.empty(d * w, x.dtype), np.empty(chunk * w, x.dtype)
    table, shares = np.empty(chunk * step, x.dtype), np.zeros(chunk * step, x.dtype)
    noise_mass = 0.0

    for start in range(0, n, chunk * w):
        count = min(chunk * w, n - start)
        n_tiles = (count + w - 1) // w
        for t in range(n_tiles):
            transpose_from(x, start + t * w, rows, tile, 0)
            measure_all(tile, 0, centers, table, t * step)
        read_weights(weight, start, count, weights)
        noise_mass += share_out(table, step, n_tiles, m, noise, weights, shares, mass, scatter)
        add_by_products(x[start : start + count], table, shares, step, centers, room, offsets)
    return noise_mass


@inline
def _add_offsets(
    tiles: np.ndarray,
    tile_step: int,
    shares: np.ndarray,
    table_step: int,
    n_tiles: int,
    centers: np.ndarray,
    j: int,
    f: int,
    offsets: np.ndarray,
) -> None:
    """Add a chunk's shares of x - c to centre j, for the features from f to f + 3 that exist."""
    d, w = centers.shape[1], width(tiles)
    c0, c1 = peek(centers, j * d + f), peek(centers, j * d + min(f + 1, d - 1))
    c2, c3 = peek(centers, j * d + min(f + 2, d - 1)), peek(centers, j * d + min(f + 3, d - 1))
    first = second = third = fourth = fill(tiles, 0.0)
    for t in range(n_tiles):
        share, at = load(shares, t * table_step + j * w), t * tile_step + f * w
        first = multiply_add(load(tiles, at) - c0, share, first)
        second = multiply_add(load(tiles, at + w) - c1, share, second)
        third = multiply_add(load(tiles, at + 2 * w) - c2, share, third)
        fourth = multiply_add(load(tiles, at + 3 * w) - c3, share, fourth)
    row = offsets[j]
    row[f] += total(first)
    if f + 1 < d:
        row[f + 1] += total(second)
    if f + 2 < d:
        row[f + 2] += total(third)
    if f + 3 < d:
        row[f + 3] += total(fourth)
