"""A kind of cluster, with its parameters: the one thing that differs between the centre-based methods."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from .._kernels.array_api.nearest_few import first_of
from .._kernels.contract import Mapper
from .._rows.rows import Rows
from .._statistics import results
from .._statistics.summaries import Clusters
from .._xp import Array, namespace


class Update(NamedTuple):
    """What one step finds: how the rows fall among a model's clusters, and the model that fits them best."""

    model: Any
    clusters: Clusters
    following: Any  # of the same class as `model`


@dataclass(frozen=True, eq=False)
class Model:
    """A subclass adds its parameters as fields and supplies `step`; the rest assumes the nearest centre wins.

    Parameters are in the working space, on the device of the rows, and never changed.
    """

    centers: Array  # (k, d)

    def step(self, rows: Rows) -> Update:
        """One pass of the method's iteration."""
        raise NotImplementedError

    def distances(self, rows: Rows) -> Mapper:
        """Each row's distance to every cluster."""
        return rows.engine.distances(self.centers)

    def nearest_few(self, rows: Rows, count: int) -> Mapper:
        """Each row's `count` nearest clusters by `distances`, nearest first; and those distances."""
        if type(self).distances is not Model.distances:  # the engine's search knows only the metric's own
            table = self.distances(rows)
            return Mapper(lambda x: first_of(table.run(x)[0], count), 2 * table.width)
        search = rows.engine.nearest_few(self.centers, count)

        def run(x: Array) -> tuple[Array, ...]:
            found, squared = search.run(x)
            return found, namespace(squared).sqrt(squared)

        return search if rows.space.metric == "cityblock" else Mapper(run, search.width)

    def labels(self, rows: Rows) -> Array:
        """Each row's cluster; -1 for an omitted row."""
        return results.labels(rows, self.centers)

    def objective(self, rows: Rows) -> float:
        """What the method minimises."""
        return self.evaluate(rows)[1]

    def evaluate(self, rows: Rows) -> tuple[Array, float]:
        """The labels and the objective."""
        return results.labels_and_inertia(rows, self.centers)

    def tabulate(self, rows: Rows, table: Mapper, dtype: str) -> Array:
        """The k values that one of this model's passes gives each row; NaN for an omitted row."""
        return rows.mark_omitted(rows.map(table, rows.empty(dtype, self.centers.shape[0]))[0], math.nan)


@dataclass(frozen=True, eq=False)
class SoftModel(Model):
    """A model in which every row belongs to every cluster by a degree. A subclass supplies `memberships`."""

    m: float  # a step weighs each row by its memberships to this power

    def memberships(self, rows: Rows) -> Mapper:
        """Each row's membership of every cluster."""
        raise NotImplementedError

    def objective(self, rows: Rows) -> float:
        return self.step(rows).clusters.objective

    def evaluate(self, rows: Rows) -> tuple[Array, float]:
        return self.labels(rows), self.objective(rows)

    def prefers(self, trial: Clusters, current: Clusters) -> bool:
        """Whether an extrapolated model, whose step found `trial`, is worth keeping."""
        return trial.objective <= current.objective

    def coordinates(self, radius: float) -> Array:
        """The parameters as k rows of lengths, along which steps are extrapolated.

        A parameter that is no length is multiplied by `radius`, which is that of a typical cluster.
        """
        return self.centers

    def at_coordinates(self, rows: Rows, coordinates: Array, radius: float) -> Self:
        """The inverse of `coordinates`: the nearest valid model to any such table."""
        return replace(self, centers=rows.as_centers(coordinates))
