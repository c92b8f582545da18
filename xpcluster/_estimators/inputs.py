"""From what users pass to plain numeric arrays, with errors that name the cause."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import is_array_api_obj, is_torch_array

from .._xp import Array, like, namespace, to_host, widest_float


class Table(NamedTuple):
    values: Array  # (n, d), real
    masked: np.ndarray | None  # (n,) rows that have a masked value


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and not is_array_api_obj(X)


def read_table(X: Any) -> Table:
    """X as a real two-dimensional array of its own library. Only a frame or a list is copied."""
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(X):
        raise TypeError("Sparse input is not supported. Pass X.toarray() if that fits in memory.")
    mask: Any = np.ma.getmask(X) if isinstance(X, np.ma.MaskedArray) else np.ma.nomask
    values = _from_frame(X) if is_frame(X) else _as_real(X, "X")
    if values.ndim != 2:
        mend = (
            "X.reshape(-1, 1) if it holds one feature, or X.reshape(1, -1) if it holds one row"
            if values.ndim < 2
            else "X.reshape(-1, X.shape[-1]) if the last axis holds the features"
        )
        raise ValueError(
            f"X must be 2-D, rows by features; got {values.ndim}-D. Reshape your data with {mend}."
        )
    for size, what in zip(values.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"X has 0 {what}(s) (shape={tuple(values.shape)}) while a minimum of 1 is required."
            )
    return Table(values, np.asarray(mask.any(axis=1)) if mask.any() else None)


def read_weight(sample_weight: Any, n: int, home: Array) -> tuple[Array | None, float]:
    """The weights beside `home`, divided by a power of two that brings the largest near 1; and that power."""
    if sample_weight is None:
        return None, 1.0
    if np.ma.isMA(sample_weight):
        sample_weight = sample_weight.filled(0)
    weight = _as_real(sample_weight, "sample_weight")
    if tuple(weight.shape) not in ((), (n,)):
        raise ValueError(f"sample_weight must have one value a row, shape ({n},); got {tuple(weight.shape)}.")
    xp = namespace(home)
    weight = xp.broadcast_to(like(weight, home, widest_float(home)), (n,))
    least, largest = to_host(xp.stack([xp.min(weight), xp.max(weight)])).tolist()
    if not (least >= 0 and largest < math.inf):
        raise ValueError(f"sample_weight must be finite and not negative; it spans {least} to {largest}.")
    if largest == 0:
        raise ValueError("sample_weight is zero for every row. At least one weight must be positive.")
    unit = 2.0 ** (math.frexp(largest)[1] - 1)
    return weight / unit, unit


def read_centers(init: Any, shape: tuple[int, int]) -> Array:
    """Starting centres, checked against the shape (n_clusters, n_features)."""
    centers = _from_frame(init) if is_frame(init) else _as_real(init, "init")
    if tuple(centers.shape) != shape:
        raise ValueError(
            f"init must have shape (n_clusters, n_features) = {shape}; got {tuple(centers.shape)}."
        )
    xp = namespace(centers)
    if not to_host(xp.all(xp.isfinite(centers))):
        raise ValueError("init has NaN or infinity. Every starting centre must be finite.")
    return centers


def _as_real(data: Any, name: str) -> Array:
    if is_array_api_obj(data) and not isinstance(data, np.ndarray | np.generic):
        values = data.detach() if is_torch_array(data) else data
        kind = "c" if namespace(values).isdtype(values.dtype, "complex floating") else "f"
    else:
        values = np.asarray(data)
        kind = values.dtype.kind
    if kind == "c":
        raise ValueError(
            f"Complex data not supported. Pass the real and imaginary parts of {name} as columns."
        )
    if kind in "biuf":
        return values
    if kind != "O" or any(isinstance(cell, str | bytes) for cell in values.flat):
        found = "dates or times" if kind in "mM" else "records" if kind == "V" else "text"
        raise ValueError(f"{name} holds {found}, not numbers. Convert it to numbers, or leave it out.")
    return values.astype(np.float64)


def _from_frame(frame: Any) -> np.ndarray:
    """A frame as one array, with NaN for its missing values."""
    is_pandas = hasattr(frame, "iloc")
    if is_pandas and all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(frame.dtypes)):
        return np.ascontiguousarray(frame.to_numpy())
    names = getattr(frame, "column_names", frame.columns)
    columns = []
    for name, column in frame.items() if is_pandas else ((name, frame[name]) for name in names):
        if is_pandas and column.dtype.kind in "biufO" and column.hasnans:
            column = column.to_numpy(dtype=object if column.dtype.kind == "O" else float, na_value=np.nan)
        columns.append(_as_real(np.asarray(column), f"Column {name!r} of X"))
    return np.stack(columns, axis=1) if columns else np.empty((len(frame), 0))
