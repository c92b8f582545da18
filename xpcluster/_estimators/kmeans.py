"""The k-means estimator."""

from functools import partial
from typing import Any

import numpy as np

from .._centroid.default_fit import default_fit
from .._centroid.imputation import complete_sample
from .._centroid.lloyd import lloyd
from .._centroid.minibatch import best_start
from .._centroid.records import Solution, Stopping
from .._rows.rows import Rows
from .._validation.parameters import check_choice, check_effort, check_number
from .._xp import Array
from .incremental import IncrementalEstimator


class KMeans(IncrementalEstimator):
    """K-means: k centres that minimise the weighted sum of squared distances to the nearest one.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : str, array of shape (n_clusters, n_features) or callable, default="auto"
        ``"auto"`` grows the centres and improves them on mini-batches. The others are ``"k-means++"``,
        ``"k-means||"``, ``"random"``, ``"uniform"``, ``"maximin"``, ``"canopy"`` and ``"hierarchical"``;
        centres in the data's units; or ``init(X, n_clusters, random_state)``, which returns such centres.
    n_init : int or "auto", default="auto"
        Restarts, of which the best is kept. ``"auto"`` is 10 for ``"random"`` and ``"uniform"``, else 1.
    max_iter : int, default=300
        The most iterations of one run.
    tol : float or "auto", default="auto"
        The threshold of `stop_on`. A run also stops when no label changes. ``"auto"`` is 1e-4; but after the
        ``"auto"`` start, a large fit also stops when a further pass would not pay.
    effort : float, default=1
        Trades time for a lower objective in the ``"auto"`` start: 0.3 is quick, and 4 is thorough.
    stop_on : {"centers", "objective", "membership"}, default="centers"
        Stop when the summed squared shift of the centres is at most `tol` times the mean feature
        variance; when the objective changes by less than `tol`; or when at most a share `tol` of the
        labels change.
    metric : {"euclidean", "cosine", "correlation", "cityblock"}, default="euclidean"
        ``"cosine"`` clusters unit rows around unit centres; ``"correlation"`` centres each row first.
        ``"cityblock"``, or ``"manhattan"``, is k-medians: it sums absolute differences about medians.
    scale : {None, "standard", "minmax", "whiten", "log", "rows"}, default=None
        Scale the features first. Centres are still reported in the data's units.
    max_samples : int, optional
        Fit on at most this many rows, then label and score all of them.
    nan_policy : {"raise", "omit", "partial"}, default="raise"
        ``"omit"`` gives rows with NaN or infinity the label -1. ``"partial"`` measures each row by the
        values that it has. Masked rows are always omitted.
    device : {None, "cpu", "cuda", "cuda:N", "auto"}, default=None
        Where to compute; None is where X is. Results always come back to where X is.
    engine : {"auto", "array-api"}, default="auto"
        ``"array-api"`` uses no fused kernels.
    random_state : int, Generator or RandomState, optional
        One seed gives the same bits at any thread count.
    verbose : bool, default=False
        Show a progress bar.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
    copy_x : bool, default=True
        These two are taken so that scikit-learn's scripts run. They change nothing, and X is never changed.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : int32 array of shape (n_samples,)
    cluster_weights_ : NumPy array of shape (n_clusters,)
        The weight of the rows that each centre stands for.
    inertia_ : float
        The objective of `cluster_centers_` over all rows, after `scale` and `metric`.
    objective_history_ : list of float
        The objective after each iteration, on the rows that were fitted.
    n_iter_ : int
    converged_ : bool
    engine_ : str
        Which passes ran: ``"numba"``, ``"triton"`` or ``"array-api"``.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only after a fit on a frame whose column names are strings.

    Examples
    --------
    >>> import xpcluster as xc
    >>> model = xc.KMeans(2).fit([[0.0, 0.0], [0.0, 2.0], [9.0, 0.0], [9.0, 2.0]])
    >>> model.labels_.tolist(), model.inertia_
    ([0, 0, 1, 1], 4.0)
    """

    _metrics = (*IncrementalEstimator._metrics, "cityblock")
    _nan_policies = ("raise", "omit", "partial")
    _takes_sparse = True

    effort: float

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float | str = "auto",
        effort: float = 1.0,
        stop_on: str = "centers",
        metric: str = "euclidean",
        scale: str | None = None,
        max_samples: int | None = None,
        nan_policy: str = "raise",
        device: str | None = None,
        engine: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
        algorithm: str = "lloyd",
        copy_x: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.effort = effort
        self.stop_on = stop_on
        self.metric = metric
        self.scale = scale
        self.max_samples = max_samples
        self.nan_policy = nan_policy
        self.device = device
        self.engine = engine
        self.random_state = random_state
        self.verbose = verbose
        self.algorithm = algorithm
        self.copy_x = copy_x

    def _check_parameters(self) -> None:
        check_number("tol", self.tol, 0, "auto")
        check_effort(self.effort)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        check_choice("copy_x", self.copy_x, (True, False))
        super()._check_parameters()

    def _threshold(self) -> float:
        return 1e-4 if isinstance(self.tol, str) else self.tol

    def _solve(self, rows: Rows, start: Array, stopping: Stopping, rng: np.random.Generator) -> Solution:
        return lloyd(rows, start, stopping)

    def _run(self, rows: Rows, stopping: Stopping, rng: np.random.Generator) -> Solution:
        if not (isinstance(self.init, str) and self.init == "auto"):
            return super()._run(rows, stopping, rng)
        k, effort = int(self.n_clusters), float(self.effort)
        of_means = rows.space.metric != "cityblock" and rows.fill is None
        if of_means and isinstance(self.tol, str) and self.stop_on == "centers":
            return default_fit(rows, k, partial(self._number, rows), stopping, effort, rng)

        def report(done: float, planned: float) -> None:
            stopping.report.advance(done / planned)

        return lloyd(rows, best_start(complete_sample(rows, k, rng), k, rng, effort, report), stopping)
