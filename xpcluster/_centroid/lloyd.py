"""K-means, and the loop of every hard model (Lloyd 1982)."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._rows.rows import Rows
from .._statistics.summaries import Clusters, assign
from .._xp import Array, replace_rows, take_rows
from .medians import Medians
from .model import Model, Update
from .records import Solution, Stopping
from .refilling import spare_centers
from .stopping import HardTest


class Means(Model):
    """Each row goes to its nearest centre, and each centre to its rows' weighted mean."""

    def step(self, rows: Rows) -> Update:
        clusters = assign(rows, self.centers)
        return Update(self, clusters, Means(clusters.means))


def hard_model(rows: Rows, centers: Array) -> Model:
    """The model that minimises the rows' metric."""
    return Medians(centers) if rows.space.metric == "cityblock" else Means(centers)


def lloyd(rows: Rows, centers: Array, stopping: Stopping) -> Solution:
    """K-means from these centres, or k-medians under cityblock."""
    return iterate_hard(rows, hard_model(rows, centers), stopping)


def iterate_hard(rows: Rows, model: Model, stopping: Stopping) -> Solution:
    """Give each row to one cluster, fit each cluster to its rows, and repeat."""
    current = model.step(rows)
    settled = HardTest(rows, stopping)
    history: list[float] = []
    converged = False
    while len(history) < stopping.max_iter and not converged:
        before, current = current.clusters, next_model(rows, current).step(rows)
        history.append(current.clusters.objective)
        stopping.report(history[-1])
        converged = settled(before, current.clusters)
    return Solution(current.model, current.clusters, history, converged)


def next_model(rows: Rows, update: Update) -> Any:
    """The model that follows a step, with its empty clusters moved."""
    if np.count_nonzero(mass := update.clusters.mass) == len(mass):
        return update.following
    return replace(update.following, centers=next_centers(rows, update.clusters))


def next_centers(rows: Rows, clusters: Clusters) -> Array:
    """The means, with the empty clusters moved to the rows farthest from the others."""
    if clusters.mass.all():
        return clusters.means
    filled, empty = np.flatnonzero(clusters.mass), np.flatnonzero(clusters.mass == 0)
    return replace_rows(
        clusters.means, empty, spare_centers(rows, take_rows(clusters.means, filled), len(empty))
    )
