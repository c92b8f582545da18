"""Second moments about one centre, of the first `count` of some listed rows with their shares.

A list is short enough to be summed in the rows' own precision, and its sums are soon added in float64.
"""

import numpy as np

from .jit import inline
from .lanes import Vector, fill, load, load_first, multiply_add, peek, sqrt, store, total, width
from .tile import prefetch_rows, transpose

QUEUE = 16  # the most lane tiles in a list


@inline
def add_squares(
    x: np.ndarray, rows: np.ndarray, shares: np.ndarray, count: int, center: np.ndarray, partial: np.ndarray
) -> float:
    """Add the differences to ``partial[0]`` and their squares to ``partial[1]``, and return the mass.

    `partial` has the dtype of the rows, and its rows are padded to whole vectors.
    """
    d, w = x.shape[1], width(x)
    paired = d // (2 * w) * (2 * w)
    for f in range(0, paired, 2 * w):  # two vectors at a time, so that the additions need not wait
        origin, next_origin = load(center, f), load(center, f + w)
        sums = next_sums = fill(x, 0.0), fill(x, 0.0)
        for i in range(count):
            at, share = peek(rows, i) * d + f, peek(shares, i)
            sums = _add(load(x, at) - origin, share, sums)
            next_sums = _add(load(x, at + w) - next_origin, share, next_sums)
        _keep(sums, partial, f)
        _keep(next_sums, partial, f + w)
    for f in range(paired, d, w):
        origin = load_first(center, f, d - f)
        sums = fill(x, 0.0), fill(x, 0.0)
        for i in range(count):
            sums = _add(load_first(x, peek(rows, i) * d + f, d - f) - origin, peek(shares, i), sums)
        _keep(sums, partial, f)
    mass = 0.0
    for i in range(count):
        mass += peek(shares, i)
    return mass


@inline
def _add(diff: Vector, share: float, sums: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    weighted = diff * share
    return sums[0] + weighted, multiply_add(weighted, diff, sums[1])


@inline
def _keep(sums: tuple[Vector, Vector], partial: np.ndarray, f: int) -> None:
    below = partial.shape[1] + f
    store(partial, f, load(partial, f) + sums[0])
    store(partial, below, load(partial, below) + sums[1])


@inline
def move_squares(partials: np.ndarray, sums: np.ndarray) -> None:
    """Move every centre's partial sums to ``sums[:, 1:]``, which is float64."""
    for j in range(len(sums)):
        for part in range(2):
            for f in range(sums.shape[2]):
                sums[j, part + 1, f] += partials[j, part, f]
                partials[j, part, f] = 0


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
