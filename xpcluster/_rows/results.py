"""Results with one entry for each row. An omitted row gets the label -1, and NaN for anything else."""

import math

from .._kernels.contract import Mapper
from .._xp import Array, namespace, to_host, widen
from .rows import Rows


def labels(rows: Rows, centers: Array) -> Array:
    """Each row's nearest centre."""
    assigned = rows.memo.get("assigned")
    if assigned is not None and assigned.centers is centers and rows.remembers:
        result = rows.xp.concat(assigned.labels)
    else:
        (result,) = rows.map(rows.engine.labels(centers), rows.empty("int32"))
    return rows.mark_omitted(result, -1)


def labels_and_inertia(rows: Rows, centers: Array) -> tuple[Array, float]:
    """Each row's nearest centre, and the weighted sum of the squared distances to them."""
    assigned = rows.memo.get("assigned")
    if assigned is not None and assigned.centers is centers:
        return labels(rows, centers), assigned.objective
    result, gaps = rows.map(rows.engine.nearest(centers), rows.empty("int32"), rows.empty(rows.space.dtype))
    gaps = widen(gaps) if rows.weight is None else widen(gaps) * rows.weight
    return rows.mark_omitted(result, -1), float(to_host(namespace(gaps).sum(gaps)))


def distances(rows: Rows, centers: Array, dtype: str) -> Array:
    """Each row's distance to every centre, in reported units."""
    mapper, length = rows.engine.distances(centers), rows.space.length
    scaled = mapper if length == 1 else Mapper(lambda x: (mapper.run(x)[0] * length,), mapper.width)
    return rows.mark_omitted(rows.map(scaled, rows.empty(dtype, centers.shape[0]))[0], math.nan)


def memberships(rows: Rows, centers: Array, m: float, dtype: str) -> Array:
    """Each row's membership of every centre."""
    (result,) = rows.map(rows.engine.memberships(centers, m), rows.empty(dtype, centers.shape[0]))
    return rows.mark_omitted(result, math.nan)
