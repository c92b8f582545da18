"""What the centre-based estimators share in a fit: preparing rows, starts, restarts and numbering."""

import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._centroid import seeding
from .._centroid.canopy import canopy
from .._centroid.numbering import stable_order
from .._centroid.records import Solution, Stopping
from .._centroid.swaps import best_start
from .._centroid.ward_start import ward_start
from .._kernels.csr import Csr
from .._rows import results, validate
from .._rows.checking import Unusual
from .._rows.engines import with_metric
from .._rows.rows import Rows
from .._rows.sampling import random_indices, uniform_sample
from .._rows.stored import Stored
from .._validation.features import feature_names
from .._validation.inputs import Table, read_centers
from .._validation.parameters import check_choice, check_integer, check_number, make_generator
from .._xp import Array, has_float64, like, on_device_of, take_rows
from .fitted import CenterModel
from .progress import progress

Solver = Callable[[Rows, np.random.Generator], Solution]
Start = Callable[[Rows, int, np.random.Generator], Array]

MAX_CLUSTERS = 2**24  # kernels carry labels in float32 lanes


class CenterEstimator(CenterModel):
    """A subclass supplies `_solve`, and `_store` for its own fitted attributes."""

    _starts: ClassVar[Mapping[str, Start]] = {
        "auto": best_start,
        "k-means++": seeding.kmeans_plus_plus,
        "k-means||": seeding.kmeans_parallel,
        "random": seeding.random_rows,
        "uniform": seeding.uniform,
        "maximin": seeding.maximin,
        "canopy": canopy,
        "hierarchical": ward_start,
    }
    _metrics: ClassVar[tuple[str, ...]] = ("euclidean", "cosine", "correlation")

    n_clusters: int
    init: Any
    n_init: int | str
    max_iter: int
    tol: float
    stop_on: str
    scale: str | None
    max_samples: int | None
    random_state: Any
    verbose: bool

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. If this raises, the estimator is left as it was.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
            The rows, from any supported library, in memory, on disk or in Dask. They are never changed.
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts. A row of weight zero only gets a label.
        """
        return self._fit(X, sample_weight)

    def _fit(self, X: Any, sample_weight: Any, search: Solver | None = None) -> Self:
        self._check_parameters()
        rng, table, names = make_generator(self.random_state), self._read(X), feature_names(X)
        rows = self._open(table, sample_weight, self._most_clusters())
        self._check_enough(rows)
        validate.check_space(rows, self.scale, self.metric)
        with on_device_of(rows.home):
            # A function of the caller's is run once, and only on rows that have been checked.
            if rows.remembers and search is None and not callable(self.init):
                state = rng.bit_generator.state
                try:
                    hasty = self._in_space(rows.but(unchecked=validate.needs_checking(rows)))
                    hasty.unchecked = validate.needs_checking(hasty)
                    return self._learn(hasty, table, names, self._best_of_restarts, rng)
                except Unusual:
                    rng.bit_generator.state = state
            rows = validate.choose_precision(*validate.check_finite(rows, self.nan_policy, names))
            self._check_enough(rows)
            rows = validate.omit_directionless(self._in_space(rows))
            self._check_enough(rows)
            return self._learn(rows, table, names, search or self._best_of_restarts, rng)

    def _learn(
        self, rows: Rows, table: Table, names: np.ndarray | None, search: Solver, rng: np.random.Generator
    ) -> Self:
        training = uniform_sample(rows, self.max_samples or rows.shape[0], rng)
        if training is rows:  # a sample is ready for its passes already
            training = rows = rows.for_many_passes()
        solution = search(training, rng)
        reported, centers, order = self._number(rows, solution.clusters.centers)
        known = solution.clusters.objective if training is rows and rows.space.plain else None
        labels, objective = self._label(rows, centers, solution, known)
        self._warn_about(solution, training, rng)

        unit = rows.objective_unit
        self._store(solution, objective * unit, rows)
        self._space, self.engine_ = rows.space, rows.engine.name
        self.cluster_centers_, self.labels_ = like(reported, table.home), table.like(labels)
        self.cluster_weights_ = solution.clusters.mass[order] * (rows.weight_unit / training.fraction)
        self.objective_history_ = [value * unit for value in solution.history]
        self.n_iter_, self.converged_ = len(solution.history), solution.converged
        self.n_features_in_, self._n_features_out = rows.shape[1], int(centers.shape[0])
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = names
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return each row's distance to every centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def _remember(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments unchanged, as scikit-learn requires."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    # What subclasses supply or extend

    def _solve(self, rows: Rows, start: Array, stopping: Stopping, rng: np.random.Generator) -> Solution:
        raise NotImplementedError

    def _store(self, solution: Solution, objective: float, rows: Rows) -> None:
        self.inertia_ = objective

    def _label(
        self, rows: Rows, centers: Array, solution: Solution, known: float | None
    ) -> tuple[Array, float]:
        """The labels of all rows and the objective over them, which may be `known` already."""
        if known is None:
            return results.labels_and_inertia(rows, centers)
        return results.labels(rows, centers), known

    def _rank(self, solution: Solution, rows: Rows) -> Any:
        """What restarts are compared by; the least wins."""
        return solution.clusters.objective

    def _most_clusters(self) -> int:
        return int(self.n_clusters)

    def _warn_about(self, solution: Solution, rows: Rows, rng: np.random.Generator) -> None:
        mass = solution.clusters.mass
        if not mass.all():
            cause = "X has too few distinct rows" if solution.converged else "the fit did not converge"
            message = f"Only {np.count_nonzero(mass)} of {len(mass)} clusters have rows, because {cause}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _check_parameters(self) -> None:
        check_integer("n_clusters", self.n_clusters, 1)
        if self._most_clusters() > MAX_CLUSTERS:
            raise ValueError(f"At most {MAX_CLUSTERS} clusters are supported; got {self._most_clusters()}.")
        if isinstance(self.init, str | None):
            check_choice("init", self.init, self._starts)
        check_integer("n_init", self.n_init, 1, "auto")
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, 0)
        check_choice("stop_on", self.stop_on, ("centers", "objective", "membership"))
        check_choice("metric", self.metric, self._metrics)
        check_choice("scale", self.scale, validate.SCALES)
        check_integer("max_samples", self.max_samples, self.n_clusters, None)
        check_choice("nan_policy", self.nan_policy, ("raise", "omit"))
        check_choice("engine", self.engine, ("auto", "array-api"))
        if not (isinstance(self.device, str) and re.fullmatch(r"cuda:\d+", self.device)):
            check_choice("device", self.device, (None, "cpu", "cuda", "cuda:1", "auto"))

    # The steps of a fit

    def _in_space(self, rows: Rows) -> Rows:
        """The rows in the working space, which is fitted to them."""
        if self.scale is None and self.metric == "euclidean":
            return rows
        return with_metric(rows.but(space=validate.fit_space(rows, self.scale, self.metric)))

    def _check_enough(self, rows: Rows) -> None:
        if rows.n_present < self.n_clusters:
            absent = rows.shape[0] - rows.n_present
            detail = f", not counting {absent} that are omitted or have weight zero" if absent else ""
            raise ValueError(
                f"n_clusters={self.n_clusters} is more than the number of rows, n_samples={rows.n_present}"
                f"{detail}. Ask for fewer clusters or give more rows."
            )

    def _best_of_restarts(self, rows: Rows, rng: np.random.Generator, max_iter: int = 0) -> Solution:
        max_iter = max_iter or self.max_iter
        if not isinstance(self.init, str) and not callable(self.init):
            n_init = 1
        elif isinstance(self.n_init, str):
            n_init = 10 if self.init in ("random", "uniform") else 1
        else:
            n_init = self.n_init
        unit = rows.objective_unit
        tol = self.tol / max(unit, 1e-308) if self.stop_on == "objective" else self.tol

        def run(number: int) -> Solution:
            title = type(self).__name__ + (f" {number + 1}/{n_init}" if n_init > 1 else "")
            with progress(self.verbose, title, max_iter, unit) as report:
                return self._solve(
                    rows, self._start(rows, rng), Stopping(max_iter, tol, self.stop_on, report), rng
                )

        return (
            run(0) if n_init == 1 else min(map(run, range(n_init)), key=lambda each: self._rank(each, rows))
        )

    def _start(self, rows: Rows, rng: np.random.Generator) -> Array:
        k = int(self.n_clusters)
        if isinstance(self.init, str):
            return self._starts[self.init](rows, k, rng)
        given = self.init
        if callable(given):
            values = rows.values
            if rows.n_present < rows.shape[0]:  # hiding absent rows takes a copy, so it is kept small
                count = min(rows.n_present, max(k, 2**23 // rows.shape[1]))
                values = rows.raw(random_indices(rows, count, rng))
            if isinstance(values, Stored | Csr):
                values = values.array
            given = given(values, k, random_state=np.random.RandomState(rng.integers(2**32)))
        return rows.transform(read_centers(given, (k, rows.shape[1])))

    def _number(self, rows: Rows, centers: Array) -> tuple[Array, Array, np.ndarray]:
        """The centres in their final order, as reported and as `predict` will see them; and that order."""
        reported, seen = self._report(
            rows, centers, rows.natural_dtype if has_float64(centers) else "float32"
        )
        order = stable_order(reported) if isinstance(self.init, str) else np.arange(centers.shape[0])
        if np.all(np.diff(order) > 0):
            return reported, seen, order  # the last pass may have labelled the rows by these very centres
        return take_rows(reported, order), take_rows(seen, order), order

    def _report(self, rows: Rows, centers: Array, dtype: str) -> tuple[Array, Array]:
        """Centres in the data's units, and as they come back from there."""
        xp, space = rows.xp, rows.space
        reported = xp.astype(centers if space.plain else rows.inverse_transform(centers), getattr(xp, dtype))
        unchanged = space.plain and dtype == space.dtype
        return reported, centers if unchanged else rows.transform_centers(reported)
