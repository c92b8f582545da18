"""Kernels for rows that lack some values. Beside each lane tile lies a mask, 1 where a value is there."""

import numpy as np

from .jit import inline, kernel
from .lanes import (
    Vector,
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
from .tile import RUN, transpose_from, write_rows


@inline
def _is_finite(values: Vector) -> Vector:
    return values - values <= 0.0


@kernel
def find_incomplete(x: np.ndarray, found: np.ndarray) -> int:
    """Write the numbers of the rows that lack a value, in order, and count them."""
    d, w = x.shape[1], width(x)
    count = end = 0  # `end` is that of the last row found
    for at in range(0, x.size, w):
        values = load(x, at) if at + w <= x.size else load_first(x, at, x.size - at)
        missing = bits(_is_finite(values)) ^ ((1 << w) - 1)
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
def _measure(
    x: np.ndarray,
    start: int,
    rows: np.ndarray,
    tile: np.ndarray,
    offset: int,
    centers: np.ndarray,
    table: np.ndarray,
    at: int,
) -> None:
    """Squared partial distances of the rows from `start`. Leaves their tile, with zeros, and its mask."""
    (k, d), w = centers.shape, width(x)
    transpose_from(x, start, rows, tile, offset)
    count = fill(x, 0.0)
    for f in range(d):
        values = load(tile, offset + f * w)
        mask = where(_is_finite(values), fill(x, 1.0), 0.0)
        store(tile, offset + f * w, where(_is_finite(values), values, 0.0))
        store(tile, offset + (d + f) * w, mask)
        count = count + mask
    scale = d / maximum(count, 1.0)
    for j in range(k):
        squared = fill(x, 0.0)
        for first in range(0, d, RUN):
            run = fill(x, 0.0)
            for f in range(first, min(d, first + RUN)):
                diff = _difference(tile, offset, centers, j, f)
                run = multiply_add(diff, diff, run)
            squared = squared + run
        store(table, at + j * w, squared * scale)


@inline
def _difference(tile: np.ndarray, offset: int, centers: np.ndarray, j: int, f: int) -> Vector:
    """x - c, or 0 where x is missing."""
    d, w = centers.shape[1], width(tile)
    return multiply_add(
        load(tile, offset + (d + f) * w), -peek(centers, j * d + f), load(tile, offset + f * w)
    )


@kernel
def tabulate(x: np.ndarray, centers: np.ndarray, m: float, noise: float, out: np.ndarray) -> None:
    """Memberships; or squared distances, if `m` is 0."""
    (k, d), w = centers.shape, width(x)
    rows, tile, table = np.empty(w, np.int32), np.empty(2 * d * w, x.dtype), np.empty(k * w, x.dtype)
    for start in range(0, len(x), w):
        _measure(x, start, rows, tile, 0, centers, table, 0)
        if m:
            write_memberships(table, 0, k, m, False, table, noise)
        write_rows(table, out, start)


@kernel
def search(x: np.ndarray, centers: np.ndarray, found: np.ndarray) -> None:
    """Write each row's nearest centre and the squared distance to it, to two lines with a vector to spare."""
    (k, d), w = centers.shape, width(x)
    rows, tile, table = np.empty(w, np.int32), np.empty(2 * d * w, x.dtype), np.empty(k * w, x.dtype)
    for start in range(0, len(x), w):
        _measure(x, start, rows, tile, 0, centers, table, 0)
        label, least = fill(x, 0.0), load(table, 0)
        for j in range(1, k):
            nearer = load(table, j * w) < least
            label = where(nearer, j, label)
            least = where(nearer, load(table, j * w), least)
        store(found, start, label)
        store(found, found.shape[1] + start, least)


@kernel
def add_to_nearest(
    x: np.ndarray,
    weight: np.ndarray,
    centers: np.ndarray,
    labels: np.ndarray,
    squared: np.ndarray,
    mass: np.ndarray,
    offsets: np.ndarray,
    scatter: np.ndarray,
) -> None:
    for i in range(len(x)):
        j, amount = np.uint32(labels[i]), weight[i] if len(weight) else 1.0
        mass[j] += amount
        scatter[j] += amount * squared[i]
        for f in range(x.shape[1]):
            diff = np.float64(x[i, f]) - centers[j, f]
            offsets[0, j, f] += amount * diff if abs(diff) < np.inf else 0.0
            offsets[1, j, f] += amount if abs(diff) < np.inf else 0.0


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
    (n, d), k, w = x.shape, len(centers), width(x)
    tile_step, table_step = (2 * d + 1) * w, (k | 1) * w
    rows = np.empty(w, np.int32)
    tiles, weights = np.empty(CHUNK * tile_step, x.dtype), np.empty(CHUNK * w, x.dtype)
    table, shares = np.empty(CHUNK * table_step, x.dtype), np.empty(CHUNK * table_step, x.dtype)
    noise_mass = 0.0
    for start in range(0, n, CHUNK * w):
        count = min(CHUNK * w, n - start)
        n_tiles = (count + w - 1) // w
        for t in range(n_tiles):
            _measure(x, start + t * w, rows, tiles, t * tile_step, centers, table, t * table_step)
        read_weights(weight, start, count, weights)
        noise_mass += share_out(table, table_step, n_tiles, m, noise, weights, shares, mass, scatter)
        for f in range(d):
            for j in range(k):
                summed = present = squared = fill(x, 0.0)
                for t in range(n_tiles):
                    share = load(shares, t * table_step + j * w)
                    diff = _difference(tiles, t * tile_step, centers, j, f)
                    summed = multiply_add(share, diff, summed)
                    present = multiply_add(share, load(tiles, t * tile_step + (d + f) * w), present)
                    if len(squares):
                        squared = multiply_add(share, diff * diff, squared)
                offsets[0, j, f] += total(summed)
                offsets[1, j, f] += total(present)
                if len(squares):
                    squares[j, f] += total(squared)
    return noise_mass
