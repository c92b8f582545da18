"""From the solution of one k to a start for a smaller one."""

from .._rows.rows import Rows
from .._xp import Array
from .lloyd import hard_model
from .records import Solution
from .split_merge import merge, ward_pairs


def merge_down(rows: Rows, solution: Solution, k: int) -> Array:
    """Merge the pairs of clusters that cost least, a few at a time, until k are left."""
    centers = solution.clusters.centers
    hard = solution.clusters if solution.m is None else None
    while (surplus := centers.shape[0] - k) > 0:
        clusters = hard or hard_model(rows, centers).step(rows).clusters
        centers = merge(rows, clusters, ward_pairs(rows, clusters, 1 + surplus // 8))
        hard = None
    return centers
