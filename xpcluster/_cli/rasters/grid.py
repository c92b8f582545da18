"""Where a raster's pixels lie, and whether two rasters line up."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio import Affine, warp
from rasterio.crs import CRS
from rasterio.transform import get_transformer
from rasterio.vrt import WarpedVRT

from ..._images.areas import PixelAreas
from . import gdal

_ELLIPSOID = re.compile(r'ELLIPSOID\["[^"]*",([^,]+),([^,\]]+)')


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, int]
    crs: Any
    transform: Affine | None
    gcps: list[Any]  # ground control points, if there is no transform
    rpcs: Any
    geolocation: dict[str, str]  # names the arrays of longitudes and latitudes of a swath
    anchor: str  # whether a pixel is an area or a point

    @classmethod
    def of(cls, file: Any) -> "Grid":
        transform = None if file.transform.is_identity else file.transform
        gcps, crs = file.gcps if transform is None and file.gcps[0] else ([], file.crs)
        # GDAL would move control points by a pixel if it wrote them for pixels that are points.
        anchor = "Area" if gcps else file.tags().get("AREA_OR_POINT", "Area")
        return cls(file.shape, crs, transform, gcps, file.rpcs, file.tags(ns="GEOLOCATION"), anchor)

    @property
    def is_placed(self) -> bool:
        return bool(self.transform or self.gcps or self.rpcs)

    def georeferencing(self) -> dict[str, Any]:
        """As `rasterio.open` takes it for a new file."""
        if self.gcps:
            return {"crs": self.crs or CRS(), "gcps": self.gcps, "rpcs": self.rpcs}
        return {"crs": self.crs, "transform": self.transform, "rpcs": self.rpcs}

    def matches(self, other: "Grid") -> bool:
        """Whether the pixels are the same ones. A raster with no transform is taken at its size."""
        if self.shape != other.shape or self.transform is None or other.transform is None:
            return self.shape == other.shape
        return self._shares_crs(other) and self._offset(other) < 0.01

    def nests_in(self, other: "Grid") -> bool:
        """Whether each pixel of a raster that lines up is a whole number of these."""
        whole = not any(fine % coarse for fine, coarse in zip(self.shape, other.shape, strict=True))
        return self.matches(other) or (whole and self._offset(other) < 0.01)

    def misfit(self, other: "Grid") -> str | None:
        """Why a raster of pixels no finer than these cannot be a band of the same scene."""
        if self.matches(other):
            return None
        sizes = " and ".join(f"{each.shape[1]:,} by {each.shape[0]:,}" for each in (self, other))
        if self.transform is None or other.transform is None:
            return f"they are {sizes} pixels in size, and not both georeferenced"
        if not self._shares_crs(other):
            return f"their coordinate systems are {self.crs} and {other.crs}"
        # A coarser grid rounds the same extent to its own pixels.
        coarseness = abs(other.transform.determinant / self.transform.determinant) ** 0.5
        if coarseness > 1.01 and self._offset(other) < coarseness - 0.01:
            return None
        corners = [
            " to ".join("({:.10g}, {:.10g})".format(*corner) for corner in each._corners()[::3])
            for each in (self, other)
        ]
        return f"they cover {corners[0]} and {corners[1]}, in {sizes} pixels"

    def _shares_crs(self, other: "Grid") -> bool:
        return not self.crs or not other.crs or self.crs == other.crs

    def _corners(self) -> np.ndarray:
        height, width = self.shape
        return _apply(self.transform, np.array([(0, 0), (width, 0), (0, height), (width, height)]))

    def _offset(self, other: "Grid") -> float:
        """How far the corners are apart at most, in these pixels."""
        return float(np.abs(self.to_pixels(other._corners()) - self.to_pixels(self._corners())).max())

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """The columns and rows, (n, 2), of points in the raster's coordinates."""
        return _apply(~(self.transform or Affine.identity()), points)

    def resampled(self, file: Any, add_alpha: bool = False) -> Any:
        """A raster on this grid, by the nearest pixel. The warp is exact, so windows do not affect it."""
        crs = self.crs or file.crs or CRS.from_wkt('LOCAL_CS["unknown"]')
        height, width = self.shape
        place = {"crs": crs, "transform": self.transform, "height": height, "width": width}
        tolerance = 0.125 if self._shares_crs(Grid.of(file)) else 1e-4  # a linear map is exact in any case
        return WarpedVRT(file, src_crs=file.crs or crs, tolerance=tolerance, add_alpha=add_alpha, **place)

    def pixel_areas(self) -> PixelAreas | None:
        """In square kilometres on the ellipsoid, if the raster says where it is."""
        placement = self.transform or self.gcps or self.rpcs
        crs = CRS.from_epsg(4326) if placement is self.rpcs else self.crs
        if not (placement and crs and (ellipsoid := _ELLIPSOID.search(crs.to_wkt(version="WKT2_2019")))):
            return None
        radius, inverse_flattening = map(float, ellipsoid.groups())
        figure = f"+a={radius} +rf={inverse_flattening}" if inverse_flattening else f"+R={radius}"
        space = CRS.from_string(f"+proj=geocent {figure}")

        def locate(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            x, y = map(np.asarray, transformer.xy(rows, columns, offset="ul"))
            return _transform(crs, space, x, y) / 1000

        with suppress(*gdal.FAILURES), get_transformer(placement)() as transformer:  # too few control points
            areas = PixelAreas(self.shape, locate)
            return areas if areas.known else None
        return None


def _apply(transform: Any, points: np.ndarray) -> np.ndarray:
    matrix = np.reshape(transform[:6], (2, 3))
    return points @ matrix[:, :2].T + matrix[:, 2]


def _transform(crs: Any, space: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Points on the ellipsoid, (n, 3); NaN for those that the projection does not cover."""
    try:
        points = np.array(warp.transform(crs, space, x, y, np.zeros(len(x)))).T
    except gdal.FAILURES:  # one such point fails all
        if len(x) == 1:
            return np.full((1, 3), np.nan)
        return np.concatenate([_transform(crs, space, x[s], y[s]) for s in np.array_split(range(len(x)), 2)])
    return np.where(np.isfinite(points), points, np.nan)
