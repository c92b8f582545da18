"""A scale-free score that compares partitions with different numbers of clusters."""

import math

import numpy as np
from array_api_compat import device

from .._rows.groups import Groups
from .._rows.rows import Rows
from .._rows.statistics import Clusters, covariance
from .._xp import Array, like, to_host, widen

# Beyond this, a correlation matrix costs more than the pass that it judges.
_MOST_CORRELATED_FEATURES = 64
# At 1, cutting evenly spread rows in two would be a toss-up. A little more settles it against the cut.
_CAUTION = 1.05


def merit(rows: Rows, clusters: Clusters | Groups) -> float:
    """The log-likelihood a row of the partition as a mixture of Gaussians, less the BIC penalty.

    Cutting a Gaussian in two gains less than it costs to say which half a row is in, so the score falls;
    parting two real groups gains more. The better of two models counts: each cluster with its own variance
    along each feature, or all with one full covariance. `clusters` must be measured by feature.
    """
    assert clusters.variances is not None
    xp, n, (k, d) = rows.xp, rows.n_present, clusters.means.shape
    shares = clusters.mass / clusters.mass.sum()
    weights, means = like(shares, clusters.variances)[:, None], widen(clusters.means)
    offsets = means - xp.sum(weights * means, axis=0)
    pooled = xp.sum(weights * clusters.variances, axis=0)
    overall = pooled + xp.sum(weights * offsets * offsets, axis=0)
    varying = overall > 0  # a constant feature says nothing, so it counts as variance 1 in every cluster
    floor = 1e-10 * xp.max(pooled) + xp.finfo(pooled.dtype).smallest_normal * (1 + overall) * 1e6
    pooled = xp.where(varying, pooled + floor, 1.0)
    variances = xp.where(varying, clusters.variances, 1.0)

    # Own variances lean on the pooled ones, so that a tiny or flat cluster cannot score without limit.
    trust = like(0.9 * shares * n / (shares * n + 4), pooled)[:, None]
    volume = xp.sum(weights * xp.log(trust * variances + (1 - trust) * pooled))
    price = math.log(n) / n  # of a parameter
    if 1 < d <= min(_MOST_CORRELATED_FEATURES, (n - k) / 5) and not rows.space.spherical:
        shared = xp.sum(xp.log(pooled)) + _log_correlation(rows, weights, offsets, pooled, overall)
        volume = xp.minimum(volume, shared + price * d * (d - 1) / 2)
    entropy = -float(np.sum(shares * np.log(np.where(shares > 0, shares, 1))))
    cost = volume + price * k * (xp.sum(widen(varying)) + 2)
    return -_CAUTION * entropy - float(to_host(cost)) / 2


def _log_correlation(rows: Rows, weights: Array, offsets: Array, pooled: Array, overall: Array) -> Array:
    """The log-determinant of the pooled correlation within clusters."""
    xp = rows.xp
    among = xp.sum((weights * offsets)[:, :, None] * offsets[:, None, :], axis=0)
    scale = xp.sqrt(pooled)
    correlation = (covariance(rows) - among) / scale / scale[:, None]
    # That difference is only good to the rounding of the overall variance, so it is damped by as much.
    damping = 1 / xp.sqrt(1 + 1e-5 * overall / pooled)
    diagonal = xp.eye(scale.shape[0], dtype=xp.bool, device=device(scale))
    return xp.linalg.slogdet(xp.where(diagonal, 1.0, correlation * damping * damping[:, None])).logabsdet
