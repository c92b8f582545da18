"""From what users pass to plain numeric arrays, with errors that name the cause."""

import datetime
import math
import sys
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import is_array_api_obj, is_dask_array, is_torch_array

from .._kernels.csr import Csr
from .._rows.rows import Rows
from .._rows.stored import Stored
from .._rows.threads import run_all, thread_count
from .._xp import Array, dtype_kind, home_of, like, namespace, natural_dtype, rows_in, spans, to_host, widen
from .vectors import find_vectors, stack_vectors

_NOT_NUMBERS: dict[str, tuple[type, ...]] = {
    "text": (str, bytes),
    "dates or times": (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64),
    "lists of unequal lengths": (list, tuple, np.ndarray),
}


class Table(NamedTuple):
    values: Array  # (n, d), real
    masked: Array | None  # (n,) rows that have a masked value

    @property
    def home(self) -> Array:
        """An array of the kind that results come back as."""
        return home_of(self.values)

    def like(self, per_row: Array) -> Array:
        return per_row if is_dask_array(per_row) else like(per_row, self.home)

    def pieces(self, width: int) -> Iterator[tuple[slice, "Table"]]:
        """The rows in order, few enough at a time to hold with `width` results each."""
        n, d = self.values.shape
        step = max(1, 2**23 // (width + (0 if isinstance(self.values, np.ndarray | Csr) else d)))
        if isinstance(self.values, Stored):
            parts = self.values.pieces(0, n, step, slabs=4)
        else:
            parts = ((span, rows_in(self.values, span)) for span in spans(0, n, step))
        return (
            (span, Table(part, None if self.masked is None else self.masked[span])) for span, part in parts
        )


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and not is_array_api_obj(X)


def column_names(frame: Any) -> list[Any]:
    return list(
        frame.columns.tolist() if hasattr(frame, "iloc") else getattr(frame, "column_names", frame.columns)
    )


def read_source(X: Any, one_pass: bool = False) -> Table:
    """As `read_table`, but X may also be sparse, and stays where it is if it is on disk or in Dask."""
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        return read_table(X)
    if is_sparse(X):
        return Table(_from_sparse(X), None)
    if hasattr(X, "to_dask_array"):
        dtype = natural_dtype(meta := _from_frame(X._meta))  # any partition may turn out to have nulls
        X = X.map_partitions(_from_partition, dtype, meta=meta.astype(dtype))
    if (lazy := X if is_dask_array(X) else Stored.of(X)) is None:
        return read_table(X, one_pass)
    as_real(np.array(["x"]) if lazy.dtype.kind == "O" else np.empty(0, lazy.dtype), "X")
    _check_shape(lazy.shape)
    if np.ma.isMA(getattr(X, "_meta", None)):
        return Table(X, sys.modules["dask.array"].ma.getmaskarray(X).any(axis=1))
    return Table(lazy, None)


def read_table(X: Any, one_pass: bool = False) -> Table:
    """X as a real two-dimensional array of its own library. Only a frame or a list is copied.

    For `one_pass` a frame stays in column order, since its tiles are put in row order sooner than the whole.
    """
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        _check_shape(X.shape)
        return Table(X, None)
    if is_sparse(X):
        raise TypeError("Sparse input is not supported here. Pass X.toarray() if that fits in memory.")
    if is_dask_array(X) or hasattr(X, "to_dask_array"):
        raise TypeError("Dask input is not supported here. Pass X.compute(), or a sample of X.")
    if (values := _from_plain_frame(X, one_pass)) is None:
        if (vectors := find_vectors(X)) is not None:
            X = stack_vectors(vectors, "X")
        values = _from_columns(X, one_pass) if is_frame(X) else as_real(X, "X")
    _check_shape(values.shape)
    masked = isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X)
    return Table(values, np.ma.getmaskarray(X).any(axis=1) if masked else None)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        mend = (
            "X.reshape(-1, 1) if it holds one feature, or X.reshape(1, -1) if it holds one row."
            if len(shape) < 2
            else "X.reshape(-1, X.shape[-1]) if the last axis holds the features. "
            "To cluster the pixels of an image or a volume, use xpcluster.segment(estimator, image)."
        )
        raise ValueError(
            f"X must be 2-D, rows by features; got {len(shape)}-D. Reshape your data with {mend}"
        )
    if 0 in shape:
        what = "feature" if shape[0] else "sample"
        raise ValueError(f"X has 0 {what}(s) (shape={tuple(shape)}) while a minimum of 1 is required.")


def read_weight(sample_weight: Any, rows: Rows) -> tuple[Array | None, float]:
    """The weights beside the rows, over a power of two that brings the largest near 1; and that power."""
    if sample_weight is None:
        return None, 1.0
    if np.ma.isMA(sample_weight):
        sample_weight = sample_weight.filled(0)
    weight, n = as_real(sample_weight, "sample_weight"), rows.shape[0]
    if is_dask_array(weight) and math.isnan(weight.size):
        weight = weight.copy().compute_chunk_sizes()
    if tuple(weight.shape) not in ((), (n,)):
        raise ValueError(f"sample_weight must have one value a row, shape ({n},); got {tuple(weight.shape)}.")
    weight = widen(rows.keep(rows.beside(namespace(weight).broadcast_to(weight, (n,)))))
    xp = namespace(weight)
    least, largest = to_host(xp.stack([xp.min(weight), xp.max(weight)])).tolist()
    if not (least >= 0 and largest < math.inf):
        raise ValueError(f"sample_weight must be finite and not negative; it spans {least} to {largest}.")
    if largest == 0:
        raise ValueError("sample_weight is zero for every row. At least one weight must be positive.")
    unit = 2.0 ** (math.frexp(largest)[1] - 1)
    return rows.keep(weight / unit), unit


def check_out(out: Any, table: Table, sample: Array) -> None:
    """Raise unless `out` can hold a result like `sample` for each row."""
    if is_dask_array(table.values):
        raise TypeError("The result for a Dask array is lazy, so out= does not apply. Call its .store(out).")
    shape = (table.values.shape[0], *sample.shape[1:])
    if tuple(getattr(out, "shape", ())) != shape:
        raise ValueError(f"out must be an array of shape {shape}; got {getattr(out, 'shape', type(out))}.")
    dtype = out.dtype if isinstance(out.dtype, np.dtype) else to_host(out[:1, ...]).dtype
    floats = dtype_kind(sample) == "f"
    if not (dtype.kind == "f" if floats else dtype.kind in "if" and np.can_cast(np.int32, dtype)):
        raise TypeError(f"out must hold {'floats' if floats else 'int32 or wider'}; got {dtype}.")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only. Open a memory map with the mode 'r+' or 'w+'.")
    if stored := Stored.of(out):
        stored.check_file()


def read_centers(given: Any, shape: tuple[int, int], name: str = "init") -> Array:
    """The centres that the parameter `name` gives, checked against the shape (n_clusters, n_features)."""
    centers = _from_frame(given) if is_frame(given) else as_real(given, name)
    if tuple(centers.shape) != shape:
        raise ValueError(
            f"{name} must have shape (n_clusters, n_features) = {shape}; got {tuple(centers.shape)}."
        )
    xp = namespace(centers)
    if not to_host(xp.all(xp.isfinite(centers))):
        raise ValueError(f"{name} has NaN or infinity. Every centre must be finite.")
    return centers


def as_real(data: Any, name: str) -> Array:
    if not isinstance(data, np.ndarray | np.generic) and is_array_api_obj(data):
        values = data.detach() if is_torch_array(data) else data
    else:
        values = np.asarray(data)
    kind = dtype_kind(values)
    if kind == "c":
        raise ValueError(
            f"Complex data not supported. Pass the real and imaginary parts of {name} as columns."
        )
    if kind in "biuf":
        return values
    if kind == "O":
        return _from_objects(values, name)
    raise _not_numbers(name, "dates or times" if kind in "mM" else "records" if kind == "V" else "text")


def _from_objects(cells: np.ndarray, name: str) -> np.ndarray:
    """Python's numbers as floats, with NaN for None and for pandas' missing value."""
    kinds = set(map(type, cells.flat))
    for found, types in _NOT_NUMBERS.items():
        if any(issubclass(kind, types) for kind in kinds):
            raise _not_numbers(name, found)
    if (pandas := sys.modules.get("pandas")) and type(pandas.NA) in kinds:
        cells = np.where(pandas.isna(cells), np.nan, cells)
    try:
        return cells.astype(np.float64)
    except (TypeError, OverflowError) as error:
        raise TypeError(f"{name} holds something other than real numbers: {error}") from None


def _not_numbers(name: str, found: str) -> ValueError:
    return ValueError(f"{name} holds {found}, not numbers. Convert it to numbers, or leave it out.")


def _from_frame(frame: Any) -> np.ndarray:
    """A frame as one array, with NaN for its missing values."""
    table = _from_plain_frame(frame, False)
    return _from_columns(frame, False) if table is None else table


def _from_plain_frame(X: Any, by_columns: bool) -> np.ndarray | None:
    """X as one array, if it is a pandas frame of NumPy's numbers."""
    if not (is_frame(X) and hasattr(X, "iloc")):
        return None
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(X.dtypes.tolist())):
        return None
    table = X.to_numpy()
    return table if by_columns or table.flags.c_contiguous else _side_by_side([table])


def _from_columns(frame: Any, by_columns: bool) -> np.ndarray:
    is_pandas = hasattr(frame, "iloc")
    columns = []
    for name, column in frame.items() if is_pandas else _named_columns(frame):
        if is_pandas and column.dtype.kind in "biufO" and column.hasnans:
            column = column.to_numpy(dtype=object if column.dtype.kind == "O" else float, na_value=np.nan)
        columns.append(as_real(np.asarray(column), f"Column {name!r} of X"))
    if not columns:
        return np.empty((len(frame), 0))
    return np.array(columns).T if by_columns else _side_by_side([column[:, None] for column in columns])


def _named_columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    if hasattr(frame, "get_columns"):  # Polars is slow to find a column by its name
        return ((column.name, column.to_numpy()) for column in frame.get_columns())
    return ((name, frame[name]) for name in column_names(frame))


def _side_by_side(tables: list[np.ndarray]) -> np.ndarray:
    """The columns of these tables in one, row by row."""
    n, d = len(tables[0]), sum(table.shape[1] for table in tables)
    values = np.empty((n, d), np.result_type(*{table.dtype for table in tables}))

    def copy_rows(span: slice) -> None:
        np.concatenate([table[span] for table in tables], axis=1, out=values[span])

    # These rows stay in cache until every column is in.
    run_all(copy_rows, spans(0, n, 8192), thread_count() if values.size > 2**18 else 1)
    return values


def _from_partition(frame: Any, dtype: str) -> np.ndarray:
    return _from_frame(frame).astype(dtype, copy=False)


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def _from_sparse(X: Any) -> Csr:
    from .._kernels.cpu.sparse import has_repeats

    _check_shape(X.shape)
    as_real(np.empty(0, X.dtype), "X")
    matrix = _sound(X).tocsr()
    if has_repeats(Csr.of(matrix)._replace(data=np.empty(0))):
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Csr.of(matrix)


def _sound(matrix: Any) -> Any:
    """`matrix`, if its indices lie within its shape. SciPy does not insist, and no kernel checks."""
    try:
        if matrix.format == "coo":
            type(matrix)(matrix)  # this constructor checks
        elif hasattr(matrix, "check_format"):
            copy(matrix).check_format(full_check=True)  # it may replace the arrays of what it checks
    except ValueError as error:
        raise ValueError(
            f"The indices of sparse X do not suit its shape {matrix.shape}: {error}. They must count from 0."
        ) from None
    return matrix
