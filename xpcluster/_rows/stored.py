"""Rows that stay on disk: a memory map, a Zarr array or an HDF5 dataset, read in slabs and ahead of need."""

import mmap
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .._xp import spans
from .threads import checkpoint, run_all, thread_count

_SLAB_BYTES, _LARGEST_SLAB_BYTES = 2**23, 2**27


class Stored:
    """A two-dimensional array that is read by rows. A failed read raises an OSError that names them."""

    def __init__(self, array: Any) -> None:
        self.array, self.dtype, self.shape = array, np.dtype(array.dtype), tuple(array.shape)

    @staticmethod
    def of(data: Any) -> "Stored | None":
        """`data` as stored rows, if it is of a kind that lives on disk."""
        if isinstance(data, Stored):
            return data
        if isinstance(data, np.ndarray):
            return Mapped(data) if isinstance(getattr(data, "_mmap", None), mmap.mmap) else None
        library = type(data).__module__.partition(".")[0]
        if library in ("h5py", "zarr") and hasattr(data, "chunks"):
            return (Hdf5 if library == "h5py" else Stored)(data)
        return None

    @property
    def grain(self) -> int:
        """The rows that are cheapest to read together: one chunk of them, unless that is huge."""
        chunks = getattr(self.array, "chunks", None) or (1,)
        return min(int(chunks[0]), self._rows_in(_LARGEST_SLAB_BYTES))

    def _rows_in(self, n_bytes: int) -> int:
        return max(1, n_bytes // (self.shape[1] * self.dtype.itemsize))

    def _slab_rows(self) -> int:
        return self.grain * max(1, self._rows_in(_SLAB_BYTES) // self.grain)

    def pieces(self, start: int, stop: int, step: int, slabs: int = 1) -> Iterator[tuple[slice, np.ndarray]]:
        """The rows from `start` to `stop` in pieces of at most `step`, reading so many `slabs` at once."""
        for span, slab in self._slabs(spans(start, stop, slabs * self._slab_rows())):
            for piece in spans(span.start, span.stop, step):
                yield piece, slab[piece.start - span.start : piece.stop - span.start]

    def _slabs(self, wanted: list[slice]) -> Iterator[tuple[slice, np.ndarray]]:
        """Each slab is read while the last one is used."""
        first, *rest = wanted
        with ThreadPoolExecutor(1) as reader:
            ready = first, self[first]
            for span in rest:
                coming = reader.submit(self.__getitem__, span)
                yield ready
                ready = span, coming.result()
            yield ready

    def __getitem__(self, key: Any) -> np.ndarray:
        """A slice of whole rows."""
        rows = key[0] if isinstance(key, tuple) else key
        try:
            self.check_file()
            return np.asarray(self.array[rows])
        except MemoryError:
            raise
        except Exception as error:  # stores and codecs raise all kinds
            start, stop, _ = rows.indices(self.shape[0])
            raise OSError(f"Rows {start} to {stop - 1} of X could not be read: {error}") from error

    def take(self, indices: np.ndarray) -> np.ndarray:
        out, order = np.empty((len(indices), self.shape[1]), self.dtype), np.argsort(indices)
        slab = indices[order] // self._slab_rows()

        def fill(slots: np.ndarray) -> None:
            checkpoint()
            wanted = indices[slots]
            out[slots] = self[int(wanted[0]) : int(wanted[-1]) + 1][wanted - wanted[0]]

        run_all(fill, np.split(order, np.flatnonzero(np.diff(slab)) + 1), thread_count())
        return out

    def check_file(self) -> None:
        """Raise if a read or a write would go wrong without saying so."""


class Mapped(Stored):
    """A memory map. Its slabs are views, and the operating system reads ahead."""

    def _slabs(self, wanted: list[slice]) -> Iterator[tuple[slice, np.ndarray]]:
        for span in wanted:
            slab = self[span]
            if slab.flags.c_contiguous and hasattr(mmap, "MADV_WILLNEED") and span.stop < self.shape[0]:
                mapping = self.array._mmap
                end = slab.ctypes.data + slab.nbytes - np.frombuffer(mapping, np.uint8).ctypes.data
                mapping.madvise(mmap.MADV_WILLNEED, end - end % mmap.PAGESIZE, slab.nbytes)
            yield span, slab

    def check_file(self) -> None:
        # Touching a page beyond the end of the file would kill the process.
        mapping, offset = self.array._mmap, self.array.offset
        needed = offset - offset % mmap.ALLOCATIONGRANULARITY + len(mapping)
        _check_size(self.array.filename, mapping.size(), needed)


class Hdf5(Stored):
    def check_file(self) -> None:
        # HDF5 gives zeros for what lies beyond the end of the file.
        file = self.array.file
        if file.mode == "r" and file.driver == "sec2":
            _check_size(file.filename, os.fstat(file.id.get_vfd_handle()).st_size, file.id.get_filesize())


def _check_size(name: Any, size: int, needed: int) -> None:
    if size < needed:
        raise OSError(f"{name} has been truncated to {size} of its {needed} bytes.")
