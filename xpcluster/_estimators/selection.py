"""Choosing the number of clusters by a score."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone

from .._centroid.merge_down import merge_down
from .._centroid.model import SoftModel
from .._centroid.records import Solution
from .._kernels.csr import Csr
from .._rows.rows import Rows
from .._scores.groups import without_absent
from .._scores.merit import BicScorer
from .._scores.scoring import SCORES, FuzzyFit, Partition
from .._statistics.results import labels_of
from .._statistics.sampling import random_indices
from .._text import aligned
from .._validation.metrics import read_metric
from .._validation.parameters import check_choice, check_integer, make_generator
from .._validation.partitions import open_partition
from .base import CenterEstimator, Fit, open_fit
from .fuzzy import FuzzyEstimator
from .fuzzy_cmeans import FuzzyCMeans
from .isodata import Reshaping
from .kmeans import KMeans
from .scoreboard import RANGE_SCORES, Scoreboard

_SAMPLED_VALUES = 2**22  # of a Dask array, to score on


@dataclass(frozen=True, repr=False)
class Selection:
    """What `select_k` found. It prints as a table.

    Attributes
    ----------
    best_k : int
    best_estimator : estimator
        Fitted, with ``n_clusters=best_k``.
    criterion : str
        The score that chose.
    k_values : list of int
        In ascending order.
    scores : dict of lists of float
        By name, one value for each of `k_values`; NaN where a score is undefined. It also holds each fit's
        ``"objective"``, and its ``"m"`` if fuzzy.
    """

    best_k: int
    best_estimator: Any
    criterion: str
    k_values: list[int]
    scores: dict[str, list[float]]

    @property
    def at_edge(self) -> bool:
        """Whether the best k is the least or the greatest that was scored, so a better one may lie beyond."""
        scored = [
            k for k, value in zip(self.k_values, self.scores[self.criterion], strict=True) if value == value
        ]
        return self.best_k == scored[-1] or self.best_k == scored[0] > 1

    @property
    def runner_up(self) -> int | None:
        """The k that scored best among the others, if any was scored."""
        sign = -1 if self._best == "lowest" else 1
        pairs = zip(self.k_values, self.scores[self.criterion], strict=True)
        others = {k: sign * value for k, value in pairs if k != self.best_k and not math.isnan(value)}
        return max(others, key=others.__getitem__, default=None)

    @property
    def _best(self) -> str:
        return SCORES[self.criterion].best if self.criterion in SCORES else "highest"

    def __repr__(self) -> str:
        cells = [
            [str(k), *("-" if math.isnan(value) else f"{value:.6g}" for value in values)]
            for k, *values in zip(self.k_values, *self.scores.values(), strict=True)
        ]
        lines = aligned(["k", *self.scores], cells)
        lines[1 + self.k_values.index(self.best_k)] += "  <- best"
        rule = "least k within one standard error of the " * (self.criterion == "gap")
        lines.append(f"Best k: {self.best_k}, by the {rule}{self._best} {self.criterion} score.")
        if self.at_edge:
            advice = "Try larger values too." if self.best_k == self.k_values[-1] else "Fewer may fit better."
            lines.append(f"It lies at the edge of the range. {advice}")
        return "\n".join(lines)


def select_k(
    estimator: Any,
    X: Any,
    k_values: Iterable[int],
    criterion: str = "groups",
    *,
    also: str | Iterable[str] = (),
    sample_weight: Any = None,
    sample_size: int | None = 20_000,
) -> Selection:
    """Fit each number of clusters, score each fit, and keep the best.

    The largest k is fitted first. Each smaller one starts from the last fit with its closest clusters merged.
    Fuzzy fits all use one m, that of the largest k, and a k at which some clusters coincide is never chosen.

    Parameters
    ----------
    estimator : KMeans, FuzzyCMeans or GustafsonKessel
        It is not changed, and its `n_clusters` is ignored. Scores are measured after its `scale` and
        `metric`, on the rows that its `max_samples` allows. Any other estimator with `n_clusters` and
        ``fit_predict`` is fitted afresh for each k.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        A Dask array is fitted whole, and scored on a sample of about four million values.
    k_values : iterable of int
        Include 1 to allow the answer that the rows are one group.
    criterion : str, default="groups"
        ``"groups"`` counts groups of any shape, as `ISODATA` does; ``"merit"`` counts Gaussians. They and
        ``"gap"`` can choose k=1. The others are ``"calinski_harabasz"``, ``"davies_bouldin"`` and
        ``"silhouette"``; for a fuzzy estimator also ``"xie_beni"``, ``"partition_coefficient"``,
        ``"partition_entropy"`` and ``"fuzzy_silhouette"``.
    also : str or iterable of str, optional
        More scores to report. Calinski-Harabasz, Davies-Bouldin and, if fuzzy, Xie-Beni always are.
    sample_weight : array of shape (n_samples,), optional
    sample_size : int or None, default=20000
        Silhouettes take quadratic time, so on more rows than this they are estimated from a sample.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import numpy as np, xpcluster as xc
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 2)) + 12 * rng.integers(3, size=(600, 1))
    >>> xc.select_k(xc.KMeans(random_state=0), X, range(1, 9)).best_k
    3
    """
    if (
        isinstance(estimator, type | Reshaping)
        or "n_clusters" not in getattr(estimator, "get_params", dict)()
    ):
        raise TypeError(
            "estimator must be an instance whose n_clusters sets the number of clusters, such as KMeans(); "
            f"got {estimator!r}. ISODATA and FuzzyISODATA choose that number themselves."
        )
    ks = _read_k_values(k_values)
    check_integer("sample_size", sample_size, 1, None)
    fuzzy = isinstance(estimator, FuzzyEstimator)
    also = [also] if isinstance(also, str) else list(also)
    offered = [*RANGE_SCORES, *(name for name, score in SCORES.items() if fuzzy or not score.fuzzy)]
    for parameter, name in [("criterion", criterion), *(("also", each) for each in also)]:
        check_choice(f"For {type(estimator).__name__}, {parameter}", name, offered)
    names = list(
        dict.fromkeys([criterion, *also, "calinski_harabasz", "davies_bouldin", *["xie_beni"] * fuzzy])
    )
    if "gap" in names and issparse(X):
        raise TypeError(
            "The gap compares X with dense rows that fill its box. For sparse X, use another score."
        )

    sweep = _merge_down if isinstance(estimator, CenterEstimator) else _fit_each
    board, best = sweep(clone(estimator), X, sample_weight, _Search(ks, names, sample_size))
    return Selection(board.winner()[0], best, criterion, ks, board.scores())


class _Search(NamedTuple):
    ks: list[int]
    names: list[str]  # of the scores; the first chooses
    sample_size: int | None


def _merge_down(
    estimator: CenterEstimator, X: Any, sample_weight: Any, search: _Search
) -> tuple[Scoreboard, Any]:
    given = estimator.get_params()
    with open_fit(estimator.set_params(n_clusters=search.ks[-1]), X, sample_weight) as fit:
        rows = fit.training
        if _suits_wards_start(estimator, rows):
            estimator.init = "hierarchical"
        solution = fit.best_of_restarts()
        seed = int(fit.rng.integers(2**63))
        # Scores need each row's label at hand, which Dask does not keep.
        scored = rows if rows.remembers else _sample_in_memory(rows, fit.rng)
        scorer = cache(partial(BicScorer, scored))
        board = Scoreboard(scored, search.ks, search.names, seed)
        if isinstance(estimator, FuzzyEstimator):
            estimator.set_params(m=solution.m)
        for k in reversed(search.ks):
            if k < search.ks[-1]:
                solution = _with_fewer(fit, solution, k, board.strays(estimator.n_clusters))
            model, clusters = solution.model, solution.clusters
            labelled = scored is rows and bool(clusters.labels)
            codes = without_absent(scored, labels_of(rows, clusters) if labelled else model.labels(scored))
            partition = Partition(scored, codes, k, rows.space.metric, search.sample_size, seed, scorer)
            facts = {"objective": clusters.objective * rows.objective_unit}
            if isinstance(model, SoftModel):
                mean_objective = clusters.objective / rows.mass
                partition.fuzzy = FuzzyFit(model.memberships(scored), model.centers, mean_objective)
                facts["m"] = model.m
            elif labelled and rows.space.metric == "euclidean":
                partition.means = clusters.means
            unlabelled = solution._replace(clusters=clusters._replace(labels=()))
            board.add(k, partition, unlabelled, solution.collapsed or solution.crowded, **facts)
        best_k, best = board.winner()
        estimator.set_params(**{**given, "n_clusters": best_k})
        fit.store(best)
    return board, estimator


def _suits_wards_start(estimator: CenterEstimator, rows: Rows) -> bool:
    """On a small table a random start sways the choice of k. Ward's draws nothing there, and costs less."""
    default = isinstance(estimator.init, str) and estimator.init == estimator.n_init == "auto"
    n, d = rows.n_present, rows.shape[1]
    small = n <= 4096 and n * d <= 2**21 and not isinstance(rows.values, Csr)
    return default and small and isinstance(estimator, KMeans | FuzzyCMeans)


def _with_fewer(fit: Fit, solution: Solution, k: int, strays: np.ndarray) -> Solution:
    fit.estimator.n_clusters = k
    if solution.collapsed and isinstance(fit.estimator.init, str):  # twins would stay twins
        return fit.best_of_restarts()
    return fit.run_from(merge_down(fit.training, solution, k, strays))


def _sample_in_memory(rows: Rows, rng: np.random.Generator) -> Rows:
    count = min(rows.n_present, max(_SAMPLED_VALUES // rows.shape[1], 100 * rows.n_clusters))
    return rows.subset(random_indices(rows, count, rng))


def _fit_each(estimator: Any, X: Any, sample_weight: Any, search: _Search) -> tuple[Scoreboard, Any]:
    if sample_weight is not None:
        raise ValueError(
            "sample_weight needs one of xpcluster's estimators that have centres, such as KMeans."
        )
    parameters = estimator.get_params()
    if parameters.get("metric") == "precomputed":
        raise ValueError("select_k scores the rows themselves, so it cannot use metric='precomputed'.")
    metric = read_metric(parameters.get("metric") or "euclidean")
    seed = int(make_generator(parameters.get("random_state")).integers(2**63))
    board = None
    for k in reversed(search.ks):
        model = clone(estimator).set_params(n_clusters=k)
        with open_partition(X, model.fit_predict(X), metric, scorable=False) as (rows, codes, found, _):
            board = board or Scoreboard(rows, search.ks, search.names, seed)
            partition = Partition(
                rows, codes, found, metric, search.sample_size, seed, partial(BicScorer, rows)
            )
            board.add(k, partition, model)
            if k == search.ks[0]:  # the last scores may need the rows' device
                best = board.winner()[1]
    assert board is not None
    return board, best


def _read_k_values(k_values: Any) -> list[int]:
    values = list(k_values) if isinstance(k_values, Iterable) else []
    if not values:
        raise ValueError(
            f"k_values must list the numbers of clusters to try, such as range(2, 21); got {k_values!r}."
        )
    for k in values:
        check_integer("Each of k_values", k, 1)
    return sorted(set(map(int, values)))
