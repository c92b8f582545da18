"""GeoTIFFs on a scene's grid: the class map, with all that a GIS needs to show it, and layers of floats."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.errors import RasterioError
from rasterio.windows import Window

from ..._files import Outputs
from ..._images.tiles import Box
from ..._rows.threads import thread_count
from ..._xp import spans
from . import gdal
from .grid import Grid
from .scratch import ScratchMap, write_zeros

_TILE = 512
_SMALLEST_OVERVIEW = 256  # pixels along the longer side


def sidecar(path: Path) -> Path:
    """Where GDAL keeps what a GeoTIFF cannot hold: class names, and some coordinate systems."""
    return path.with_name(f"{path.name}.aux.xml")


def write_map(
    outputs: Outputs, path: Path, grid: Grid, classes: ScratchMap, palette: np.ndarray, tags: dict[str, Any]
) -> None:
    height, width = grid.shape
    names = ["No data", *(f"Class {j + 1}" for j in range(len(palette)))]
    layout = {"tiled": True, "blockxsize": _TILE, "blockysize": _TILE, "dtype": classes.dtype, "nodata": 0}
    with _created(outputs, path, grid, ["cluster"], layout, names) as file:
        file.update_tags(**tags)
        colors = [(*color, 255) for color in (255 * palette).round().astype(int).tolist()]
        file.write_colormap(1, dict(enumerate([(0, 0, 0, 0), *colors])))
        for down in spans(0, height, _TILE):
            for across in spans(0, width, 32 * _TILE):
                file.write(classes.read((down, across)), 1, window=Window.from_slices(down, across))


@contextmanager
def float_layers(
    outputs: Outputs, path: Path, grid: Grid, names: Sequence[str], windows: list[Box]
) -> Iterator[Callable[[np.ndarray, Box], None]]:
    """Yields a function that writes one of the windows, from an array of shape (rows, columns, layers)."""
    rows, columns = (each.stop for each in windows[0])
    layout: dict[str, Any] = {"dtype": np.float32, "nodata": np.nan, "blockysize": rows}
    if columns < grid.shape[1]:  # a window is whole tiles, so that none is written twice
        side = next(each for each in range(min(columns, 1024), 0, -16) if columns % each == 0)
        layout |= {"tiled": True, "blockxsize": side, "blockysize": -(-rows // 16) * 16}
    with _created(outputs, path, grid, names, layout) as file:

        def write(layers: np.ndarray, window: Box) -> None:
            with outputs.draft(path) as draft, gdal.writing(draft):
                file.write(layers.astype(np.float32).transpose(2, 0, 1), window=Window.from_slices(*window))

        yield write


@contextmanager
def _created(
    outputs: Outputs,
    path: Path,
    grid: Grid,
    descriptions: Sequence[str],
    layout: dict[str, Any],
    class_names: Sequence[str] = (),
) -> Iterator[Any]:
    height, width = grid.shape
    for ending in (".ovr", ".msk"):  # a viewer would take these for the new file's
        outputs.retire(path.with_name(path.name + ending))
    with outputs.draft(path) as draft, gdal.writing(draft):
        try:
            file = rasterio.open(
                draft, "w", "GTiff", width, height, len(descriptions), compress="deflate", zlevel=1,
                interleave="band", bigtiff="if_safer", num_threads=thread_count(),
                **layout, **grid.georeferencing(),
            )  # fmt: skip
            with closing(file):
                file.update_tags(AREA_OR_POINT=grid.anchor)
                file.update_tags(ns="GEOLOCATION", **grid.geolocation)
                file.descriptions = descriptions
                yield file
            _check_complete(draft, 0)
            if class_names:
                _add_overviews(draft, max(grid.shape))
            _write_sidecar(outputs, sidecar(path), sidecar(draft), class_names)
        finally:
            sidecar(draft).unlink(missing_ok=True)


def _add_overviews(path: Path, side: int) -> None:
    if not (levels := ((side - 1) // _SMALLEST_OVERVIEW).bit_length()):
        return
    # GDAL can crash if the disk fills while it builds them, so first see that they have room.
    with path.open("ab") as file:
        size = file.tell()
        write_zeros(file, size + 2**16)
        file.truncate(size)
    options = {"ZLEVEL_OVERVIEW": 1, "GDAL_TIFF_OVR_BLOCKSIZE": _TILE, "GDAL_NUM_THREADS": thread_count()}
    with rasterio.Env(**options), rasterio.open(path, "r+") as image:
        image.build_overviews([2 ** (level + 1) for level in range(levels)])
    _check_complete(path, levels)


def _write_sidecar(outputs: Outputs, path: Path, from_gdal: Path, class_names: Sequence[str]) -> None:
    """What GDAL set aside, and the class names, for which rasterio has no call."""
    root = ElementTree.parse(from_gdal).getroot() if from_gdal.exists() else ElementTree.Element("PAMDataset")
    if class_names:
        band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
        categories = ElementTree.SubElement(band, "CategoryNames")
        for name in class_names:
            ElementTree.SubElement(categories, "Category").text = name
    if len(root):
        outputs.reserve(path)
        with outputs.draft(path) as draft:
            ElementTree.ElementTree(root).write(draft)
    else:
        outputs.retire(path)


def _check_complete(path: Path, overviews: int) -> None:
    """GDAL reports no failure of the writes that it makes on closing, so look for every block."""
    size = path.stat().st_size
    with rasterio.open(path) as file:
        for level in (None, *range(overviews)):
            with rasterio.open(path, overview_level=level) as image:
                blocks = [f"{column}_{row}" for (row, column), _ in image.block_windows(1)]
            for band in file.indexes:
                for block in blocks:
                    start, length = (
                        int(file.get_tag_item(f"BLOCK_{what}_{block}", "TIFF", band, level) or 0)
                        for what in ("OFFSET", "SIZE")
                    )
                    if not (start and length and start + length <= size):
                        raise RasterioError("a block is missing")
