"""What every iteration is told and what it gives back."""

from collections.abc import Callable
from typing import NamedTuple

from .._rows.statistics import Clusters
from .._xp import Array


class Stopping(NamedTuple):
    """When to stop. An objective `tol` is in working units."""

    max_iter: int
    tol: float
    stop_on: str = "centers"
    report: Callable[[float], None] = lambda objective: None  # called after each iteration


class Event(NamedTuple):
    """A change that ISODATA made to the set of clusters."""

    iteration: int  # counted from 1
    kind: str  # "split", "merge" or "drop"
    size: float  # the weight of the rows involved
    n_clusters: int  # afterwards


class Solution(NamedTuple):
    clusters: Clusters  # of the final centres
    history: list[float]  # the objective after each iteration
    converged: bool
    m: float | None = None
    collapsed: bool = False  # whether some fuzzy centres coincide
    events: tuple[Event, ...] = ()
    shapes: tuple[Array, ...] = ()  # Gustafson-Kessel's tables, each of shape (k, d, d)
