"""What the fuzzy estimators share: the fuzzifier, memberships, and the warning when clusters coincide."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from .._centroid.blends import given_blend, random_blend
from .._centroid.cmeans import FuzzyMeans, distinctness_probe
from .._centroid.fuzzifier import LADDER
from .._centroid.imputation import complete_sample
from .._centroid.model import Model, SoftModel
from .._centroid.records import Solution
from .._rows.rows import Rows
from .._validation.caller import warn
from .._validation.memberships import read_memberships
from .._validation.parameters import check_choice, check_fuzzifier
from .._xp import Array
from .base import CenterEstimator, Start


class FuzzyEstimator(CenterEstimator):
    # The names are what validation needs; `_start` gives the membership start the actual m.
    _starts: ClassVar[Mapping[str, Start]] = {**CenterEstimator._starts, "membership": random_blend}
    _objective_name = "objective_"
    _fitted: ClassVar[Mapping[str, type | str]] = {"m_": float}
    _pass_cost = 6

    objective_: float
    m: float | str
    accelerate: bool

    def predict_proba(self, X: Any, *, out: Any = None) -> Array:
        """Each row's membership of every cluster, shape (n_samples, n_clusters); NaN for an omitted row.

        `out` is an array, memory map, Zarr array or HDF5 dataset to fill piece by piece and return.
        """
        return self._apply(X, _memberships, out)

    def _describe(self, solution: Solution, rows: Rows) -> dict[str, Any]:
        return {**super()._describe(solution, rows), "m_": solution.m}

    def _model(self, rows: Rows, centers: Array, fitted: Mapping[str, Any]) -> Model:
        return FuzzyMeans(centers, fitted["m_"])

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_fuzzifier(self.m)
        check_choice("accelerate", self.accelerate, (True, False))
        if self._lost_bits() > 900:
            raise ValueError(f"m={self.m} is too large: memberships to that power vanish. Use a smaller m.")

    def _candidate_ms(self) -> Sequence[float]:
        """From the highest down."""
        return LADDER if isinstance(self.m, str) else [float(self.m)]

    def _lost_bits(self) -> float:
        """An even membership to the power m is 2 to the minus this."""
        return self._candidate_ms()[0] * math.log2(self._most_clusters())

    def _working_dtype(self, dtype: str) -> str:
        return "float64" if self._lost_bits() > 48 else dtype

    def _start(self, rows: Rows, rng: np.random.Generator) -> Array:
        k, m = int(self.n_clusters), self._candidate_ms()[0]
        if isinstance(self.init, str):
            if self.init == "membership":
                return random_blend(rows, k, rng, m)
        elif not callable(self.init) and (given := read_memberships(self.init, rows, k)) is not None:
            return given_blend(rows, given, m)
        return super()._start(rows, rng)

    def _rank(self, solution: Solution, rows: Rows) -> Any:
        # Objectives compare only at one m, and "auto" wants the highest m that works.
        return solution.collapsed and self.m == "auto", -(solution.m or 0), solution.clusters.objective

    def _warn_about(self, solution: Solution, rows: Rows, rng: np.random.Generator) -> None:
        if not solution.collapsed:
            return
        assert solution.m is not None
        if solution.clusters.is_exact(rows):
            advice = "X has too few distinct rows. Ask for fewer clusters."
        else:
            advice = self._advice(rows, solution.m, rng)
        warn(f"Some centres coincide at m={solution.m}. {advice}", self._convergence_warning)

    def _advice(self, rows: Rows, failed_m: float, rng: np.random.Generator) -> str:
        """What to do about clusters that coincide."""
        k = int(self.n_clusters)
        stays_distinct = distinctness_probe(
            rows, self._starts["auto"](complete_sample(rows, k, rng), k, rng), rng
        )
        usable = next((m for m in LADDER if m < failed_m and stays_distinct(m)), None)
        return f"Use m={usable} or m='auto'." if usable else "Ask for fewer clusters."


def _memberships(rows: Rows, model: SoftModel, dtype: str) -> Array:
    return model.tabulate(rows, model.memberships(rows), dtype)
