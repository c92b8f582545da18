"""NumPy and safetensors files. Only an .npz, which may be compressed, is loaded whole."""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.format import open_memmap, read_array_header_1_0, read_array_header_2_0, read_magic

from ..._rows.shards import Shard
from ..sources import Reading, companion
from ..wording import listing
from .source import VectorSource

Contents = tuple[dict[str, tuple[int, ...]], Callable[[str], Any]]  # the arrays' shapes, and their loader

_SAFETENSORS = {
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
    "BF16": "<f4",
    "BOOL": "?",
}


class ArraySource(VectorSource):
    options = ("label", "array", "keep_incomplete")

    def __init__(self, paths: list[Path], reading: Reading) -> None:
        super().__init__(paths, reading)
        shards: list[Any] = []
        beside = []
        for path in paths:
            vectors, columns = _read(path, reading.array)
            if shards and vectors.shape[1] != shards[0].shape[1]:
                raise ValueError(
                    f"{path} has vectors of {vectors.shape[1]:,} values, and {paths[0]} of "
                    f"{shards[0].shape[1]:,}. All must have one length."
                )
            shards.append(vectors)
            beside.append(columns)
        shared = [name for name in beside[0] if all(name in columns for columns in beside)]
        self._table = pa.table({name: np.concatenate([each[name] for each in beside]) for name in shared})
        self._schema = self._table.schema
        self._open([shard for shard in shards if shard.shape[0]] or shards, reading)

    @classmethod
    def memberships_path(cls, path: Path) -> Path | None:
        return None if path.suffix.lower() == ".parquet" else companion(path, "memberships")

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        return iter(self._table.select(names).to_batches(2**16))


def _read(path: Path, wanted: str | None) -> tuple[Any, dict[str, np.ndarray]]:
    """A file's vectors, and its other arrays that have one entry for each of them."""
    if path.suffix.lower() == ".npy" and wanted is not None:
        raise ValueError(f"--array does not apply to {path}, which holds one array.")
    with _reading(path):
        shapes, load = {".npy": _npy, ".npz": _npz, ".safetensors": _safetensors}[path.suffix.lower()](path)
    name = _choose_array(path, shapes, wanted)
    shape = shapes[name]
    with _reading(path):
        vectors = load(name)
        columns = {each: load(each)[:] for each in shapes if each != name and shapes[each] == shape[:1]}
    if len(shape) not in (1, 2) or vectors.dtype.kind not in "biuf" or 0 in shape[1:]:
        raise ValueError(f"{path} must hold rows of real numbers; it holds {vectors.dtype} of shape {shape}.")
    if len(shape) == 1:
        vectors = replace(vectors, shape=(*shape, 1)) if isinstance(vectors, Shard) else vectors[:, None]
    return vectors, {each: _as_column(values) for each, values in columns.items()}


def _as_column(values: np.ndarray) -> np.ndarray:
    """Numbers in this machine's byte order, or else text."""
    if values.dtype.kind in "biuf" and values.itemsize <= 8:
        return values.astype(values.dtype.newbyteorder("="))
    return np.strings.decode(values, errors="replace") if values.dtype.kind == "S" else values.astype(str)


def _choose_array(path: Path, shapes: Mapping[str, tuple[int, ...]], wanted: str | None) -> str:
    if not shapes:
        raise ValueError(f"{path} holds no array.")
    if {"indptr", "indices", "data"} <= set(shapes):
        raise ValueError(f"{path} holds a sparse matrix. Cluster that in Python, with xpcluster.KMeans.")
    if {"header", "cluster_centers"} <= set(shapes) and wanted is None:
        raise ValueError(f"{path} is a saved model. To apply it, use: xpcluster predict {path} DATA")
    tables = [name for name, shape in shapes.items() if len(shape) == 2] or list(shapes)
    if wanted in shapes or (wanted is None and len(tables) == 1):
        return wanted or tables[0]
    held = listing([f"{name} {shape}" for name, shape in shapes.items()])
    raise ValueError(f"{path} holds {held}. Name the one to cluster with --array.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is incomplete, or is no {path.suffix} file of numbers: {error}") from error


def _npy(path: Path) -> Contents:
    mapped = open_memmap(path, mode="r")
    shard = Shard(path, mapped.offset, mapped.dtype, mapped.shape, "F" if np.isfortran(mapped) else "C")
    return {"": mapped.shape}, lambda name: shard


def _npz(path: Path) -> Contents:
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                read = read_array_header_1_0 if read_magic(file) == (1, 0) else read_array_header_2_0
                shape, _, dtype = read(file)
            if not dtype.hasobject:  # loading a pickle could run code
                shapes[member.removesuffix(".npy")] = shape

    def load(name: str) -> np.ndarray:
        with np.load(path) as arrays:
            return arrays[name]

    return shapes, load


def _safetensors(path: Path) -> Contents:
    """The format is the header's length in 8 bytes, the header as JSON, and the arrays' bytes."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        if start > size:
            raise ValueError("its header is cut off")
        header = json.loads(file.read(start - 8))
    try:
        entries = {
            name: (entry["dtype"], tuple(map(int, entry["shape"])), start + entry["data_offsets"][0])
            for name, entry in header.items()
            if name != "__metadata__"
        }
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("its header lists no arrays") from error

    def load(name: str) -> Shard:
        kind, shape, offset = entries[name]
        if kind not in _SAFETENSORS:
            raise ValueError(f"{name} holds {kind}, and only {', '.join(_SAFETENSORS)} can be read")
        shard = Shard(path, offset, np.dtype(_SAFETENSORS[kind]), shape, bfloat16=kind == "BF16")
        shard[:0]  # mapping it checks the file's length
        return shard

    return {name: shape for name, (_, shape, _) in entries.items()}, load
