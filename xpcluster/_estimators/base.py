"""What the centre-based estimators share in a fit: preparing rows, starts, restarts and numbering."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._centroid import seeding
from .._centroid.canopy import canopy
from .._centroid.imputation import complete_sample
from .._centroid.minibatch import best_start
from .._centroid.model import Model, SoftModel
from .._centroid.numbering import stable_order
from .._centroid.records import Solution, Stopping
from .._centroid.ward_start import ward_start
from .._kernels.csr import Csr
from .._progress import Reporter
from .._rows.engines import with_metric
from .._rows.memory import require_memory
from .._rows.rows import Rows
from .._rows.stored import Stored
from .._statistics import results
from .._statistics.sampling import random_indices, training_sample
from .._statistics.summaries import Clusters
from .._validation import validate
from .._validation.caller import warn
from .._validation.features import feature_names
from .._validation.incomplete import fill_with_means
from .._validation.inputs import Table, read_centers
from .._validation.metrics import canonical_name, read_metric_name
from .._validation.parameters import check_choice, check_device, check_integer, check_number, make_generator
from .._xp import Array, has_float64, like, on_device_of, take_rows
from .fitted import CenterPredictor

Start = Callable[[Rows, int, np.random.Generator], Array]

MAX_CLUSTERS = 2**24  # kernels carry labels in float32 lanes


class CenterEstimator(CenterPredictor):
    """A subclass supplies `_solve`. If its model is more than centres, also `_describe` and `_model`."""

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
    _objective_name: ClassVar[str] = "inertia_"
    _count_name: ClassVar[str] = "n_clusters"  # the parameter that sets the number of clusters
    _least_iterations: ClassVar[int] = 1
    _square_tables: ClassVar[int] = 0  # how many tables of shape (k, d, d) a fit holds at once

    n_clusters: int
    init: Any
    n_init: int | str
    max_iter: int
    tol: Any
    stop_on: str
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
        with open_fit(self, X, sample_weight) as fit:
            fit.store(fit.best_of_restarts())
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return each row's distance to every centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    # What subclasses supply or extend

    def _solve(self, rows: Rows, start: Array, stopping: Stopping, rng: np.random.Generator) -> Solution:
        """Iterate from these centres."""
        raise NotImplementedError

    def _run(self, rows: Rows, stopping: Stopping, rng: np.random.Generator) -> Solution:
        """One of the restarts."""
        return self._solve(rows, self._start(rows, rng), stopping, rng)

    def _describe(self, solution: Solution, rows: Rows) -> dict[str, Any]:
        """The estimator's own fitted attributes, with the clusters in the order of `solution`."""
        return {}

    def _rank(self, solution: Solution, rows: Rows) -> Any:
        """What restarts are compared by; the least wins."""
        return solution.clusters.objective

    def _threshold(self) -> float:
        """`tol` as a number."""
        return self.tol

    def _most_clusters(self) -> int:
        return int(self.n_clusters)

    def _warn_about(self, solution: Solution, rows: Rows, rng: np.random.Generator) -> None:
        mass = solution.clusters.mass
        if not mass.all():
            cause = "X has too few distinct rows" if solution.converged else "the fit did not converge"
            filled = np.count_nonzero(mass)
            warn(
                f"Only {filled} of {len(mass)} clusters have rows, because {cause}.",
                self._convergence_warning,
            )

    def _check_parameters(self) -> None:
        check_integer(self._count_name, self.n_clusters, 1)
        if self._most_clusters() > MAX_CLUSTERS:
            raise ValueError(f"At most {MAX_CLUSTERS} clusters are supported; got {self._most_clusters()}.")
        if isinstance(self.init, str | None):
            check_choice("init", self.init, self._starts)
        check_integer("n_init", self.n_init, 1, "auto")
        check_integer("max_iter", self.max_iter, self._least_iterations)
        check_number("tol", self._threshold(), 0)
        check_choice("stop_on", self.stop_on, ("centers", "objective", "membership"))
        read_metric_name(self.metric, self._metrics)
        check_choice("scale", self.scale, validate.SCALES)
        check_integer("max_samples", self.max_samples, self.n_clusters, None)
        self._check_nan_policy()
        check_device(self.device, self.engine)

    # The steps of a fit

    def _start(self, rows: Rows, rng: np.random.Generator) -> Array:
        k = int(self.n_clusters)
        if isinstance(self.init, str):
            return self._starts[self.init](complete_sample(rows, k, rng), k, rng)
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

    def _number(self, rows: Rows, centers: Array) -> tuple[Array, Array, np.ndarray | None]:
        """The centres in their final order, as reported and as `predict` sees them; and any new order."""
        dtype = rows.natural_dtype if has_float64(centers) else "float32"
        reported, seen = self._report(rows, centers, dtype)
        centered = rows.space.centers_rows and rows.space.shift is None  # and reported so
        if (
            isinstance(self.init, str)
            and ((order := stable_order(reported, centered))[1:] < order[:-1]).any()
        ):
            return take_rows(reported, order), take_rows(seen, order), order
        return reported, seen, None

    def _report(self, rows: Rows, centers: Array, dtype: str) -> tuple[Array, Array]:
        """Centres in the data's units, and as they come back from there."""
        xp, space = rows.xp, rows.space
        reported = xp.astype(centers if space.plain else rows.inverse_transform(centers), getattr(xp, dtype))
        unchanged = space.plain and dtype == space.dtype
        return reported, centers if unchanged else rows.transform_centers(reported)


@contextmanager
def open_fit(estimator: CenterEstimator, X: Any, sample_weight: Any) -> Iterator["Fit"]:
    """Validate the parameters and every row, and fit the working space, with the rows' device current."""
    estimator._check_parameters()
    scale = estimator.scale
    metric = canonical_name(estimator.metric)
    rng = make_generator(estimator.random_state)
    table, names = estimator._read(X), feature_names(X)
    rows = _enough(estimator._open(table, sample_weight, estimator._most_clusters()), estimator)
    validate.check_space(rows, scale, metric)
    d = rows.shape[1]
    advice = f"Each cluster has tables of {d:,} by {d:,}. Reduce the features or the clusters."
    require_memory(estimator._square_tables * 8 * rows.n_clusters * d * d, advice)
    with on_device_of(rows.home):
        rows = validate.choose_precision(*validate.check_finite(rows, estimator.nan_policy, names))
        rows = fill_with_means(_enough(rows, estimator), names)
        if scale is not None or metric != "euclidean":
            rows = with_metric(rows.but(space=validate.fit_space(rows, scale, metric)))
        if estimator.max_samples is None:  # otherwise it may be a sample that gets many passes
            rows = rows.for_many_passes()
        rows = training = _enough(validate.omit_directionless(rows), estimator)
        if estimator.max_samples is not None:
            training = training_sample(rows, estimator.max_samples, rng)
            if training is rows:
                rows = training = rows.for_many_passes()
        yield Fit(estimator, table, names, rows, training, rng)


def _enough(rows: Rows, estimator: CenterEstimator) -> Rows:
    if rows.n_present < estimator.n_clusters:
        absent = rows.shape[0] - rows.n_present
        detail = f", not counting {absent} that are omitted or have weight zero" if absent else ""
        raise ValueError(
            f"{estimator._count_name}={estimator.n_clusters} is more than the number of rows, "
            f"n_samples={rows.n_present}{detail}. Ask for fewer clusters or give more rows."
        )
    return rows


@dataclass(frozen=True)
class Fit:
    """A fit under way, on valid rows. Only `store` changes the estimator."""

    estimator: CenterEstimator
    table: Table
    names: np.ndarray | None
    rows: Rows
    training: Rows  # `rows`, or the sample of them that `max_samples` allows
    rng: np.random.Generator

    @property
    def _unit(self) -> float:
        return self.estimator._objective_unit(self.rows)

    def best_of_restarts(self, max_iter: int | None = None) -> Solution:
        estimator, rows, n_init = self.estimator, self.training, self.estimator.n_init
        if not isinstance(estimator.init, str) and not callable(estimator.init):
            n_init = 1
        elif isinstance(n_init, str):
            n_init = 10 if estimator.init in ("random", "uniform") else 1
        stopping = self._stopping(max_iter or estimator.max_iter)

        def run(title: str) -> Solution:
            with Reporter(estimator.verbose, title, stopping.max_iter, self._unit) as report:
                return estimator._run(rows, stopping._replace(report=report), self.rng)

        name = type(estimator).__name__
        if n_init == 1:
            return run(name)
        solutions = (run(f"{name} {number + 1}/{n_init}") for number in range(n_init))
        return min(solutions, key=lambda solution: estimator._rank(solution, rows))

    def run_from(self, centers: Array) -> Solution:
        """One run, from these centres of the working space."""
        return self.estimator._solve(
            self.training, centers, self._stopping(self.estimator.max_iter), self.rng
        )

    def store(self, solution: Solution) -> None:
        """Number the clusters, label every row, and set the fitted attributes."""
        estimator, rows, clusters = self.estimator, self.rows, solution.clusters
        reported, centers, order = solution.reported, clusters.centers, None
        if reported is None:
            reported, centers, order = estimator._number(rows, centers)
        fitted = estimator._describe(solution, rows)
        for name, axes in estimator._fitted.items():
            if isinstance(axes, str):
                in_order = fitted[name] if order is None or axes[0] != "k" else take_rows(fitted[name], order)
                fitted[name] = like(in_order, self.table.home)
        model = estimator._model(rows, centers, fitted)
        labels, objective = self._label(model, clusters)
        if isinstance(model, SoftModel) or (self.training is rows and centers is clusters.centers):
            mass = (clusters.mass if order is None else clusters.mass[order]) / self.training.fraction
        else:  # the last pass saw other rows, or broke ties another way
            mass = rows.mass_by_label(labels, centers.shape[0])
        estimator._warn_about(solution, self.training, self.rng)
        if not solution.converged and len(solution.history) >= estimator.max_iter > 0:
            unfinished = f"{type(estimator).__name__} had not converged after max_iter={estimator.max_iter}"
            warn(f"{unfinished} iterations. Raise max_iter.", estimator._convergence_warning)

        fitted[estimator._objective_name] = objective * self._unit
        if self.names is not None:
            fitted["feature_names_in_"] = self.names
        fitted.update(
            cluster_centers_=like(reported, self.table.home),
            labels_=self.table.like(rows.as_given(labels)),
            cluster_weights_=mass * rows.weight_unit,
            objective_history_=[value * self._unit for value in solution.history],
            n_iter_=len(solution.history),
            converged_=solution.converged,
            engine_=rows.engine.name,
            n_features_in_=rows.shape[1],
            _n_features_out=len(mass),
            _space=rows.space,
        )
        for stale in ("feature_names_in_", "_metadata"):
            estimator.__dict__.pop(stale, None)
        estimator.__dict__.update(fitted)

    def _label(self, model: Model, clusters: Clusters) -> tuple[Array, float]:
        """The labels and objective of the final model, from the run's last pass as far as that holds."""
        rows, unchanged = self.rows, model.centers is clusters.centers
        if self.training is not rows or not (unchanged or rows.space.plain):
            return model.evaluate(rows)
        # Renumbered centres need a pass, since the lowest number wins a tie.
        labels = results.labels_of(rows, clusters) if unchanged and clusters.labels else model.labels(rows)
        return labels, clusters.objective

    def _stopping(self, max_iter: int) -> Stopping:
        tol, stop_on = self.estimator._threshold(), self.estimator.stop_on
        unit = max(self._unit, 1e-308) if stop_on == "objective" else 1
        return Stopping(max_iter, tol / unit, stop_on)
