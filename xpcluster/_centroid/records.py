"""What every iteration is told and what it gives back."""

from typing import NamedTuple

from .._progress import Reporter
from .._rows.rows import Rows
from .._statistics.summaries import Clusters
from .._xp import Array
from .model import Model, SoftModel


class Stopping(NamedTuple):
    """When to stop. An objective `tol` is in working units."""

    max_iter: int
    tol: float
    stop_on: str = "centers"
    report: Reporter = Reporter()
    on_collapse: bool = False  # also stop once some fuzzy clusters have fallen together
    least_gain: float = 0.0  # also stop once a hard step would take a smaller share from the objective


class Event(NamedTuple):
    """A change that ISODATA made to the set of clusters."""

    iteration: int  # counted from 1
    kind: str  # "split", "merge" or "drop"
    size: float  # the weight of the rows involved
    n_clusters: int  # afterwards


class Solution(NamedTuple):
    model: Model
    clusters: Clusters  # how the rows fall among that model's clusters
    history: list[float]  # the objective after each iteration
    converged: bool
    collapsed: bool = False  # whether some fuzzy clusters coincide and show no sign of parting
    crowded: bool = False  # if it did not converge: whether some coincide for now,
    closing: bool = False  # and whether some are approaching each other at a steady rate
    events: tuple[Event, ...] = ()
    cycled: bool = False  # whether ISODATA left wide clusters, because their splits kept being undone
    reported: Array | None = None  # the centres in the data's units, if they are already numbered and rounded

    @property
    def m(self) -> float | None:
        """The fuzzifier, unless the model is hard."""
        return self.model.m if isinstance(self.model, SoftModel) else None

    def is_distinct(self, rows: Rows) -> bool:
        """Whether the clusters differ, or must coincide because there are fewer distinct rows."""
        return not self.collapsed or self.clusters.is_exact(rows)
