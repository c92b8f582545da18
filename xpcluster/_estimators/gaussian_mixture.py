"""The Gaussian mixture estimator."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from .._centroid import seeding
from .._centroid.blends import random_blend
from .._centroid.covariances import (
    DIAGONAL_TYPES,
    TYPES,
    Family,
    color,
    from_data_units,
    invert,
    multiply,
    root,
    square,
)
from .._centroid.gaussians import Gaussians, Mixture, expectation_maximization, fitting_gaussians
from .._centroid.lloyd import lloyd
from .._centroid.mixture_search import best_mixture
from .._centroid.numbering import stable_order
from .._centroid.records import Solution, Stopping
from .._rows.rows import Rows
from .._validation.inputs import read_centers
from .._validation.mixtures import read_precisions, read_priors
from .._validation.parameters import ParameterError, check_choice, check_integer, make_generator
from .._xp import Array, like, namespace, on_device_of, take_rows, to_host, widen
from .base import CenterEstimator, Start
from .densities import DensityEstimator
from .fuzzy import _memberships


def _kmeans(rows: Rows, k: int, rng: np.random.Generator) -> Array:
    return lloyd(rows, seeding.kmeans_plus_plus(rows, k, rng), Stopping(300, 1e-4)).clusters.centers


class GaussianMixture(DensityEstimator):
    """A mixture of Gaussian densities, fitted by expectation-maximisation, with scikit-learn's interface.

    A row's label is the component of highest posterior probability, and `transform` gives Mahalanobis
    distances. `scale`, `max_samples`, `nan_policy`, `device`, `engine` and `random_state` are as in `KMeans`.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        Each component has any covariance; all share one; each has a diagonal one; each has one variance.
        The type holds after `scale`.
    tol : float, default=1e-4
        A fit stops when two iterations in a row change the mean log-likelihood by less, or several cancel
        to within it.
    reg_covar : float or "auto", default="auto"
        Added to every variance, after `scale`. ``"auto"`` is 1e-8 of the feature's variance, or less where
        groups lie very far apart.
    max_iter : int, default=1000
        0 keeps the start.
    n_init : int, default=1
        The likeliest of this many runs is kept.
    init_params : {"auto", "kmeans", "k-means++", "random_from_data", "random"}, default="auto"
        ``"auto"`` searches among several mixtures on a sample. The others give centres, and each component
        starts from the rows nearest to its centre.
    weights_init, means_init, precisions_init : arrays, optional
        Parts of the start, in the shapes of `weights_`, `means_` and `precisions_`. With `means_init`,
        components keep their order.
    accelerate : bool, default=True
        Extrapolate steps while that raises the likelihood. False takes the textbook steps.
    warm_start : bool, default=False
        Go on from the last fit.
    verbose : bool or int, default=0
        Show a progress bar.
    verbose_interval : int, default=10
        Has no effect: the bar shows every iteration.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
    means_ : array of shape (n_components, n_features)
        Also named `cluster_centers_`.
    covariances_, precisions_, precisions_cholesky_ : read-only arrays, in the data's units
        Of shape (n_components, n_features, n_features) if full, (n_features, n_features) if tied,
        (n_components, n_features) if diagonal and (n_components,) if spherical. Where undoing `scale` gives
        a more general type, they have its shape.
    lower_bound_ : float
        The mean log-likelihood of the fitted rows. `objective_` is its negative.
    lower_bounds_ : list of float
        The same after each iteration.
    labels_, n_iter_, converged_
        As in `KMeans`.

    Examples
    --------
    >>> import xpcluster as xc
    >>> model = xc.GaussianMixture(2).fit([[-1.0], [1.0], [97.0], [103.0]])
    >>> model.means_.round(2).tolist(), model.covariances_.round(2).tolist()
    ([[0.0], [100.0]], [[[1.0]], [[9.0]]])
    """

    _starts: ClassVar[Mapping[str, Start]] = {
        "auto": CenterEstimator._starts["auto"],
        "kmeans": _kmeans,
        "k-means++": seeding.kmeans_plus_plus,
        "random_from_data": seeding.random_rows,
        "random": random_blend,
    }
    _fitted: ClassVar[Mapping[str, type | str]] = {**DensityEstimator._fitted, "_covariance_type": str}
    _count_name = "n_components"
    _least_iterations = 0
    metric = "euclidean"
    stop_on = "objective"

    objective_: float
    objective_history_: list[float]
    _covariance_type: str

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-4,
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "auto",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        accelerate: bool = True,
        warm_start: bool = False,
        scale: str | None = None,
        max_samples: int | None = None,
        nan_policy: str = "raise",
        device: str | None = None,
        engine: str = "auto",
        random_state: Any = None,
        verbose: Any = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.accelerate = accelerate
        self.warm_start = warm_start
        self.scale = scale
        self.max_samples = max_samples
        self.nan_policy = nan_policy
        self.device = device
        self.engine = engine
        self.random_state = random_state
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def predict_proba(self, X: Any, *, out: Any = None) -> Array:
        """Each row's posterior probabilities, shape (n_samples, n_components); NaN for an omitted row.

        `out` is an array, memory map, Zarr array or HDF5 dataset to fill piece by piece and return.
        """
        return self._apply(X, _memberships, out)

    def score_samples(self, X: Any, *, out: Any = None) -> Array:
        """The logarithm of the density at each row, shape (n_samples,); NaN for an omitted row."""
        return self._apply(X, _log_densities, out)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of the rows."""
        return super().score(X, y, sample_weight)

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on X, in which weights count as rows. Lower is better."""
        deviance, size = self._deviance(X, sample_weight)
        return deviance + self._n_parameters() * math.log(size)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion on X, in which weights count as rows. Lower is better."""
        return self._deviance(X, sample_weight)[0] + 2 * self._n_parameters()

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Rows drawn from the mixture, component by component, and the component of each."""
        factors, xp = self._fitted_factors(), namespace(self.weights_)
        check_integer("n_samples", n_samples, 1)
        rng, weights = make_generator(self.random_state), to_host(self.weights_).astype(float)
        counts = rng.multinomial(n_samples, weights / weights.sum())
        labels = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        with on_device_of(factors):
            roots, means = invert(factors), widen(self.cluster_centers_)
            space = replace(self._space, dtype="float64" if xp.finfo(means.dtype).bits == 64 else "float32")
            means = space.for_centers().transform(means)
            draws = (like(rng.standard_normal((count, means.shape[1])), roots) for count in counts)
            parts = [color(each, roots[j, ...]) + means[j, :] for j, each in enumerate(draws)]
            return space.inverse_transform(xp.concat(parts)), like(labels, factors)

    # scikit-learn's names for the fitted attributes

    @property
    def means_(self) -> Array:
        return self.cluster_centers_

    @means_.setter
    def means_(self, means: Array) -> None:
        self.cluster_centers_ = means

    @property
    def precisions_(self) -> Array:
        with on_device_of(self._fitted_factors()), np.errstate(over="ignore"):
            return self._as_reported(self._precisions())

    @property
    def precisions_cholesky_(self) -> Array:
        with on_device_of(self._fitted_factors()), np.errstate(over="ignore"):
            lower = root(self._precisions())
            return self._as_reported(lower if lower.shape[1] == 1 else lower.mT)

    @property
    def lower_bound_(self) -> float:
        return -self.objective_

    @property
    def lower_bounds_(self) -> list[float]:
        return [-objective for objective in self.objective_history_]

    # The base class's names for the parameters

    @property
    def n_clusters(self) -> int:
        return self.n_components

    @n_clusters.setter
    def n_clusters(self, count: int) -> None:
        self.n_components = count

    @property
    def init(self) -> Any:
        if self._resumes():
            return self.cluster_centers_
        return self.init_params if self.means_init is None else self.means_init

    @property
    def _square_tables(self) -> int:  # type: ignore[override]
        return 0 if self.covariance_type in DIAGONAL_TYPES else 40

    # The fit

    def _resumes(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "_factors")

    def _check_parameters(self) -> None:
        check_choice("init_params", self.init_params, self._starts)
        if isinstance(self.means_init, str):
            raise ParameterError("means_init", "must be an array; init_params takes the name of a start.")
        super()._check_parameters()
        check_choice("covariance_type", self.covariance_type, TYPES)
        check_choice("accelerate", self.accelerate, (True, False))
        check_choice("warm_start", self.warm_start, (True, False))
        check_integer("verbose_interval", self.verbose_interval, 1)

    def _start(self, rows: Rows, rng: np.random.Generator) -> Array:
        if not isinstance(self.init, str):
            name = "With warm_start, the last fit's means_" if self._resumes() else "means_init"
            return rows.transform(read_centers(self.init, (self.n_components, rows.shape[1]), name))
        centers = super()._start(rows, rng)
        if self.weights_init is None and self.precisions_init is None:
            return centers
        return take_rows(centers, stable_order(centers))  # the order in which those are best given

    def _solve(self, rows: Rows, start: Array, stopping: Stopping, rng: np.random.Generator) -> Solution:
        with fitting_gaussians():
            model = self._first_model(rows, start, rng)
            return expectation_maximization(rows, model, stopping, self.accelerate, self._resumes())

    def _first_model(self, rows: Rows, centers: Array, rng: np.random.Generator) -> Mixture:
        """What is not given comes from the rows nearest to each centre, or from a search."""
        weights, roots = self._given(rows.shape[1])
        family = Family(rows, centers, self.covariance_type, self._floor(rows))
        drawn = isinstance(self.init, str)
        if drawn and self.init == "auto" and weights is None and roots is None:
            return best_mixture(rows, centers, family, rng)
        if drawn or weights is None or roots is None:
            nearest = Mixture.about(rows, centers, family)
        weights = nearest.weights if weights is None else widen(like(weights, centers))[None, :]
        if roots is None:
            roots = nearest.roots
        else:
            roots = multiply(like(roots, weights), like(from_data_units(rows.space, rows.shape[1]), weights))
            roots = family.roots(square(roots), weights)
        return Mixture.of(nearest.centers if drawn else centers, 1.0, weights, family, roots)

    def _given(self, n_features: int) -> tuple[Array | None, Array | None]:
        """The starting weights and roots of covariances, in the data's units, as far as they are given."""
        if self._resumes():
            return self.weights_, self._roots()
        k, weights, roots = self.n_components, None, None
        if self.weights_init is not None:
            weights = read_priors(self.weights_init, k)
        if self.precisions_init is not None:
            scaled = self.scale not in (None, "rows")
            given_type = _reported_type(self.covariance_type, scaled, self.scale == "whiten")
            given = read_precisions(self.precisions_init, given_type, k, n_features)
            roots = invert(np.sqrt(given) if given.shape[1] == 1 else np.linalg.cholesky(given))
        return weights, roots

    def _describe(self, solution: Solution, rows: Rows) -> dict[str, Any]:
        return {**super()._describe(solution, rows), "_covariance_type": self.covariance_type}

    # The fitted model

    def _precisions(self) -> Array:
        factors = self._factors if self._factors.shape[1] == 1 else self._factors.mT
        inverse = from_data_units(self._space, self.n_features_in_)
        return square(multiply(factors, like(inverse if inverse.shape[0] == 1 else inverse.T, factors)))

    def _as_reported(self, tables: Array) -> Array:
        space, whole = self._space, slice(None)
        reported = _reported_type(self._covariance_type, space.shift is not None, space.whitening is not None)
        part = {"full": (whole,), "tied": (0,), "diag": (whole, 0), "spherical": (whole, 0, 0)}[reported]
        return super()._as_reported(tables[(*part, ...)])

    def _n_parameters(self) -> int:
        k, d = self.cluster_centers_.shape
        return self._count_parameters(k, d, self._covariance_type)

    def _count_parameters(self, k: int, d: int, covariance_type: str | None = None) -> int:
        triangle = d * (d + 1) // 2
        shapes = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}
        return int(shapes[covariance_type or self.covariance_type] + k * d + k - 1)

    def _deviance(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """Twice the negative log-likelihood of the rows, and their total weight."""

        def measure(rows: Rows, model: Any) -> tuple[float, float]:
            size = rows.mass * rows.weight_unit
            return 2 * size * model.objective(rows), size

        return self._on_new_rows(measure, self._read_fitted(X), sample_weight)


def _reported_type(covariance_type: str, scaled: bool, whitened: bool) -> str:
    """The type that covariances have in the data's units."""
    if whitened and covariance_type in DIAGONAL_TYPES:
        return "full"
    return "diag" if scaled and covariance_type == "spherical" else covariance_type


def _log_densities(rows: Rows, model: Gaussians, dtype: str) -> Array:
    return rows.mark_omitted(rows.map(model.log_densities(rows), rows.empty(dtype))[0], math.nan)
