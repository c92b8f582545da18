"""Fitting and scoring a range of k, from the largest down."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._centroid.fuzzifier import has_twins
from .._centroid.imputation import complete_sample
from .._centroid.merge_down import merge_down
from .._centroid.model import SoftModel
from .._centroid.records import Solution
from .._kernels.csr import Csr
from .._rows.rows import Rows
from .._scores.groups import without_absent
from .._scores.merit import BicScorer
from .._scores.scoring import FuzzyFit, Partition
from .._statistics.results import labels_of
from .._statistics.sampling import random_indices
from .._validation import validate
from .._validation.metrics import read_metric
from .._validation.parameters import make_generator
from .._validation.partitions import open_partition
from .base import CenterEstimator, Fit, open_fit
from .fuzzy import FuzzyEstimator
from .fuzzy_cmeans import FuzzyCMeans
from .gaussian_mixture import GaussianMixture
from .kmeans import KMeans
from .plain import clone
from .scoreboard import Scoreboard

_SAMPLED_VALUES = 2**22  # of a Dask array, to score on


class Outcome(NamedTuple):
    best_k: int
    best_estimator: Any
    scores: dict[str, list[float]]


@dataclass(frozen=True)
class Sweep:
    ks: list[int]  # ascending
    names: list[str]  # of the scores; the first chooses
    sample_size: int | None  # of the silhouette

    def merge_down(self, estimator: CenterEstimator, X: Any, sample_weight: Any) -> Outcome:
        """Start each k from the fit before. The estimator ends up fitted at the best."""
        given = estimator.get_params()
        estimator.n_clusters = self.ks[-1]
        with open_fit(estimator, X, sample_weight) as fit:
            if _suits_wards_start(estimator, fit.training):
                estimator.init = "hierarchical"
            solution = fit.best_of_restarts()
            if isinstance(estimator, FuzzyEstimator):
                estimator.set_params(m=solution.m)
            scored, seed = _rows_to_score(fit), int(fit.rng.integers(2**63))
            scorer = cache(partial(BicScorer, scored))
            board = Scoreboard(scored, self.ks, self.names, seed)
            for k in reversed(self.ks):
                if k < self.ks[-1]:
                    solution = _with_fewer(fit, solution, k, board.strays(estimator.n_clusters))
                partition = self._partition(fit, solution, scored, seed, scorer)
                unlabelled = solution._replace(clusters=solution.clusters._replace(labels=()))
                degenerate = _coincide(fit, solution) or (k > self.ks[0] and _is_singular(fit, solution))
                board.add(k, partition, unlabelled, degenerate, **_facts(fit, solution))
            best_k, best = board.winner()
            estimator.set_params(**{**given, estimator._count_name: best_k})
            fit.store(best)
            return Outcome(best_k, estimator, board.scores())

    def fit_each(self, estimator: Any, X: Any, sample_weight: Any) -> Outcome:
        """Fit a clone afresh for each k."""
        if sample_weight is not None:
            raise ValueError(
                "sample_weight needs one of xpcluster's estimators with centres, such as KMeans."
            )
        parameters = estimator.get_params()
        if parameters.get("metric") == "precomputed":
            raise ValueError("select_k scores the rows themselves, so it cannot use metric='precomputed'.")
        metric = read_metric(parameters.get("metric") or "euclidean")
        seed = int(make_generator(parameters.get("random_state")).integers(2**63))
        for k in reversed(self.ks):
            model = clone(estimator).set_params(n_clusters=k)
            with open_partition(X, model.fit_predict(X), metric, scorable=False) as (rows, codes, found, _):
                if k == self.ks[-1]:
                    board = Scoreboard(rows, self.ks, self.names, seed)
                scorer = partial(BicScorer, rows)
                board.add(k, Partition(rows, codes, found, metric, self.sample_size, seed, scorer), model)
                if k == self.ks[0]:  # the last scores need the rows' device to be current
                    outcome = Outcome(*board.winner(), board.scores())
        return outcome

    def _partition(
        self, fit: Fit, solution: Solution, rows: Rows, seed: int, scorer: Callable[[], BicScorer]
    ) -> Partition:
        model, clusters = solution.model, solution.clusters
        labelled = rows is fit.training and bool(clusters.labels)
        codes = without_absent(rows, labels_of(rows, clusters) if labelled else model.labels(rows))
        if getattr(fit.estimator, "noise", None) is not None:  # noise is in no cluster
            rows = validate.omit(rows, codes < 0)
            scorer = partial(BicScorer, rows)
        partition = Partition(
            rows, codes, len(clusters.mass), rows.space.metric, self.sample_size, seed, scorer
        )
        if isinstance(model, SoftModel):
            mean_objective = clusters.objective / fit.training.mass
            partition.fuzzy = FuzzyFit(model.memberships(rows), model.centers, mean_objective)
        elif labelled and rows.space.metric == "euclidean":
            partition.means = clusters.means
        return partition


def _suits_wards_start(estimator: CenterEstimator, rows: Rows) -> bool:
    """On a small table a random start sways the choice of k. Ward's draws nothing there, and costs less."""
    default = isinstance(estimator.init, str) and estimator.init == estimator.n_init == "auto"
    n, d = rows.n_present, rows.shape[1]
    small = n <= 4096 and n * d <= 2**21 and not isinstance(rows.values, Csr)
    return default and small and isinstance(estimator, KMeans | FuzzyCMeans)


def _rows_to_score(fit: Fit) -> Rows:
    """Scores need complete rows, and each row's label at hand, which Dask does not keep."""
    rows = complete_sample(fit.training, fit.training.n_clusters, fit.rng)
    if rows.remembers:
        return rows
    count = min(rows.n_present, max(_SAMPLED_VALUES // rows.shape[1], 100 * rows.n_clusters))
    return rows.subset(random_indices(rows, count, fit.rng))


def _with_fewer(fit: Fit, solution: Solution, k: int, strays: np.ndarray) -> Solution:
    fit.estimator.n_clusters = k
    if solution.collapsed and isinstance(fit.estimator.init, str):  # centres that coincide would stay so
        return fit.best_of_restarts()
    return fit.run_from(merge_down(fit.training, solution, k, strays))


def _coincide(fit: Fit, solution: Solution) -> bool:
    if not isinstance(fit.estimator, FuzzyEstimator):
        return False
    spaced = len(solution.clusters.spacing) > 0
    return solution.collapsed or solution.crowded or (spaced and has_twins(fit.training, solution))


def _is_singular(fit: Fit, solution: Solution) -> bool:
    """Whether a mixture has a component with so few rows that its likelihood is spurious."""
    estimator, rows = fit.estimator, fit.training
    if not isinstance(estimator, GaussianMixture) or estimator.covariance_type == "tied":
        return False
    needed = rows.shape[1] + 1 if estimator.covariance_type == "full" else 2
    mass = solution.clusters.mass
    return bool(mass.min() / mass.sum() * rows.n_present < 1.5 * needed)


def _facts(fit: Fit, solution: Solution) -> dict[str, float]:
    """What is reported of a fit besides the scores of its labels."""
    estimator, rows = fit.estimator, fit.training
    facts = {"objective": solution.clusters.objective * estimator._objective_unit(rows)}
    if isinstance(estimator, FuzzyEstimator) and solution.m is not None:
        facts["m"] = solution.m
    if isinstance(estimator, GaussianMixture):  # its objective is the mean negative log-likelihood
        size = rows.mass * rows.weight_unit
        parameters = estimator._count_parameters(*solution.clusters.centers.shape)
        deviance = 2 * size * facts["objective"]
        facts |= {"bic": deviance + parameters * math.log(size), "aic": deviance + 2 * parameters}
    return facts
