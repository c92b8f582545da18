"""From an array to `Rows`: find bad rows, choose a safe precision, and fit the scaling."""

import math
from dataclasses import replace

import numpy as np
from array_api_compat import device, is_dask_array

from .._kernels.contract import Engine, Mapper, Tile, over_tiles
from .._kernels.csr import Csr
from .._kernels.space import Space
from .._rows.checking import SAFE
from .._rows.memory import require_memory
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._statistics.summaries import extent, host_moments, mean_products
from .._xp import Array, dtype_kind, has_float64, namespace, to_host, widen
from .caller import warn
from .incomplete import admit_incomplete

SCALES = (None, "standard", "minmax", "whiten", "log", "rows")

_HEADROOM = 2**10  # how far new rows and centres may go beyond the safe range
_WHITENING_TABLES = 10  # the d-by-d tables that summing and factoring the covariance hold at once


def omit(rows: Rows, mask: Array) -> Rows:
    """`rows` with those in `mask` omitted too."""
    omitted = mask if rows.omitted is None else mask | rows.omitted
    weight = widen(~omitted) if rows.weight is None else namespace(omitted).where(omitted, 0.0, rows.weight)
    return rows.but(omitted=omitted, weight=weight)


def needs_checking(rows: Rows) -> bool:
    """Whether anything could be wrong with these rows. Integers are safe until they are mapped."""
    return dtype_kind(rows.values) == "f" or not rows.space.plain


def check_finite(
    rows: Rows, nan_policy: str | None, names: np.ndarray | None, first_row: int = 0
) -> tuple[Rows, float, bool]:
    """Raise on NaN and infinity, omit their rows, or admit them. Also returns what `_magnitudes` does.

    `nan_policy` is None for a score, which has no such parameter and skips rows that are labelled -1.
    """
    # Dask's dtype is only a claim: a chunk of an integer column that has nulls arrives as floats.
    if dtype_kind(rows.values) != "f" and not is_dask_array(rows.values):
        return rows, 1.0, False
    largest, mostly_tiny = _magnitudes(rows)
    if math.isfinite(largest):
        return rows, largest, mostly_tiny
    if nan_policy == "partial":
        rows = admit_incomplete(rows)  # now only a row with no value at all is flawed
    (flawed,) = rows.map(Mapper(rows.engine.flaws, rows.row_length), rows.empty("bool"))
    xp = namespace(flawed)
    if nan_policy in ("raise", None):
        row = int(to_host(xp.argmax(xp.astype(flawed, xp.int8))))
        values = to_host(rows.take(np.array([row])))[0]
        column = int(np.argmin(np.isfinite(values)))
        how = "pass nan_policy='omit' to " if nan_policy else ""
        raise ValueError(
            f"X has {'NaN' if np.isnan(values[column]) else 'infinity'} at row {first_row + row}, column "
            f"{column if names is None else repr(names[column])}. "
            f"Fill in or remove such values, or {how}give their rows the label -1."
        )
    if to_host(xp.any(flawed)):
        rows = omit(rows, flawed)
    return rows, *_magnitudes(rows)


def _magnitudes(rows: Rows) -> tuple[float, bool]:
    """The largest absolute value, and whether more than a few values are too tiny to square."""
    xp, magnitudes, tiny = rows.xp, rows.engine.magnitudes, SAFE[rows.space.dtype][0]

    def merge(a: Array, b: Array) -> Array:
        return xp.concat([xp.maximum(a[:1], b[:1]), a[1:] + b[1:]])

    sweep = over_tiles(
        lambda tile: magnitudes(tile.x, tiny), merge, rows.engine.temporaries * rows.row_length
    )
    largest, nonzero, too_tiny = to_host(rows.reduce(sweep, merge)).tolist()
    return largest, 8 * too_tiny > nonzero


def choose_precision(rows: Rows, largest: float, mostly_tiny: bool) -> Rows:
    """`rows` in a space whose squares are safe: a wider float if need be, or else an exact rescaling."""
    dtype = rows.space.dtype
    if largest <= SAFE[dtype][1] and not mostly_tiny:
        return rows
    if dtype == "float32" and has_float64(rows.home):
        return rows.but(space=Space("float64"))
    rows = rows.but(space=Space(dtype, unit=_safe_unit(largest, dtype)))
    if _magnitudes(rows)[1]:
        raise ValueError(
            f"X has values as large as {largest:.3g} beside many that are too much smaller to compare in "
            f"{dtype}. If the large ones mark missing data, mask them or make them NaN."
        )
    return rows


def _safe_unit(largest: float, dtype: str) -> float:
    """The power of two that brings `largest` to the top of the safe range, to leave most room below."""
    exponent = math.frexp(SAFE[dtype][1])[1] - math.frexp(largest)[1] - 1
    return float(2.0 ** min(exponent, np.finfo(dtype).maxexp - 2))


def adopt(rows: Rows, space: Space, largest: float) -> Rows:
    """New rows in a fitted space, which widens to float64 if they are too large for it."""
    dtype = rows.space.dtype
    if space.normalizes and space.shift is None and largest:  # any unit gives the same directions
        ordinary = SAFE[dtype][0] <= largest <= SAFE[dtype][1]
        space = replace(space, unit=1.0 if ordinary else _safe_unit(largest, dtype))
    reach = largest * space.unit if space.log_threshold is None else 0.0
    if space.factor is not None:
        reach = max(reach, reach * float(space.factor.max()) * 2.0**-20)
    if reach > SAFE[dtype][1] and has_float64(rows.home):
        dtype = "float64"
    if reach > SAFE[dtype][1] * _HEADROOM:
        raise ValueError(
            f"X has values as large as {largest:.3g}, too far from the fitted centres for {dtype}."
        )
    if isinstance(rows.values, Csr):
        check_space(rows, _scale_of(space), space.metric)
        space = _unshifted(space)
    space = space if space.dtype == dtype else replace(space, dtype=dtype)
    return rows if space is rows.space else rows.but(space=space)


def _scale_of(space: Space) -> str | None:
    """The `scale` that gave this space. A minmax one has the form of a standard one."""
    if space.shift is None:
        return "rows" if space.standard_rows else None
    return "whiten" if space.whitening is not None else "standard" if space.log_threshold is None else "log"


def check_centers(rows: Rows, centers: Array) -> Array:
    """`centers` of the working space, if they can be compared with rows. A user may have assigned them."""
    tiny, huge = SAFE[rows.space.dtype]
    if not to_host(rows.engine.magnitudes(centers, tiny)).item(0) <= huge * _HEADROOM:
        raise ValueError("cluster_centers_ has NaN, infinity, or values too large for the fitted model.")
    return centers


def check_space(rows: Rows, scale: str | None, metric: str) -> None:
    """Raise if these rows cannot take this scale and metric."""
    sparse_scales = {"euclidean": (None, "standard", "minmax", "log"), "cosine": (None,)}
    if isinstance(rows.values, Csr) and scale not in sparse_scales.get(metric, ()):
        raise ValueError(
            "This scale and metric would make sparse X dense. It takes metric='cosine' with no scale, "
            "or metric='euclidean' with no scale, 'standard', 'minmax' or 'log'."
        )


def _unshifted(space: Space) -> Space:
    """A space with the same Euclidean distances, which keeps zeros at zero."""
    return space if space.shift is None else replace(space, shift=np.zeros_like(space.shift))


def fit_space(rows: Rows, scale: str | None, metric: str) -> Space:
    """The working space for these rows, which so far have only been made safe."""
    if scale is None:
        return replace(rows.space, metric=metric)
    if scale == "rows":
        if metric in ("cosine", "correlation"):  # the cosine of standardised rows is their correlation
            return replace(rows.space, metric="correlation")
        return replace(rows.space, metric=metric, standard_rows=True)
    if scale == "whiten":
        d = rows.shape[1]
        advice = f"Whitening works on tables of {d:,} by {d:,}. Reduce the features, or use scale='standard'."
        require_memory(_WHITENING_TABLES * 8 * d * d, advice)
    widest = "float64" if has_float64(rows.home) else rows.space.dtype
    space = rows.space
    if scale == "log":
        space = Space(space.dtype, log_threshold=_log_threshold(rows.but(space=replace(space, dtype=widest))))
    precise = rows.but(space=replace(space, dtype=widest))
    if scale == "minmax":
        shift, high = (to_host(end).astype(float) for end in extent(precise))
        spread = high - shift
    else:
        shift, variances = host_moments(precise)
        spread = np.sqrt(variances)
    space = replace(space, shift=shift, factor=1 / np.where(spread > 0, spread, space.unit))
    if scale == "whiten":
        space = replace(space, whitening=_whitening(rows.but(space=replace(space, dtype=widest))))
    return replace(_unshifted(space) if isinstance(rows.values, Csr) else space, metric=metric)


def _log_threshold(rows: Rows) -> np.ndarray:
    """Where each feature's logarithm begins: at its least positive value, or the size of its most negative.

    Negative values thus stay on the linear part, which opens no false gap between the two signs.
    """
    xp = rows.xp

    def least(tile: Tile) -> Array:
        return xp.stack([rows.engine.extent(tile)[0], _least_positive(rows.engine, tile)])

    found = rows.reduce(over_tiles(least, xp.minimum, 4 * rows.row_length), xp.minimum)
    low, least_positive = to_host(found).astype(float) / rows.space.unit
    threshold = np.maximum(-low, np.where(least_positive < np.inf, least_positive, 0))
    return np.where(threshold > 0, threshold, 1.0)


def _least_positive(engine: Engine, tile: Tile) -> Array:
    """Each feature's least positive value in the present rows; infinity if it has none."""
    x, weight = tile.x, tile.weight
    if isinstance(x, Csr):
        counts = (x.data > 0) & (True if weight is None else weight[x.owners()] > 0)
        least = np.full(x.width, np.inf)
        np.minimum.at(least, x.indices[counts], x.data[counts])
        return least
    xp = namespace(x)
    # Rows are safe to square by now, so none is this large. `where` would branch on each value's sign.
    beyond = float(xp.finfo(x.dtype).max)
    least = engine.extent(tile._replace(x=xp.maximum(x, xp.astype(x <= 0, x.dtype) * beyond)))[0]
    return xp.where(least < beyond, least, xp.inf)


def _whitening(standard: Rows) -> np.ndarray:
    """The symmetric matrix that gives standardised rows unit covariance. Flat directions scale by 1."""
    # Variance below the rounding of the stored values is that of features which repeat each other.
    stored = float(np.finfo(standard.natural_dtype).eps)
    noise = standard.shape[1] * max(100 * stored**2, 10 * float(np.finfo(standard.space.dtype).eps))
    with serial_blas():
        variances, axes = np.linalg.eigh(to_host(mean_products(standard)).astype(float))
        return axes / np.sqrt(np.where(variances > noise, variances, 1.0)) @ axes.T


def omit_directionless(rows: Rows) -> Rows:
    """Where only directions count, omit with a warning the rows that have none."""
    if not rows.space.normalizes:
        return rows
    xp, dtype = rows.xp, rows.space.dtype
    origin = xp.zeros((1, rows.shape[1]), dtype=getattr(xp, dtype), device=device(rows.home))
    _, lengths = rows.map(rows.engine.nearest(origin), rows.empty("int32"), rows.empty(dtype))
    blank = lengths < 0.5 if rows.omitted is None else (lengths < 0.5) & ~rows.omitted
    if count := int(to_host(namespace(blank).count_nonzero(blank))):
        kind = "constant" if rows.space.centers_rows else "zero"
        lack = (
            "cannot be standardised" if rows.space.standard_rows else f"have no {rows.space.metric} distance"
        )
        warn(f"{count} {kind} rows {lack}; they get the label -1.")
        return omit(rows, blank)
    return rows
