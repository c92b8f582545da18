"""What the estimators with Gaussian clusters share: their weights and covariances."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from .._centroid.covariances import invert, multiply, square
from .._centroid.gaussians import Gaussians, to_data_units
from .._centroid.model import Model
from .._centroid.records import Solution
from .._rows.rows import Rows
from .._validation.caller import warn
from .._validation.parameters import ParameterError, check_number
from .._xp import Array, like, namespace, on_device_of, to_host, widen
from .base import CenterEstimator


class DensityEstimator(CenterEstimator):
    """Only the factors of the working space are kept. Covariances are derived from them on request."""

    # The second axis of the factors has the length 1 if they are diagonal.
    _fitted: ClassVar[Mapping[str, type | str]] = {"weights_": "k", "_factors": "kcd"}
    _objective_name = "objective_"
    _pass_cost = 24
    _fused_on_gpu = False
    _distances_have_units = False

    reg_covar: float | str
    weights_: Array
    _factors: Array

    @property
    def covariances_(self) -> Array:
        with on_device_of(self._fitted_factors()), np.errstate(over="ignore"):
            return self._as_reported(square(self._roots()))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("reg_covar", self.reg_covar, 0, "auto")
        if self.reg_covar == math.inf:
            raise ParameterError("reg_covar", "must be finite.")

    def _floor(self, rows: Rows) -> float | None:
        """`reg_covar` in the working space."""
        if isinstance(self.reg_covar, str):
            return None
        return self.reg_covar / rows.space.length / rows.space.length

    def _objective_unit(self, rows: Rows) -> float:
        return 1.0

    def _describe(self, solution: Solution, rows: Rows) -> dict[str, Any]:
        model, xp = solution.model, rows.xp
        assert isinstance(model, Gaussians)
        return {
            **super()._describe(solution, rows),
            "weights_": xp.astype(model.weights[0, :], model.centers.dtype),
            "_factors": model.factors,
        }

    def _model(self, rows: Rows, centers: Array, fitted: Mapping[str, Any]) -> Model:
        factors, weights = (widen(like(fitted[name], centers)) for name in ("_factors", "weights_"))
        return Gaussians(centers, fitted.get("m_", 1.0), factors, weights[None, :])

    def _warn_about(self, solution: Solution, rows: Rows, rng: np.random.Generator) -> None:
        clusters = solution.clusters
        if clusters.is_exact(rows) and not to_host(rows.engine.spacing(clusters.centers)).all():
            warn("Some clusters coincide, because X has too few distinct rows.", self._convergence_warning)

    def _fitted_factors(self) -> Array:
        if not hasattr(self, "_factors"):
            raise self._not_fitted_error(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._factors

    def _roots(self) -> Array:
        """Tables R in the data's units, for which each covariance is ``R.T @ R``."""
        roots = invert(self._factors)
        return multiply(roots, like(to_data_units(self._space, self.n_features_in_), roots))

    def _as_reported(self, tables: Array) -> Array:
        """A table for each cluster, as the attributes give them."""
        return namespace(tables).astype(tables, self.weights_.dtype)
