"""Results with one entry for each row. An omitted row gets the label -1, and NaN for anything else."""

from .._rows.rows import Rows
from .._xp import Array, namespace, to_host, widest_float
from .summaries import Clusters


def labels(rows: Rows, centers: Array) -> Array:
    """Each row's nearest centre."""
    (result,) = rows.map(rows.engine.labels(centers), rows.empty("int32"))
    return rows.mark_omitted(result, -1)


def labels_of(rows: Rows, clusters: Clusters) -> Array:
    """As `labels`, with no pass if the step that measured `clusters` on these rows returned them."""
    if not clusters.labels:
        return labels(rows, clusters.centers)
    return rows.mark_omitted(rows.xp.concat(clusters.labels), -1)


def nearest(rows: Rows, centers: Array) -> tuple[Array, ...]:
    """Each row's nearest centre and the squared distance to it. Omitted rows are not marked."""
    return rows.map(rows.engine.nearest(centers), rows.empty("int32"), rows.empty(rows.space.dtype))


def labels_and_inertia(rows: Rows, centers: Array) -> tuple[Array, float]:
    """Each row's nearest centre, and the weighted sum of the squared distances to them."""
    result, terms = nearest(rows, centers)
    terms = terms if rows.weight is None else terms * rows.weight
    inertia = namespace(terms).sum(terms, dtype=widest_float(terms))
    return rows.mark_omitted(result, -1), float(to_host(inertia))
