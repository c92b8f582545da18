"""What the centre-based estimators share: reading input, restarts, numbering and prediction."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import validate_data

from .._algorithms import seeding
from .._algorithms.numbering import stable_order
from .._algorithms.records import Solution, Stopping
from .._algorithms.swaps import best_start
from .._passes.space import Space
from .._rows import opening, results
from .._rows.engines import open_rows
from .._rows.rows import Rows
from .._rows.sampling import random_indices, uniform_sample
from .._xp import Array, has_float64, like, namespace, on_device_of, take_rows
from .inputs import Table, is_frame, read_centers, read_table, read_weight
from .parameters import check_choice, check_integer, check_number, make_generator
from .progress import progress

Start = Callable[[Rows, int, np.random.Generator], Array]

MAX_CLUSTERS = 2**24  # kernels carry labels in float32 lanes


class CenterEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """A subclass supplies `_solve`, and `_store` for its own fitted attributes."""

    _starts: ClassVar[Mapping[str, Start]] = {
        "auto": best_start,
        "k-means++": seeding.kmeans_plus_plus,
        "k-means||": seeding.kmeans_parallel,
        "random": seeding.random_rows,
        "uniform": seeding.uniform,
        "maximin": seeding.maximin,
    }
    _metrics: ClassVar[tuple[str, ...]] = ("euclidean", "cosine", "correlation")

    n_clusters: int
    init: Any
    n_init: int | str
    max_iter: int
    tol: float
    stop_on: str
    metric: str
    scale: str | None
    max_samples: int | None
    nan_policy: str
    device: str | None
    engine: str
    random_state: Any
    verbose: bool

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. If this raises, the estimator is left as it was.

        Parameters
        ----------
        X : array, masked array or data frame of shape (n_samples, n_features)
            The rows, from any supported library. They are never changed.
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts. A row of weight zero only gets a label.
        """
        return self._fit(X, sample_weight, self._best_of_restarts)

    def _fit(
        self, X: Any, sample_weight: Any, search: Callable[[Rows, np.random.Generator], Solution]
    ) -> Self:
        self._check_parameters()
        rng, table, names = make_generator(self.random_state), read_table(X), _feature_names(X)
        with self._open(table, sample_weight, self._most_clusters()) as rows:
            rows = self._prepare(rows, names)
            training = uniform_sample(rows, self.max_samples or rows.shape[0], rng)
            solution = search(training, rng)
            reported, centers = self._number(rows, solution.clusters.centers)
            known = solution.clusters.objective if training is rows and rows.space.plain else None
            labels, objective = self._label(rows, centers, solution, known)
            self._warn_about(solution, training, rng)

        unit = _objective_unit(rows)
        self._store(solution, objective * unit, rows)
        self._space, self.engine_ = rows.space, rows.engine.name
        self.cluster_centers_, self.labels_ = like(reported, table.values), like(labels, table.values)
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

    def predict(self, X: Any) -> Array:
        """Each row's nearest centre, shape (n_samples,); -1 for an omitted row."""
        return self._apply(X, lambda rows, centers, _: results.labels(rows, centers))

    def transform(self, X: Any) -> Array:
        """Each row's distance to every centre, shape (n_samples, n_clusters); NaN for an omitted row.

        Distances are Euclidean after `scale`, and between unit vectors under ``cosine`` and ``correlation``.
        """
        return self._apply(X, results.distances)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The objective of the fitted centres on X, negated so that higher is better."""
        with self._reopen(self._read_fitted(X), sample_weight) as (rows, centers):
            return -self._objective(rows, centers) * _objective_unit(rows)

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

    def _objective(self, rows: Rows, centers: Array) -> float:
        return results.labels_and_inertia(rows, centers)[1]

    def _rank(self, solution: Solution, rows: Rows) -> Any:
        """What restarts are compared by; the least wins."""
        return solution.clusters.objective

    def _most_clusters(self) -> int:
        return int(self.n_clusters)

    def _working_dtype(self, dtype: str) -> str:
        return dtype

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
        check_choice("scale", self.scale, (None, "standard", "minmax", "whiten"))
        check_integer("max_samples", self.max_samples, self.n_clusters, None)
        check_choice("nan_policy", self.nan_policy, ("raise", "omit"))
        check_choice("engine", self.engine, ("auto", "array-api"))
        if not (isinstance(self.device, str) and re.fullmatch(r"cuda:\d+", self.device)):
            check_choice("device", self.device, (None, "cpu", "cuda", "cuda:1", "auto"))

    # The steps of a fit

    @contextmanager
    def _open(self, table: Table, sample_weight: Any, k: int, dtype: str = "float32") -> Iterator[Rows]:
        """The rows as they are given, on the device where they will be swept, in at least `dtype`."""
        rows = open_rows(table.values, self.device, self.engine)
        with on_device_of(rows.home):
            dtype = self._working_dtype(max(dtype, rows.natural_dtype))
            if dtype == "float64" and not has_float64(rows.home):
                message = "This needs float64, which the device of X lacks; computing in float32."
                warnings.warn(message, UserWarning, stacklevel=4)
                dtype = "float32"
            weight, unit = read_weight(sample_weight, rows.shape[0], rows.home)
            rows = replace(rows, space=Space(dtype), weight=weight, weight_unit=unit, n_clusters=k)
            yield rows if table.masked is None else opening.omit(rows, like(table.masked, rows.home))

    def _prepare(self, rows: Rows, names: np.ndarray | None) -> Rows:
        """The rows in the working space, which is fitted to them."""
        self._check_enough(rows)
        rows = opening.make_safe(*opening.vet(rows, self.nan_policy, names))
        self._check_enough(rows)
        if self.scale is not None or self.metric != "euclidean":
            rows = replace(rows, space=opening.fit_space(rows, self.scale, self.metric))
            rows = opening.omit_directionless(rows)
            self._check_enough(rows)
        return rows

    def _check_enough(self, rows: Rows) -> None:
        if rows.n_present < self.n_clusters:
            absent = rows.shape[0] - rows.n_present
            detail = f", not counting {absent} that are omitted or have weight zero" if absent else ""
            raise ValueError(
                f"n_clusters={self.n_clusters} is more than the number of rows, n_samples={rows.n_present}"
                f"{detail}. Ask for fewer clusters or give more rows."
            )

    def _best_of_restarts(self, rows: Rows, rng: np.random.Generator) -> Solution:
        if not isinstance(self.init, str) and not callable(self.init):
            n_init = 1
        elif isinstance(self.n_init, str):
            n_init = 10 if self.init in ("random", "uniform") else 1
        else:
            n_init = self.n_init
        unit = _objective_unit(rows)
        tol = self.tol / max(unit, 1e-308) if self.stop_on == "objective" else self.tol

        def run(number: int) -> Solution:
            title = type(self).__name__ + (f" {number + 1}/{n_init}" if n_init > 1 else "")
            with progress(self.verbose, title, self.max_iter, unit) as report:
                return self._solve(
                    rows, self._start(rows, rng), Stopping(self.max_iter, tol, self.stop_on, report), rng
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
            given = given(values, k, random_state=np.random.RandomState(rng.integers(2**32)))
        return rows.enter(read_centers(given, (k, rows.shape[1])))

    def _number(self, rows: Rows, centers: Array) -> tuple[Array, Array]:
        """The centres in their final order: as reported, and as `predict` will see them."""
        xp, space = rows.xp, rows.space
        dtype = rows.natural_dtype if has_float64(centers) else "float32"
        reported = xp.astype(centers if space.plain else rows.leave(centers), getattr(xp, dtype))
        order = stable_order(reported) if isinstance(self.init, str) else np.arange(centers.shape[0])
        if space.plain and dtype == space.dtype and np.all(np.diff(order) > 0):
            return reported, centers  # the last pass has labelled the rows by these very centres
        reported = take_rows(reported, order)
        return reported, rows.enter(reported)

    # The steps of a prediction

    def _read_fitted(self, X: Any) -> Table:
        if not hasattr(self, "cluster_centers_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        table = read_table(X)
        if is_frame(X) or hasattr(self, "feature_names_in_") or table.values.shape[1] != self.n_features_in_:
            validate_data(self, X if is_frame(X) else table.values, reset=False, skip_check_array=True)
        return table

    @contextmanager
    def _reopen(self, table: Table, sample_weight: Any = None) -> Iterator[tuple[Rows, Array]]:
        """New rows and the fitted centres, in the fitted space at a precision that suits both."""
        with self._open(table, sample_weight, self._n_features_out, self._space.dtype) as rows:
            rows, largest, _ = opening.vet(rows, self.nan_policy, getattr(self, "feature_names_in_", None))
            rows = opening.omit_directionless(opening.adopt(rows, self._space, largest))
            yield rows, rows.enter(self.cluster_centers_)

    def _apply(self, X: Any, result: Callable[[Rows, Array, str], Array]) -> Array:
        """A result for each row of X, in the library and on the device of X."""
        table = self._read_fitted(X)
        with self._reopen(table) as (rows, centers):
            xp = namespace(self.cluster_centers_)
            fitted = f"float{xp.finfo(self.cluster_centers_.dtype).bits}"
            dtype = min(rows.space.dtype, max(fitted, rows.natural_dtype))
            return like(result(rows, centers, dtype), table.values)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _objective_unit(rows: Rows) -> float:
    """What turns an objective in the working space into the reported one."""
    return rows.space.length * rows.space.length * rows.weight_unit


def _feature_names(X: Any) -> np.ndarray | None:
    if not is_frame(X):
        return None
    reader = BaseEstimator()
    validate_data(reader, X, skip_check_array=True)
    return getattr(reader, "feature_names_in_", None)
