"""Fuzzy clustering in which each cluster learns its own shape (Gustafson and Kessel 1979)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from array_api_compat import device

from .._kernels.array_api.distances import differences
from .._kernels.contract import Mapper, Products, Sums
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._statistics.summaries import Clusters
from .._xp import Array, like, to_host
from .model import SoftModel, Update
from .shapes import Frame, Shapes


@dataclass(frozen=True, eq=False)
class Ellipsoids(SoftModel):
    """Fuzzy clusters that each have their own norm: all that is needed to measure rows, but not to step."""

    norms: Array  # (k, d, d), as `array_api.elliptic` defines them

    def distances(self, rows: Rows) -> Mapper:
        xp, squares = rows.xp, rows.engine.elliptic_squares(self.centers, self.norms)
        return Mapper(lambda x: (xp.sqrt(squares.run(x)[0]),), squares.width)

    def memberships(self, rows: Rows) -> Mapper:
        return rows.engine.elliptic_memberships(self.centers, self.norms, self.m)

    def labels(self, rows: Rows) -> Array:
        xp, squares = rows.xp, rows.engine.elliptic_squares(self.centers, self.norms)
        nearest = Mapper(lambda x: (xp.argmin(squares.run(x)[0], axis=1),), squares.width)
        with serial_blas():
            return rows.mark_omitted(rows.map(nearest, rows.empty("int32"))[0], -1)

    def objective(self, rows: Rows) -> float:
        return float(to_host(rows.xp.sum(_share(rows, self.centers, self.norms, self.m).scatter)))

    def tabulate(self, rows: Rows, table: Mapper, dtype: str) -> Array:
        with serial_blas():
            return super().tabulate(rows, table, dtype)


@dataclass(frozen=True, eq=False)
class AdaptiveEllipsoids(Ellipsoids):
    """Fuzzy c-means with ``d_ij^2 = det(F_j)^(1/d) (x_i - v_j)' F_j^-1 (x_i - v_j)``.

    F_j is cluster j's covariance, weighted by u^m. Shapes are extrapolated by their matrix logarithms.
    """

    frame: Frame
    shapes: Shapes

    @classmethod
    def of(cls, centers: Array, m: float, frame: Frame, shapes: Shapes) -> Self:
        return cls(centers, m, frame.norms(shapes), frame, shapes)

    def step(self, rows: Rows) -> Update:
        """Clusters are measured in their own norms; shifts and spacings count differences of shape too."""
        xp, k = rows.xp, self.centers.shape[0]
        mass, means, covariances, scatter = weigh(rows, self.frame, self.centers, self.norms, self.m)
        following = self.of(means, self.m, self.frame, self.frame.shapes(covariances))

        # A change of shape moves a typical row as far, in the cluster's norm, as this much of its radius.
        radii = scatter / xp.where(mass > 0, mass, 1.0)
        before, after = self._logarithms, following._logarithms
        stride = ((means - self.centers)[:, None, :] @ self.norms)[:, 0, :]
        shift = xp.sum(stride * stride, axis=1) + radii * xp.sum((after - before) ** 2, axis=1)
        apart = rows.engine.elliptic_squares(means, self.norms).run(means)[0] + radii * differences(
            after, after
        )
        spacing = xp.min(xp.where(xp.eye(k, dtype=xp.bool, device=device(means)), xp.inf, apart), axis=0)
        mass, scatter, shift, spacing = to_host(xp.stack([mass, scatter, shift, spacing])).astype(np.float64)
        objective = float(scatter.sum())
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


def weigh(
    rows: Rows, frame: Frame, centers: Array, norms: Array, m: float
) -> tuple[Array, Array, Array, Array]:
    """Each cluster's mass, mean, covariance about that mean in the frame, and part of the objective."""
    xp, (mass, offsets, products, scatter) = rows.xp, _share(rows, centers, norms, m)
    sums = Sums(mass + 0.0, offsets + 0.0, scatter[:, None], xp.concat([mass[:1]] * 2))
    means = rows.engine.summarize(centers, sums, rows.space.spherical)[0]
    divisor = xp.where(mass > 0, mass, 1.0)[:, None]
    offsets = offsets / divisor
    aside = means - centers - offsets  # not zero on the sphere
    covariances = products / divisor[:, :, None] - _outer(offsets) + _outer(aside)
    return mass, means, frame.transform_covariances(covariances), scatter


def _outer(vectors: Array) -> Array:
    return vectors[:, :, None] * vectors[:, None, :]


def _share(rows: Rows, centers: Array, norms: Array, m: float) -> Products:
    with serial_blas():
        return rows.reduce(rows.engine.elliptic_step(centers, norms, m), Products.plus)
