"""The two passes over a mini-batch: what they are given and what they return.

They serve a search, so they may be approximate. Tables with k entries are on the host.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from .._xp import Array

# ``run(task, count, work)`` calls ``task(start, stop)`` over ``range(count)``, perhaps in threads. Each item
# takes `work` multiply-adds.
Run = Callable[[Callable[[int, int], None], int, float], None]


class Index(NamedTuple):
    """Centres filed in groups. A row need only meet those in the groups of its nearest few routers."""

    routers: Array  # (groups, d)
    groups: np.ndarray  # (k,) int32: each centre's
    n_probes: int


class Pricing(NamedTuple):
    """What turns a squared distance into a cost. A row always meets its own centre's group."""

    join: np.ndarray  # (k,) the positive factor for any centre but the row's own
    stay: np.ndarray  # (k,) that for its own
    own: Array  # (rows,) int32; -1 for none


class Choice(NamedTuple):
    """Each row's cheapest centre."""

    labels: Array  # int32
    rivals: Array  # int32: the next cheapest
    squared: Array  # the squared distance to the cheapest
    margins: Array  # how much more the rival costs


class Moving(NamedTuple):
    """Running means, and the long axis of each one's rows. A pass may overwrite the k-by-d tables."""

    means: Array  # (k, d)
    mass: np.ndarray  # (k,) the weight that each mean stands for
    axes: Array | None = None  # (k, d) unit vectors, if they are to be followed
    spread: np.ndarray | None = None  # (k,) the weighted sum of the squared offsets along each axis


class Tally(NamedTuple):
    """What a mini-batch adds to each centre."""

    n_rows: np.ndarray
    scatter: np.ndarray  # the weighted sum of `Choice.squared`
    margin: np.ndarray  # that of `Choice.margins`
    shift: np.ndarray  # the squared distance that the mean moved


class Standing(NamedTuple):
    """Means that are to forget their past, and become those of the rows that now choose them.

    With `own` the rows choose by Hartigan's rule, which `RunningMeans.choose` defines. The pass overwrites
    the means and the axes.
    """

    centers: Array  # (k, d) the means, or on the sphere their directions
    means: Array
    axes: Array | None
    own: Array | None  # (rows,) int32
    sizes: np.ndarray  # (k,) the rows that each centre has in `own`
    pull: np.ndarray | None  # (k,) how hard a row pulls each centre, unless that is 1


class Stepped(NamedTuple):
    """What `choose` and then `absorb` would make of a `Standing`."""

    labels: Array
    squared: Array
    sums: np.ndarray  # (6, k) the mass and the spread of `Moving`, and then the four rows of `Tally`
    objective: float  # about the new means


# A step on the rows of one batch, among k centres. The next may reuse the memory of `Stepped.sums`.
HartiganStep = Callable[[Standing], Stepped]


class Swept(NamedTuple):
    """What a `Partition` finds as it sweeps some rows."""

    losses: np.ndarray  # what each adds to the objective of its cluster
    margins: np.ndarray  # how much more it would add to the next cheapest
    n_moved: int
    objective: float  # of the clusters, if these rows are all that they have
    is_reliable: bool  # false if that has cancelled to less than half of its digits, or is zero


class Partition(Protocol):
    """Rows on the host, in k clusters whose means follow each row that comes or goes."""

    labels: np.ndarray  # -1 for a row that is in none, as all are at first

    def place(self, rows: np.ndarray, labels: np.ndarray) -> None: ...

    def sweep(self, rows: np.ndarray) -> Swept:
        """Give each row in turn to its best cluster by Hartigan's rule. No cluster is emptied or started."""

    def means(self) -> np.ndarray:
        """In float64, and zero for an empty cluster."""
