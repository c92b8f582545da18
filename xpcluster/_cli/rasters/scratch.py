"""A class map on its way to being finished. A large one lies in a temporary file."""

import math
import mmap
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from ..._images.tiles import Box
from ..._xp import spans

_IN_MEMORY = 2**27  # bytes


class ScratchMap(NamedTuple):
    """Classes count from 1, and 0 is nodata."""

    whole: Callable[[], np.ndarray]
    shape: tuple[int, int]
    dtype: np.dtype

    def read(self, box: Box) -> np.ndarray:
        return self.whole()[box].copy()

    def write(self, box: Box, classes: np.ndarray) -> None:
        self.whole()[box] = classes


@contextmanager
def scratch_map(shape: tuple[int, int], k: int, folder: Path | None) -> Iterator[ScratchMap]:
    dtype = np.min_scalar_type(k)
    size = math.prod(shape) * dtype.itemsize
    if size <= _IN_MEMORY:
        classes = np.empty(shape, dtype)
        yield ScratchMap(lambda: classes, shape, dtype)
        return
    with tempfile.TemporaryFile(dir=folder) as file:
        try:  # now, since a full disk would later kill the process through the mapping
            write_zeros(file, size)
        except OSError as error:
            where = folder or tempfile.gettempdir()
            raise OSError(
                f"Cannot write a temporary file of {size:,} bytes in {where}: {error.strerror}."
            ) from error
        # Each use maps the file anew, so the pages that it touches leave this process's memory with it.
        yield ScratchMap(
            lambda: np.frombuffer(mmap.mmap(file.fileno(), 0), dtype).reshape(shape), shape, dtype
        )


def write_zeros(file: IO[bytes], size: int) -> None:
    file.writelines(bytes(each.stop - each.start) for each in spans(0, size, 2**20))
    file.flush()
