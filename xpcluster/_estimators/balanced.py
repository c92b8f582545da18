"""The balanced k-means estimator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from .._centroid.balanced import Balanced, Limits, Offset, iterate_balanced
from .._centroid.balanced_start import balanced_start
from .._centroid.model import Model
from .._centroid.records import Solution, Stopping
from .._rows.blocks import row_work
from .._rows.rows import Rows
from .._validation.parameters import check_effort, check_integer, check_number
from .._xp import Array, take_rows, to_host
from .base import CenterEstimator

_SMALL_WORK = 2**26  # of a step that is always worth making
_HOPELESS = 1e-3  # a gain that is worth no larger step


class BalancedKMeans(CenterEstimator):
    """K-means whose clusters keep exact size limits, as shards and batches need.

    Takes the parameters of `KMeans` but for `max_samples`, with these differences. X must be dense.

    Parameters
    ----------
    min_size, max_size : int, optional
        The fewest and the most rows of a cluster. With neither, sizes differ by at most one row. Sizes count
        the rows that have weight; a weight moves its centre and counts in `inertia_`, but takes no more room.
    metric : {"euclidean", "cosine", "correlation"}, default="euclidean"

    Attributes
    ----------
    labels_ : int32 array of shape (n_samples,)
        They keep the limits exactly, so a row's centre need not be its nearest.
    offsets_ : array of shape (n_clusters,)
        `predict` gives each row, by itself, to the centre of least ``transform(X) ** 2 - offsets_``. Rows
        like the fitted ones then come in about the fitted shares.

    Examples
    --------
    >>> import xpcluster as xc
    >>> xc.BalancedKMeans(2).fit([[0.0], [1.0], [2.0], [9.0]]).labels_.tolist()
    [0, 0, 1, 1]
    """

    _fitted: ClassVar[Mapping[str, type | str]] = {"_offsets": "k"}  # in the working space
    _offsets: Array
    max_samples = None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        min_size: int | None = None,
        max_size: int | None = None,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float | str = "auto",
        effort: float = 1.0,
        stop_on: str = "centers",
        metric: str = "euclidean",
        scale: str | None = None,
        nan_policy: str = "raise",
        device: str | None = None,
        engine: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_size = min_size
        self.max_size = max_size
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.effort = effort
        self.stop_on = stop_on
        self.metric = metric
        self.scale = scale
        self.nan_policy = nan_policy
        self.device = device
        self.engine = engine
        self.random_state = random_state
        self.verbose = verbose

    @property
    def offsets_(self) -> Array:
        return self._offsets * self._space.length * self._space.length

    def _check_parameters(self) -> None:
        check_number("tol", self.tol, 0, "auto")
        check_effort(self.effort)
        check_integer("min_size", self.min_size, 0, None)
        check_integer("max_size", self.max_size, max(self.min_size or 0, 1), None)
        super()._check_parameters()

    def _threshold(self) -> float:
        return 1e-4 if isinstance(self.tol, str) else self.tol

    def _limits(self, n: int) -> Limits:
        k = int(self.n_clusters)
        if self.min_size is None and self.max_size is None:
            return Limits(n // k, -(-n // k))
        least, most = max(int(self.min_size or 0), 1), min(int(self.max_size or n), n)
        if k * least > n:
            raise ValueError(
                f"min_size={self.min_size} cannot be met: {n} rows give {k} clusters at most {n // k} each."
            )
        if k * most < n:
            raise ValueError(
                f"max_size={most} cannot be met: {n} rows in {k} clusters need at least {-(-n // k)}."
            )
        return Limits(least, most)

    def _run(self, rows: Rows, stopping: Stopping, rng: np.random.Generator) -> Solution:
        limits, k, effort = self._limits(rows.n_present), int(self.n_clusters), float(self.effort)
        if isinstance(self.init, str) and self.init == "auto":
            model = balanced_start(rows, k, limits, effort, rng)
            work = rows.shape[0] * row_work(rows.shape[1], k)
            if isinstance(self.tol, str) and work > _SMALL_WORK * effort:
                stopping = stopping._replace(least_gain=_HOPELESS / effort**2)
        else:
            model = Balanced(self._start(rows, rng), np.zeros(k), limits)
        return self._numbered(rows, iterate_balanced(rows, model, stopping))

    def _numbered(self, rows: Rows, solution: Solution) -> Solution:
        """The solution for the centres as they are reported. No pass over single rows could relabel it."""
        model, clusters = solution.model, solution.clusters
        assert isinstance(model, Balanced)
        assert model.last is not None
        reported, centers, order = self._number(rows, model.centers)
        order = np.arange(len(model.offsets)) if order is None else order
        numbers = np.argsort(order).astype(np.int32)
        model = replace(
            model, centers=centers, offsets=model.offsets[order], last=numbers[model.last], rivals=None
        )
        if rows.space.plain and centers.dtype == reported.dtype:
            labels = rows.beside(numbers[to_host(clusters.labels[0])])
            clusters = clusters._replace(
                centers=centers, means=take_rows(clusters.means, order), labels=(labels,)
            )
            clusters = clusters._replace(mass=clusters.mass[order], scatter=clusters.scatter[order])
        else:  # reporting has rounded the centres
            model, clusters, _ = model.step(rows)
            model = model.untied()
        return solution._replace(model=model, clusters=clusters, reported=reported)

    def _describe(self, solution: Solution, rows: Rows) -> dict[str, Any]:
        assert isinstance(solution.model, Offset)
        return {"_offsets": solution.model.offsets}

    def _model(self, rows: Rows, centers: Array, fitted: Mapping[str, Any]) -> Model:
        return Offset(centers, to_host(fitted["_offsets"]).astype(float))
