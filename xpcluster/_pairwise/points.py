"""From what users pass to points under a metric, for distances, trees and outliers."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from array_api_compat import device, is_torch_array

from .._kernels.pair_contract import HAMMING, SQUARES, row_start
from .._rows.engines import open_rows
from .._validation import validate
from .._validation.features import feature_names
from .._validation.inputs import read_table
from .._validation.metrics import METRICS
from .._validation.parameters import check_choice
from .._xp import Array, item_bytes, like, namespace, to_host
from .distances import ANGULAR, Metric, fit_metric, squares_are_taken

_LARGEST = {size: float(np.finfo(f"f{size}").max) for size in (4, 8)}


def read_rows(X: Any, name: str = "X") -> Array:
    """X as a table of its own library, for a function that has no way to leave rows out."""
    values, masked = read_table(X)
    if masked is not None:
        raise ValueError(f"{name} has a masked value in row {np.argmax(masked)}. Leave such rows out.")
    return values


def placed(values: Array, engine: str = "auto") -> Array:
    """A table where it is to be swept: as a NumPy array, if that can share its memory."""
    check_choice("engine", engine, ("auto", "array-api"))
    return values if isinstance(values, np.ndarray) else open_rows(values, None, engine).values


def check_finite(x: Array, given: Any, name: str = "X") -> None:
    """Raise on the first NaN or infinity in `x`, which was read from `given`."""
    xp = namespace(x)
    if not to_host(xp.all(finite := xp.isfinite(x))):
        at = int(to_host(xp.argmin(xp.reshape(xp.astype(finite, xp.int8), (-1,)))))
        row, column = divmod(at, x.shape[1])
        what = "NaN" if np.isnan(to_host(x[row, column])) else "infinity"
        names = feature_names(given)
        label = column if names is None else repr(names[column])
        raise ValueError(f"{name} has {what} at row {row}, column {label}. Fill in or remove such values.")


def fit(name: str, x: Array, options: Mapping[str, Any]) -> Metric:
    """The metric of that name for the finite rows `x`, with SciPy's keywords for it."""
    checked = read_options(name, options, x.shape[1])
    unit = _unit(x) if squares_are_taken(name, checked.get("p", 2)) else 1.0
    return fit_metric(name, x, unit, **checked)


def read_options(name: str, options: Mapping[str, Any], d: int) -> dict[str, Any]:
    """The keywords of a metric of d features, checked, and without those that are None."""
    keywords = METRICS[name].keywords
    if unknown := options.keys() - set(keywords):
        takes = " and ".join(keywords) or "no keywords"
        raise TypeError(f"The metric {name!r} takes {takes}, not {min(unknown)!r}.")
    return {key: _read_option(key, value, d) for key, value in options.items() if value is not None}


def _read_option(key: str, value: Any, d: int) -> Any:
    if key == "p":
        if not (isinstance(value, Real) and float(value) > 0):
            raise ValueError(f"p must be a number greater than 0; got {value!r}.")
        return float(value)
    table, shape = like(value, np.empty(0), np.float64), (d, d) if key == "VI" else (d,)
    if table.shape != shape:
        raise ValueError(f"{key} must have shape {shape}, as X has {d} features; got {table.shape}.")
    if not np.isfinite(table).all():
        raise ValueError(f"{key} has NaN or infinity.")
    if key == "V" and table.min() <= 0:
        raise ValueError("Every variance in V must be positive.")
    if key == "w" and (table.min() < 0 or table.max() == 0):
        raise ValueError("No weight in w may be negative, and at least one must be positive.")
    return np.array(table)


def extremes(x: Array) -> tuple[float, float]:
    if isinstance(x, np.ndarray):  # on a small table, the wrappers would take most of the time
        return float(np.minimum.reduce(x, None)), float(np.maximum.reduce(x, None))
    xp = namespace(x)
    return float(to_host(xp.min(x))), float(to_host(xp.max(x)))


def _magnitude(x: Array) -> float:
    """The largest absolute value, with no copy of `x`."""
    least, greatest = extremes(x)
    return max(-least, greatest)


def _unit(x: Array) -> float:
    """A power of two that makes the squares of `x` safe."""
    if 2.0**-30 < _magnitude(x) < 2.0**40:
        return 1.0
    return validate.choose_precision(
        *validate.check_finite(open_rows(x, None, "array-api"), "raise", None)
    ).space.unit


def check_range(points: Array, metric: Metric, name: str = "X") -> None:
    """Raise if distances among such points could overflow."""
    spec = metric.spec
    if points.shape[0] and spec.term != HAMMING:
        largest = _magnitude(points) * (1 if spec.factor is None else float(spec.factor.max()))
        room = _LARGEST[item_bytes(points)] / (4 * points.shape[1])
        if not largest < (math.sqrt(room) if spec.term == SQUARES else room):
            raise ValueError(
                f"{name} has values too large for their {metric.name} distances to be finite. "
                "If they mark missing data, leave those rows out; otherwise scale the data down."
            )


def directionless(points: Array, metric: Metric) -> np.ndarray:
    """Which points have no distances, because the metric is an angle and they have no direction."""
    if metric.name not in ANGULAR:
        return np.zeros(points.shape[0], bool)
    return to_host(namespace(points).all(points == 0, axis=1))


def transform(x: Array, metric: Metric, name: str = "X") -> Array:
    """The rows as points, all of which must have distances."""
    points = metric.transform(x)
    check_range(points, metric, name)
    if metric.name in ANGULAR and (blank := directionless(points, metric)).any():
        kind = "zero" if metric.name == "cosine" else "constant"
        raise ValueError(
            f"Row {np.argmax(blank)} of {name} is {kind}, so it has no {metric.name} distance. "
            "Leave such rows out, or use another metric."
        )
    return points


def rows_of_condensed(length: int) -> int:
    """How many rows have that many pairs."""
    n = (1 + math.isqrt(1 + 8 * length)) // 2
    if length == 0 or row_start(n, n) != length:
        raise ValueError(
            f"A 1-D input must be the n (n - 1) / 2 distances of n >= 2 rows, as pdist gives; got {length}. "
            "If it holds one feature, pass X.reshape(-1, 1)."
        )
    return n


def handed_back(result: Array, given: Array) -> Array:
    """A result in the library of `given`. One that was made for it on the host is not copied again."""
    if is_torch_array(given) and isinstance(result, np.ndarray):
        return namespace(given).asarray(result, device=device(given))
    return like(result, given)
