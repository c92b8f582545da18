"""`--mask`: the part of a scene that counts, from a raster or from GeoJSON polygons."""

import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from rasterio import Affine, warp
from rasterio.crs import CRS
from rasterio.features import rasterize
from rasterio.windows import Window

from . import gdal
from .bands import bands_of
from .grid import Grid

Inside = Callable[[Window], np.ndarray]  # true where a window's pixels count


def read_mask(path: Path, grid: Grid) -> "RasterMask | Polygons":
    if path.suffix.lower() in (".shp", ".gpkg", ".kml", ".kmz"):
        raise ValueError(f"--mask takes a raster or GeoJSON. Convert it: ogr2ogr mask.geojson {path}")
    return (Polygons if path.suffix.lower() in (".geojson", ".json") else RasterMask)(path, grid)


class RasterMask:
    def __init__(self, path: Path, grid: Grid) -> None:
        bands = bands_of([path])
        self.file, self.grid = bands[0].file, grid
        self.parts = self.file.parts
        self.indexes = [band.index for band in bands if band.file is self.file and not band.is_alpha]
        self.aligned = grid.matches(self.file.grid)
        if not self.aligned and not (grid.transform and self.file.grid.transform):
            raise ValueError(f"The scene and {path} do not line up: {grid.misfit(self.file.grid)}.")

    def open(self, stack: ExitStack) -> Inside:
        file = stack.enter_context(gdal.open_raster(self.file.name))
        if not self.aligned:
            with gdal.reading(self.file.name):
                file = stack.enter_context(self.grid.resampled(file))

        def inside(window: Window) -> np.ndarray:
            with gdal.reading(self.file.name):
                values = file.read(self.indexes, window=window, masked=True).filled(0)
            return np.any(np.nan_to_num(values) != 0, axis=0)

        return inside


class Polygons:
    _lock = threading.Lock()  # `rasterize` changes the filters of warnings, which all threads share

    def __init__(self, path: Path, grid: Grid) -> None:
        self.parts = [path]
        if grid.is_placed and grid.transform is None:
            raise ValueError("Polygons need a scene that is rectified. Pass a raster as --mask, or warp it.")
        try:
            document = json.loads(path.read_bytes())
            crs = _named_crs(document["crs"]["properties"]["name"]) if document.get("crs") else None
            polygons = [[np.array(ring, float)[:, :2] for ring in each] for each in _polygons(document)]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is not GeoJSON: {error}") from error
        if not polygons:
            raise ValueError(f"{path} holds no polygons.")
        if grid.crs:
            polygons = [[_project(ring, crs, grid.crs, path) for ring in each] for each in polygons]
        self.polygons = [list(map(grid.to_pixels, each)) for each in polygons]
        self.bounds = np.array([(each[0].min(axis=0), each[0].max(axis=0)) for each in self.polygons])

    def open(self, stack: ExitStack) -> Inside:
        return self._inside

    def _inside(self, window: Window) -> np.ndarray:
        corner, shape = np.array([window.col_off, window.row_off]), (window.height, window.width)
        near = np.all((self.bounds[:, 0] < corner + shape[::-1]) & (self.bounds[:, 1] > corner), axis=1)
        shapes = [
            {"type": "Polygon", "coordinates": [ring.tolist() for ring in self.polygons[j]]}
            for j in np.flatnonzero(near)
        ]
        if not shapes:
            return np.zeros(shape, bool)
        with self._lock:
            return rasterize(shapes, shape, transform=Affine.translation(*corner), dtype="uint8") > 0


def _named_crs(name: str) -> Any:
    """From a name such as urn:ogc:def:crs:EPSG::32618, which older GeoJSON and QGIS give."""
    if match := re.search(r"(EPSG|ESRI|OGC)\b.*\b(\w+)$", name):
        return CRS.from_string(f"{match[1]}:{match[2]}")
    raise ValueError(f"its coordinate system, {name!r}, is unknown")


def _polygons(item: Any) -> Iterator[Any]:
    """The rings of each polygon in any GeoJSON object."""
    if item["type"] in ("Polygon", "MultiPolygon"):
        yield from filter(None, [item["coordinates"]] if item["type"] == "Polygon" else item["coordinates"])
    for each in filter(None, [item.get("geometry"), *item.get("features", ()), *item.get("geometries", ())]):
        yield from _polygons(each)


def _project(ring: np.ndarray, crs: Any, target: Any, path: Path) -> np.ndarray:
    if crs is None and np.any(np.abs(ring) > (360, 90)):
        raise ValueError(
            f"{path} names no coordinate system, so it must hold longitudes and latitudes; it has "
            f"{ring[0].tolist()}. Convert it: ogr2ogr -s_srs {target} -t_srs EPSG:4326 mask.geojson {path}"
        )
    try:
        return np.array(warp.transform(crs or CRS.from_epsg(4326), target, *ring.T)).T
    except gdal.FAILURES as error:
        raise ValueError(f"{path} lies outside the scene's coordinate system: {error}") from error
