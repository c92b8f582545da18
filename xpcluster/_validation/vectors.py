"""A column of Arrow, Polars or pandas that holds a list of numbers in each row, as embeddings are stored."""

from typing import Any

import numpy as np

_SEQUENCES = (list, tuple, np.ndarray)


def find_vectors(X: Any) -> Any:
    """X if it is a column of vectors; the one such column of a frame; or else None."""
    if _library(X) not in ("pandas", "polars", "pyarrow"):
        return None
    if not hasattr(X, "columns"):
        return X if _holds_vectors(X) else None
    if _library(X) == "pandas":
        columns = {
            X.columns[j]: X.iloc[:, j] for j, dtype in enumerate(X.dtypes.tolist()) if dtype.kind == "O"
        }
    elif _library(X) == "polars" and hasattr(X, "get_columns"):
        columns = {column.name: column for column in X.get_columns() if column.dtype.is_nested()}
    else:
        columns = {name: X[name] for name in getattr(X, "column_names", X.columns)}
    found = [name for name, column in columns.items() if _holds_vectors(column)]
    if len(found) > 1:
        raise ValueError(f"X has several columns of vectors: {found}. Pass one, as in X[{found[0]!r}].")
    return columns[found[0]] if found else None


def _holds_vectors(column: Any) -> bool:
    if _library(column) == "polars":
        inner = getattr(getattr(column, "dtype", None), "inner", None)
        return inner is not None and inner.is_numeric()
    if (arrow := _as_arrow(column)) is not None:
        return is_vector_type(arrow.type)
    if _library(column) != "pandas" or column.ndim != 1 or column.dtype != object:
        return False
    present = (cell for cell in column if isinstance(cell, str) or _length(cell))
    first = np.asarray(next(present, ""))
    return first.ndim == 1 and first.dtype.kind in "iuf"


def is_vector_type(kind: Any) -> bool:
    """Whether an Arrow type is a list of numbers."""
    from pyarrow import types

    kind = getattr(kind, "storage_type", kind)
    listed = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return listed and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type))


def stack_vectors(column: Any, name: str, width: int = 0, first_row: int = 0) -> np.ndarray:
    """The vectors as the rows of an array, with NaN for a null or empty one.

    All others must have `width` values, or as many as the first. An error counts rows from `first_row`.
    """
    lengths, values = _flatten(column)
    present = lengths > 0
    width = width or int(lengths[present.argmax()] if present.any() else 0)
    if (ragged := present & (lengths != width)).any():
        row = int(ragged.argmax())
        raise ValueError(
            f"{name} has a vector of {lengths[row]:,} values in row {first_row + row:,}, after vectors of "
            f"{width:,}. All must have one length."
        )
    if present.all():
        return values.reshape(len(lengths), width)
    rows = np.full((len(lengths), width), np.nan, np.promote_types(values.dtype, np.float16))
    rows[present] = values.reshape(int(present.sum()), width)
    return rows


def _flatten(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's length, which is 0 for a null, and all values end to end."""
    if _library(column) == "polars":
        lists = column.arr if hasattr(column.dtype, "size") else column.list
        lengths = lists.len().fill_null(0).to_numpy()
        return lengths, column.filter(lengths > 0).explode().to_numpy()
    if (arrow := _as_arrow(column)) is not None:
        import pyarrow.compute as pc

        arrow = arrow.cast(getattr(arrow.type, "storage_type", arrow.type))
        return np.asarray(pc.list_value_length(arrow).fill_null(0)), np.asarray(pc.list_flatten(arrow))
    cells = column.tolist()
    lengths = np.array([_length(cell) for cell in cells])
    values = np.concatenate([cell for cell, length in zip(cells, lengths, strict=True) if length])
    return lengths, values.astype(float) if values.dtype == object else values


def _length(cell: Any) -> int:
    return len(cell) if isinstance(cell, _SEQUENCES) else 0


def _as_arrow(column: Any) -> Any:
    if hasattr(getattr(column, "dtype", None), "pyarrow_dtype"):
        return column.array.__arrow_array__()
    return column if _library(column) == "pyarrow" and hasattr(column, "type") else None


def _library(column: Any) -> str:
    return type(column).__module__.partition(".")[0]
