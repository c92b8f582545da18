"""A class map on its way to being finished. It lies in a temporary file, so its size does not matter."""

import math
import mmap
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._images.tiles import Box
from ..._xp import spans


class ScratchMap(NamedTuple):
    """Classes count from 1, and 0 is nodata."""

    descriptor: int
    shape: tuple[int, int]
    dtype: np.dtype

    def whole(self) -> np.ndarray:
        """A new mapping of the file. The pages that it touches leave this process's memory with it."""
        return np.frombuffer(mmap.mmap(self.descriptor, 0), self.dtype).reshape(self.shape)

    def read(self, box: Box) -> np.ndarray:
        return self.whole()[box].copy()

    def write(self, box: Box, classes: np.ndarray) -> None:
        self.whole()[box] = classes


@contextmanager
def scratch_map(shape: tuple[int, int], k: int, folder: Path | None) -> Iterator[ScratchMap]:
    dtype = np.min_scalar_type(k)
    size = math.prod(shape) * dtype.itemsize
    with tempfile.TemporaryFile(dir=folder) as file:
        try:  # now, since a full disk would later kill the process through the mapping
            file.writelines(bytes(each.stop - each.start) for each in spans(0, size, 2**20))
            file.flush()
        except OSError as error:
            where = folder or tempfile.gettempdir()
            raise OSError(
                f"Cannot write a temporary file of {size:,} bytes in {where}: {error.strerror}."
            ) from error
        yield ScratchMap(file.fileno(), shape, dtype)
