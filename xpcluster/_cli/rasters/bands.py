"""The bands that some files hold, and what the files say about each."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from . import gdal
from .grid import Grid

_ENVI_ENDINGS = ("", ".img", ".dat", ".bil", ".bip", ".bsq", ".raw", ".bin", ".envi")
_COLORS = {"red": 660, "green": 550, "blue": 470}  # nanometres
_OLDER_LANDSAT = re.compile(r"LT0?[45]|LE0?7")


@dataclass(frozen=True, eq=False)
class File:
    name: Path | str  # a path, or GDAL's name for a subdataset
    title: str
    grid: Grid
    count: int  # of its bands
    block: tuple[int, int]
    direct: bool  # whether GDAL may read past its cache; for strips it would then overlook a missing end
    parts: list[Path]  # with its header, sidecars and sources
    pages: int


@dataclass(frozen=True, eq=False)
class Band:
    file: File
    index: int  # in its file, from 1
    description: str | None
    dtype: str
    color: ColorInterp
    nodata: float | None
    mask: set[MaskFlags]  # how GDAL finds its valid pixels
    scale: float
    offset: float
    bad: bool
    wavelength: float | None  # in nanometres

    @property
    def is_alpha(self) -> bool:
        return bool(self.color == ColorInterp.alpha)


def bands_of(paths: Sequence[Path]) -> list[Band]:
    return [band for path in paths for band in _read(_data_file(path), path.stem)]


def _data_file(path: Path) -> Path:
    """The file itself, or the one that an ENVI header describes."""
    if path.suffix.lower() != ".hdr":
        return path
    names = (path.stem + each for ending in _ENVI_ENDINGS for each in (ending, ending.upper()))
    if found := next(filter(Path.is_file, map(path.with_name, names)), None):
        return found
    raise ValueError(f"{path} is an ENVI header, and no data file lies beside it. Name the data file.")


def _read(name: Path | str, title: str) -> Iterator[Band]:
    with gdal.open_raster(name) as opened:
        if not opened.count:  # a container, as of netCDF variables
            if not opened.subdatasets:
                raise ValueError(f"{name} holds no bands.")
            for each in opened.subdatasets:
                yield from _read(each, each.rpartition(":")[2].strip("/"))
            return
        header = opened.tags(ns="ENVI") if opened.driver == "ENVI" else {}
        if header:
            _check_length(opened, header, name)
        block = opened.block_shapes[0]
        direct = opened.driver == "GTiff" and block[1] < opened.width
        parts = list(map(Path, opened.files))
        file = File(name, title, Grid.of(opened), opened.count, block, direct, parts, len(opened.subdatasets))
        usable = re.findall(r"[\d.eE+-]+", header.get("bbl", ""))
        facts = zip(
            *(opened.descriptions, opened.dtypes, opened.colorinterp, opened.nodatavals),
            *(map(set, opened.mask_flag_enums), opened.scales, opened.offsets),
            strict=True,
        )
        for j, each in enumerate(facts):
            bad = len(usable) == opened.count and float(usable[j]) == 0
            yield Band(file, j + 1, *each, bad, _wavelength(opened, j + 1))  # type: ignore[call-arg]


def _check_length(opened: Any, header: dict[str, str], name: Path | str) -> None:
    """GDAL reads the missing end of an ENVI file as zeros."""
    values = opened.count * opened.height * opened.width
    needed = int(header.get("header_offset", 0)) + values * np.dtype(opened.dtypes[0]).itemsize
    if header.get("file_compression", "0") == "0" and (size := os.path.getsize(name)) < needed:
        raise ValueError(
            f"{name} is damaged or incomplete: it has {size:,} bytes of its header's {needed:,}."
        )


def _wavelength(opened: Any, index: int) -> float | None:
    text = opened.tags(index, "IMAGERY").get("CENTRAL_WAVELENGTH_UM") or opened.tags(index).get("wavelength")
    with suppress(TypeError, ValueError):
        return float(text) * (1000 if float(text) < 100 else 1)
    return None


def names_of(bands: Sequence[Band]) -> list[str]:
    """Each band's own name. Among several files, one that has none is named after its file."""
    files = list(dict.fromkeys(band.file for band in bands))
    if len(files) == 1:
        return [band.description or f"band_{band.index}" for band in bands]
    titles = dict(zip(files, _telling_parts([file.title for file in files]), strict=True))
    descriptions = [band.description for band in bands]
    names = []
    for band in bands:
        if band.description and descriptions.count(band.description) == 1:
            names.append(band.description)
        elif sum(each.file is band.file and not each.is_alpha for each in bands) == 1 and not band.is_alpha:
            names.append(titles[band.file])
        else:
            names.append(f"{titles[band.file]}_{band.description or f'band_{band.index}'}")
    return names


def _telling_parts(titles: list[str]) -> list[str]:
    """The titles without the words that all begin or end with, which name the scene and not the band."""
    words = [re.split(r"[_.]", title) for title in titles]
    for end, rest in ((-1, slice(-1)), (0, slice(1, None))):
        while len({each[end] for each in words}) == 1:
            if not all(re.search(r"[^\d]", "".join(each[rest])) for each in words):
                break  # a bare number would be taken for a position
            words = [each[rest] for each in words]
    return ["_".join(each) for each in words]


def displayed(bands: Sequence[Band], names: Sequence[str]) -> list[int]:
    """The positions of the bands to show as red, green and blue."""
    if len(bands) < 3:
        return [0, len(bands) - 1, len(bands) - 1]
    plain = [re.sub(r"^(?:.*_)?b(?:and)?0?(\d)(?:_.*)?$", r"b\1", name.casefold()) for name in names]
    older = _OLDER_LANDSAT.match(bands[0].file.title)
    for wanted, found in (
        (_COLORS, plain),
        (_COLORS, [band.color.name for band in bands]),
        (("b3", "b2", "b1") if older else ("b4", "b3", "b2"), plain),
    ):
        if set(wanted) <= set(found):
            return [found.index(each) for each in wanted]
    lengths = np.array([band.wavelength or np.inf for band in bands])
    nearest = [int(np.abs(lengths - each).argmin()) for each in _COLORS.values()]
    if len(set(nearest)) == 3:
        return nearest
    return [0, 1, 2] if len(bands) == 3 else [2, 1, 0]  # most sensors begin with blue
