"""The shapes of Gustafson-Kessel clusters: covariances of volume 1, with a bounded condition number."""

import math
from typing import NamedTuple

import numpy as np
from array_api_compat import device

from .._rows.rows import Rows
from .._statistics.summaries import assign, moments
from .._xp import Array, like, to_host


class Shapes(NamedTuple):
    """Each cluster's axes and the logarithms of its variances along them, which sum to 0; in a `Frame`."""

    axes: Array  # (k, r, r), in the columns
    logs: Array  # (k, r)

    def apply(self, values: Array) -> Array:
        """The symmetric matrices with these axes and the eigenvalues `values`."""
        return (self.axes * values[:, None, :]) @ self.axes.mT


class Frame:
    """The coordinates in which shapes are bounded: the r features that vary, each in its own unit.

    The units are the deviations within the starting clusters, so the bound ignores both how features are
    scaled and how far apart the groups lie. A constant feature has no part in any distance.
    """

    def __init__(self, rows: Rows, centers: Array, max_condition: float) -> None:
        self.xp = xp = rows.xp
        clusters, overall = assign(rows, centers, by_feature=True), moments(rows).variances
        pooled = xp.sum(like(clusters.mass / rows.mass, overall)[:, None] * clusters.variances, axis=0)
        within, overall = to_host(xp.stack([pooled, overall])).astype(np.float64)
        eps = float(xp.finfo(pooled.dtype).eps)
        # Where clusters have no spread of their own, their variance is only the rounding of their means.
        spread = within > np.minimum(eps * within.max(), eps**2 * 1e4 * overall)
        variances = np.where(spread & (overall > 0), within, overall) if overall.any() else overall + 1
        varying = np.flatnonzero(variances)
        logs = np.log(variances[varying]) / 2
        units = np.exp(logs - logs.mean())  # their product is 1, so volumes keep their meaning
        self.rank = len(varying)
        select = np.eye(rows.shape[1])[:, varying]
        self._select, self._units = like(select, pooled), like(units, pooled)
        self._into = like(select / units, pooled)
        self._floor = 1 / min(max_condition, 1e-3 / eps)

    def transform(self, offsets: Array) -> Array:
        """Vectors of the working space, shape (..., d), in this frame."""
        return offsets @ self._into

    def inverse_transform(self, offsets: Array) -> Array:
        return (offsets * self._units) @ self._select.T

    def transform_covariances(self, covariances: Array) -> Array:
        return self._into.T @ covariances @ self._into

    def shapes(self, covariances: Array) -> Shapes:
        """The shapes of covariances in this frame. One that is zero is round."""
        xp = self.xp
        variances, axes = xp.linalg.eigh(covariances)
        largest = variances[:, -1:]
        ratios = variances / xp.where(largest > 0, largest, math.inf)
        return self._of_unit_volume(axes, xp.log(xp.where(ratios > self._floor, ratios, self._floor)))

    def from_logarithms(self, logarithms: Array) -> Shapes:
        """The shapes whose matrix logarithms are these, as far as the bound allows."""
        xp = self.xp
        logs, axes = xp.linalg.eigh(logarithms)
        return self._of_unit_volume(axes, xp.maximum(logs, logs[:, -1:] + math.log(self._floor)))

    def _of_unit_volume(self, axes: Array, logs: Array) -> Shapes:
        return Shapes(axes, logs - self.xp.sum(logs, axis=1, keepdims=True) / self.rank)

    def round(self, k: int) -> Shapes:
        """Shapes that are round in the working space, as far as the bound allows."""
        xp = self.xp
        eye = xp.eye(self.rank, dtype=self._units.dtype, device=device(self._units))
        return self.from_logarithms(xp.stack([eye * -2 * xp.log(self._units)] * k))

    def factors(self, shapes: Shapes) -> Array:
        """The shapes as the passes take them, in the working space."""
        lower = self.xp.linalg.cholesky(shapes.apply(self.xp.exp(-shapes.logs)))
        return self._into @ lower @ self._select.T

    def roots(self, shapes: Shapes) -> Array:
        """Tables R of the working space, shape (k, d, d), for which each shape is ``R.T @ R``."""
        return self._select @ self.inverse_transform(shapes.apply(self.xp.exp(shapes.logs / 2)))
