"""From the centres of one k to a start for a smaller one."""

from .._rows.rows import Rows
from .._rows.statistics import assign
from .._xp import Array
from .split_merge import merge, ward_pairs


def merge_down(rows: Rows, centers: Array, k: int) -> Array:
    """Merge the pairs of clusters that cost least, a few at a time, until k are left."""
    while (surplus := centers.shape[0] - k) > 0:
        clusters = rows.memo.get("assigned")
        if clusters is None or clusters.centers is not centers:
            clusters = assign(rows, centers)
        centers = merge(rows, clusters, ward_pairs(rows, clusters, 1 + surplus // 8))
    return centers
