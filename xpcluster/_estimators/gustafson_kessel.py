"""The Gustafson-Kessel estimator."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from .._centroid.ellipsoids import Ellipsoids
from .._centroid.gustafson_kessel import AdaptiveEllipsoids
from .._centroid.model import Model
from .._centroid.records import Solution, Stopping
from .._centroid.shape_search import best_ellipsoids
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._validation.parameters import check_number
from .._xp import Array, like
from .fuzzy import FuzzyEstimator


class GustafsonKessel(FuzzyEstimator):
    """Fuzzy clustering for long and tilted groups: each cluster learns its own shape, of fixed volume.

    With F the cluster's covariance, weighted by ``membership ** m``, a row's squared distance to it is
    ``det(F) ** (1 / d) * (x - v) @ inv(F) @ (x - v)``. Labels, `transform` and the objective all use that
    distance. Features that are constant in the fit have no part in it. It is computed in float64.

    Takes the parameters of `FuzzyCMeans`, with these differences.

    Parameters
    ----------
    max_condition : float, default=1e6
        The largest ratio between a cluster's variances along its longest and shortest axes, with each
        feature measured in its deviation within the starting clusters.
    init : str, array or callable, default="auto"
        ``"auto"`` also tries starts made by joining small pieces that line up. The others start from round
        clusters.

    Attributes
    ----------
    covariances_ : float64 array of shape (n_clusters, n_features, n_features)
        Each cluster's F within the bound, in the data's units.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(0, 50, 200)
    >>> X = np.c_[x, np.arange(200) % 2 + np.sin(9 * x) / 9]  # two long rails, 1 apart
    >>> labels = GustafsonKessel(2, random_state=0).fit(X).labels_
    >>> len(set(labels[::2])), len(set(labels[1::2]))
    (1, 1)
    """

    _fitted: ClassVar[Mapping[str, type | str]] = {"m_": float, "covariances_": "kdd", "_norms": "kdd"}
    _pass_cost = 24
    _square_tables = 40
    _fused_on_gpu = False

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        max_condition: float = 1e6,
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
        self.max_condition = max_condition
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
        check_number("max_condition", self.max_condition, 1)

    def _working_dtype(self, dtype: str) -> str:
        return "float64"  # a thin cluster's short axis is a small difference of large products

    def _solve(self, rows: Rows, start: Array, stopping: Stopping, rng: np.random.Generator) -> Solution:
        ms, explore = self._candidate_ms(), isinstance(self.init, str) and self.init == "auto"
        with serial_blas():
            return best_ellipsoids(
                rows, start, ms, self.max_condition, stopping, self.accelerate, explore, rng
            )

    def _describe(self, solution: Solution, rows: Rows) -> dict[str, Any]:
        model = solution.model
        assert isinstance(model, AdaptiveEllipsoids)
        with serial_blas(), np.errstate(over="ignore", invalid="ignore"):  # squares of values near 1e200
            roots = rows.space.for_differences().inverse_transform(model.covariance_roots(solution.clusters))
            return {"m_": model.m, "covariances_": roots.mT @ roots, "_norms": model.factors}

    def _model(self, rows: Rows, centers: Array, fitted: Mapping[str, Any]) -> Model:
        return Ellipsoids(centers, fitted["m_"], like(fitted["_norms"], centers, centers.dtype))

    def _advice(self, rows: Rows, failed_m: float, rng: np.random.Generator) -> str:
        return "Ask for fewer clusters." if self.m == "auto" else "Use a smaller m, or m='auto'."
