"""K-means by Lloyd's iteration."""

import numpy as np

from .._rows.gaps import ClosestDistances
from .._rows.rows import Rows
from .._rows.statistics import Clusters, assign
from .._xp import Array, take_rows
from .records import Solution, Stopping
from .stopping import HardTest


def lloyd(rows: Rows, centers: Array, stopping: Stopping) -> Solution:
    """Give each row to its nearest centre, move each centre to its rows' weighted mean, and repeat."""
    clusters = assign(rows, centers)
    settled = HardTest(rows, stopping)
    history: list[float] = []
    while len(history) < stopping.max_iter:
        before, clusters = clusters, assign(rows, next_centers(rows, clusters))
        history.append(clusters.objective)
        stopping.report(history[-1])
        if settled(before, clusters):
            return Solution(clusters, history, converged=True)
    return Solution(clusters, history, converged=False)


def next_centers(rows: Rows, clusters: Clusters) -> Array:
    """The means, with each empty cluster moved to the row farthest from every other centre."""
    if clusters.mass.all():
        return clusters.means
    filled, empty = np.flatnonzero(clusters.mass), np.flatnonzero(clusters.mass == 0)
    parts = [take_rows(clusters.means, filled)]
    gaps = ClosestDistances(rows, parts[0])
    while len(parts) <= len(empty):
        row, gap = gaps.farthest()
        if gap <= rows.space.resolution:  # every row has a centre on it, so the rest can only repeat one
            parts += [parts[0][:1, :]] * (len(empty) + 1 - len(parts))
        else:
            parts.append(gaps.add_best(row))
    return take_rows(rows.xp.concat(parts), np.argsort(np.concatenate([filled, empty])))
