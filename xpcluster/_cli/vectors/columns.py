"""A column of vectors in Parquet or Arrow files.

These are slow to decode and cannot be read by row, and a fit reads its rows many times. So the column is
decoded once, a batch at a time, into a temporary file.
"""

import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..._rows.shards import Shard
from ..._validation.vectors import is_vector_type, stack_vectors
from ..._xp import spans
from ..sources import PARQUET, Reading, companion, find
from ..wording import listing
from .source import VectorSource

_BATCH_ROWS = 2048  # of vectors, whose width is not known before they are read


class ColumnSource(VectorSource):
    options = ("label", "keep_incomplete")

    def __init__(self, paths: list[Path], reading: Reading) -> None:
        super().__init__(paths, reading)
        schemas = [_read_schema(path) for path in paths]
        name = vector_column(self.path, reading)
        if name is None:
            raise ValueError(
                f"{self.path} has no column of vectors. Save a table of numbers as Parquet or CSV."
            )
        for path, schema in zip(paths, schemas, strict=True):
            if name not in schema.names or not is_vector_type(schema.field(name).type):
                raise ValueError(f"{path} has no column of vectors named {name!r}, as {self.path} has.")
        left_out = {name, *_named(reading.exclude, schemas[0], "--exclude")}
        beside = [pa.schema(field for field in schema if field.name not in left_out) for schema in schemas]
        self._schema = _joint_schema(paths, beside)
        dtype = np.result_type(*{_float_for(schema.field(name).type) for schema in schemas})
        self._open([self._decode(name, dtype, reading.scratch)], replace(reading, columns=(), exclude=()))
        self.names = [f"{name}[{j}]" for j in range(self.X.shape[1])]
        self.left_out = dict.fromkeys(self._schema.names, "not the vectors")

    @classmethod
    def memberships_path(cls, path: Path) -> Path | None:
        return companion(path, "memberships") if path.suffix.lower() == ".npy" else None

    def annotate(self, model: Any) -> None:
        """The values of a vector have no names to be matched by."""

    def _decode(self, name: str, dtype: np.dtype, folder: Path | None) -> Shard:
        file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        count = width = 0
        for path in self.paths:
            first = count
            for batch in _read_batches(path, [name], _BATCH_ROWS):
                rows = stack_vectors(batch[0], f"Column {name!r} of {path}", width, count - first)
                try:
                    if rows.shape[1] > width:  # the rows so far were null
                        width = rows.shape[1]
                        for span in spans(0, count, _BATCH_ROWS):
                            np.full((span.stop - span.start, width), np.nan, dtype).tofile(file)
                    rows.astype(dtype, copy=False).tofile(file)
                except OSError as error:
                    raise OSError(
                        f"There is no room in {folder or tempfile.gettempdir()} for a temporary copy of the "
                        "vectors. Name an output on a larger disk."
                    ) from error
                count += len(rows)
        if not width:
            raise ValueError(f"Column {name!r} of {self.path} has no vectors.")
        return Shard(file, 0, dtype, (count, width))

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self._schema.field(name) for name in names])
        for path in self.paths:
            yield from (batch.cast(schema) for batch in _read_batches(path, names, 8 * _BATCH_ROWS))


def vector_column(path: Path, reading: Reading) -> str | None:
    """The column to cluster; or None if the options or the model ask for plain columns, or all are plain."""
    schema = _read_schema(path)
    found = [field for field in schema if is_vector_type(field.type)]
    if not found:
        return None
    found = [field for field in found if field.name not in _named(reading.exclude, schema, "--exclude")]
    if asked := _named(reading.columns, schema, "--columns"):
        found = [field for field in found if field.name in asked]
        if found and len(asked) > 1:
            raise ValueError(f"Column {found[0].name!r} holds vectors, so --columns must name it alone.")
    elif reading.features and set(reading.features) <= set(schema.names):
        return None
    # Lists of integers beside one of floats are tokens or the like.
    found = [field for field in found if pa.types.is_floating(_value_type(field.type))] or found
    if len(found) > 1:
        names = listing([repr(field.name) for field in found])
        raise ValueError(f"{path} has several columns of vectors: {names}. Name one with --columns.")
    return found[0].name if found else None


def _named(requests: Sequence[str], schema: pa.Schema, option: str) -> list[str]:
    return [schema.names[j] for j in find(requests, schema.names, option)]


def _value_type(kind: pa.DataType) -> pa.DataType:
    return getattr(kind, "storage_type", kind).value_type


def _float_for(kind: pa.DataType) -> np.dtype:
    """The narrowest type that holds the values of such vectors, and NaN."""
    return np.promote_types(_value_type(kind).to_pandas_dtype(), np.float16)


def _joint_schema(paths: list[Path], schemas: list[pa.Schema]) -> pa.Schema:
    joint = schemas[0]
    for path, schema in zip(paths[1:], schemas[1:], strict=True):
        if odd := set(schema.names) ^ set(joint.names):
            raise ValueError(f"Only one of {paths[0]} and {path} has the column {min(odd)!r}.")
        try:
            joint = pa.unify_schemas([joint, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"The columns of {path} differ from those of {paths[0]}: {error}") from error
    return joint


def _read_schema(path: Path) -> pa.Schema:
    with _reading(path):
        if path.suffix.lower() in PARQUET:
            return pq.read_schema(path)
        with pa.OSFile(str(path)) as file:
            return _open_arrow(file)[0]


def _read_batches(path: Path, names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
    with _reading(path), pa.OSFile(str(path)) as file:
        if path.suffix.lower() in PARQUET:
            # With a buffer, a row group of any size is read in pieces.
            batches = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False).iter_batches(
                rows, columns=names
            )
        else:
            batches = _open_arrow(file)[1]
        yield from (batch.select(names) for batch in batches)


def _open_arrow(file: pa.NativeFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Arrow has a format for files and one for streams, and both are saved under one ending."""
    if file.read_at(6, 0) == b"ARROW1":
        reader = pa.ipc.open_file(file)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    file.seek(0)
    stream = pa.ipc.open_stream(file)
    return stream.schema, iter(stream)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        kind = "Parquet" if path.suffix.lower() in PARQUET else "Arrow"
        raise ValueError(f"{path} is damaged, or is no {kind} file: {error}") from error
