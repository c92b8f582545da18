"""The Gustafson-Kessel estimator."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._centroid.fuzzifier import LADDER
from .._centroid.numbering import stable_order
from .._centroid.records import Solution, Stopping
from .._centroid.shape_search import best_ellipsoids
from .._rows import ellipsoids
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._validation.parameters import check_number
from .._xp import Array, like, take_rows, to_host
from .fuzzy_cmeans import FuzzyCMeans
from .lacking import WITHOUT_PARTIAL_FIT


class GustafsonKessel(FuzzyCMeans):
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

    _takes_sparse = False
    _effort = 24
    partial_fit = WITHOUT_PARTIAL_FIT

    max_condition: float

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
        self._remember(locals())

    def predict(self, X: Any, *, out: Any = None) -> Array:
        """Each row's nearest centre in that centre's norm, shape (n_samples,); -1 for an omitted row."""
        return self._in_norms(X, lambda rows, centers, norms, _: ellipsoids.labels(rows, centers, norms), out)

    def transform(self, X: Any) -> Array:
        """Each row's distance to every centre in that centre's norm; NaN for an omitted row."""
        return self._in_norms(X, ellipsoids.distances)

    def predict_proba(self, X: Any, *, out: Any = None) -> Array:
        """Each row's membership of every cluster, shape (n_samples, n_clusters); NaN for an omitted row."""
        return self._in_norms(X, partial(ellipsoids.membership_table, m=getattr(self, "m_", math.nan)), out)

    def _in_norms(self, X: Any, result: Callable[[Rows, Array, Array, str], Array], out: Any = None) -> Array:
        norms = getattr(self, "_norms", None)
        return self._apply(
            X,
            lambda rows, centers, dtype: result(rows, centers, like(norms, centers, centers.dtype), dtype),
            out,
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("max_condition", self.max_condition, 1)

    def _working_dtype(self, dtype: str) -> str:
        return "float64"  # a thin cluster's short axis is a small difference of large products

    def _solve(self, rows: Rows, start: Array, stopping: Stopping, rng: np.random.Generator) -> Solution:
        ms = LADDER if isinstance(self.m, str) else [float(self.m)]
        named = isinstance(self.init, str)
        explore = named and self.init == "auto"
        with serial_blas():
            solution = best_ellipsoids(
                rows, start, ms, self.max_condition, stopping, self.accelerate, explore, rng
            )
        if not named:
            return solution
        # Numbered here, so that the shapes follow their centres.
        xp, clusters = rows.xp, solution.clusters
        reported = xp.astype(
            rows.inverse_transform(clusters.centers), getattr(xp, min(rows.natural_dtype, rows.space.dtype))
        )
        order = stable_order(reported)
        clusters = clusters._replace(centers=take_rows(clusters.centers, order), mass=clusters.mass[order])
        return solution._replace(
            clusters=clusters, shapes=tuple(take_rows(each, order) for each in solution.shapes)
        )

    def _label(
        self, rows: Rows, centers: Array, solution: Solution, known: float | None
    ) -> tuple[Array, float]:
        assert solution.m is not None
        norms = solution.shapes[0]
        objective = _objective(rows, centers, norms, solution.m) if known is None else known
        return ellipsoids.labels(rows, centers, norms), objective

    def _objective(self, rows: Rows, centers: Array) -> float:
        return _objective(rows, centers, like(self._norms, centers, centers.dtype), self.m_)

    def _store(self, solution: Solution, objective: float, rows: Rows) -> None:
        super()._store(solution, objective, rows)
        self._norms, roots = solution.shapes
        with serial_blas(), np.errstate(over="ignore", invalid="ignore"):  # squares of values near 1e200
            roots = rows.space.for_differences().inverse_transform(roots)
            self.covariances_ = roots.mT @ roots

    def _fit(self, *arguments: Any) -> Any:
        super()._fit(*arguments)
        self._norms, self.covariances_ = (
            like(each, self.cluster_centers_) for each in (self._norms, self.covariances_)
        )
        return self

    def _warn_about(self, solution: Solution, rows: Rows, rng: np.random.Generator) -> None:
        if not solution.collapsed or solution.clusters.is_exact(rows):
            return super()._warn_about(solution, rows, rng)
        advice = "Ask for fewer clusters." if self.m == "auto" else "Use a smaller m, or m='auto'."
        warnings.warn(f"Some clusters coincide at m={solution.m}. {advice}", ConvergenceWarning, stacklevel=4)


def _objective(rows: Rows, centers: Array, norms: Array, m: float) -> float:
    return float(to_host(rows.xp.sum(ellipsoids.share(rows, centers, norms, m).scatter)))
