"""Sums of shares of long rows, as a matrix product: sum s (x - c) = sum s (x - o) - (c - o) sum s.

The origin o is the mean centre. Where a row is so near a centre that this would cancel, its share is
summed as a difference.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from .jit import inline, kernel
from .lanes import (
    BYTES,
    Emitter,
    Vector,
    bits,
    fill,
    load,
    lowest_bit,
    multiply_add,
    operation,
    peek,
    prefetch,
    store,
    total,
    where,
    width,
)
from .membership import CHUNK

_NEAR = 2.0**-8  # of a centre's squared distance from the origin; the product loses four bits at most
_PANELS = 4
_CHUNK_BYTES = 2**18  # of rows that stay in the second-level cache until they are summed


class Workspace(NamedTuple):
    """What the products of one tile need."""

    chunk: int  # lane tiles that are summed at a time
    origin: np.ndarray  # (d,)
    reach: np.ndarray  # (k,) the squared distance within which a row is near each centre
    lanes: np.ndarray  # 0, 1, 2...
    far_mass: np.ndarray  # scratch, a value for each padded centre
    panels: np.ndarray  # scratch


@kernel
def workspace(centers: np.ndarray, k: int) -> Workspace:
    """For the first k of the padded `centers`."""
    d, dtype, w = centers.shape[1], centers.dtype, width(centers)
    chunk = max(64 // w, min(CHUNK, _CHUNK_BYTES // (d * BYTES)))
    origin, reach, lanes = np.zeros(d, dtype), np.zeros(k, dtype), np.zeros(w, dtype)
    for j in range(k):
        for f in range(d):
            origin[f] += centers[j, f] / k
    for j in range(k):
        squared = 0.0
        for f in range(d):
            squared += (centers[j, f] - origin[f]) * (centers[j, f] - origin[f])
        reach[j] = squared * _NEAR
    for lane in range(w):
        lanes[lane] = lane
    panels = np.empty(_PANELS * (chunk * w + 1) * w, dtype)
    return Workspace(chunk, origin, reach, lanes, np.zeros(k + 3, dtype), panels)


@inline
def add_by_products(
    x: np.ndarray,
    table: np.ndarray,
    shares: np.ndarray,
    step: int,
    centers: np.ndarray,
    room: Workspace,
    offsets: np.ndarray,
) -> None:
    """Add a chunk to `offsets`, and spoil `shares`. Its lane tiles, and the table's, lie `step` apart."""
    (n, d), k, w = x.shape, len(offsets), width(x)
    n_tiles = (n + w - 1) // w
    _, origin, reach, lanes, far_mass, panels = room
    for j in range(k):
        far_mass[j] = _add_near_rows(x, table, shares, step, centers, j, reach[j], offsets)

    # A few vectors of every row are copied side by side, or long rows would crowd into the same cache sets.
    size = (n_tiles * w + 1) * w
    for first in range(0, d, _PANELS * w):
        n_panels = min(_PANELS, (d - first + w - 1) // w)
        for i in range(n_tiles * w):
            for p in range(n_panels):
                f = min(first + p * w, d - w)  # the last vector overlaps the one before it
                prefetch(x, min(i, n - 1) * d + min(f + _PANELS * w, d - 1))
                store(panels, p * size + i * w, load(x, min(i, n - 1) * d + f) - load(origin, f))
        for j in range(0, k, 4):
            for p in range(n_panels):
                f = min(first + p * w, d - w)
                about = load(origin, f)
                a = _correction(about, centers, j, k, f, far_mass)
                b = _correction(about, centers, j + 1, k, f, far_mass)
                c = _correction(about, centers, j + 2, k, f, far_mass)
                e = _correction(about, centers, j + 3, k, f, far_mass)
                for t in range(n_tiles):
                    for lane in range(w):
                        row, at = load(panels, p * size + (t * w + lane) * w), t * step + j * w + lane
                        a = multiply_add(row, peek(shares, at), a)
                        b = multiply_add(row, peek(shares, at + w), b)
                        c = multiply_add(row, peek(shares, at + 2 * w), c)
                        e = multiply_add(row, peek(shares, at + 3 * w), e)
                fresh = where(load(lanes, 0) < first + p * w - f, 0.0, fill(x, 1.0))
                for member, summed in enumerate((a, b, c, e)):
                    if j + member < k:
                        _add_widened(offsets, (j + member) * d + f, summed * fresh)


@intrinsic
def _add_widened(_: Any, sums: Any, index: Any, values: Any) -> Any:
    """Add every lane to consecutive elements of a float64 array."""

    def emit(e: Emitter, array: Any, at: Any, vector: Any) -> None:
        before = e.load(sums, array, at, values.count)
        wide = vector if vector.type == before.type else e.builder.fpext(vector, before.type)
        e.builder.store(e.builder.fadd(before, wide), e.address(sums, array, at, before.type), align=1)

    return operation(types.void(sums, types.intp, values), emit)


@inline
def _correction(about: Vector, centers: np.ndarray, j: int, k: int, f: int, far_mass: np.ndarray) -> Vector:
    return (about - load(centers, min(j, k - 1) * centers.shape[1] + f)) * peek(far_mass, j)


@inline
def _add_near_rows(
    x: np.ndarray,
    table: np.ndarray,
    shares: np.ndarray,
    step: int,
    centers: np.ndarray,
    j: int,
    within: float,
    offsets: np.ndarray,
) -> float:
    """Sum the rows within a squared distance of centre j, and zero their shares. Returns the rest's mass."""
    (n, d), w = x.shape, width(x)
    rest = fill(x, 0.0)
    for t in range((n + w - 1) // w):
        at = t * step + j * w
        near = bits(load(table, at) < within)
        while near:
            lane = lowest_bit(near)
            near &= near - 1
            i, share = np.uint64(min(t * w + lane, n - 1)), np.float64(shares[at + lane])
            for f in range(np.uint64(d)):
                offsets[np.uint64(j), f] += share * (x[i, f] - centers[np.uint64(j), f])
            shares[at + lane] = 0
        rest = rest + load(shares, at)
    return total(rest)
