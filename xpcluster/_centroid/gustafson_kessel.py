"""Fuzzy clustering in which each cluster learns its own shape (Gustafson and Kessel 1979)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from array_api_compat import device

from .._rows.rows import Rows
from .._statistics.summaries import Clusters
from .._xp import Array, like, to_host
from .ellipsoids import Ellipsoids
from .model import Update
from .shapes import Frame, Shapes


@dataclass(frozen=True, eq=False)
class AdaptiveEllipsoids(Ellipsoids):
    """Fuzzy c-means with ``d_ij^2 = det(F_j)^(1/d) (x_i - v_j)' F_j^-1 (x_i - v_j)``.

    F_j is cluster j's covariance, weighted by u^m. Shapes are extrapolated by their matrix logarithms.
    """

    frame: Frame
    shapes: Shapes

    @classmethod
    def of(cls, centers: Array, m: float, frame: Frame, shapes: Shapes) -> Self:
        return cls(centers, m, frame.factors(shapes), frame, shapes)

    def step(self, rows: Rows) -> Update:
        """Clusters are measured in their own norms; shifts and spacings count differences of shape too."""
        xp, k = rows.xp, self.centers.shape[0]
        (mass, _, products, loss), means, _, covariances = self.moments(rows)
        shapes = self.frame.shapes(self.frame.transform_covariances(covariances))
        following = self.of(means, self.m, self.frame, shapes)
        scatter = xp.abs(xp.sum((products @ self.factors) * self.factors, axis=(1, 2)))

        # A change of shape moves a typical row as far, in the cluster's norm, as this much of its radius.
        radii = scatter / xp.where(mass > 0, mass, 1.0)
        before, after = self._logarithms, following._logarithms
        stride = ((means - self.centers)[:, None, :] @ self.factors)[:, 0, :]
        shift = xp.sum(stride * stride, axis=1) + radii * xp.sum((after - before) ** 2, axis=1)
        squares = rows.engine.elliptic_squares(self.norms._replace(centers=means))
        overlaps = after @ after.T
        sizes = xp.linalg.diagonal(overlaps)
        apart = squares.run(means)[0] + radii * xp.abs(sizes[:, None] + sizes - 2 * overlaps)
        spacing = xp.min(xp.where(xp.eye(k, dtype=xp.bool, device=device(means)), xp.inf, apart), axis=0)
        found = to_host(xp.concat([mass, scatter, shift, spacing, loss])).astype(np.float64)
        (mass, scatter, shift, spacing), objective = found[:-1].reshape(4, k), float(found[-1])
        clusters = Clusters(
            self.centers, means, mass, scatter, shift, 0.0, spacing, np.empty(0), None, objective
        )
        return Update(self, clusters, following)

    def coordinates(self, radius: float) -> Array:
        return self.frame.xp.concat([self.frame.transform(self.centers), radius * self._logarithms], axis=1)

    def at_coordinates(self, rows: Rows, coordinates: Array, radius: float) -> Self:
        frame, r = self.frame, self.frame.rank
        centers = self.centers + frame.inverse_transform(coordinates[:, :r] - frame.transform(self.centers))
        logarithms = rows.xp.reshape(coordinates[:, r:], (-1, r, r)) * (2 * r**0.5 / radius)
        return self.of(rows.as_centers(centers), self.m, frame, frame.from_logarithms(logarithms))

    def covariance_roots(self, clusters: Clusters) -> Array:
        """Tables R, shape (k, d, d), for which the covariance of each of these `clusters` is ``R.T @ R``."""
        roots = self.frame.roots(self.shapes)
        sizes = np.sqrt(clusters.scatter / np.where(clusters.mass > 0, clusters.mass, 1) / self.frame.rank)
        return roots * like(sizes, roots)[:, None, None]

    @cached_property
    def _logarithms(self) -> Array:
        """The shapes as points of a vector space, shape (k, r * r), scaled to compare with a radius of 1."""
        flat = self.frame.xp.reshape(self.shapes.apply(self.shapes.logs), (self.centers.shape[0], -1))
        return flat / (2 * self.frame.rank**0.5)
