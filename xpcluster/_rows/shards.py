"""Rows that lie end to end in one file or several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .stored import Stored


@dataclass(frozen=True)
class Shard:
    """Where an array lies in a file."""

    file: Any  # a path, or an open file
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    order: Any = "C"
    bfloat16: bool = False  # whether the values are the upper halves of `dtype`, which is float32

    def __getitem__(self, rows: Any) -> np.ndarray:
        """The file is mapped only while the result lives, so what has been read does not stay in memory."""
        stored = "<u2" if self.bfloat16 else self.dtype
        values = np.asarray(np.memmap(self.file, stored, "r", self.offset, self.shape, self.order))[rows]
        return (values.astype(np.uint32) << 16).view(np.float32) if self.bfloat16 else values


class Shards(Stored):
    """Some columns of shards, or of arrays in memory, as one array. It takes slices and arrays of rows."""

    def __init__(self, shards: Sequence[Any], chosen: slice | list[int] = slice(None)) -> None:
        self.shards = shards
        self.chosen = chosen
        self.starts = np.cumsum([0, *(shard.shape[0] for shard in shards)])
        self.array = self
        self.dtype = np.result_type(*{shard.dtype for shard in shards})
        self.shape = (int(self.starts[-1]), len(np.arange(shards[0].shape[1])[chosen]))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        rows = key[0] if isinstance(key, tuple) else key
        if not isinstance(rows, slice):
            return self.take(rows)
        start, stop, _ = rows.indices(len(self))
        out = np.empty((stop - start, self.shape[1]), self.dtype)
        for j in np.flatnonzero((self.starts[:-1] < stop) & (self.starts[1:] > start)).tolist():
            first = max(start, self.starts[j])
            last = min(stop, self.starts[j + 1])
            out[first - start : last - start] = self._read(
                j, slice(first - self.starts[j], last - self.starts[j])
            )
        return out

    def take(self, indices: np.ndarray) -> np.ndarray:
        out = np.empty((len(indices), self.shape[1]), self.dtype)
        order = np.argsort(indices)
        shard = np.searchsorted(self.starts, indices, side="right") - 1
        window = indices // (8 * self._slab_rows()) + shard  # bounds what one map can bring into memory
        for slots in np.split(order, np.flatnonzero(np.diff(window[order])) + 1) if len(order) else ():
            j = shard[slots[0]]
            out[slots] = self._read(j, indices[slots] - self.starts[j])
        return out

    def _read(self, j: int, rows: Any) -> np.ndarray:
        try:
            return self.shards[j][rows][:, self.chosen]
        except ValueError as error:
            raise OSError(f"{self.shards[j].file} has been truncated since it was opened.") from error
