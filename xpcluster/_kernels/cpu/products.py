"""Second moments about one centre, of the first `count` of some listed rows with their shares.

A list is short enough to be summed in the rows' own precision, and its sums are then added in float64.
"""

import numpy as np

from .jit import inline
from .lanes import fill, load, load_first, multiply_add, peek, sqrt, store, total, width
from .tile import prefetch_rows, transpose

QUEUE = 16  # the most lane tiles in a list


@inline
def add_squares(
    x: np.ndarray,
    rows: np.ndarray,
    shares: np.ndarray,
    count: int,
    center: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the mass to ``sums[0, 0]``, the differences to ``sums[1]`` and their squares to ``sums[2]``."""
    d, w = x.shape[1], width(x)
    mass = 0.0
    for i in range(count):
        mass += peek(shares, i)
    sums[0, 0] += mass
    for f in range(0, d, w):
        origin = load_first(center, f, d - f)
        offsets = squares = fill(x, 0.0)
        for i in range(count):
            at = peek(rows, i) * d + f
            diff = (load(x, at) if f + w <= d else load_first(x, at, d - f)) - origin
            weighted = diff * peek(shares, i)
            offsets = offsets + weighted
            squares = multiply_add(weighted, diff, squares)
        store(scratch, 0, offsets)
        store(scratch, w, squares)
        for lane in range(min(w, d - f)):
            sums[1, np.uintp(f + lane)] += peek(scratch, lane)
            sums[2, np.uintp(f + lane)] += peek(scratch, w + lane)


@inline
def add_products(
    x: np.ndarray,
    rows: np.ndarray,
    shares: np.ndarray,
    count: int,
    center: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add products of differences to the lower triangle of `sums`, whose shape is (d + 2, d + 3).

    Each difference gets a 1 in front, so that the first column holds the mass and the offsets.
    """
    d, w = x.shape[1], width(x)
    n_tiles = (count + w - 1) // w
    step = len(scratch) // QUEUE  # an odd count of vectors keeps tiles out of each other's cache sets
    for i in range(count, n_tiles * w):
        rows[i] = rows[0]
        shares[i] = 0
    for t in range(n_tiles):
        prefetch_rows(x, rows, (t + 1) * w, min((t + 2) * w, count))
        transpose(x, rows, t * w, scratch, t * step + w)
        root = sqrt(load(shares, t * w))
        store(scratch, t * step, root)
        for f in range(d):
            at = t * step + (f + 1) * w
            store(scratch, at, (load(scratch, at) - peek(center, f)) * root)

    for pair in range(d // 2 + 1):
        f = 2 * pair
        upper, lower = sums[f], sums[f + 1]
        for triple in range(min(f + 1, d) // 3 + 1):
            g = 3 * triple
            s00 = s01 = s02 = s10 = s11 = s12 = fill(x, 0.0)
            for t in range(n_tiles):
                first, second = load(scratch, t * step + f * w), load(scratch, t * step + (f + 1) * w)
                other = load(scratch, t * step + g * w)
                s00, s10 = multiply_add(first, other, s00), multiply_add(second, other, s10)
                other = load(scratch, t * step + (g + 1) * w)
                s01, s11 = multiply_add(first, other, s01), multiply_add(second, other, s11)
                other = load(scratch, t * step + (g + 2) * w)
                s02, s12 = multiply_add(first, other, s02), multiply_add(second, other, s12)
            upper[g] += total(s00)
            upper[g + 1] += total(s01)
            upper[g + 2] += total(s02)
            lower[g] += total(s10)
            lower[g + 1] += total(s11)
            lower[g + 2] += total(s12)
