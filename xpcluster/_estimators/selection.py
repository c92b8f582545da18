"""Choosing the number of clusters by a score."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._scores.scoring import SCORES
from .._text import aligned
from .._validation.inputs import is_sparse
from .._validation.parameters import check_choice, check_integer
from .base import CenterEstimator
from .densities import DensityEstimator
from .fuzzy import FuzzyEstimator
from .gaussian_mixture import GaussianMixture
from .gustafson_kessel import GustafsonKessel
from .isodata import Reshaping
from .plain import clone
from .scoreboard import INFORMATION_CRITERIA, RANGE_SCORES, sign_of
from .sweeps import Sweep


@dataclass(frozen=True, repr=False)
class Selection:
    """What `select_k` found. It prints as a table.

    Attributes
    ----------
    best_k : int
    best_estimator : estimator
        Fitted, with `best_k` clusters.
    criterion : str
        The score that chose.
    k_values : list of int
        In ascending order.
    scores : dict of lists of float
        By name, one value for each of `k_values`; NaN where a score is undefined. It also holds each fit's
        ``"objective"``, and its ``"m"`` if fuzzy.
    runner_up : int or None
        The k that scored best among the others.
    at_edge : bool
        Whether `best_k` is at an end of the range, so that a better one may lie beyond.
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
        sign = sign_of(self.criterion)
        pairs = zip(self.k_values, self.scores[self.criterion], strict=True)
        others = {k: sign * value for k, value in pairs if k != self.best_k and not math.isnan(value)}
        return max(others, key=others.__getitem__, default=None)

    def __repr__(self) -> str:
        cells = [
            [str(k), *("-" if math.isnan(value) else f"{value:.6g}" for value in values)]
            for k, *values in zip(self.k_values, *self.scores.values(), strict=True)
        ]
        lines = aligned(["k", *self.scores], cells)
        lines[1 + self.k_values.index(self.best_k)] += "  <- best"
        rule = "least k within one standard error of the " * (self.criterion == "gap")
        best = "highest" if sign_of(self.criterion) > 0 else "lowest"
        lines.append(f"Best k: {self.best_k}, by the {rule}{best} {self.criterion} score.")
        if self.at_edge:
            advice = "Try larger values too." if self.best_k == self.k_values[-1] else "Fewer may fit better."
            lines.append(f"It lies at the edge of the range. {advice}")
        return "\n".join(lines)


def select_k(
    estimator: Any,
    X: Any,
    k_values: Iterable[int],
    criterion: str = "auto",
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
    estimator : estimator
        One that has centres, such as `KMeans`, `FuzzyCMeans` or `GaussianMixture`. It is not changed, and
        its number of clusters is ignored. Scores are measured after its `scale` and `metric`, on the rows
        that its `max_samples` allows. Any other estimator with `n_clusters` and ``fit_predict`` is fitted
        afresh for each k.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        A Dask array is fitted whole, and scored on a sample of about four million values.
    k_values : iterable of int
        Include 1 to allow the answer that the rows are one group.
    criterion : str, default="auto"
        ``"auto"`` is ``"groups"``, which counts groups of any shape, as `ISODATA` does. But for
        `GustafsonKessel` and `GathGeva` it is ``"merit"``, and for `GaussianMixture` ``"bic"``; those count
        Gaussians. These, ``"gap"`` and a mixture's ``"aic"`` can choose k=1. The others are
        ``"calinski_harabasz"``, ``"davies_bouldin"`` and ``"silhouette"``; for a fuzzy estimator also
        ``"xie_beni"``, ``"partition_coefficient"``, ``"partition_entropy"`` and ``"fuzzy_silhouette"``.
    also : str or iterable of str, optional
        More scores to report. Calinski-Harabasz and Davies-Bouldin always are, as are Xie-Beni for a fuzzy
        estimator and the BIC and AIC for a mixture.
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
    count = getattr(estimator, "_count_name", "n_clusters")
    if isinstance(estimator, type | Reshaping) or count not in getattr(estimator, "get_params", dict)():
        raise TypeError(
            "estimator must be an instance whose n_clusters sets the number of clusters, such as KMeans(); "
            f"got {estimator!r}. ISODATA and FuzzyISODATA choose that number themselves."
        )
    ks = _read_k_values(k_values)
    check_integer("sample_size", sample_size, 1, None)
    names = _read_scores(estimator, criterion, [also] if isinstance(also, str) else list(also))
    if "gap" in names and is_sparse(X):
        raise TypeError(
            "The gap compares X with dense rows that fill its box. For sparse X, use another score."
        )
    sweep = Sweep(ks, names, sample_size)
    run = sweep.merge_down if isinstance(estimator, CenterEstimator) else sweep.fit_each
    best_k, best, scores = run(clone(estimator), X, sample_weight)
    return Selection(best_k, best, names[0], ks, scores)


def fits_ellipsoids(estimator: Any) -> bool:
    """Whether its clusters have shapes of their own, and so may differ though their centres are close."""
    return isinstance(estimator, GustafsonKessel | DensityEstimator)


def _read_scores(estimator: Any, criterion: str, also: list[str]) -> list[str]:
    """The names of the scores to report, with the criterion first."""
    fuzzy = isinstance(estimator, FuzzyEstimator)
    own = INFORMATION_CRITERIA if isinstance(estimator, GaussianMixture) else ()
    offered = [*RANGE_SCORES, *own, *(name for name, score in SCORES.items() if fuzzy or not score.fuzzy)]
    check_choice(f"For {type(estimator).__name__}, criterion", criterion, ["auto", *offered])
    for name in also:
        check_choice(f"For {type(estimator).__name__}, also", name, offered)
    if criterion == "auto":
        criterion = "bic" if own else "merit" if fits_ellipsoids(estimator) else "groups"
    usual = [*own, "calinski_harabasz", "davies_bouldin", *["xie_beni"] * fuzzy]
    return list(dict.fromkeys([criterion, *also, *usual]))


def _read_k_values(k_values: Any) -> list[int]:
    values = list(k_values) if isinstance(k_values, Iterable) else []
    if not values:
        raise ValueError(
            f"k_values must list the numbers of clusters to try, such as range(2, 21); got {k_values!r}."
        )
    for k in values:
        check_integer("Each of k_values", k, 1)
    return sorted(set(map(int, values)))
