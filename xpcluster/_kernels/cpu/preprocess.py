"""Fused passes that convert rows and look them over."""

from dataclasses import replace
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..._xp import spans
from ..array_api import portable
from ..contract import Tile
from ..space import PLAIN, Space
from .jit import borrowing_kernel, frozen, inline, kernel, or_empty, strict_kernel
from .lanes import (
    BYTES,
    DOUBLES,
    fill,
    least,
    load,
    load_first,
    maximum,
    reinterpret,
    store,
    total,
    where,
    width,
)
from .powers import log2
from .tile import is_finite, transpose_back

_NO_VALUES, _ZERO, _ONE = np.empty(0), np.zeros(1), np.ones(1)
_STAGE = 2**15  # values that stay in cache between the stages of a map


def prepare(x: np.ndarray, space: Space, omitted: np.ndarray | None) -> np.ndarray:
    flags = x.flags
    if space.plain and omitted is None and x.dtype == space.dtype and flags.c_contiguous and flags.aligned:
        return x
    staged = space.whitening is not None or space.log_threshold is not None
    if staged and len(x) > (step := max(256, _STAGE // x.shape[1])):
        out = np.empty(x.shape, space.dtype)
        for span in spans(0, len(x), step):
            out[span] = prepare(x[span], space, None if omitted is None else omitted[span])
        return out
    if space.whitening is not None:
        standard = prepare(x, Space("float64", space.unit, space.shift, space.factor), omitted)
        with np.errstate(all="ignore"):  # rows that have not been checked yet
            return prepare(standard @ space.whitening, Space(space.dtype, metric=space.metric), None)
    if space.log_threshold is not None:
        logs = _logarithms(prepare(x, PLAIN["float64"], None), space.log_threshold)
        return prepare(logs, replace(space, log_threshold=None), omitted)
    if not (x.dtype.isnative and flags.aligned) or x.dtype.itemsize > 8:
        return np.require(portable.prepare(x, space, omitted), requirements=("C", "A"))
    if not flags.c_contiguous:
        out = np.empty(x.shape, x.dtype)
        copy_rows(x, out)
        return prepare(out, space, omitted)
    if x.dtype.kind == "V":  # bfloat16, which is the upper half of a float32
        return prepare(np.left_shift(x.view(np.uint16), 16, dtype=np.uint32).view(np.float32), space, omitted)
    half = x.dtype == np.float16
    source = frozen(x.view(np.uint16) if half else x)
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


def copy_rows(x: np.ndarray, out: np.ndarray) -> None:
    """Copy `x`, in any layout, to the first columns of `out`, which has its dtype and is C-contiguous."""
    (n, d), size = x.shape, x.itemsize
    by_columns = x.strides[0] == size >= 4 and x.strides[1] % size == 0 and d >= 4 and n * size >= BYTES
    (_copy_columns if by_columns else _copy)(frozen(x.view(f"u{size}")), out.view(f"u{size}"))


@borrowing_kernel
def _copy_columns(x: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(x), width(x)):
        start = min(start, len(x) - width(x))  # the last rows overlap those before them
        transpose_back(x, start, x.strides[1] // x.itemsize, x.shape[1], out, start)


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


def _logarithms(x: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """`symlog` of float64 rows."""
    out, repeated = (
        np.empty(x.size + DOUBLES),
        threshold[np.arange(len(threshold) + DOUBLES) % len(threshold)],
    )
    _symlog(frozen(x), repeated, np.log(repeated), out)
    return out[: x.size].reshape(x.shape)


@borrowing_kernel
def _symlog(x: np.ndarray, threshold: np.ndarray, log_threshold: np.ndarray, out: np.ndarray) -> None:
    d, f = x.shape[1], 0
    step = DOUBLES % d
    for at in range(0, x.size, DOUBLES):
        values, limit = load_first(x, at, x.size - at), load(threshold, f)
        size = maximum(values, 0.0 - values)
        small = size < 2.0**-1000  # `log2` takes no subnormal number
        power = log2(size * where(small, fill(x, 2.0**64), 1.0)) - where(small, fill(x, 64.0), 0.0)
        logs = where(size < np.inf, (power * np.log(2) - load(log_threshold, f)) + 1.0, size)
        store(out, at, where(size <= limit, values / limit, where(values < 0.0, 0.0 - logs, logs)))
        f += step if f + step < d else step - d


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


def magnitudes(x: np.ndarray, tiny: float, incomplete: bool = False) -> np.ndarray:
    return np.array(_magnitudes(frozen(x), tiny, incomplete or None))


@borrowing_kernel
def _magnitudes(x: np.ndarray, tiny: float, incomplete: bool | None) -> tuple[float, float, float]:
    """Sizes are compared as integers, by which NaN is the largest of all."""
    largest = nonzero = too_tiny = zero = reinterpret(fill(x, 0.0))
    unsigned, limit = (1 << 8 * BYTES // width(x) - 1) - 1, reinterpret(fill(x, tiny))
    for at in range(0, x.size, width(x)):
        values = load(x, at) if at + width(x) <= x.size else load_first(x, at, x.size - at)
        if incomplete is not None:
            values = where(is_finite(values), values, 0.0)
        size = reinterpret(values) & unsigned
        largest, counts = maximum(size, largest), where(zero < size, -1, zero)
        nonzero, too_tiny = nonzero - counts, too_tiny - where(size < limit, counts, zero)
    sizes = where(reinterpret(largest) < np.inf, reinterpret(largest), np.inf)
    return -np.float64(least(0.0 - sizes)), np.float64(total(nonzero)), np.float64(total(too_tiny))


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
