"""Bands of one file or several, read together by windows."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import groupby
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
from rasterio.enums import MaskFlags
from rasterio.windows import Window

from ..._images.tiles import Box, map_ahead
from ..._rows.threads import thread_count
from ..._xp import natural_dtype, spans
from ..sources import Reading
from . import gdal
from .bands import Band, File
from .masks import Inside, read_mask
from .nodata import Nodata, needs_gdal_mask

_WINDOW = 2**22  # values in a window


class Pixels(NamedTuple):
    values: np.ndarray  # (n, bands)
    valid: np.ndarray  # (n,)


class Handles(NamedTuple):
    """The open files of one thread."""

    files: dict[File, Any]
    inside: Inside | None


Read = Callable[..., Pixels]  # `Scene._read` without its handles


class Scene:
    def __init__(self, bands: Sequence[Band], others: Sequence[Band], reading: Reading, stored: bool) -> None:
        """With `stored`, values are taken as they are stored: unscaled, and with any undeclared fill."""
        self.bands = bands
        self.files = list(dict.fromkeys(band.file for band in bands))
        finest = max(self.files, key=lambda file: math.prod(file.grid.shape))
        self.grid, self.block = finest.grid, finest.block
        self.shape = self.grid.shape
        for file in self.files:
            if misfit := self.grid.misfit(file.grid):
                raise ValueError(
                    f"{finest.name} and {file.name} do not line up: {misfit}. "
                    "Choose others with --bands, or bring them to one grid with gdalwarp."
                )
        self.coarser = [file for file in self.files if not self.grid.matches(file.grid)]
        self.warped = [file for file in self.coarser if not self.grid.nests_in(file.grid)]
        self.mask = read_mask(reading.mask, self.grid) if reading.mask else None

        self.stored_dtype = np.result_type(*(band.dtype for band in bands))
        self.scales, self.offsets = np.array([(band.scale, band.offset) for band in bands]).T
        self.is_scaled = not stored and bool(np.any(self.scales != 1) or self.offsets.any())

        self.nodata = Nodata(bands, self.stored_dtype, reading.missing, not stored)
        self.masked: list[Band] = []  # the bands whose masks GDAL is asked for
        for file in self.files:
            own = [band for band in bands if band.file is file]
            masked = [band for band in own if needs_gdal_mask(band, any(each.is_alpha for each in own))]
            self.masked += (
                masked[:1] if all(MaskFlags.per_dataset in each.mask for each in masked) else masked
            )
        # GDAL takes transparency for a mask only beside one or three bands, and when there is no nodata.
        self.alpha = [(band.file, band.index) for band in others if band.is_alpha and band.file in self.files]
        # A warp needs it for the file's own mask, and for a rim that the file does not cover.
        marked = {band.file for band in (*bands, *others) if band.is_alpha or band.nodata is not None}
        self.gain_alpha = [file for file in self.warped if file not in marked]
        self.alpha += [(file, file.count + 1) for file in self.gain_alpha]
        if len(bands) > 1 and self.grid.is_placed and all(band.nodata is None for band in bands):
            self.nodata.fills += self._collars()

    def _collars(self) -> list[float]:
        """The values with which a corner is filled in every band, as it is outside a satellite's swath."""
        height, width = self.shape
        corners = [(slice(y, y + 1), slice(x, x + 1)) for y in (0, height - 1) for x in (0, width - 1)]
        with ExitStack() as stack:
            handles = self._open(stack)
            pixels = np.concatenate([self._stored(handles, each) for each in corners])
        return [value for value in (0, 2**15 - 1, 2**16 - 1) if np.all(pixels == value, axis=1).any()]

    def window_shape(self, depth: int) -> tuple[int, int]:
        """Whole blocks of the scene, with about `_WINDOW` values at `depth` values a pixel."""
        (rows, columns), pixels = self.block, _WINDOW // max(depth, 4)
        if columns >= self.shape[1]:  # strips
            fitting = max(1, pixels // self.shape[1])
            return min(fitting // rows * rows or fitting, self.shape[0]), self.shape[1]
        rows, columns = (min(-(-side // 16) * 16, 1024) for side in self.block)  # as a TIFF's tiles must be
        while rows * columns > 4 * pixels and rows % 32 == 0:
            rows //= 2
        return rows, columns * max(1, pixels // (rows * columns))

    def windows(self, depth: int = 0) -> list[Box]:
        (rows, columns), (height, width) = self.window_shape(max(depth, len(self.bands))), self.shape
        return [(down, across) for down in spans(0, height, rows) for across in spans(0, width, columns)]

    def each[T](self, task: Callable[[Read, Box], T], windows: list[Box]) -> Generator[T, None, None]:
        """The task's result for each window, in order. Each thread reads through handles of its own."""
        threads = min(thread_count(), len(windows), 8)
        idle: SimpleQueue[Handles] = SimpleQueue()

        def run(window: Box) -> T:
            handles = idle.get()
            try:
                return task(lambda *arguments: self._read(handles, *arguments), window)
            finally:
                idle.put(handles)

        with ExitStack() as stack:
            for _ in range(threads):
                idle.put(self._open(stack))
            yield from stack.enter_context(closing(map_ahead(run, windows, threads)))

    def _open(self, stack: ExitStack) -> Handles:
        files = {}
        for file in self.files:
            # A mask is made from the blocks in GDAL's cache.
            cached = file in self.coarser or any(band.file is file for band in self.masked)
            opened = stack.enter_context(closing(gdal.open_raster(file.name, file.direct and not cached)))
            if file in self.warped:
                opened = stack.enter_context(closing(self.grid.resampled(opened, file in self.gain_alpha)))
            files[file] = opened
        return Handles(files, self.mask.open(stack) if self.mask else None)

    def _enlarged(self, read: Callable[..., np.ndarray], shape: tuple[int, int], box: Box) -> np.ndarray:
        """A window from a file of this shape. GDAL repeats coarse pixels far faster than it warps them.

        It is asked for whole pixels, because some formats round a fraction of one.
        """
        whole, size, crop = [], [], []
        for span, fine, coarse in zip(box, self.shape, shape, strict=True):
            factor = fine // coarse
            start, stop = span.start // factor, -(-span.stop // factor)
            whole.append((start, stop))
            size.append((stop - start) * factor)
            crop.append(slice(span.start - start * factor, span.stop - start * factor))
        return read(window=Window.from_slices(*whole), out_shape=tuple(size))[..., crop[0], crop[1]]

    def _stored(self, handles: Handles, box: Box) -> np.ndarray:
        window, start = Window.from_slices(*box), 0
        cube = np.empty((window.height, window.width, len(self.bands)), self.stored_dtype)
        for (file, _), run in groupby(self.bands, lambda band: (band.file, band.dtype)):
            opened, indexes = handles.files[file], [band.index for band in run]
            out = cube[..., start : start + len(indexes)].transpose(2, 0, 1)
            with gdal.reading(file.name):
                if opened.shape == self.shape:
                    opened.read(indexes, window=window, out=out)
                else:
                    out[:] = self._enlarged(partial(opened.read, indexes), opened.shape, box)
            start += len(indexes)
        return cube.reshape(-1, len(self.bands))

    def _masks(self, handles: Handles, box: Box) -> Iterator[np.ndarray]:
        for file, index in (*((band.file, band.index) for band in self.masked), *self.alpha):
            opened = handles.files[file]
            read = opened.read if (file, index) in self.alpha else opened.read_masks
            with gdal.reading(file.name):
                yield self._enlarged(partial(read, index), opened.shape, box)

    def _read(self, handles: Handles, box: Box, picks: np.ndarray | None = None) -> Pixels:
        """A window's pixels row by row, or those at `picks`."""

        def picked(rows: np.ndarray) -> np.ndarray:
            return rows if picks is None else rows.take(picks, axis=0)

        window = Window.from_slices(*box)
        inside = handles.inside(window) if handles.inside else np.ones((window.height, window.width), bool)
        valid = picked(inside.ravel())
        if valid.any():
            values = picked(self._stored(handles, box))
            for mask in self._masks(handles, box):
                valid &= picked(mask.ravel()) != 0
            self.nodata.narrow(valid, values)
        else:
            values = np.zeros((len(valid), len(self.bands)), self.stored_dtype)
        return Pixels(self._in_units(values) if self.is_scaled else values, valid)

    def _in_units(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(natural_dtype(values), copy=False)
        with np.errstate(over="ignore", invalid="ignore"):  # of nodata
            for operation, terms in ((np.multiply, self.scales), (np.add, self.offsets)):
                same = np.all(terms == terms[0])  # one number is far faster than a short row of them
                operation(values, (terms[0] if same else terms).astype(values.dtype), out=values)
        return values
