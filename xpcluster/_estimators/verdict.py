"""How far to trust a clustering: whether its groups are real, how stable they are, and what else would do."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.csr import Csr
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._scores.grouping import CLEAR_DIP, GroupScorer
from .._scores.groups import covariances, describe
from .._scores.members import adjusted_rand_index
from .._statistics.sampling import random_indices
from .._validation.labels import encode
from .._validation.parameters import make_generator
from .._xp import Array, like, on_device_of, take_rows, to_host
from .balanced import BalancedKMeans
from .base import CenterEstimator, open_fit
from .isodata import Reshaping
from .kmeans import KMeans
from .plain import clone
from .selection import Selection, fits_ellipsoids, select_k

_APART = 2.0  # standard errors of a dip; once one group is ruled out, less than a clear dip is needed
_REFITS = 8
_SHARE = 0.8  # of the rows, in each refit


@dataclass(frozen=True, repr=False)
class Verdict:
    """What `verdict` found. It prints in plain words.

    Attributes
    ----------
    n_clusters : int
    strength : str
        ``"none"`` if the rows could well be one group. Otherwise ``"clear"`` if at least three quarters of
        the clusters stand apart, or else ``"weak"``.
    n_apart : int
        The number of clusters that a dip in density parts from all their neighbours.
    stability : float
        The mean adjusted Rand index between the clusters and those of fits to four fifths of the rows: 1 if
        they always come out the same, and 0 for chance. NaN for one cluster.
    best_k : int
        The number of clusters that `select_k` chooses.
    runner_up : int or None
        The best number other than `n_clusters`.
    """

    n_clusters: int
    strength: str
    n_apart: int
    stability: float
    best_k: int
    runner_up: int | None

    def __repr__(self) -> str:
        return " ".join(filter(None, [self._finding(), self._stability(), self._alternative()]))

    def _finding(self) -> str:
        k = self.n_clusters
        if self.strength == "none":
            cut = f", which the {k} clusters merely divide" if k > 1 else ""
            return f"No groups: the rows look like one group{cut}."
        if k == 1:
            return "One cluster, though the rows do not look like one group."
        if self.n_apart == k:
            detail = f"{'both' if k == 2 else f'all {k}'} clusters stand apart"
        elif self.n_apart:
            stand = "stands" if self.n_apart == 1 else "stand"
            detail = f"{self.n_apart} of the {k} clusters {stand} apart, and the rest run together"
        else:
            detail = f"the {k} clusters run together, with no clear dip in density between them"
        return f"{self.strength.capitalize()} groups: {detail}."

    def _stability(self) -> str:
        if math.isnan(self.stability) or self.strength == "none":
            return ""
        word = (
            "stable" if self.stability >= 0.85 else "fairly stable" if self.stability >= 0.6 else "unstable"
        )
        return f"They are {word}: fits to other samples of the rows agree {max(self.stability, 0):.0%}."

    def _alternative(self) -> str:
        if self.best_k != self.n_clusters:
            return "" if self.strength == "none" else f"k={self.best_k} fits better."
        return "" if self.runner_up is None else f"The runner-up is k={self.runner_up}."


def verdict(found: Any, X: Any, sample_weight: Any = None) -> Verdict:
    """Say whether the groups are clear, weak or absent, how stable they are, and what k is next.

    It looks at a sample of 4096 rows, or 100 for each cluster if that is more, and fits that several times.

    Parameters
    ----------
    found : Selection or estimator
        The result of `select_k`, or a fitted estimator that has centres. For an estimator, other numbers of
        clusters are tried here, with `KMeans` unless its clusters are ellipsoids.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The rows that were fitted.
    sample_weight : array of shape (n_samples,), optional

    Returns
    -------
    Verdict

    Examples
    --------
    >>> import numpy as np, xpcluster as xc
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 2)) + 12 * rng.integers(3, size=(600, 1))
    >>> xc.verdict(xc.KMeans(3, random_state=0).fit(X), X).strength
    'clear'
    """
    model = found.best_estimator if isinstance(found, Selection) else found
    if not isinstance(model, CenterEstimator):
        raise TypeError(f"verdict needs a fitted estimator that has centres, such as KMeans; got {model!r}.")
    sample = _Sample.of(model, X, sample_weight)
    k = model.cluster_centers_.shape[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about fits that the caller never sees
        selection = found if isinstance(found, Selection) else _search(model, sample, k)
        n_apart, strength = _strength(model, sample)
        stability = _stability(model, sample) if k > 1 else math.nan
    # One cluster shows no dips, nor do ellipsoids that cross. There the search knows more.
    if (k == 1 or fits_ellipsoids(model)) and strength == "none" and selection.best_k > 1:
        strength = "weak"
    runner_up = selection.runner_up if selection.best_k == k else selection.best_k
    return Verdict(k, strength, n_apart, stability, selection.best_k, runner_up)


@dataclass(frozen=True)
class _Sample:
    """Rows as the caller stores them, each of which has a cluster."""

    values: Array
    weight: Array | None
    labels: np.ndarray
    fraction: float  # of all the rows
    rng: np.random.Generator

    @classmethod
    def of(cls, model: CenterEstimator, X: Any, sample_weight: Any) -> "_Sample":
        table = model._read_fitted(X)
        k, rng = model.cluster_centers_.shape[0], make_generator(model.random_state)
        rows = model._open(table, sample_weight, k)
        count = min(rows.n_present, max(4096, 100 * k))
        with on_device_of(rows.home):
            drawn = rows.subset(random_indices(rows, count, rng))
            values = drawn.values.array if isinstance(drawn.values, Csr) else drawn.values
            weight = None if drawn.weight is None else drawn.weight * rows.weight_unit
            labels = _predict(model, values)
            return cls(values, weight, labels, count / rows.n_present, rng).part(np.flatnonzero(labels >= 0))

    def part(self, indices: np.ndarray) -> "_Sample":
        values = self.values[indices] if hasattr(self.values, "tocsr") else take_rows(self.values, indices)
        weight = None if self.weight is None else take_rows(self.weight, indices)
        return _Sample(values, weight, self.labels[indices], self.fraction, self.rng)


def _predict(model: Any, values: Array) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a sample has no column names
        return to_host(model.predict(values))


def _kmeans_like(model: CenterEstimator, seed: int) -> KMeans:
    shared = {name: getattr(model, name) for name in ("scale", "metric", "device", "engine")}
    return KMeans(1, nan_policy="omit", random_state=seed, **shared)


def _search(model: CenterEstimator, sample: _Sample, k: int) -> Selection:
    if fits_ellipsoids(model):  # their fits are dear, so only the nearest numbers are tried
        ks = {1, *range(max(1, k - 2), min(k + 2, len(sample.labels)) + 1)}
        return select_k(_afresh(model, sample), sample.values, ks, sample_weight=sample.weight)
    most = max(min(max(20, k + k // 2), len(sample.labels) // 3), min(k, len(sample.labels)))
    estimator = _kmeans_like(model, int(sample.rng.integers(2**32)))
    return select_k(estimator, sample.values, range(1, most + 1), sample_weight=sample.weight)


def _strength(model: CenterEstimator, sample: _Sample) -> tuple[int, str]:
    """How many clusters stand apart, and the word for it."""
    with open_fit(_kmeans_like(model, 0), sample.values, sample.weight) as fit:
        rows, labels = fit.rows, like(sample.labels, fit.rows.home)
        codes, k = encode(labels if rows.omitted is None else rows.xp.where(rows.omitted, -1, labels))
        if fits_ellipsoids(model):
            rows = _whitened_within(rows, codes, k)
        scorer = GroupScorer(rows)
        dips = scorer.measure(describe(rows, codes, k), codes).dips
        if dips.max() <= CLEAR_DIP and scorer.could_be_one_group:
            return 0, "none"
    n_apart = int(np.count_nonzero(dips > _APART))
    return n_apart, "clear" if n_apart >= 0.75 * k else "weak"


def _whitened_within(rows: Rows, codes: Array, k: int) -> Rows:
    """The rows in the coordinates in which the clusters are round on average."""
    xp, groups = rows.xp, describe(rows, codes, k)
    shares = like(groups.mass / groups.mass.sum(), groups.means)[:, None, None]
    with serial_blas():
        pooled = xp.sum(shares * covariances(rows, codes, groups.means, groups.mass, None), axis=0)
        variances, axes = xp.linalg.eigh(pooled)
        whitening = axes / xp.sqrt(xp.abs(variances) + (1e-9 * float(to_host(variances[-1])) or 1))
        points = (rows.take(np.arange(rows.shape[0])) - groups.means[0, :]) @ whitening
    weight = np.ones(rows.shape[0]) if rows.weight is None else to_host(rows.weight)
    return rows.of_points(points, weight)


def _afresh(model: CenterEstimator, sample: _Sample) -> Any:
    """An unfitted copy with a new seed, and without the starting values, which may be for all the rows."""
    defaults = type(model)().get_params()
    starts = (name for name in defaults if name.endswith("init") and name != "n_init")
    reset = {name: defaults[name] for name in starts if not isinstance(getattr(model, name), str)}
    return clone(model).set_params(**reset, random_state=int(sample.rng.integers(2**32)), verbose=False)


def _stability(model: CenterEstimator, sample: _Sample) -> float:
    n, agreements = len(sample.labels), []
    count = max(round(_SHARE * n), min(n, model.cluster_centers_.shape[0]))
    for _ in range(_REFITS):
        part = sample.part(np.sort(sample.rng.choice(n, count, replace=False)))
        again = _afresh(model, sample)
        _scale_limits(again, sample.fraction * count / n, count)
        again.fit(part.values, sample_weight=part.weight)
        agreements.append(adjusted_rand_index(sample.labels, _predict(again, sample.values)))
    return float(np.mean(agreements))


def _scale_limits(model: CenterEstimator, fraction: float, count: int) -> None:
    """Adapt limits on the clusters' sizes to `count` rows, which are this fraction of all."""
    if isinstance(model, Reshaping):
        model.min_size *= fraction
        model.n_clusters = min(model.n_clusters, count)
    elif isinstance(model, BalancedKMeans):
        even = count / model.n_clusters
        if model.min_size is not None:
            model.min_size = math.floor(min(model.min_size * fraction, even))
        if model.max_size is not None:
            model.max_size = math.ceil(max(model.max_size * fraction, even))
