"""Rows and centres as every kernel receives them, and their distances by direct differences.

Rows come in their stored dtype and are cast in registers to that of the centres. In kernels, upper-case
parameters are fixed at compile time, and BN, BK and BD are a tile's rows, centres and features.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cupy
import triton
import triton.language as tl

from ..._xp import Array, spans
from ..contract import Block, Tile
from .launch import Width, packed

WIDE = 16  # features from which tensor cores do the work
MOST_ROWS = 2**26  # of one launch, so that positions in lists fit in 32 bits; offsets into arrays have 64


class Pairs(NamedTuple):
    x: Array
    centers: Array
    n: int
    k: int
    d: int


def pair(x: Array, centers: Array) -> Pairs:
    return Pairs(packed(x), packed(centers), x.shape[0], centers.shape[0], Width(x.shape[1]))


def weighing(weight: Array | None, stand_in: Array) -> tuple[Array, bool]:
    """The weights for a kernel, and whether it is to read them. One compiled kernel serves both ways."""
    return (stand_in, False) if weight is None else (cupy.ascontiguousarray(weight, cupy.float64), True)


def launches(n: int, most: int = MOST_ROWS) -> list[slice]:
    """The rows of each of the launches that `n` rows need."""
    return spans(0, n, min(most, MOST_ROWS))


def stored_tiles(block: Block, width: int = 0, most: int = MOST_ROWS) -> Iterator[Tile]:
    """The tiles of `block`, of at most `most` rows, and not cast if the block can offer them so."""
    return (Tile(span, read(None), weight) for span, read, weight in lazy_tiles(block, width, most))


def lazy_tiles(
    block: Block, width: int = 0, most: int = MOST_ROWS
) -> Iterator[tuple[slice, Callable[[Any], Array], Array | None]]:
    """As `stored_tiles`, with a function for each tile's rows, which takes the `search` of `prepare`."""
    if hasattr(block, "lazy_tiles"):
        return block.lazy_tiles(width, min(most, MOST_ROWS))
    return ((span, partial(_ready, x), weight) for span, x, weight in split(block.tiles(width), most))


def split(tiles: Iterator[Tile], most: int) -> Iterator[Tile]:
    """The same rows, in tiles of at most `most`."""
    for span, x, weight in tiles:
        for part in launches(x.shape[0], most):
            within = slice(span.start + part.start, span.start + part.stop)
            yield Tile(within, x[part], None if weight is None else weight[part])


def _ready(x: Array, search: Any) -> Array:
    return x


@triton.jit
def load_rows(matrix: tl.tensor, row: tl.tensor, live: tl.tensor, feature: tl.tensor, d: tl.tensor) -> Any:
    """A tile of a matrix with `d` columns, with zeros beyond its edges."""
    offsets = row.to(tl.int64)[:, None] * d + feature[None, :]
    return tl.load(matrix + offsets, mask=live[:, None] & (feature < d)[None, :], other=0)


@triton.jit
def measure(
    pairs: tl.tuple,
    row: tl.tensor,
    center: tl.tensor,
    live: tl.tensor,
    REAL: tl.constexpr,
    BD: tl.constexpr,
    STAGES: tl.constexpr = 1,
) -> Any:
    """The squared distance from each row to a centre of its own, for any number of features."""
    squares = tl.zeros((row.shape[0], BD), REAL)
    for start in tl.range(0, pairs.d, BD, num_stages=STAGES):
        feature = start + tl.arange(0, BD)
        x = load_rows(pairs.x, row, live, feature, pairs.d).to(REAL)
        gap = x - load_rows(pairs.centers, center, live, feature, pairs.d).to(REAL)
        squares += gap * gap
    return tl.sum(squares, axis=1)


@triton.jit
def load_columns(pairs: tl.tuple, row: tl.tensor, live: tl.tensor, D: tl.constexpr) -> Any:
    """A few features as a tuple of vectors, so that each thread holds whole rows in its registers."""
    REAL: tl.constexpr = pairs.centers.dtype.element_ty
    first = pairs.x + row.to(tl.int64) * D
    columns: tl.tuple = ()
    if D % 4 == 0:
        for start in tl.static_range(0, D, 4):
            four = tl.load(first[:, None] + (start + tl.arange(0, 4))[None, :], mask=live[:, None], other=0)
            even, odd = tl.split(tl.reshape(four.to(REAL), (row.shape[0], 2, 2)))
            even, odd = tl.split(even), tl.split(odd)
            columns += (even[0], odd[0], even[1], odd[1])
    else:
        for feature in tl.static_range(D):
            columns += (tl.load(first + feature, mask=live, other=0).to(REAL),)
    return columns


@triton.jit
def squared_to(columns: tl.tuple, center: tl.tensor, D: tl.constexpr) -> Any:
    """The squared distances from the rows of `load_columns` to the one centre that `center` points at."""
    squared = tl.zeros_like(columns[0])
    for feature in tl.static_range(D):
        gap = columns[feature] - tl.load(center + feature)
        squared = tl.fma(gap, gap, squared)
    return squared
