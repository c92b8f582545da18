"""The fuzzy c-means estimator."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._centroid.cmeans import cmeans
from .._centroid.fuzzifier import LADDER, cmeans_at_best_m, usable_ms
from .._centroid.records import Solution, Stopping
from .._rows import results
from .._rows.rows import Rows
from .._rows.sampling import random_blend
from .._rows.statistics import Clusters, share
from .._validation.parameters import check_choice, check_fuzzifier
from .._xp import Array
from .base import CenterEstimator, Start
from .incremental import IncrementalEstimator


class FuzzyCMeans(IncrementalEstimator):
    """Fuzzy c-means: every row belongs to every cluster by a degree, and its degrees sum to 1.

    Takes the parameters of `KMeans`, with these differences.

    Parameters
    ----------
    m : float greater than 1, or "auto", default="auto"
        The fuzzifier: near 1 memberships are nearly hard. ``"auto"`` is 2 where that keeps the centres
        distinct, and is lowered otherwise. A number is obeyed, with a warning if centres coincide.
    accelerate : bool, default=True
        Extrapolate steps while that lowers the objective. False takes the textbook steps.
    init : str, array or callable, default="auto"
        Also ``"membership"``: the centres of a random membership matrix.
    max_iter : int, default=1000
    tol : float, default=1e-9
        The default reaches the converged objective within a relative 1e-6.
    stop_on : {"centers", "objective", "membership"}, default="centers"
        ``"membership"`` stops when no membership changes by more than `tol`. Under every rule the steps
        must also be shrinking, and no two centres still parting or closing.

    Attributes
    ----------
    objective_ : float
        The sum of ``weight * membership ** m * distance ** 2``. It takes the place of ``inertia_``.
    m_ : float
        The fuzzifier used.

    Examples
    --------
    >>> import xpcluster as xc
    >>> model = xc.FuzzyCMeans(2).fit([[0.0], [1.0], [9.0], [10.0]])
    >>> model.predict_proba([[5.0]]).round(2).tolist()
    [[0.5, 0.5]]
    """

    # The names are what validation needs; `_start` gives the membership start the actual m.
    _starts: ClassVar[Mapping[str, Start]] = {**CenterEstimator._starts, "membership": random_blend}

    _takes_sparse = True
    _effort = 6

    m: float | str
    accelerate: bool

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        accelerate: bool = True,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-9,
        stop_on: str = "centers",
        metric: str = "euclidean",
        scale: str | None = None,
        max_samples: int | None = None,
        nan_policy: str = "raise",
        device: str | None = None,
        engine: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._remember(locals())

    def predict_proba(self, X: Any, *, out: Any = None) -> Array:
        """Each row's membership of every cluster, shape (n_samples, n_clusters); NaN for an omitted row.

        `out` is an array, memory map, Zarr array or HDF5 dataset to fill piece by piece and return.
        """
        m = getattr(self, "m_", math.nan)
        return self._apply(X, lambda rows, centers, dtype: results.memberships(rows, centers, m, dtype), out)

    def _step(self, rows: Rows, centers: Array) -> Clusters:
        return share(rows, centers, self.m_)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_fuzzifier(self.m)
        check_choice("accelerate", self.accelerate, (True, False))
        if self._lost_bits() > 900:
            raise ValueError(f"m={self.m} is too large: memberships to that power vanish. Use a smaller m.")

    def _highest_m(self) -> float:
        return LADDER[0] if isinstance(self.m, str) else float(self.m)

    def _lost_bits(self) -> float:
        """An even membership to the power m is 2 to the minus this."""
        return self._highest_m() * math.log2(self._most_clusters())

    def _working_dtype(self, dtype: str) -> str:
        return "float64" if self._lost_bits() > 48 else dtype

    def _start(self, rows: Rows, rng: np.random.Generator) -> Array:
        if isinstance(self.init, str) and self.init == "membership":
            return random_blend(rows, self.n_clusters, rng, self._highest_m())
        return super()._start(rows, rng)

    def _solve(self, rows: Rows, start: Array, stopping: Stopping, rng: np.random.Generator) -> Solution:
        if isinstance(self.m, str):
            return cmeans_at_best_m(rows, start, stopping, self.accelerate, rng)
        return cmeans(rows, start, float(self.m), stopping, self.accelerate)

    def _rank(self, solution: Solution, rows: Rows) -> Any:
        # Objectives compare only at one m, and "auto" wants the highest m that works.
        return solution.collapsed and self.m == "auto", -(solution.m or 0), solution.clusters.objective

    def _label(
        self, rows: Rows, centers: Array, solution: Solution, known: float | None
    ) -> tuple[Array, float]:
        assert solution.m is not None
        objective = share(rows, centers, solution.m).objective if known is None else known
        return results.labels(rows, centers), objective

    def _objective(self, rows: Rows, centers: Array) -> float:
        return share(rows, centers, self.m_).objective

    def _store(self, solution: Solution, objective: float, rows: Rows) -> None:
        assert solution.m is not None
        self.objective_, self.m_ = objective, solution.m

    def _warn_about(self, solution: Solution, rows: Rows, rng: np.random.Generator) -> None:
        if not solution.collapsed:
            return
        assert solution.m is not None
        if solution.clusters.is_exact(rows):
            advice = "X has too few distinct rows. Ask for fewer clusters."
        else:
            fresh = self._starts["auto"](rows, self.n_clusters, rng)
            usable = next(usable_ms(rows, fresh, rng, below=solution.m), None)
            advice = f"Use m={usable} or m='auto'." if usable else "Ask for fewer clusters."
        warnings.warn(f"Some centres coincide at m={solution.m}. {advice}", ConvergenceWarning, stacklevel=3)
