"""The fuzzy c-means estimator."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from .._centroid.cmeans import FuzzyMeans
from .._centroid.fuzzifier import search_m
from .._centroid.fuzzy_search import FuzzySearch, first_centers
from .._centroid.imputation import complete_sample
from .._centroid.model import Model
from .._centroid.records import Solution, Stopping
from .._centroid.soft_loop import iterate_soft
from .._rows.rows import Rows
from .._validation.parameters import check_number
from .._xp import Array
from .fuzzy import FuzzyEstimator
from .incremental import IncrementalEstimator


class FuzzyCMeans(FuzzyEstimator, IncrementalEstimator):
    """Fuzzy c-means: every row belongs to every cluster by a degree, and its degrees sum to 1.

    Takes the parameters of `KMeans`, with these differences.

    Parameters
    ----------
    m : float greater than 1, or "auto", default="auto"
        The fuzzifier: near 1 memberships are nearly hard. ``"auto"`` is 2 where that keeps the centres
        distinct, and is lowered otherwise. A number is obeyed, with a warning if centres coincide.
    noise : float, "auto" or None, default=None
        Add a noise cluster at this distance from every row, in the units of `transform`. A row that is
        farther than that from every centre gets the label -1 and hardly moves the centres, and a row's
        memberships sum to less than 1. ``"auto"`` is four robust deviations above the median distance to
        the nearest centre.
    accelerate : bool, default=True
        Extrapolate steps while that lowers the objective. False takes the textbook steps.
    init : str, array or callable, default="auto"
        ``"auto"`` searches for the best fuzzy objective. Also a membership matrix of shape
        (n_samples, n_clusters), or ``"membership"`` for a random one.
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
    noise_ : float
        The distance of the noise cluster; infinite if there is none.

    Examples
    --------
    >>> import xpcluster as xc
    >>> model = xc.FuzzyCMeans(2).fit([[0.0], [1.0], [9.0], [10.0]])
    >>> model.predict_proba([[5.0]]).round(2).tolist()
    [[0.5, 0.5]]
    """

    _fitted: ClassVar[Mapping[str, type | str]] = {**FuzzyEstimator._fitted, "noise_": float}
    _nan_policies = ("raise", "omit", "partial")
    _takes_sparse = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        noise: float | str | None = None,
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
        self.n_clusters = n_clusters
        self.m = m
        self.noise = noise
        self.accelerate = accelerate
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.stop_on = stop_on
        self.metric = metric
        self.scale = scale
        self.max_samples = max_samples
        self.nan_policy = nan_policy
        self.device = device
        self.engine = engine
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("noise", self.noise, 0, "auto", None)
        if self.noise == 0:
            raise ValueError("noise=0 would make every row noise. Give a positive distance, 'auto' or None.")

    def _describe(self, solution: Solution, rows: Rows) -> dict[str, Any]:
        assert isinstance(solution.model, FuzzyMeans)
        noise = math.sqrt(solution.model.noise) * rows.space.length
        return {**super()._describe(solution, rows), "noise_": noise}

    def _model(self, rows: Rows, centers: Array, fitted: Mapping[str, Any]) -> Model:
        return FuzzyMeans(centers, fitted["m_"], _squared(fitted.get("noise_"), rows))

    def _run(self, rows: Rows, stopping: Stopping, rng: np.random.Generator) -> Solution:
        if not (isinstance(self.init, str) and self.init == "auto"):
            return super()._run(rows, stopping, rng)
        k, trim = int(self.n_clusters), self.noise is not None
        start = first_centers(complete_sample(rows, k, rng), k, rng, trim)
        return self._solve(rows, start, stopping, rng, exploring=True)

    def _solve(
        self, rows: Rows, start: Array, stopping: Stopping, rng: np.random.Generator, exploring: bool = False
    ) -> Solution:
        noise = None if isinstance(self.noise, str) else _squared(self.noise, rows)
        search = FuzzySearch(rows, start, noise, exploring, rng)

        def solve(m: float) -> Solution:
            return iterate_soft(rows, search.start(m), stopping, self.accelerate)

        return search_m(rows, self._candidate_ms(), search.stays_distinct, solve)


def _squared(distance: float | None, rows: Rows) -> float:
    """The noise cluster's distance as a model has it. One too large to square would take no share."""
    working = math.inf if distance is None else float(distance) / rows.space.length
    return working * working if working < math.sqrt(np.finfo(rows.space.dtype).max) else math.inf
