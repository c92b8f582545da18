"""What all files of vectors share. Rows count from 0, and the label -1 marks an omitted one."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..._rows.shards import Shards
from ..._scores.profiles import Profile
from ..._xp import spans
from ..arrays import write_arrays
from ..sources import Clustering, Reading, Request, Source, added_columns, distinct, find


class VectorSource(Source):
    """Subclasses find the vectors and `_schema`, and then call `_open`."""

    writes = (".npy", ".csv", ".parquet")

    _schema: pa.Schema  # of the columns beside the vectors, such as ids

    def __init__(self, paths: list[Path], reading: Reading) -> None:
        super().__init__(paths, reading)
        if reading.missing:
            raise ValueError(f"--missing does not apply to {self.path}, where NaN marks a missing value.")

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """These columns of `_schema`, for all rows in order."""
        raise NotImplementedError

    def _open(self, shards: Sequence[Any], reading: Reading) -> None:
        names = [f"column_{j + 1}" for j in range(shards[0].shape[1])]
        chosen = self._choose(names, reading, lambda j: None)
        is_span = chosen == list(range(chosen[0], chosen[-1] + 1))
        self.X = Shards(shards, slice(chosen[0], chosen[-1] + 1) if is_span else chosen)
        self.has_features = len(chosen) <= 32
        if not len(self.X):
            raise ValueError(f"{self.path} has no rows.")
        if reading.label is not None:
            self._read_classes(reading.label)

    def _read_classes(self, label: str) -> None:
        if not self._schema.names:
            raise ValueError(f"--label does not apply to {self.path}, which holds nothing but vectors.")
        found = find([label], self._schema.names, "--label")
        if len(found) != 1 or not _is_plain(self._schema.field(found[0]).type):
            raise ValueError(f"--label takes one column of classes; got {label!r}.")
        import polars as pl  # a job that needs none starts a tenth of a second sooner

        column = pl.concat(pl.Series(batch[0]) for batch in self._batches([self._schema.names[found[0]]]))
        column = column if column.dtype.is_numeric() else column.cast(pl.String)
        self.class_names = column.drop_nulls().unique().sort().cast(pl.String).to_list()
        self.classes = column.rank("dense").fill_null(0).cast(pl.Int64).to_numpy() - 1

    def text_columns(self, rows: np.ndarray) -> dict[str, Any]:
        import polars as pl

        names = [field.name for field in self._schema if _is_text_or_code(field.type)]
        pieces, start = [], 0
        for batch in self._batches(names) if names else ():
            first, last = np.searchsorted(rows, [start, start + len(batch)])
            piece = pl.DataFrame(batch)[rows[first:last] - start]
            pieces.append(piece.select(pl.all().cast(pl.String).str.head(200)))
            start += len(batch)
        return pl.concat(pieces).to_dict() if pieces else {}

    def check_output(self, path: Path, k: int) -> None:
        for field in self._schema if path.suffix.lower() == ".csv" else ():
            if not _is_plain(field.type):
                raise ValueError(
                    f"Column {field.name!r} holds {field.type}, which needs .parquet, or --exclude."
                )

    def deliver(self, clustering: Clustering, request: Request) -> Profile:
        labels = clustering.labels
        assert labels is not None
        if request.path and request.path.suffix.lower() == ".npy":
            write_arrays(self, clustering, request)
        elif request.path:
            apart = request.memberships and self.memberships_path(request.path)
            together = request._replace(memberships=request.memberships and not apart)
            _write(request, request.path, self._results(clustering, together))
            if apart:
                shares = self._results(clustering, request._replace(distances=False))
                _write(request, apart, (each.select(each.schema.names[-clustering.k :]) for each in shares))
        return Profile.of(self.X, labels, clustering.k, request.moments)

    def _results(self, clustering: Clustering, request: Request) -> Iterator[pa.RecordBatch]:
        """The columns beside the vectors, and then the new ones."""
        step = max(1, 2**23 // (self.X.shape[1] + clustering.k * request.memberships))
        whole = [pa.record_batch({"": pa.nulls(len(self.X))}).select([])]
        start = 0
        for batch in self._batches(self._schema.names) if self._schema.names else whole:
            for span in spans(0, len(batch), step):
                added = added_columns(self, clustering, request, slice(start + span.start, start + span.stop))
                added["cluster"] = np.nan_to_num(added["cluster"], nan=-1).astype(np.int32)
                names = [*batch.schema.names, *distinct(list(added), batch.schema.names)]
                new = [pa.array(values, from_pandas=True) for values in added.values()]  # NaN becomes null
                yield pa.record_batch([*batch[span].columns, *new], names)
            start += len(batch)


def _is_text_or_code(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.string_view(), pa.bool_())


def _is_plain(kind: pa.DataType) -> bool:
    tests = "floating", "decimal128", "date", "time", "timestamp", "null"
    return _is_text_or_code(kind) or any(getattr(pa.types, f"is_{test}")(kind) for test in tests)


def _write(request: Request, path: Path, batches: Iterator[pa.RecordBatch]) -> None:
    with request.outputs.draft(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".csv":
            import polars as pl

            for number, batch in enumerate(batches):
                file.write(pl.DataFrame(batch).write_csv(include_header=not number).encode())
        else:
            from pyarrow.parquet import ParquetWriter

            first = next(batches)
            with ParquetWriter(file, first.schema) as writer:
                for batch in chain([first], batches):
                    writer.write_batch(batch)
