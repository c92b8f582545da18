"""Which kind of source a file is. Each kind's libraries are imported only when it is met."""

from collections.abc import Sequence
from pathlib import Path

from .extras import require
from .sources import Source

_ARRAYS = (".npy", ".npz")
_RASTERS = (".tif", ".tiff", ".vrt", ".jp2", ".img", ".bil", ".bip", ".bsq", ".png", ".jpg", ".jpeg")


def source_type(paths: Sequence[Path]) -> type[Source]:
    """The kind of source that all of the files are."""
    first, *others = map(_type_of, paths)
    for path, kind in zip(paths[1:], others, strict=True):
        if kind is not first:
            raise ValueError(f"{paths[0]} and {path} are different kinds of file, so they cannot be joined.")
    return first


def _type_of(path: Path) -> type[Source]:
    suffix = path.suffix.lower()
    if suffix in _ARRAYS:
        from .arrays import ArraySource

        return ArraySource
    if suffix in _RASTERS:
        require("geo")
        from .rasters import RasterSource

        return RasterSource
    from .tables import TableSource

    return TableSource
