"""Which kind of source a file is. Each kind's libraries are imported only when it is met."""

from collections.abc import Sequence
from pathlib import Path

from .extras import require
from .sources import PARQUET, WORKBOOKS, Reading, Source

_ARRAYS = (".npy", ".npz", ".safetensors")
_ARROW = (".arrow", ".feather", ".ipc")
_TABLES = (".csv", ".tsv", ".txt", ".gz", *WORKBOOKS, *PARQUET)
_RASTERS = (
    *(".tif", ".tiff", ".vrt", ".jp2", ".j2k", ".img", ".nc", ".ntf"),
    *(".hdr", ".bil", ".bip", ".bsq"),
    *(".png", ".jpg", ".jpeg", ".bmp", ".webp"),
)
_UNREAD = {
    (
        ".h5",
        ".hdf5",
        ".mat",
        ".pt",
        ".pth",
        ".pkl",
        ".pickle",
    ): "Save its array as .npy, or its table as Parquet.",
    (
        ".json",
        ".jsonl",
        ".ndjson",
        ".dta",
        ".sav",
        ".sas7bdat",
        ".rds",
        ".rdata",
    ): "Save it as Parquet or CSV.",
    (".shp", ".dbf", ".gpkg", ".geojson", ".db", ".sqlite"): "Export its table as CSV.",
    (".zip", ".tar", ".7z", ".bz2", ".xz", ".zst"): "Unpack it first.",
}


def source_type(paths: Sequence[Path], reading: Reading) -> type[Source]:
    """The kind of source that all of the files are."""
    first = _type_of(paths[0], reading, len(paths) > 1)
    for path in paths[1:]:
        if _type_of(path, reading, True) is not first:
            raise ValueError(f"{paths[0]} and {path} hold different kinds of data, so they cannot be joined.")
    return first


def _type_of(path: Path, reading: Reading, several: bool) -> type[Source]:
    suffix = path.suffix.lower()
    for endings, advice in _UNREAD.items():
        if suffix in endings:
            raise ValueError(f"{path} is a {suffix} file, which this command does not read. {advice}")
    if suffix in _ARRAYS:
        from .vectors.arrays import ArraySource

        return ArraySource
    if suffix in _ARROW + PARQUET:
        from .vectors.columns import ColumnSource, vector_column

        if suffix in _ARROW or vector_column(path, reading):
            return ColumnSource
    if suffix in _RASTERS or (suffix not in _TABLES and _has_envi_header(path)):
        require("geo")
        from .rasters import RasterSource

        return RasterSource
    from .joined import JoinedTables
    from .tables import TableSource

    return JoinedTables if several else TableSource


def _has_envi_header(path: Path) -> bool:
    names = (stem + ending for stem in (path.stem, path.name) for ending in (".hdr", ".HDR"))
    return any(path.with_name(name).exists() for name in names)
