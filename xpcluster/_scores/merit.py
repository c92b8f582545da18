"""A scale-free score that compares partitions with different numbers of clusters."""

import math

import numpy as np

from .._kernels.csr import Csr
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._statistics import results
from .._statistics.summaries import Clusters, assign, moments
from .._xp import Array, like, take_rows, to_host, widen
from .groups import Groups, covariances
from .levels import levels, probe_rows

# Full covariances span at most this many principal axes; more would cost more than the passes they score.
_MOST_AXES = 32
# At 1, cutting evenly spread rows in two would be a toss-up. A little more settles it against the cut.
_CAUTION = 1.05
# A feature with fewer distinct values names categories. One with more measures something, to some step.
_LEAST_LEVELS = 8


class BicScorer:
    """The merit of partitions of one set of rows: their log-likelihood a row, less the BIC penalty.

    A partition is read as a mixture of Gaussians. Cutting a Gaussian in two gains less than it costs to say
    which half a row is in, so the score falls; parting two real groups gains more. The best of three models
    counts: each cluster with a variance along each feature, all with one covariance, or each with its own.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, (n, d) = rows, (rows.n_present, rows.shape[1])
        self._overall = moments(rows).variances
        self._varying = np.flatnonzero(to_host(self._overall))  # a constant feature says nothing
        self._price = math.log(n) / n  # of a parameter
        points = probe_rows(rows)
        count, step = levels(points)
        self._categorical = widen(count < _LEAST_LEVELS)
        # Without the variance that rounding hides, each level of whole-numbered pixels would pass for a
        # cluster with no spread.
        self._rounding = (1 - self._categorical) * step * step / 12

        self._rank = min(len(self._varying), _MOST_AXES, n // 10)
        if rows.space.spherical and len(self._varying) <= 2 * self._rank:
            self._rank = 0  # smaller patches of a sphere are flatter, which would reward every cut
        if isinstance(rows.values, Csr):
            self._rank = 0
        self._axes = self._principal_axes(points) if 1 < self._rank < d else None

    def of_centers(self, centers: Array) -> float:
        """The merit of giving each row to its nearest centre."""
        clusters = assign(self.rows, centers, by_feature=True)
        return self.of_groups(clusters, results.labels_of(self.rows, clusters))

    def of_groups(self, groups: Clusters | Groups, codes: Array) -> float:
        assert groups.variances is not None
        xp, n, k = self.rows.xp, self.rows.n_present, len(groups.mass)
        shares = groups.mass / groups.mass.sum()
        weights = like(shares, groups.variances)[:, None]
        pooled = xp.sum(weights * groups.variances, axis=0)
        tiny = 1e-10 * xp.max(pooled) + xp.finfo(pooled.dtype).smallest_normal * (1 + self._overall) * 1e6
        floor = self._rounding + tiny

        # Own variances lean on the pooled ones, so that a tiny or flat cluster cannot score without limit.
        trust = like(0.9 * shares * n / (shares * n + 4), pooled)[:, None]
        logs = xp.log(trust * groups.variances + (1 - trust) * pooled + floor)
        volume = xp.sum(xp.where(self._overall > 0, weights * logs, 0.0))
        if self._rank > 1:
            with serial_blas():
                full = self._full_volume(groups, codes, floor + 0.1 * self._categorical * pooled)
            volume = xp.minimum(volume, full)
        entropy = -float(np.sum(shares * np.log(np.where(shares > 0, shares, 1))))
        return -_CAUTION * entropy - (float(to_host(volume)) + self._price * k * (len(self._varying) + 2)) / 2

    def _full_volume(self, groups: Clusters | Groups, codes: Array, floor: Array) -> Array:
        """The mean log-determinant and the price of full covariances, shared or own, whichever is less."""
        xp, r, axes = self.rows.xp, self._rank, self._axes
        shares = groups.mass / groups.mass.sum()
        weights, counts = like(shares, floor), shares * self.rows.n_present
        own = covariances(self.rows, codes, groups.means, groups.mass, axes)
        eye, eps = like(np.eye(r), own), float(xp.finfo(own.dtype).eps)
        # A direction with no spread at all must add the same to every partition's volume.
        floor = floor + eps**0.7 * self._overall
        rest = xp.sum(groups.variances, axis=1) - xp.linalg.trace(own)
        own = own + (eye * floor if axes is None else (axes.T * floor) @ axes)

        shared = xp.sum(weights[:, None, None] * own, axis=0, keepdims=True)
        trust = like(0.995 * counts**2 / (counts**2 + (r + 2) ** 2), own)[:, None, None]
        logs = xp.linalg.slogdet(xp.concat([shared, trust * own + (1 - trust) * shared])).logabsdet
        price = self._price * r * (r - 1) / 2
        volume = xp.minimum(logs[0] + price, xp.sum(weights * logs[1:]) + price * len(shares))
        if (others := len(self._varying) - r) > 0:  # beyond the axes, every direction has one variance
            noise = 100 * float(np.finfo(self.rows.space.dtype).eps) * xp.sum(self._overall)
            volume = volume + others * xp.log(
                (xp.abs(xp.sum(weights * rest)) + noise) / others + xp.min(floor)
            )
        return volume

    def _principal_axes(self, points: Array) -> Array:
        """Orthonormal axes among the varying features, shape (d, rank), by subspace iteration."""
        xp, varying, (count, d) = self.rows.xp, self._varying, points.shape
        axes = like(np.eye(len(varying), self._rank), points)
        if self._rank < len(varying):
            columns = take_rows((points - xp.mean(points, axis=0)).T, varying)
            columns = columns / (xp.max(xp.abs(columns)) + xp.finfo(columns.dtype).smallest_normal)
            blend = like(np.random.default_rng(0).normal(size=(count, self._rank)), points)
            with serial_blas():
                for _ in range(3):
                    axes = xp.linalg.qr(columns @ blend).Q
                    blend = columns.T @ axes
        places = np.full(d, len(varying))
        places[varying] = np.arange(len(varying))
        return take_rows(xp.concat([axes, 0 * axes[:1, :]]), places)
