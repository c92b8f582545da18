"""The Gath-Geva estimator."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from .._centroid.covariances import Family
from .._centroid.gath_geva import gath_geva
from .._centroid.gaussians import Mixture, fitting_gaussians
from .._centroid.mixture_search import best_mixture
from .._centroid.records import Solution, Stopping
from .._rows.rows import Rows
from .._validation.caller import warn
from .._xp import Array
from .densities import DensityEstimator
from .fuzzy import FuzzyEstimator


class GathGeva(DensityEstimator, FuzzyEstimator):
    """Fuzzy clustering for groups that differ in shape, size and density: MATLAB's ``"fmle"``.

    With p, v and F a cluster's share, mean and covariance, all weighted by ``membership ** m``, memberships
    follow from the squared distance ``sqrt(det(F)) / p * exp((x - v) @ inv(F) @ (x - v) / 2)``. That
    overflows for distant rows, so `transform` gives Mahalanobis distances.

    Takes the parameters of `FuzzyCMeans`, with these differences.

    Parameters
    ----------
    m : float greater than 1, or "auto", default="auto"
        ``"auto"`` is 2, and is lowered where clusters would lose most of their rows to their neighbours.
    reg_covar : float or "auto", default="auto"
        As in `GaussianMixture`.
    init : str, array or callable, default="auto"
        ``"auto"`` is the start of `GaussianMixture`. With the others, each cluster starts from the rows
        nearest to its centre.
    tol : float, default=1e-9
        Under ``stop_on="centers"``, a bound on the summed squared change of the centres, shares and roots of
        the covariances, in deviations within a typical cluster.

    Attributes
    ----------
    weights_ : array of shape (n_clusters,)
        Each cluster's p.
    covariances_ : read-only array of shape (n_clusters, n_features, n_features)
        Each cluster's F, in the data's units.
    objective_ : float
        The mean logarithm of the rows' terms of the fuzzy objective, with the constant that makes it a
        negative log-likelihood at m=2. Iterations need not lower it.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.r_[np.linspace(-0.1, 0.1, 50), np.linspace(1, 30, 50)][:, None]  # a tight and a wide group
    >>> GathGeva(2, random_state=0).fit(X).predict([[0.0], [2.0]]).tolist()
    [0, 1]
    """

    _fitted: ClassVar[Mapping[str, type | str]] = {"m_": float, **DensityEstimator._fitted}
    _square_tables = 40

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        reg_covar: float | str = "auto",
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
        self.reg_covar = reg_covar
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
        with fitting_gaussians():
            family = Family(rows, start, "full", self._floor(rows))
            search = isinstance(self.init, str) and self.init == "auto"
            first = best_mixture(rows, start, family, rng) if search else Mixture.about(rows, start, family)
            return gath_geva(rows, first, self._candidate_ms(), stopping, self.accelerate, search, rng)

    def _warn_about(self, solution: Solution, rows: Rows, rng: np.random.Generator) -> None:
        super()._warn_about(solution, rows, rng)
        if solution.collapsed:
            advice = "Ask for fewer clusters." if self.m == "auto" else "Use a smaller m, or m='auto'."
            warn(
                f"Some clusters have shrunk onto a few rows at m={solution.m}. {advice}",
                self._convergence_warning,
            )
