"""Fused passes that convert rows and look them over."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .. import portable
from ..contract import Tile
from ..space import Space
from .jit import frozen, kernel, or_empty
from .lanes import fill, least, load, load_first, maximum, total, where, width

_NO_VALUES, _NO_ROWS = np.empty(0), np.empty(0, bool)
_LEVELS = {"cosine": 1, "correlation": 2}


def prepare(x: np.ndarray, space: Space, omitted: np.ndarray | None) -> np.ndarray:
    flags = x.flags
    if space.plain and omitted is None and x.dtype == space.dtype and flags.c_contiguous and flags.aligned:
        return x
    if space.whitening is not None or not (x.dtype.isnative and flags.aligned) or x.dtype.itemsize > 8:
        return np.require(portable.prepare(x, space, omitted), requirements=("C", "A"))
    out = np.empty(x.shape, space.dtype)
    half = x.dtype == np.float16
    source = frozen(x.view(np.uint16) if half else x)
    if space.plain and half:
        _cast_halves(source, out)
    elif space.plain:
        with np.errstate(over="ignore"):
            np.copyto(out, x, "unsafe")
    else:
        shift, factor = (_NO_VALUES, _NO_VALUES) if space.shift is None else (space.shift, space.factor)
        _map(source, half or None, space.unit, shift, factor, _LEVELS.get(space.metric, 0), out)
    if omitted is not None:
        _blank(out, omitted)
    return out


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
    for i in range(x.shape[0]):
        for f in range(x.shape[1]):
            out[i, f] = _read(x[i, f], True)


@kernel
def _blank(out: np.ndarray, omitted: np.ndarray) -> None:
    for i in range(out.shape[0]):
        if omitted[i]:
            for f in range(out.shape[1]):
                out[i, f] = 0


@kernel
def _map(
    x: np.ndarray,
    half: bool | None,
    unit: float,
    shift: np.ndarray,
    factor: np.ndarray,
    level: int,
    out: np.ndarray,
) -> None:
    """`Space.enter` without whitening. `level` is 1 for cosine and 2 for correlation."""
    d = x.shape[1]
    row = np.empty(d)
    for i in range(x.shape[0]):
        for f in range(d):
            row[f] = _read(x[i, f], half) * unit
        for f in range(len(shift)):
            row[f] = (row[f] - shift[f]) * factor[f]
        if level == 2:
            first, summed = row[0], 0.0
            for f in range(d):
                row[f] -= first
                summed += row[f]
            for f in range(d):
                row[f] -= summed / d
        squared = 0.0
        for f in range(d if level else 0):
            squared += row[f] * row[f]
        scale = 1 / np.sqrt(squared) if squared > 0 else 1.0
        for f in range(d):
            out[i, f] = row[f] * scale


def magnitudes(x: np.ndarray, tiny: float) -> np.ndarray:
    return np.array(_magnitudes(frozen(x), tiny))


@kernel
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
