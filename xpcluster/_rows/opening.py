"""From an array to `Rows`: find bad rows, choose a safe precision, and fit the scaling."""

import math
import operator
import warnings
from dataclasses import replace

import numpy as np
from array_api_compat import device

from .._passes.contract import Block
from .._passes.space import Space
from .._xp import Array, has_float64, to_host, widen
from .rows import Rows
from .statistics import covariance, extent, moments
from .threads import serial_blas

# Within these magnitudes, sums of squared differences neither overflow nor underflow.
_SAFE = {"float32": (2.0**-38, 2.0**40), "float64": (2.0**-450, 2.0**450)}


def omit(rows: Rows, mask: Array) -> Rows:
    """`rows` with those in `mask` omitted too."""
    omitted = mask if rows.omitted is None else mask | rows.omitted
    weight = widen(~omitted) if rows.weight is None else rows.xp.where(omitted, 0.0, rows.weight)
    return replace(rows, omitted=omitted, weight=weight)


def vet(rows: Rows, nan_policy: str, names: np.ndarray | None) -> tuple[Rows, float, bool]:
    """Raise on NaN and infinity, or omit their rows. Also returns what `_magnitudes` does."""
    if not rows.xp.isdtype(rows.values.dtype, "real floating"):
        return rows, 1.0, False
    largest, mostly_tiny = _magnitudes(rows)
    if math.isfinite(largest):
        return rows, largest, mostly_tiny
    xp = rows.xp

    def sweep(block: Block) -> list[Array]:
        return [~xp.all(xp.isfinite(tile.x), axis=1) for tile in block.tiles(rows.shape[1])]

    flawed = xp.concat(rows.reduce(sweep, operator.add))
    if nan_policy == "raise":
        row = int(to_host(xp.argmax(xp.astype(flawed, xp.int8))))
        values = to_host(widen(rows.raw(np.array([row]))))[0]
        column = int(np.argmin(np.isfinite(values)))
        raise ValueError(
            f"X has {'NaN' if np.isnan(values[column]) else 'infinity'} at row {row}, column "
            f"{column if names is None else repr(names[column])}. "
            "Fill in or remove such values, or pass nan_policy='omit' to give their rows the label -1."
        )
    rows = omit(rows, flawed)
    return rows, *_magnitudes(rows)


def _magnitudes(rows: Rows) -> tuple[float, bool]:
    """The largest absolute value, and whether more than a few values are too tiny to square."""
    tiny, width = _SAFE[rows.space.dtype][0], rows.engine.temporaries * rows.shape[1]

    def sweep(block: Block) -> list[Array]:
        return [rows.engine.magnitudes(tile.x, tiny) for tile in block.tiles(width)]

    largest, nonzero, too_tiny = to_host(rows.xp.stack(rows.reduce(sweep, operator.add))).T
    return float(largest.max()), bool(8 * too_tiny.sum() > nonzero.sum())


def make_safe(rows: Rows, largest: float, mostly_tiny: bool) -> Rows:
    """`rows` in a space whose squares are safe: a wider float if need be, or else an exact rescaling."""
    dtype = rows.space.dtype
    if largest <= _SAFE[dtype][1] and not mostly_tiny:
        return rows
    if dtype == "float32" and has_float64(rows.home):
        return replace(rows, space=Space("float64"))
    exponent = math.frexp(_SAFE[dtype][1])[1] - math.frexp(largest)[1] - 1
    limit = np.finfo(dtype).maxexp - 2
    rows = replace(rows, space=Space(dtype, unit=2.0 ** min(exponent, limit)))
    if _magnitudes(rows)[1]:
        raise ValueError(
            f"X has values as large as {largest:.3g} beside many that are too much smaller to compare in "
            f"{dtype}. If the large ones mark missing data, mask them or make them NaN."
        )
    return rows


def adopt(rows: Rows, space: Space, largest: float) -> Rows:
    """New rows in a fitted space, which widens to float64 if they are too large for it."""
    dtype, reach = rows.space.dtype, largest * space.unit
    if space.factor is not None:
        reach = max(reach, reach * float(space.factor.max()) * 2.0**-20)
    if reach > _SAFE[dtype][1] and has_float64(rows.home):
        dtype = "float64"
    if reach > _SAFE[dtype][1] * 2**10:
        raise ValueError(
            f"X has values as large as {largest:.3g}, too far from the fitted centres for {dtype}."
        )
    return replace(rows, space=replace(space, dtype=dtype))


def fit_space(rows: Rows, scale: str | None, metric: str) -> Space:
    """The working space for these rows, which so far have only been made safe."""
    if scale is None:
        return replace(rows.space, metric=metric)
    precise = replace(rows, space=replace(rows.space, dtype="float64")) if has_float64(rows.home) else rows
    if scale == "minmax":
        shift, high = (to_host(end).astype(float) for end in extent(precise))
        spread = high - shift
    else:
        shift, variances = (to_host(moment).astype(float) for moment in moments(precise))
        spread = np.sqrt(variances)
    space = replace(rows.space, shift=shift, factor=1 / np.where(spread > 0, spread, rows.space.unit))
    if scale == "whiten":
        space = replace(
            space, whitening=_whitening(replace(rows, space=replace(space, dtype=precise.space.dtype)))
        )
    return replace(space, metric=metric)


def _whitening(standard: Rows) -> np.ndarray:
    """The symmetric matrix that gives standardised rows unit covariance. Flat directions scale by 1."""
    # Variance below the rounding of the stored values is that of features which repeat each other.
    stored = float(np.finfo(standard.natural_dtype).eps)
    noise = standard.shape[1] * max(100 * stored**2, 10 * float(np.finfo(standard.space.dtype).eps))
    with serial_blas():
        variances, axes = np.linalg.eigh(to_host(covariance(standard)).astype(float))
        return axes / np.sqrt(np.where(variances > noise, variances, 1.0)) @ axes.T


def omit_directionless(rows: Rows) -> Rows:
    """On the sphere, omit with a warning the rows that have no direction."""
    if not rows.space.spherical:
        return rows
    xp, dtype = rows.xp, rows.space.dtype
    origin = xp.zeros((1, rows.shape[1]), dtype=getattr(xp, dtype), device=device(rows.home))
    _, lengths = rows.map(rows.engine.nearest(origin), rows.empty("int32"), rows.empty(dtype))
    blank = lengths < 0.5 if rows.omitted is None else (lengths < 0.5) & ~rows.omitted
    if count := int(to_host(xp.count_nonzero(blank))):
        kind = "zero" if rows.space.metric == "cosine" else "constant"
        message = f"{count} {kind} rows have no {rows.space.metric} distance; they get the label -1."
        warnings.warn(message, UserWarning, stacklevel=5)
        return omit(rows, blank)
    return rows
