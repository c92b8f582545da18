"""How rows are cut into blocks for threads and into tiles for memory. Only shapes decide, never threads."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .._passes.contract import Tile
from .._xp import Array, namespace
from .threads import checkpoint

if TYPE_CHECKING:
    from .rows import Rows

_MB = 2**20
# Work is counted in multiply-adds. A block is worth waking a thread for; a tile keeps Ctrl-C prompt.
_BLOCK_WORK = 2**23
_TILE_WORK = 2**30
_MOST_BLOCKS = 64


class RowBlock:
    """A range of rows, converted to the working space one tile at a time."""

    def __init__(self, rows: "Rows", start: int, stop: int) -> None:
        self.values, self.weight, self.omitted = rows.values, rows.weight, rows.omitted
        self.space, self.engine = rows.space, rows.engine
        self.start, self.size = start, stop - start
        self.memo: dict[str, Any] = {}
        d = rows.shape[1]
        if isinstance(self.values, np.ndarray):
            self._most_rows = max(64, _TILE_WORK // _row_work(d, rows.n_clusters))
            self._room = 2**19  # values that stay in cache
            flags = self.values.flags
            usable = self.values.dtype == self.space.dtype and flags.c_contiguous and flags.aligned
            self._copied = 0 if usable and self.space.plain and self.omitted is None else d
        else:  # a device needs large tiles to hide the cost of its launches
            self._most_rows = self.size
            self._room = min(max(2**24, _bytes(rows.values) // 16), 2**29)
            self._copied = 4 * d

    def tiles(self, width: int = 0) -> Iterator[Tile]:
        step = min(self._most_rows, max(48, self._room // max(1, width + self._copied)))
        for start in range(0, self.size, step):
            checkpoint()
            stop = min(start + step, self.size)
            span = slice(self.start + start, self.start + stop)
            omitted = None if self.omitted is None else self.omitted[span]
            x = self.engine.prepare(self.values[span, :], self.space, omitted)
            yield Tile(slice(start, stop), x, None if self.weight is None else self.weight[span])


def cut(rows: "Rows") -> list[RowBlock]:
    """A power of two of equal blocks on the host, and one block on a device."""
    n, d = rows.shape
    count = 1
    if isinstance(rows.values, np.ndarray):
        # Each block has its own sums, which must repay their merging and fit in memory.
        affordable = max(4, (_bytes(rows.values) // 8 + 16 * _MB) // (16 * rows.n_clusters * d))
        # Larger jobs get both more and larger blocks, so that Python's share of the time keeps falling.
        worthwhile = math.isqrt(n * _row_work(d, rows.n_clusters) // _BLOCK_WORK)
        count = 1 << max(min(worthwhile, n // 1024, affordable, _MOST_BLOCKS).bit_length() - 1, 0)
    return [RowBlock(rows, n * block // count, n * (block + 1) // count) for block in range(count)]


def _row_work(d: int, k: int) -> int:
    return (d + 4) * (k + 16)


def _bytes(x: Array) -> int:
    if isinstance(x, np.ndarray):
        return x.nbytes
    xp = namespace(x)
    bits = (
        8 if x.dtype == xp.bool else (xp.iinfo if xp.isdtype(x.dtype, "integral") else xp.finfo)(x.dtype).bits
    )
    return int(x.shape[0] * x.shape[1] * bits // 8)
