"""How rows are cut into blocks for threads and into tiles for memory. Only shapes decide, never threads."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Protocol

import numpy as np

from .._kernels.contract import Engine, Tile
from .._kernels.csr import Csr
from .._kernels.space import PLAIN, Space
from .._xp import Array, item_bytes, rows_in, spans
from .stored import Stored
from .threads import checkpoint

_MB = 2**20
# Work is counted in multiply-adds. A block is worth waking a thread for; a tile keeps Ctrl-C prompt.
_BLOCK_WORK = 2**23
_SECOND_BLOCK = 5 * 2**22  # below this, two threads mostly wait for each other's Python
_TILE_WORK = 2**30
_SPARSE_COST = 5  # of a stored value, in dense ones
_MOST_BLOCKS = 64
_LEAST_ROWS = 192  # of a block


class Source(Protocol):
    """What blocks need of `Rows`, which documents it."""

    values: Array
    space: Space
    engine: Engine
    weight: Array | None
    omitted: Array | None
    n_clusters: int
    pass_cost: int
    summed: bool
    mapped: tuple[Space, Array] | None

    @property
    def row_length(self) -> int: ...

    @property
    def home(self) -> Array: ...


class RowBlock:
    """A range of rows, converted to the working space one tile at a time."""

    def __init__(self, rows: Source, start: int, stop: int) -> None:
        self.values, self.weight, self.omitted = rows.values, rows.weight, rows.omitted
        self.space, self.engine = rows.space, rows.engine
        self.start, self.size = start, stop - start
        d = rows.row_length
        if rows.mapped and rows.mapped[0] is rows.space and stop <= len(rows.mapped[1]):
            self.values, self.space, self.omitted = rows.mapped[1], PLAIN[rows.space.dtype], None
        if isinstance(rows.home, np.ndarray):
            self._most_rows = max(256, _TILE_WORK // row_work(d, rows.n_clusters))
            self._room = 2**19  # values that stay in cache
            if rows.engine.uses_blas:  # array code needs long calls: it gets this block's share of the memory
                share = (_bytes(rows) // 16 + 16 * _MB) * self.size // rows.values.shape[0]
                self._room = min(max(2**19, share), 2**22)
            self._copied = d if self.values is rows.values and is_converted(rows) else 0
        else:  # a device needs large tiles to hide the cost of its launches
            self._most_rows = self.size
            self._room = min(max(2**24, _bytes(rows) // 16), 2**29)
            self._copied = 4 * d

    def tiles(self, width: int = 0) -> Iterator[Tile]:
        step = min(self._most_rows, max(48, self._room // (width + self._copied or 1)))
        start, stop, values, weight, omitted = (
            self.start,
            self.start + self.size,
            self.values,
            self.weight,
            self.omitted,
        )
        if step >= self.size and isinstance(values, np.ndarray):  # spares small passes a tenth of their time
            pieces: Iterable[tuple[slice, Array]] = ((slice(start, stop), values[start:stop]),)
        elif isinstance(values, Stored):
            pieces = values.pieces(start, stop, step)
        else:
            pieces = ((span, rows_in(values, span)) for span in spans(start, stop, step))
        for span, raw in pieces:
            checkpoint()
            x = self.engine.prepare(raw, self.space, None if omitted is None else omitted[span])
            yield Tile(
                slice(span.start - start, span.stop - start), x, None if weight is None else weight[span]
            )


def is_converted(rows: Source) -> bool:
    """Whether a pass on the host copies the rows, to map, cast, reorder or blank them."""
    values = rows.values
    if not isinstance(rows.home, np.ndarray):
        return False
    strided = isinstance(values, np.ndarray) and not values.flags.c_contiguous
    return strided or values.dtype != rows.space.dtype or not rows.space.plain or rows.omitted is not None


def cut(rows: Source) -> list[RowBlock]:
    """A power of two of equal blocks on the host, and one block on a device."""
    n, d = rows.values.shape
    if n < 2 * _LEAST_ROWS or not isinstance(rows.home, np.ndarray):
        return [RowBlock(rows, 0, n)]
    # Each block has its own sums, which must repay their merging and fit in memory.
    affordable = max(4, (min(_bytes(rows) // 8, 256 * _MB) + 16 * _MB) // (16 * rows.n_clusters * d))
    if isinstance(rows.values, Csr):  # few stored values do not repay a table of sums
        affordable = min(
            affordable, max(1, len(rows.values.data) * (rows.n_clusters + 16) // (16 * rows.n_clusters * d))
        )
    affordable = affordable if rows.summed else _MOST_BLOCKS
    # Larger jobs get both more and larger blocks, so that Python's share of the time keeps falling.
    length = rows.row_length * (_SPARSE_COST if isinstance(rows.values, Csr) else 1)
    work = n * rows.pass_cost * row_work(length, rows.n_clusters)
    worthwhile = max(math.isqrt(work // _BLOCK_WORK), 2 if work >= _SECOND_BLOCK else 1)
    count = 1 << max(min(worthwhile, max(2, n // 1024), affordable, _MOST_BLOCKS).bit_length() - 1, 0)
    grain = rows.values.grain if isinstance(rows.values, Stored) else 1
    edges = sorted({n, *(n * block // count // grain * grain for block in range(count))})
    return [RowBlock(rows, start, stop) for start, stop in pairwise(edges)]


def row_work(d: int, k: int) -> int:
    """What a pass spends on a row of d values among k centres, in multiply-adds."""
    return (d + 4) * (k + 16)


def _bytes(rows: Source) -> int:
    return int(rows.values.shape[0] * rows.row_length * item_bytes(rows.values))
