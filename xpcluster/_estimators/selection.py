"""Choosing the number of clusters by a score."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone

from .._centroid.merge_down import merge_down
from .._centroid.model import SoftModel
from .._rows.rows import Rows
from .._scores.groups import without_absent
from .._scores.merit import BicScorer
from .._scores.scoring import SCORES, FuzzyFit, Partition
from .._statistics.results import labels_of
from .._statistics.sampling import random_indices
from .._validation.metrics import METRICS, ROW_METRICS, canonical_name
from .._validation.parameters import check_choice, check_integer, make_generator
from .._validation.partitions import open_partition
from .base import CenterEstimator, open_fit
from .fuzzy import FuzzyEstimator
from .isodata import Reshaping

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

    def __repr__(self) -> str:
        columns = [["k", *map(str, self.k_values)]]
        columns += [
            [name, *("-" if math.isnan(v) else f"{v:.6g}" for v in values)]
            for name, values in self.scores.items()
        ]
        aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        lines = ["  ".join(row) for row in zip(*aligned, strict=True)]
        lines[1 + self.k_values.index(self.best_k)] += "  <- best"
        lines.append(f"Best k: {self.best_k}, by the {SCORES[self.criterion].best} {self.criterion}.")
        if self.at_edge:
            advice = "Try larger values too." if self.best_k == self.k_values[-1] else "Fewer may fit better."
            lines.append(f"It lies at the edge of the range. {advice}")
        return "\n".join(lines)


def select_k(
    estimator: Any,
    X: Any,
    k_values: Iterable[int],
    criterion: str = "merit",
    *,
    also: str | Iterable[str] = (),
    sample_weight: Any = None,
    sample_size: int | None = 20_000,
) -> Selection:
    """Fit each number of clusters, score each fit, and keep the best.

    The largest k is fitted first. Each smaller one starts from the last fit with its closest clusters merged.

    Parameters
    ----------
    estimator : KMeans, FuzzyCMeans or GustafsonKessel
        It is not changed, and its `n_clusters` is ignored. Scores are measured after its `scale` and
        `metric`, on the rows that its `max_samples` allows. Any other estimator with `n_clusters` and
        ``fit_predict`` is fitted afresh for each k.
    X : array or data frame of shape (n_samples, n_features)
        A Dask array is fitted whole, and scored on a sample of about four million values.
    k_values : iterable of int
    criterion : str, default="merit"
        ``"merit"``, ``"calinski_harabasz"``, ``"davies_bouldin"`` or ``"silhouette"``; for a fuzzy estimator
        also ``"xie_beni"``, ``"partition_coefficient"``, ``"partition_entropy"`` or ``"fuzzy_silhouette"``.
        ``"merit"`` is the score that `ISODATA` uses, and the only one that can choose k=1.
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
    if issparse(X):
        raise TypeError("select_k's scores need dense rows. Reduce X first, for example with TruncatedSVD.")
    ks = _read_k_values(k_values)
    check_integer("sample_size", sample_size, 1, None)
    fuzzy, also = isinstance(estimator, FuzzyEstimator), [also] if isinstance(also, str) else list(also)
    offered = [name for name, score in SCORES.items() if fuzzy or not score.fuzzy]
    for parameter, name in [("criterion", criterion), *(("also", each) for each in also)]:
        check_choice(f"For {type(estimator).__name__}, {parameter}", name, offered)

    names = [criterion, *also, "calinski_harabasz", "davies_bouldin", *["xie_beni"] * fuzzy]
    board = _Board(list(dict.fromkeys(names)), sample_size)
    walk = _merge_down if isinstance(estimator, CenterEstimator) else _fit_each
    best = walk(clone(estimator), X, ks, sample_weight, board)
    scores = {name: [board.lines[k][name] for k in ks] for name in board.lines[ks[0]]}
    return Selection(board.best_k, best, criterion, ks, scores)


class _Board:
    """The scores so far. The first of `names` chooses, and ties go to the smaller k."""

    def __init__(self, names: list[str], sample_size: int | None) -> None:
        self.names, self.sample_size = names, sample_size
        self.lines: dict[int, dict[str, float]] = {}
        self.best_k, self._best, self._winner = 0, -math.inf, None

    def add(self, k: int, partition: Partition, fit: Any, **facts: float) -> None:
        """Score the fit of a k that is smaller than those before."""
        line = self.lines[k] = {name: partition.score(name) for name in self.names} | facts
        value = line[self.names[0]] * (1 if SCORES[self.names[0]].best == "highest" else -1)
        if value >= self._best:
            self.best_k, self._best, self._winner = k, value, fit

    def winner(self) -> Any:
        if self._winner is None:
            raise ValueError(
                f"{self.names[0]} is undefined for each of k_values={sorted(self.lines)}: it needs two "
                "clusters that have rows, and more rows than clusters. Try criterion='merit'."
            )
        return self._winner


def _merge_down(estimator: CenterEstimator, X: Any, ks: list[int], sample_weight: Any, board: _Board) -> Any:
    given = estimator.get_params()
    with open_fit(estimator.set_params(n_clusters=ks[-1]), X, sample_weight) as fit:
        rows, solution = fit.training, fit.best_of_restarts()
        metric, seed = str(METRICS[rows.space.metric].distance), int(fit.rng.integers(2**63))
        # Scores need each row's label at hand, which Dask does not keep.
        scored = rows if rows.remembers else _sample_in_memory(rows, fit.rng)
        scorer = cache(partial(BicScorer, scored))
        if SCORES[board.names[0]].fuzzy:
            estimator.set_params(m=solution.m)  # these scores compare only at one m
        for k in reversed(ks):
            if k < ks[-1]:
                estimator.n_clusters = k
                solution = fit.run_from(merge_down(rows, solution, k))
            model, clusters = solution.model, solution.clusters
            labelled = scored is rows and bool(clusters.labels)
            codes = without_absent(scored, labels_of(rows, clusters) if labelled else model.labels(scored))
            partition = Partition(scored, codes, k, metric, board.sample_size, seed, scorer)
            facts = {"objective": clusters.objective * rows.objective_unit}
            if isinstance(model, SoftModel):
                partition.fuzzy = FuzzyFit(
                    model.memberships(scored), model.centers, clusters.objective / rows.mass
                )
                facts["m"] = model.m
            elif labelled and rows.space.metric == "euclidean":
                partition.means = clusters.means
            board.add(k, partition, solution, **facts)
        estimator.set_params(**{**given, "n_clusters": board.best_k})
        fit.store(board.winner())
    return estimator


def _sample_in_memory(rows: Rows, rng: np.random.Generator) -> Rows:
    count = min(rows.n_present, max(_SAMPLED_VALUES // rows.shape[1], 100 * rows.n_clusters))
    return rows.subset(random_indices(rows, count, rng))


def _fit_each(estimator: Any, X: Any, ks: list[int], sample_weight: Any, board: _Board) -> Any:
    if sample_weight is not None:
        raise ValueError("sample_weight needs one of xpcluster's KMeans, FuzzyCMeans and GustafsonKessel.")
    parameters = estimator.get_params()
    metric = canonical_name(parameters.get("metric", "euclidean"))
    check_choice("For select_k, the estimator's metric", metric, ROW_METRICS)
    seed = int(make_generator(parameters.get("random_state")).integers(2**63))
    for k in reversed(ks):
        model = clone(estimator).set_params(n_clusters=k)
        with open_partition(X, model.fit_predict(X), metric, scorable=False) as (rows, codes, found, _):
            distance, scorer = str(METRICS[metric].distance), partial(BicScorer, rows)
            board.add(k, Partition(rows, codes, found, distance, board.sample_size, seed, scorer), model)
    return board.winner()


def _read_k_values(k_values: Any) -> list[int]:
    values = list(k_values) if isinstance(k_values, Iterable) else []
    if not values:
        raise ValueError(
            f"k_values must list the numbers of clusters to try, such as range(2, 21); got {k_values!r}."
        )
    for k in values:
        check_integer("Each of k_values", k, 1)
    return sorted(set(map(int, values)))
