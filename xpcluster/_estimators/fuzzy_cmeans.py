"""The fuzzy c-means estimator."""

from typing import Any

import numpy as np

from .._centroid.cmeans import FuzzyMeans, distinctness_probe
from .._centroid.fuzzifier import search_m
from .._centroid.records import Solution, Stopping
from .._centroid.soft_loop import iterate_soft
from .._rows.rows import Rows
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

    _takes_sparse = True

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
        self.n_clusters = n_clusters
        self.m = m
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

    def _solve(self, rows: Rows, start: Array, stopping: Stopping, rng: np.random.Generator) -> Solution:
        def solve(m: float) -> Solution:
            return iterate_soft(rows, FuzzyMeans(start, m), stopping, self.accelerate)

        return search_m(rows, self._candidate_ms(), distinctness_probe(rows, start, rng), solve)
