"""Rows swept on a GPU: kept there, or streamed from the host in every pass. Either way they are one block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Any

import cupy
import cupyx
import numpy as np

from .._kernels.contract import Tile
from .._kernels.space import Space
from .._xp import Array, spans, take_rows, to_host
from .rows import Rows
from .threads import run_all, thread_count

_PINNED_BYTES = 2**27  # of each of two buffers
_ROW_BYTES = 48  # labels, margins, weights and lists
_SPARE_BYTES = 2**28


def free_bytes() -> int:
    """What CuPy can still allocate on the current device, within any limit set on its pool."""
    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)


def fits(values: Any) -> bool:
    """Whether host rows, and what a fit needs beside them, fit on the current device."""
    n, d = values.shape
    return bool(n * (1.5 * d * _dtype(values).itemsize + _ROW_BYTES) + _SPARE_BYTES <= free_bytes())


def upload(values: Any) -> Array:
    """Host rows on the current device. `cupy.asarray` would first copy them whole into pinned memory."""
    out = cupy.empty(values.shape, _dtype(values))
    for span, x in _stream(values, _PINNED_BYTES):
        out[span] = x
    return out


class CudaBlock:
    """All the rows, in tiles as large as memory allows: a GPU needs those to hide the cost of a launch."""

    start = 0

    def __init__(self, rows: "CudaRows") -> None:
        self.values, self.weight, self.omitted = rows.values, rows.weight, rows.omitted
        self.space, self.engine = rows.space, rows.engine
        self.size, self._d = rows.shape
        self._dtype = _dtype(rows.values)
        self._plain = self.space.plain and self.omitted is None
        self._mapped = rows.mapped[1] if rows.mapped and rows.mapped[0] is rows.space else None
        self.stored_dtype = self._dtype if self._plain else np.dtype(self.space.dtype)
        # Sums round by their tiles, so free memory has a say only when it is short, and in powers of two.
        wanted = min(max(2**24, self.size * self._d * self._dtype.itemsize // 16), 2**29)
        spare = max(2**20, free_bytes() - _ROW_BYTES * self.size)
        self._room = min(wanted, 1 << (spare // 32).bit_length())  # in values

    def tiles(self, width: int = 0) -> Iterator[Tile]:
        cast = self._dtype != self.space.dtype
        return (Tile(span, read(None), weight) for span, read, weight in self.lazy_tiles(width, cast=cast))

    def lazy_tiles(
        self, width: int, most: int = 2**62, cast: bool = False
    ) -> Iterator[tuple[slice, Callable[[Any], Array], Array | None]]:
        """Tiles of at most `most` rows, which have `stored_dtype` unless they are `cast`.

        A function stands for the rows, so that a fused pass can have only those mapped that it needs.
        """
        for whole, piece, ready in self._pieces(self._plain and not cast):
            copies = (not piece.flags.c_contiguous) + (0 if ready else self._copies_to_map)
            held = width + copies * self._d
            for part in spans(0, len(piece), min(most, max(48, self._room // held) if held else most)):
                span = slice(whole.start + part.start, whole.start + part.stop)
                weight = None if self.weight is None else self.weight[span]
                yield span, partial(self._read, piece[part], span, ready), weight

    @property
    def _copies_to_map(self) -> int:
        fused = self.engine.temporaries == 1 and self.space.whitening is self.space.log_threshold is None
        return 1 if fused else 8

    def _pieces(self, as_stored: bool) -> Iterator[tuple[slice, Array, bool]]:
        """Ranges of rows on the device, and whether they are ready for a pass."""
        if not isinstance(self.values, cupy.ndarray):
            most_bytes = min(_PINNED_BYTES, self._room * self._dtype.itemsize)
            yield from ((span, x, as_stored) for span, x in _stream(self.values, most_bytes))
            return
        start = 0 if self._mapped is None else len(self._mapped)
        if start:
            yield slice(0, start), self._mapped, True
        yield slice(start, self.size), self.values[start:], as_stored

    def _read(self, x: Array, span: slice, ready: bool, search: Any) -> Array:
        if ready:
            return x
        omitted = None if self.omitted is None else self.omitted[span]
        return self.engine.prepare(x, self.space, omitted, *([] if search is None else [search]))


@dataclass(eq=False)
class CudaRows(Rows):
    """Rows in a CuPy array."""

    @cached_property
    def blocks(self) -> list[Any]:
        return [CudaBlock(self)]

    @property
    def _in_one_array(self) -> bool:
        return isinstance(self.values, cupy.ndarray)

    def _in_memory(self, values: Array, space: Space, weight: Array | None) -> Rows:
        rows = super()._in_memory(values, space, weight)
        return CudaRows(**{each.name: getattr(rows, each.name) for each in fields(rows) if each.init})


@dataclass(eq=False)
class StreamedRows(CudaRows):
    """Rows that stay on the host or on disk. What is kept for each of them lives on the device."""

    anchor: Array = field(default_factory=lambda: cupy.empty(1))  # on the device that was current at opening

    @property
    def home(self) -> Array:
        return self.anchor

    def raw(self, indices: Array) -> Array:
        return cupy.asarray(take_rows(self.values, to_host(indices)).astype(_dtype(self.values), copy=False))


def _dtype(values: Any) -> np.dtype:
    """The dtype that rows have on a GPU, which knows one byte order and nothing wider than float64."""
    return np.dtype(np.float64) if values.dtype.itemsize > 8 else values.dtype.newbyteorder("=")


def _stream(values: Any, most_bytes: int) -> Iterator[tuple[slice, Array]]:
    """Host rows on the device, piece by piece. Each piece travels while the last one is swept."""
    (n, d), dtype = values.shape, _dtype(values)
    grain, row_bytes = getattr(values, "grain", 1), d * dtype.itemsize  # a store is read in whole chunks
    step = min(n, max(1, most_bytes // row_bytes // grain) * grain)
    pieces = spans(0, n, step)
    buffers = [cupyx.empty_pinned((step, d), dtype) for _ in pieces[:2]]
    computing, copying = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    sent: dict[int, tuple[Array, Any]] = {}
    n_threads = thread_count()

    def send(number: int) -> None:
        source = values[pieces[number], :]
        pinned = buffers[number % 2][: len(source)]
        # One core cannot fill a buffer as fast as the bus empties it.
        parts = spans(0, len(source), max(1, 2**22 // row_bytes))
        run_all(lambda part: np.copyto(pinned[part], source[part]), parts, n_threads)
        x = cupy.empty(pinned.shape, dtype)
        copying.wait_event(computing.record())  # queued work may still use the memory that the pool gave
        x.set(pinned, stream=copying)
        sent[number] = x, copying.record()

    try:
        send(0)
        for number, span in enumerate(pieces):
            if number + 1 < len(pieces):
                send(number + 1)
            x, arrived = sent.pop(number)
            computing.wait_event(arrived)
            yield span, x
            arrived.synchronize()  # its buffer is filled next
    finally:
        copying.synchronize()  # before the pools take the buffers back
