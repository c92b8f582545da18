"""Whether rows could be a single group, of any skew or weight of tail, when no dip in density parts them.

A single group is taken to be a Gaussian cloud whose features have each been bent by some increasing
function. That covers Gaussian, uniform and lognormal groups, correlated or not. Groups that overlap give
themselves away in one of two ways: the cloud is lopsided even once each feature is made Gaussian, or its
features go together and it is flatter than a bell along its length.
"""

import math
from statistics import NormalDist

import numpy as np

from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._statistics.sampling import random_indices
from .._statistics.summaries import moments
from .._xp import Array, like, namespace, spans, to_host, widen

_MOST_ROWS = 2048
_MOST_FEATURES = 64
_MOST_AXES = 8  # of the test for skewness


def could_be_one_group(rows: Rows) -> bool:
    points = _sample(rows)
    n, d = points.shape
    if d < 2 or n < 8:  # one feature can be bent into any shape without a dip, and a few rows show none
        return True
    with serial_blas():
        variances, axes = _principal_components(_normal_scores(points))
        rank = int(np.count_nonzero(variances > 1e-4))
        skewness = _skewness(axes[:, -min(_MOST_AXES, rank) :])
        squared_correlations = (np.sum(variances**2) - d) / 2
        if _as_normal((n - 1) * squared_correlations, d * (d - 1) / 2) < 3:
            return skewness < 4  # groups seldom leave every two features uncorrelated
        return skewness < 2 and not _is_flat(_principal_components(points)[1][:, -1])


def _sample(rows: Rows) -> Array:
    """Rows drawn by weight, in the features that vary most. None of those is constant."""
    xp, d, rng = rows.xp, rows.shape[1], np.random.default_rng(0)
    count = min(_MOST_ROWS, max(256, 2**26 // d))
    squares = None if rows.weight is None else float(to_host(xp.sum(rows.weight**2)))
    effective = rows.n_present if squares is None else round(rows.mass**2 / squares)
    if effective == rows.n_present:
        indices = random_indices(rows, min(count, effective), rng)
    else:
        count = min(count, effective)
        quantiles = (np.arange(count) + 1 - rng.random(count)) / count
        indices = rows.pick(rows.weight, None, like(quantiles, rows.home))
    indices = to_host(indices)
    features = like(np.argsort(-to_host(moments(rows).variances), kind="stable")[:_MOST_FEATURES], rows.home)
    parts = (rows.take(indices[span]) for span in spans(0, len(indices), max(1, 2**21 // d)))
    points = widen(xp.concat([xp.take(part, features, axis=1) for part in parts]))
    varying = np.flatnonzero(to_host(xp.any(points != points[:1, :], axis=0)))
    return xp.take(points, like(varying, points), axis=1)


def _normal_scores(points: Array) -> Array:
    """Each feature with its values replaced by the Gaussian quantiles of their ranks, at unit variance."""
    xp, (n, d) = namespace(points), points.shape
    ordered = xp.sort(points, axis=0, stable=False)
    quantiles = like(np.vectorize(NormalDist().inv_cdf)((np.arange(2 * n) + 1) / (2 * n + 2)), points)
    columns = []
    for j in range(d):
        first, past = (xp.searchsorted(ordered[:, j], points[:, j], side=side) for side in ("left", "right"))
        columns.append(xp.take(quantiles, first + past))  # ties share their middle rank
    scores = xp.stack(columns, axis=1)
    return scores / xp.std(scores, axis=0)


def _principal_components(points: Array) -> tuple[np.ndarray, Array]:
    """The variance along each principal axis, ascending; and the points along them, at unit variance."""
    xp = namespace(points)
    centered = points - xp.mean(points, axis=0)
    variances, axes = xp.linalg.eigh(centered.T @ centered / points.shape[0])
    return to_host(variances), centered @ (axes / xp.sqrt(xp.abs(variances) + 1e-12 * variances[-1]))


def _skewness(white: Array) -> float:
    """Mardia's (1970) test of multivariate skewness, in standard errors."""
    xp, (n, r) = namespace(white), white.shape
    third_moments = white.T @ xp.reshape(white[:, :, None] * white[:, None, :], (n, r * r)) / n
    return _as_normal(n / 6 * float(to_host(xp.sum(third_moments**2))), r * (r + 1) * (r + 2) / 6)


def _is_flat(standard: Array) -> bool:
    """Whether Geary's (1935) ratio of the mean deviation to the standard one is too high for a Gaussian.

    Two equal Gaussians 2 deviations apart reach 0.825. A small table gets the benefit of the doubt: there a
    single Gaussian passes one time in ten.
    """
    xp = namespace(standard)
    error = math.sqrt((1 - 3 / math.pi) / standard.shape[0])
    return float(to_host(xp.mean(xp.abs(standard)))) > max(0.825, math.sqrt(2 / math.pi) + 1.28 * error)


def _as_normal(chi_squared: float, freedom: float) -> float:
    """The standard normal value that is as rare as this chi-squared one (Wilson and Hilferty 1931)."""
    variance = 2 / (9 * freedom)
    return float((np.cbrt(chi_squared / freedom) - 1 + variance) / math.sqrt(variance))
