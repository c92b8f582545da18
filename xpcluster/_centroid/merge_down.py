"""From the solution of one k to a start for a smaller one."""

import numpy as np

from .._rows.rows import Rows
from .._xp import Array, take_rows
from .lloyd import hard_model
from .records import Solution
from .split_merge import merge, ward_pairs


def merge_down(rows: Rows, solution: Solution, k: int, spare: np.ndarray | None = None) -> Array:
    """Drop `spare` clusters, then merge the pairs that cost least, a few at a time, until k are left."""
    centers = solution.clusters.centers
    hard = solution.clusters if solution.m is None else None
    if spare is not None and len(spare):
        count = centers.shape[0]
        centers = take_rows(centers, np.delete(np.arange(count), spare[: count - k]))
        hard = None
    while (surplus := centers.shape[0] - k) > 0:
        clusters = hard or hard_model(rows, centers).step(rows).clusters
        centers = merge(rows, clusters, ward_pairs(rows, clusters, 1 + surplus // 8))
        hard = None
    return centers
