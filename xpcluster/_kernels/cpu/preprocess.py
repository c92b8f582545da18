"""Fused passes that convert rows and look them over."""

from dataclasses import replace
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..array_api import portable
from ..contract import Tile
from ..space import Space
from .jit import borrowing_kernel, frozen, inline, kernel, or_empty, strict_kernel
from .lanes import fill, least, load, load_first, maximum, total, where, width

_NO_VALUES, _ZERO, _ONE = np.empty(0), np.zeros(1), np.ones(1)


def prepare(x: np.ndarray, space: Space, omitted: np.ndarray | None) -> np.ndarray:
    flags = x.flags
    if space.plain and omitted is None and x.dtype == space.dtype and flags.c_contiguous and flags.aligned:
        return x
    if space.whitening is not None:
        standard = prepare(x, Space("float64", space.unit, space.shift, space.factor), omitted)
        with np.errstate(all="ignore"):  # rows that have not been checked yet
            return prepare(standard @ space.whitening, Space(space.dtype, metric=space.metric), None)
    if not (x.dtype.isnative and flags.aligned) or x.dtype.itemsize > 8:
        return np.require(portable.prepare(x, space, omitted), requirements=("C", "A"))
    if not flags.c_contiguous:
        return prepare(_in_row_order(x), space, omitted)
    if x.dtype.kind == "V":  # bfloat16, which is the upper half of a float32
        return prepare(np.left_shift(x.view(np.uint16), 16, dtype=np.uint32).view(np.float32), space, omitted)
    half = x.dtype == np.float16
    source = frozen(x.view(np.uint16) if half else x)
    if space.log_threshold is not None:
        logs = np.empty(x.shape)
        _symlog(source, half or None, space.log_threshold, logs)
        return prepare(logs, replace(space, log_threshold=None), omitted)
    out = np.empty(x.shape, space.dtype)
    if space.plain and half:
        _cast_halves(source.ravel(), out.ravel())
    elif space.plain:
        with np.errstate(over="ignore"):
            np.copyto(out, x, "unsafe")
    elif space.normalizes:
        shift, factor = (_NO_VALUES, _NO_VALUES) if space.shift is None else (space.shift, space.factor)
        norm = space.row_norm(x.shape[1])
        _normalize(source, half or None, space.unit, shift, factor, space.centers_rows, norm, out)
    else:
        shift, factor = (_ZERO, _ONE) if space.shift is None else (space.shift, space.factor)
        _scale(source.ravel(), half or None, space.unit, shift, factor, out.ravel())
    if omitted is not None:
        _blank(out, omitted)
    return out


def _in_row_order(x: np.ndarray) -> np.ndarray:
    out, bits = np.empty(x.shape, x.dtype), f"u{x.itemsize}"
    _copy(frozen(x.view(bits)), out.view(bits))
    return out


@kernel
def _copy(x: np.ndarray, out: np.ndarray) -> None:
    """A few rows at a time, so that columns are read by whole cache lines."""
    n, d = x.shape
    step = 8 if d > 16 else 256
    for start in range(0, n, step):
        for f in range(d):
            for i in range(np.uint64(start), np.uint64(min(start + step, n))):
                out[i, f] = x[i, f]


def _read(value: Any, half: bool | None) -> Any:
    """A stored value as a number. Numba has no float16, so those arrive as their bits."""


@overload(_read)
def _read_for(value: Any, half: Any) -> Any:
    def from_half(value: Any, half: Any) -> Any:
        size = np.int32(value & 0x7FFF)
        pattern = np.int32((size << 13) + (0x70000000 if size >= 0x7C00 else 0x38000000))
        number = np.float32(size) * np.float32(2.0**-24) if size < 0x400 else pattern.view(np.float32)
        return -number if value >= 0x8000 else number

    def unchanged(value: Any, half: Any) -> Any:
        return value

    return unchanged if half == types.none else from_half


@kernel
def _cast_halves(x: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(x)):
        out[i] = _read(x[i], True)


@kernel
def _blank(out: np.ndarray, omitted: np.ndarray) -> None:
    for i in range(out.shape[0]):
        if omitted[i]:
            for f in range(out.shape[1]):
                out[i, f] = 0


@strict_kernel
def _scale(
    x: np.ndarray, half: bool | None, unit: float, shift: np.ndarray, factor: np.ndarray, out: np.ndarray
) -> None:
    """`Space.transform` off the sphere, for flattened rows. Several short ones fill one vector."""
    run = len(shift) * (1 + 256 // len(shift))
    shifts, factors = np.empty(run), np.empty(run)
    for at in range(run):
        shifts[at], factors[at] = shift[at % len(shift)], factor[at % len(shift)]
    for start in range(0, len(x), run):
        values, results = x[start : start + run], out[start : start + run]
        for at in range(len(values)):
            results[at] = (_read(values[at], half) * unit - shifts[at]) * factors[at]


@strict_kernel
def _symlog(x: np.ndarray, half: bool | None, threshold: np.ndarray, out: np.ndarray) -> None:
    log_threshold = np.log(threshold)
    for i in range(x.shape[0]):
        for f in range(x.shape[1]):
            value = np.float64(_read(x[i, f], half))
            if abs(value) > threshold[f]:
                out[i, f] = np.copysign(1 + (np.log(abs(value)) - log_threshold[f]), value)
            else:
                out[i, f] = value / threshold[f]


@kernel
def _normalize(
    x: np.ndarray,
    half: bool | None,
    unit: float,
    shift: np.ndarray,
    factor: np.ndarray,
    centered: bool,
    norm: float,
    out: np.ndarray,
) -> None:
    """`Space.transform` where it gives every row the length `norm`."""
    d = x.shape[1]
    row = np.empty(d)
    for i in range(x.shape[0]):
        for f in range(d):
            row[f] = _read(x[i, f], half) * unit
        for f in range(len(shift)):
            row[f] = (row[f] - shift[f]) * factor[f]
        if centered:
            first, summed = row[0], 0.0
            for f in range(d):
                row[f] -= first
                summed += row[f]
            for f in range(d):
                row[f] -= summed / d
        scale = norm * inverse_length(row)
        for f in range(d):
            out[i, f] = row[f] * scale


@inline
def inverse_length(row: np.ndarray) -> float:
    """The factor that gives `row` length one, after rescaling it in place if its squares are unsafe."""
    squared = _squared_length(row)
    if not 2.0**-800 < squared < 2.0**800:
        step = 2.0**600 if squared < 1 else 2.0**-600
        for f in range(len(row)):
            row[f] *= step
        squared = _squared_length(row)
    return 1 / np.sqrt(squared) if squared > 0 else 1.0


@inline
def _squared_length(row: np.ndarray) -> float:
    squared = 0.0
    for f in range(len(row)):
        squared += row[f] * row[f]
    return squared


def magnitudes(x: np.ndarray, tiny: float) -> np.ndarray:
    return np.array(_magnitudes(frozen(x), tiny))


@borrowing_kernel
def _magnitudes(x: np.ndarray, tiny: float) -> tuple[float, float, float]:
    largest = flawed = nonzero = ordinary = fill(x, 0.0)
    for at in range(0, x.size, width(x)):
        values = load(x, at) if at + width(x) <= x.size else load_first(x, at, x.size - at)
        size = maximum(values, 0.0 - values)
        largest = maximum(size, largest)
        flawed = where(size < np.inf, flawed, np.inf)
        nonzero = nonzero + where(0.0 < size, 1.0, fill(x, 0.0))  # noqa: SIM300
        ordinary = ordinary + where(size < tiny, fill(x, 0.0), 1.0)
    n_nonzero = np.float64(total(nonzero))
    return -np.float64(least(0.0 - largest - flawed)), n_nonzero, n_nonzero - total(ordinary)


def extent(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    low, high = (np.full(tile.x.shape[1], start, tile.x.dtype) for start in (np.inf, -np.inf))
    _extent(frozen(tile.x), or_empty(tile.weight), low, high)
    return low, high


@kernel
def _extent(x: np.ndarray, weight: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    for i in range(x.shape[0]):
        if len(weight) == 0 or weight[i] > 0:
            for f in range(x.shape[1]):
                low[f], high[f] = min(low[f], x[i, f]), max(high[f], x[i, f])
