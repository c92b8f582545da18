"""A lower bound on Euclidean distances, from points rounded to one 16-bit grid.

Points are pulled into a ball about the origin, which brings no two of them farther apart, and rounded,
which moves each by at most sqrt(d) / 2 steps. Distances on the grid are exact integers, at a quarter of
the cost of measuring in float64. The ball leaves out the farthest few, so that they cannot coarsen it.
"""

from typing import NamedTuple

import numpy as np

from .jit import inline, kernel
from .lanes import BYTES, bits, load, peek
from .screen import add_products, to_float

WORDS = BYTES // 4
MOST_FEATURES = 2**20  # beyond this the rounding could make a code overflow
_RADIUS = 32000.0  # in steps; by Cauchy-Schwarz, sums of products then fit int32


class Grid(NamedTuple):
    origin: np.ndarray  # (d,)
    scale: float  # steps in a unit of distance
    tiles: np.ndarray  # (n / WORDS, d / 2, WORDS) the targets, as pairs of int16
    starts: np.ndarray  # (n,) int32: minus half of each target's squared length


def make_grid(targets: np.ndarray) -> Grid:
    """The grid of targets that are in no order, so that the first few are a fair sample."""
    origin = np.median(targets[:63], axis=0)
    lengths = np.sort(np.linalg.norm(targets[:255] - origin, axis=1))
    scale = _RADIUS / max(2 * float(lengths[len(lengths) * 19 // 20]), 1e-290)
    codes, squares = encode(targets, origin, scale, 64)
    tiles = codes.reshape(-1, WORDS, codes.shape[1]).transpose(0, 2, 1)
    return Grid(origin, scale, np.ascontiguousarray(tiles), -(squares // 2).astype(np.int32))


def encode(x: np.ndarray, origin: np.ndarray, scale: float, multiple: int) -> tuple[np.ndarray, np.ndarray]:
    """Points on the grid, as pairs of int16, and their squared lengths; with zeros up to a `multiple`."""
    n, d = len(x) + -len(x) % multiple, x.shape[1]
    codes, squares = np.zeros((n, d + d % 2), np.int16), np.zeros(n, np.int64)
    _encode(x, origin, scale, codes, squares)
    return codes.view(np.int32), squares


@kernel
def _encode(x: np.ndarray, origin: np.ndarray, scale: float, codes: np.ndarray, squares: np.ndarray) -> None:
    for i in range(len(x)):
        squared = 0.0
        for f in range(x.shape[1]):
            squared += (x[i, f] - origin[f]) ** 2
        own_scale, summed = min(scale, _RADIUS / np.sqrt(squared)), np.int64(0)
        for f in range(x.shape[1]):
            code = np.int64(np.rint((x[i, f] - origin[f]) * own_scale))
            codes[i, f] = code
            summed += code * code
        squares[i] = summed


@inline
def threshold(grid: Grid, square: int, squared_distance: float) -> np.float32:
    """What `survivors` needs to keep all targets within a distance of a query of that squared length."""
    reach = (np.sqrt(squared_distance) * grid.scale + np.sqrt(len(grid.origin))) * (1 + 1e-6)
    return np.float32((square - reach * reach) / 2)


@inline
def survivors(
    grid: Grid, start: int, codes: np.ndarray, i: int, limits: np.ndarray
) -> tuple[int, int, int, int]:
    """For each of the four queries at i, a bit for each of the 64 targets from `start` that may be near."""
    tiles, pairs = grid.tiles, codes.shape[1]
    a = b = c = d = 0
    for j in range(0, 64, WORDS):
        first = second = third = fourth = load(grid.starts, start + j)
        for pair in range(pairs):
            targets = load(tiles, (start + j) * pairs + pair * WORDS)
            first = add_products(first, targets, peek(codes, i * pairs + pair))
            second = add_products(second, targets, peek(codes, (i + 1) * pairs + pair))
            third = add_products(third, targets, peek(codes, (i + 2) * pairs + pair))
            fourth = add_products(fourth, targets, peek(codes, (i + 3) * pairs + pair))
        a |= bits(peek(limits, i) <= to_float(first)) << j
        b |= bits(peek(limits, i + 1) <= to_float(second)) << j
        c |= bits(peek(limits, i + 2) <= to_float(third)) << j
        d |= bits(peek(limits, i + 3) <= to_float(fourth)) << j
    return a, b, c, d
