"""The fuzzy endings of the distance tile: memberships, and the fused step, which stores none of them."""

from collections.abc import Callable

import numpy as np

from ..contract import Block, Mapper, Step, Sums
from .jit import frozen, inline, kernel, or_empty
from .lanes import fill, load, multiply_add, peek, store, total, width
from .membership import closeness, raise_to, write_memberships
from .tile import measure_all, padded, transpose_from, write_rows

# Lane tiles that are summed in registers before a sum goes to float64.
_CHUNK = 16


def memberships(centers: np.ndarray, m: float) -> Mapper:
    k, centers = len(centers), padded(centers)

    def run(x: np.ndarray) -> tuple[np.ndarray, ...]:
        out = np.empty((len(x), k), x.dtype)
        _memberships(frozen(x), centers, float(m), out)
        return (out,)

    return Mapper(run, width=k)


def fuzzy_step(centers: np.ndarray, m: float, step: Step) -> Callable[[Block], Sums]:
    (k, d), centers = centers.shape, padded(centers)

    def run(block: Block) -> Sums:
        sums = Sums(np.zeros(k), np.zeros((k, d)), np.zeros((k, d if step.by_feature else 1)), np.zeros(2))
        for tile in block.tiles():
            _fuzzy_step(frozen(tile.x), or_empty(tile.weight), centers, float(m), *sums[:3])
        return sums

    return run


@kernel
def _memberships(x: np.ndarray, centers: np.ndarray, m: float, out: np.ndarray) -> None:
    w, k = width(x), out.shape[1]
    rows, tile, table = (
        np.empty(w, np.int32),
        np.empty(x.shape[1] * w, x.dtype),
        np.empty(len(centers) * w, x.dtype),
    )
    for start in range(0, len(x), w):
        transpose_from(x, start, rows, tile, 0)
        measure_all(tile, 0, centers, table, 0)
        write_memberships(table, 0, k, m, False, table)
        write_rows(table, out, start)


@kernel
def _fuzzy_step(
    x: np.ndarray,
    weight: np.ndarray,
    centers: np.ndarray,
    m: float,
    mass: np.ndarray,
    offsets: np.ndarray,
    squares: np.ndarray,
) -> None:
    (n, d), k, w = x.shape, len(mass), width(x)
    # An odd count of vectors between tiles keeps them out of each other's cache sets.
    tile_step, table_step = ((d + 3) | 1) * w, (len(centers) + 1) * w
    rows = np.empty(w, np.int32)
    tiles, scales = np.zeros(_CHUNK * tile_step, x.dtype), np.zeros(_CHUNK * w, x.dtype)
    table, shares = np.zeros(_CHUNK * table_step, x.dtype), np.zeros(_CHUNK * table_step, x.dtype)

    for start in range(0, n, _CHUNK * w):
        count = min(_CHUNK * w, n - start)
        n_tiles = (count + w - 1) // w
        for i in range(n_tiles * w):
            scales[i] = i < count
        for i in range(count if len(weight) else 0):
            scales[i] = peek(weight, start + i)
        for t in range(n_tiles):
            transpose_from(x, start + t * w, rows, tiles, t * tile_step)
            measure_all(tiles, t * tile_step, centers, table, t * table_step)
            inverse = 1.0 / closeness(table, t * table_step, k, m, True, shares)
            store(scales, t * w, load(scales, t * w) * raise_to(inverse, m))

        for j in range(k):
            summed = scatter = fill(x, 0.0)
            for t in range(n_tiles):
                share = load(shares, t * table_step + j * w) * load(scales, t * w)
                store(shares, t * table_step + j * w, share)
                summed = summed + share
                scatter = multiply_add(share, load(table, t * table_step + j * w), scatter)
            mass[j] += total(summed)
            squares[j, 0] += total(scatter) if squares.shape[1] == 1 else 0
        for f in range(0, d, 4):
            for j in range(k):
                _add_offsets(tiles, tile_step, shares, table_step, n_tiles, centers, j, f, offsets)
        for f in range(d if squares.shape[1] > 1 else 0):
            for j in range(k):
                scatter = fill(x, 0.0)
                for t in range(n_tiles):
                    diff = load(tiles, t * tile_step + f * w) - centers[j, f]
                    scatter = multiply_add(diff * diff, load(shares, t * table_step + j * w), scatter)
                squares[j, f] += total(scatter)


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
