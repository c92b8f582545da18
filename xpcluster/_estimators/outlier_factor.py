"""The local outlier factor estimator."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._kernels.array_api import pairs
from .._kernels.pair_contract import MetricSpec, NeighborSearch
from .._pairwise import points, trees
from .._pairwise.delegated import DelegatedMetric, is_delegated
from .._pairwise.distances import Metric
from .._pairwise.duplicates import distinct, distinct_by_distance
from .._pairwise.executor import PairExecutor
from .._pairwise.outliers import Density, fit_factors, gather, inverse_of, new_factors
from .._validation.caller import warn
from .._validation.features import check_features
from .._validation.inputs import read_table
from .._validation.metrics import read_metric
from .._validation.parameters import check_choice, check_integer
from .._xp import Array, like, namespace, take_rows, to_host, widen
from .pairwise import Opened, PairwiseEstimator, check_enough


def _novelty_is(wanted: bool) -> Any:
    def check(self: "LocalOutlierFactor") -> bool:
        if bool(self.novelty) != wanted:
            raise AttributeError(
                "novelty=False gives fit_predict, for the fitted rows; novelty=True gives predict, "
                "decision_function and score_samples, for new ones."
            )
        return True

    return available_if(check)


class LocalOutlierFactor(OutlierMixin, PairwiseEstimator):
    """Outliers: rows whose surroundings are sparser than those of their nearest neighbours.

    Neighbours are exact. Every row that is tied with the k-th is one, and equal rows count as one position.

    Parameters
    ----------
    n_neighbors : int, default=20
    metric : str or callable, default="minkowski"
        A metric of `xpcluster.distance.pdist`; or ``"precomputed"``, if X holds distances to the fitted rows.
    p : float, default=2
        The power of ``"minkowski"``.
    metric_params : dict, optional
        The metric's other keywords.
    contamination : "auto" or float in (0, 0.5], default="auto"
        The share of the rows to call outliers. ``"auto"`` takes those whose factor is above 1.5.
    novelty : bool, default=False
        Score new rows with `predict`, in place of the fitted ones with `fit_predict`.
    n_jobs : int, optional
        If positive, the most threads to use.
    nan_policy : {"raise", "omit"}, default="raise"
        ``"omit"`` gives rows with NaN or infinity the label -1 and the score NaN, as masked rows always get.
    device : {None, "cpu", "cuda", "cuda:N", "auto"}, default=None
        Where to compute; None is where X is. Results always come back to where X is.
    engine : {"auto", "array-api"}, default="auto"
        ``"array-api"`` uses no fused kernels.
    verbose : bool, optional
        Show a progress bar. By default one appears after two seconds, in a terminal or a notebook.
    algorithm, leaf_size : ignored
        They let code for scikit-learn run unchanged. The search is chosen to suit X.

    Attributes
    ----------
    negative_outlier_factor_ : array of shape (n_samples,)
        Near -1 for an inlier, and lower for an outlier.
    offset_ : float
        Scores below this are outliers.
    n_neighbors_, n_samples_fit_ : int
    effective_metric_, effective_metric_params_ : str or callable, and dict
        The metric by its canonical name, and its keywords.
    engine_ : str
    n_features_in_ : int
    feature_names_in_ : array of str

    Examples
    --------
    >>> LocalOutlierFactor(2).fit_predict([[0.0], [1.0], [2.0], [3.0], [20.0]]).tolist()
    [1, 1, 1, 1, -1]
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        nan_policy: str = "raise",
        device: str | None = None,
        engine: str = "auto",
        verbose: bool | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.novelty = novelty
        self.n_jobs = n_jobs
        self.nan_policy = nan_policy
        self.device = device
        self.engine = engine
        self.verbose = verbose
        self.algorithm = algorithm
        self.leaf_size = leaf_size

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the rows. If this raises, the estimator is left as it was."""
        self._check_parameters()
        name, options = read_metric(self.metric, "precomputed"), dict(self.metric_params or {})
        with self._open(X, self._most_threads()) as opened:
            check_enough(opened)
            metric: Any = None
            if name == "precomputed":
                trees.check_square(opened.values)
                x = targets = opened.values
            elif is_delegated(name):
                metric, targets = DelegatedMetric(name, options), opened.values
                x = _delegated_table(metric, targets, targets, opened.executor)
            else:
                options = {"p": self.p, **options} if name == "minkowski" else options
                opened, metric, x = self._fit_points(opened, name, options)
                targets = x
            firsts, positions = distinct(x) if isinstance(metric, Metric) else distinct_by_distance(x)
            k = self._usable_neighbors(len(firsts))
            queries = take_rows(x, firsts) if len(firsts) < x.shape[0] else x
            counts = like(np.bincount(positions).astype(float), opened.executor.home)
            search, spec = _search(metric, targets, firsts, opened.executor, len(firsts))
            density, factors = fit_factors(search, spec, queries, counts, k)
            scores = -take_rows(factors, positions)
            share = self.contamination
            offset = -1.5 if isinstance(share, str) else np.quantile(to_host(scores), share)
            if metric is not None:  # the caller may go on to change X
                targets = namespace(targets).asarray(targets, copy=True)

        self.negative_outlier_factor_ = opened.for_every_row(scores, math.nan)
        self.offset_ = float(offset)
        self.n_neighbors_ = k
        self.n_samples_fit_ = len(positions)
        self.effective_metric_ = metric.name if isinstance(metric, Metric) else name
        self.effective_metric_params_ = options
        if self.effective_metric_ != "minkowski" and name == "minkowski":
            del options["p"]
        self._metric = metric
        self._targets = targets
        self._density = density
        self._firsts = firsts
        self._present = opened.present
        self._store_features(opened)
        return self

    @_novelty_is(False)
    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Fit, and return 1 for each inlier and -1 for each outlier or omitted row."""
        return self._labels(self.fit(X).negative_outlier_factor_)

    @_novelty_is(True)
    def predict(self, X: Any) -> Array:
        """1 for each new row that is an inlier, and -1 for an outlier or an omitted row."""
        return self._labels(self.score_samples(X))

    @_novelty_is(True)
    def decision_function(self, X: Any) -> Array:
        """The scores of new rows less `offset_`, so that outliers are negative."""
        return self.score_samples(X) - self.offset_

    @_novelty_is(True)
    def score_samples(self, X: Any) -> Array:
        """The negated outlier factor of each new row among the fitted ones."""
        with self._reopen(X, distinct_only=True) as (opened, queries, search, spec):
            home = opened.executor.home
            if not len(opened.present):
                return opened.for_every_row(home[0, :0], math.nan)
            density = Density(*(like(each, home, home.dtype) for each in self._density))
            factors = new_factors(search, spec, queries, density, self.n_neighbors_)
            return opened.for_every_row(-factors, math.nan)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances to each row's nearest fitted rows, ascending, and their row numbers.

        Without X, the rows are the fitted ones, and none is its own neighbour. Duplicates count here as
        any rows do. An omitted row gets NaN and -1.
        """
        check_is_fitted(self)
        k, itself = self.n_neighbors_ if n_neighbors is None else n_neighbors, X is None
        check_integer("n_neighbors", k, 1)
        if k + itself > self.n_samples_fit_:
            raise ValueError(f"n_neighbors={k} is more than the {self.n_samples_fit_ - itself} fitted rows.")
        with self._reopen(X, distinct_only=False) as (opened, queries, search, spec):
            xp = namespace(queries)
            order = search.arrange(queries)
            nearest = search.nearest(take_rows(queries, order), k + itself)
            raw, found = (take_rows(each, inverse_of(order)) for each in nearest)
            if itself:  # among many duplicates a row may miss itself, and then the last one goes
                own = found == like(np.arange(found.shape[0]), found)[:, None]
                others = xp.argsort(xp.astype(own, xp.int8), axis=1, stable=True)[:, :k]
                raw, found = (xp.take_along_axis(each, others, axis=1) for each in (raw, found))
            rows = opened.for_every_row(gather(like(self._present, found), found), -1)
            return (opened.for_every_row(spec.finish(raw), math.nan), rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The `kneighbors` as a SciPy sparse matrix, of ones or, with ``mode="distance"``, of distances."""
        from scipy.sparse import csr_matrix

        check_choice("mode", mode, ("connectivity", "distance"))
        distances, rows = map(to_host, self.kneighbors(X, n_neighbors))
        found = rows >= 0
        values = distances[found] if mode == "distance" else np.ones(np.count_nonzero(found))
        starts = np.append(0, np.cumsum(found.sum(axis=1)))
        return csr_matrix((values, rows[found], starts), (len(rows), self.negative_outlier_factor_.shape[0]))

    def _labels(self, scores: Array) -> Array:
        xp = namespace(scores)
        return 2 * xp.astype(scores >= self.offset_, xp.int32) - 1

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_neighbors", self.n_neighbors, 1)
        check_choice("novelty", self.novelty, (False, True))
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise ValueError(f"n_jobs must be None or an integer other than 0; got {self.n_jobs!r}.")
        share = self.contamination
        if not (
            0 < float(share) <= 0.5 if isinstance(share, Real) else isinstance(share, str) and share == "auto"
        ):
            raise ValueError(f"contamination must be 'auto' or a number in (0, 0.5]; got {share!r}.")

    def _most_threads(self) -> int | None:
        return int(self.n_jobs) if self.n_jobs is not None and self.n_jobs > 0 else None

    def _usable_neighbors(self, n_distinct: int) -> int:
        if self.n_neighbors > n_distinct:
            warn(f"n_neighbors={self.n_neighbors} is more than the {n_distinct} distinct rows; using all.")
        return max(1, min(int(self.n_neighbors), n_distinct - 1))

    @contextmanager
    def _reopen(
        self, X: Any, distinct_only: bool
    ) -> Iterator[tuple[Opened, Array, NeighborSearch, MetricSpec]]:
        """New rows, or the fitted ones if X is None, as queries of a search among the fitted ones."""
        check_is_fitted(self)
        if X is not None:
            check_features(self, X, read_table(X).values.shape[1])
        with self._open(self._targets if X is None else X, self._most_threads()) as opened:
            queries = opened.values
            targets = queries if self._metric is None else like(self._targets, queries)
            if X is None:  # results go where the fitted ones are, with a line for each row that was given
                opened = replace(opened, given=self.negative_outlier_factor_, present=self._present)
            elif isinstance(self._metric, Metric):
                opened, queries = self._as_points(opened, self._metric)
            if isinstance(self._metric, DelegatedMetric):
                queries = _delegated_table(self._metric, queries, targets, opened.executor)
            chosen = self._firsts if distinct_only else np.arange(self.n_samples_fit_)
            yield opened, queries, *_search(self._metric, targets, chosen, opened.executor, queries.shape[0])


def _delegated_table(metric: DelegatedMetric, a: Array, b: Array, executor: PairExecutor) -> Array:
    table = executor.allocate(
        (a.shape[0], b.shape[0]), "A metric such as 'euclidean' needs no table of distances."
    )
    table = metric.rectangle(a, b, table, executor)
    points.check_finite(table, None, "The table of the metric's distances")
    return table


def _search(
    metric: Any, targets: Array, chosen: np.ndarray, executor: PairExecutor, n_queries: int
) -> tuple[NeighborSearch, MetricSpec]:
    """A search among the `chosen` targets. Without a built-in metric, queries are their distances to all."""
    if isinstance(metric, Metric):
        targets, spec = (
            take_rows(targets, chosen) if len(chosen) < targets.shape[0] else targets,
            metric.spec,
        )
        search = executor.engine.search(widen(targets), spec, executor, n_queries)
    else:
        xp, columns, spec = namespace(executor.home), like(chosen, executor.home), MetricSpec()
        search = pairs.search_table(lambda table: widen(xp.take(table, columns, axis=1)), columns, executor)
    executor.stage("rows", n_queries)
    return search, spec
