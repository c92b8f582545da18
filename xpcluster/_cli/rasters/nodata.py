"""Stored values that mark a missing pixel: those that a file or `--nodata` declares, and customary fills."""

import math
from collections.abc import Sequence

import numpy as np
from rasterio.enums import MaskFlags

from .bands import Band

_FILLS = (-9999, -99999, -32767, -32768, -(2**31))
_HUGE = 1e20  # floats beyond it are fills: the type's extremes, and those of netCDF and of climate models


def needs_gdal_mask(band: Band, alpha_is_feature: bool) -> bool:
    """Whether only GDAL knows the band's valid pixels. It compares floats with a tolerance, for one."""
    if band.mask == {MaskFlags.nodata}:
        assert band.nodata is not None
        return not (math.isnan(band.nodata) or _is_exact(band))
    return band.mask != {MaskFlags.all_valid} and not (MaskFlags.alpha in band.mask and alpha_is_feature)


def _is_exact(band: Band) -> bool:
    """Whether GDAL's mask is plain equality, for which the pixels need not be read a second time."""
    dtype = np.dtype(band.dtype)
    is_small_integer = dtype.kind in "iu" and dtype.itemsize <= 4
    return band.mask == {MaskFlags.nodata} and is_small_integer and _can_hold(dtype, band.nodata)


def _can_hold(dtype: np.dtype, value: float | None) -> bool:
    if value is None or not math.isfinite(value):
        return False
    if dtype.kind == "f":
        return abs(value) <= float(np.finfo(dtype).max) * (1 + 1e-8)
    return value == round(value) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


class Nodata:
    def __init__(self, bands: Sequence[Band], dtype: np.dtype, given: Sequence[str], fills: bool) -> None:
        try:
            extra = [float(text) for text in given if text != "none"]
        except ValueError:
            raise ValueError(f"--nodata takes numbers or none for a raster; got {list(given)}.") from None
        self.declared: dict[np.generic, list[int]] = {}  # each value, and the bands in which it counts
        for j, band in enumerate(bands):
            for value in (*[band.nodata] * _is_exact(band), *extra):
                if _can_hold(np.dtype(band.dtype), value):
                    self.declared.setdefault(np.dtype(band.dtype).type(value), []).append(j)
        self.finds_fills = fills and "none" not in given
        self.fills: list[float] = [each for each in _FILLS if _can_hold(dtype, each)]
        self.found: set[float] = set()  # the fills that have been met

    def narrow(self, valid: np.ndarray, pixels: np.ndarray) -> None:
        """Clear `valid` for the pixels, (n, bands), that are missing in any band or a fill in all."""
        if pixels.dtype.kind == "f" and not (finite := np.isfinite(pixels)).all():
            valid &= finite.all(axis=1)
        for value, bands in self.declared.items():
            if (equal := pixels == value).any():
                for j in bands:
                    valid &= ~equal[:, j]
        if self.finds_fills and self.fills:
            first = np.ascontiguousarray(pixels[:, 0])
            suspect = np.abs(first) >= _HUGE if first.dtype.kind == "f" else np.zeros(len(first), bool)
            for fill in self.fills:
                suspect |= first == fill
            if (suspect := suspect & valid).any():
                for band in pixels.T[1:]:
                    suspect &= band == first
                self.found.update(np.unique(first[suspect]).tolist())
                valid &= ~suspect
