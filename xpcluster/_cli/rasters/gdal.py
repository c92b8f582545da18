"""GDAL's settings, and its failures as plain errors."""

import errno
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError

FAILURES = (RasterioError, CPLE_BaseError)


@contextmanager
def settings() -> Iterator[None]:
    """A small cache, since a pass reads a block once; and an error for a picture that was cut short."""
    strict = {"GDAL_ERROR_ON_LIBJPEG_WARNING": True, "GDAL_PNG_WHOLE_IMAGE_OPTIM": False}
    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=64 * 2**20, **strict):
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


def open_raster(name: Path | str, direct: bool = False) -> Any:
    """A file, or a subdataset by GDAL's name for it. `direct` lets GDAL read a TIFF past its cache."""
    with reading(name), rasterio.Env(GTIFF_DIRECT_IO=direct):
        return rasterio.open(name.absolute() if isinstance(name, Path) else name)


@contextmanager
def reading(name: Path | str) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise ValueError(f"{name} is damaged, or is no raster: {error.__cause__ or error}") from error


@contextmanager
def writing(draft: Path) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        if shutil.disk_usage(draft.parent).free < 2**20:
            raise OSError(errno.ENOSPC, "No space left on device") from error
        raise OSError(f"GDAL could not complete it ({error.__cause__ or error})") from error
