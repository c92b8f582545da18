"""Results with one entry for each row. An omitted row gets the label -1, and NaN for anything else."""

import math

from .._passes.contract import Mapper
from .._xp import Array, put_rows, to_host, widen
from .rows import Rows


def labels(rows: Rows, centers: Array) -> Array:
    """Each row's nearest centre."""
    assigned = rows.memo.get("assigned")
    if assigned is not None and assigned.centers is centers:
        result = rows.xp.concat(rows.each(lambda block: block.memo["labels"]))
    else:
        (result,) = rows.map(rows.engine.labels(centers), rows.empty("int32"))
    return _mark_omitted(rows, result, -1)


def labels_and_inertia(rows: Rows, centers: Array) -> tuple[Array, float]:
    """Each row's nearest centre, and the weighted sum of the squared distances to them."""
    assigned = rows.memo.get("assigned")
    if assigned is not None and assigned.centers is centers:
        return labels(rows, centers), assigned.objective
    result, gaps = rows.map(rows.engine.nearest(centers), rows.empty("int32"), rows.empty(rows.space.dtype))
    gaps = widen(gaps) if rows.weight is None else widen(gaps) * rows.weight
    return _mark_omitted(rows, result, -1), float(to_host(rows.xp.sum(gaps)))


def distances(rows: Rows, centers: Array, dtype: str) -> Array:
    """Each row's distance to every centre, in reported units."""
    mapper, length = rows.engine.distances(centers), rows.space.length
    scaled = mapper if length == 1 else Mapper(lambda x: (mapper.run(x)[0] * length,), mapper.width)
    return _mark_omitted(rows, rows.map(scaled, rows.empty(dtype, centers.shape[0]))[0], math.nan)


def memberships(rows: Rows, centers: Array, m: float, dtype: str) -> Array:
    """Each row's membership of every centre."""
    (result,) = rows.map(rows.engine.memberships(centers, m), rows.empty(dtype, centers.shape[0]))
    return _mark_omitted(rows, result, math.nan)


def _mark_omitted(rows: Rows, result: Array, value: float) -> Array:
    if rows.omitted is None:
        return result
    n, step = rows.shape[0], max(1, 2**22 // math.prod(result.shape[1:]))
    for start in range(0, n, step):  # in pieces, so that no second result is made
        span = slice(start, min(start + step, n))
        omitted = rows.omitted[span] if result.ndim == 1 else rows.omitted[span, None]
        result = put_rows(result, span, rows.xp.where(omitted, value, result[span, ...]))
    return result
