"""Kernels for rows that lack some values. Their centres are padded."""

import numpy as np

from .jit import borrowing_kernel, inline, kernel
from .lanes import (
    bits,
    fill,
    load,
    load_first,
    lowest_bit,
    maximum,
    multiply_add,
    peek,
    store,
    total,
    where,
    width,
)
from .membership import CHUNK, read_weights, share_out, write_memberships
from .tile import is_finite, measure_present, partial_difference, store_four, transpose_from, write_rows


@kernel
def find_incomplete(x: np.ndarray, found: np.ndarray) -> int:
    """Write the numbers of the rows that lack a value, in order, and count them."""
    d, w = x.shape[1], width(x)
    count = end = 0  # `end` is that of the last row found
    for at in range(0, x.size, w):
        values = load(x, at) if at + w <= x.size else load_first(x, at, x.size - at)
        missing = bits(is_finite(values)) ^ ((1 << w) - 1)
        while missing:
            position = at + lowest_bit(missing)
            missing &= missing - 1
            if position >= end:
                row = position // d
                end = (row + 1) * d
                found[count] = row
                count += 1
    return count


@kernel
def split(x: np.ndarray, incomplete: np.ndarray, complete: np.ndarray, others: np.ndarray) -> None:
    """Copy the rows numbered in `incomplete` to `others`, and the rest to `complete`.

    Both are flat, with a vector to spare.
    """
    n, d = x.shape
    first = 0
    for count in range(len(incomplete) + 1):
        row = incomplete[count] if count < len(incomplete) else n
        _copy(x, first * d, (row - first) * d, complete, (first - count) * d)
        _copy(x, row * d, d if row < n else 0, others, count * d)
        first = row + 1


@inline
def _copy(x: np.ndarray, start: int, count: int, out: np.ndarray, to: int) -> None:
    for at in range(0, count, width(x)):
        left = x.size - start - at
        store(out, to + at, load(x, start + at) if left >= width(x) else load_first(x, start + at, left))


@inline
def measure_partial(tile: np.ndarray, offset: int, centers: np.ndarray, table: np.ndarray, at: int) -> None:
    """`measure_all` by partial distances."""
    d, w = centers.shape[1], width(tile)
    count = fill(tile, 0.0)
    for f in range(d):
        count = count + where(is_finite(load(tile, offset + f * w)), fill(tile, 1.0), 0.0)
    scale = d / maximum(count, 1.0)
    for group in range(len(centers) // 4):
        a, b, c, e = measure_present(tile, offset, centers, 4 * group)
        store_four(table, at + 4 * group * w, (a * scale, b * scale, c * scale, e * scale))


@kernel
def tabulate(x: np.ndarray, centers: np.ndarray, m: float, noise: float, out: np.ndarray) -> None:
    """Memberships; or squared distances, if `m` is 0."""
    w, rows = width(x), np.empty(width(x), np.int32)
    tile, table = np.empty(x.shape[1] * w, x.dtype), np.empty(len(centers) * w, x.dtype)
    for start in range(0, len(x), w):
        transpose_from(x, start, rows, tile, 0)
        measure_partial(tile, 0, centers, table, 0)
        if m:
            write_memberships(table, 0, out.shape[1], m, False, table, noise)
        write_rows(table, out, start)


@inline
def count_present(x: np.ndarray, i: int) -> float:
    """How many values row i has, or 1 if none."""
    d, missing = x.shape[1], fill(x, 0.0)
    for f in range(0, d, width(x)):
        missing = missing + where(is_finite(load_first(x, i * d + f, d - f)), fill(x, 0.0), 1.0)
    return max(d - np.float64(total(missing)), 1.0)


@borrowing_kernel
def scale_up(x: np.ndarray, squared: np.ndarray) -> None:
    """Turn a sum over each row's own values into its squared partial distance."""
    for i in range(len(x)):
        squared[i] *= x.shape[1] / count_present(x, i)


@kernel
def add_shares(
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
    tile_step, table_step = (d | 1) * w, (len(centers) + 1) * w
    rows = np.empty(w, np.int32)
    tiles, weights = np.empty(CHUNK * tile_step, x.dtype), np.empty(CHUNK * w, x.dtype)
    table, shares = np.empty(CHUNK * table_step, x.dtype), np.empty(CHUNK * table_step, x.dtype)
    noise_mass = 0.0
    for start in range(0, n, CHUNK * w):
        count = min(CHUNK * w, n - start)
        n_tiles = (count + w - 1) // w
        for t in range(n_tiles):
            transpose_from(x, start + t * w, rows, tiles, t * tile_step)
            measure_partial(tiles, t * tile_step, centers, table, t * table_step)
        read_weights(weight, start, count, weights)
        noise_mass += share_out(table, table_step, n_tiles, m, noise, weights, shares, mass, scatter)
        for f in range(d):
            for j in range(k):
                summed = present = squared = fill(x, 0.0)
                for t in range(n_tiles):
                    share, values = load(shares, t * table_step + j * w), load(tiles, t * tile_step + f * w)
                    diff = partial_difference(values, peek(centers, j * d + f))
                    summed = multiply_add(share, diff, summed)
                    present = present + where(is_finite(values), share, 0.0)
                    if len(squares):
                        squared = multiply_add(share, diff * diff, squared)
                offsets[0, j, f] += total(summed)
                offsets[1, j, f] += total(present)
                if len(squares):
                    squares[j, f] += total(squared)
    return noise_mass
