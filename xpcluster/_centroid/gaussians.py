"""Gaussian mixtures, fitted by expectation-maximisation (Dempster, Laird and Rubin 1977)."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Self

import numpy as np

from .._kernels.contract import Mapper, Norms, Products
from .._kernels.space import Space
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._statistics.summaries import Clusters, largest_change
from .._xp import Array, namespace, to_host, widen
from .covariances import Family, diagonals, to_data_units
from .ellipsoids import Ellipsoids
from .model import Update
from .records import Solution, Stopping
from .soft_loop import iterate_soft

NARROW = 1e-3  # Gaussians of this share of their clusters' width give each row to the nearest alone
_CANCELLING = 6, 32  # the fewest and the most steps


class SingularCovariance(ValueError):
    def __str__(self) -> str:
        return (
            "A component's covariance is singular, because its rows are too few or lie in a flat subspace. "
            "Use reg_covar='auto' or a larger reg_covar, or ask for fewer components."
        )


@dataclass(frozen=True, eq=False)
class Gaussians(Ellipsoids):
    """Clusters with the densities ``p_j N(x; v_j, F_j)``.

    At m = 1 memberships are in proportion to those, and the objective is the mean negative log-likelihood.
    Above 1 they are in proportion to the densities to the power 1 / (m - 1), as Gath and Geva have it.
    """

    weights: Array  # the priors p_j in the widest float: (1, k), or a row for each of several rival mixtures

    @cached_property
    def norms(self) -> Norms:
        xp, d, dtype = namespace(self.centers), self.centers.shape[1], self.centers.dtype
        heights = xp.log(xp.reshape(self.weights, (-1,))) + xp.sum(xp.log(diagonals(self.factors)), axis=1)
        penalties = xp.astype(d / 2 * math.log(2 * math.pi) - heights, dtype, copy=False)
        factors = xp.astype(self.factors, dtype, copy=False)
        return Norms(self.centers, factors, self.m, penalties, self.m - 1 or 1.0, self.weights.shape[0])

    def log_densities(self, rows: Rows) -> Mapper:
        """The logarithm of the mixture's density at each row."""
        losses, log_volume = rows.engine.elliptic_losses(self.norms), _log_volume(rows)
        return Mapper(lambda x: (-log_volume - losses.run(x)[0],), losses.width)

    def objective(self, rows: Rows) -> float:
        return super().objective(rows) / rows.mass + _log_volume(rows)


@dataclass(frozen=True, eq=False)
class Mixture(Gaussians):
    """Gaussians that can step: each takes the share, mean and covariance of the rows, weighted by u^m."""

    family: Family
    roots: Array  # of the covariances; the inverses of the factors

    @classmethod
    def of(cls, centers: Array, m: float, weights: Array, family: Family, roots: Array) -> Self:
        return cls(centers, m, family.factors(roots, weights), weights, family, roots)

    @classmethod
    def about(cls, rows: Rows, centers: Array, family: Family) -> "Mixture":
        """The Gaussians of the rows nearest to each centre."""
        xp = rows.xp
        even = xp.ones_like(widen(centers[None, :, 0])) / centers.shape[0]
        narrow = xp.sqrt(xp.mean(family.units**2)) * NARROW
        return cls.of(centers, 1.0, even, family, xp.stack([family.identity * narrow] * even.shape[1])).refit(
            rows
        )[0]

    def refit(self, rows: Rows) -> tuple[Self, Products]:
        """The clusters that best fit the rows as these share them, and the sums of that pass."""
        xp, family = rows.xp, self.family
        sums, means, about_centers, covariances = self.moments(rows)
        # The loop moves an empty cluster onto a row, whose weight it then needs to compete.
        mass = xp.reshape(xp.where(sums.mass > 0, sums.mass, rows.mass / rows.n_present), self.weights.shape)
        weights = mass / xp.sum(mass, axis=1, keepdims=True)
        roots = family.roots(family.regularize(covariances, about_centers), weights)
        return self.of(means, self.m, weights, family, roots), sums

    def step(self, rows: Rows) -> Update:
        xp, k = rows.xp, self.centers.shape[0]
        following, sums = self.refit(rows)
        scatter = xp.sum(diagonals(sums.products), axis=1)
        shift = xp.sum((following._coordinates - self._coordinates) ** 2, axis=1)
        found = xp.concat([sums.mass, scatter, shift, widen(self.norms.penalties), sums.loss])
        found = to_host(found).astype(np.float64, copy=False)
        mass, scatter, shift, penalties = found[:-1].reshape(4, k)
        if not np.isfinite(penalties).all():
            raise SingularCovariance
        objective, nothing = float(found[-1]) / rows.mass + _log_volume(rows), np.empty(0)
        clusters = Clusters(
            self.centers, following.centers, mass, scatter, shift, 0.0, nothing, nothing, None, objective
        )
        return Update(self, clusters, following)

    def coordinates(self, radius: float) -> Array:
        return self._coordinates

    def at_coordinates(self, rows: Rows, coordinates: Array, radius: float) -> Self:
        xp, family, d = rows.xp, self.family, self.centers.shape[1]
        weights = xp.maximum(coordinates[None, :, 0] ** 2, self.weights / 16)
        lengths = xp.reshape(coordinates[:, 1:], (coordinates.shape[0], -1, d)) * family.units
        roots = family.at_least(lengths[:, 1:, :], self.roots)
        return self.of(rows.as_centers(lengths[:, 0, :]), self.m, weights / xp.sum(weights), family, roots)

    @cached_property
    def _coordinates(self) -> Array:
        """For each cluster the root of its weight; then its centre and root, in the family's units."""
        xp, k = self.family.xp, self.centers.shape[0]
        lengths = xp.concat([widen(self.centers)[:, None, :], self.roots], axis=1) / self.family.units
        return xp.concat([xp.sqrt(self.weights).T, xp.reshape(lengths, (k, -1))], axis=1)


class MixtureTest:
    """Two steps in a row are small by `stop_on`. Under "centers", weights and covariances count too.

    Rounding can jostle the likelihood of a flat cluster by more than `tol` for ever. So under "objective" it
    is also enough that several steps cancel.
    """

    collapsed = crowded = closing = False

    def __init__(self, rows: Rows, stopping: Stopping, start: Update, resumed: bool = False) -> None:
        self.rows, self.stopping = rows, stopping
        self.converged = self.finished = False
        self.may_extrapolate = bool(start.clusters.mass.all())
        self._was_small = resumed  # a run that goes on from another needs only one
        self._objectives: deque[float] = deque(maxlen=_CANCELLING[1])

    def observe(self, earlier: Update, later: Update) -> None:
        small = self._small(earlier, later)
        self.converged = self.finished = (small and self._was_small) or self._cancel(earlier, later)
        self.may_extrapolate = bool(later.clusters.mass.all())
        self._was_small = small

    def _cancel(self, earlier: Update, later: Update) -> bool:
        self._objectives.append(earlier.clusters.objective)
        nets = (abs(each - later.clusters.objective) for each in list(self._objectives)[: 1 - _CANCELLING[0]])
        return self.stopping.stop_on == "objective" and min(nets, default=math.inf) < self.stopping.tol

    def _small(self, earlier: Update, later: Update) -> bool:
        tol, stop_on = self.stopping.tol, self.stopping.stop_on
        if stop_on == "objective":
            return abs(earlier.clusters.objective - later.clusters.objective) < tol
        if stop_on == "membership":
            tables = (each.model.memberships(self.rows) for each in (earlier, later))
            return largest_change(self.rows, *tables) <= tol
        return bool(later.clusters.shift.sum() <= tol)


def expectation_maximization(
    rows: Rows, start: Mixture, stopping: Stopping, accelerate: bool, resumed: bool = False
) -> Solution:
    """The likeliest mixture that the steps reach from `start`."""
    solution = iterate_soft(rows, start, stopping, accelerate, partial(MixtureTest, resumed=resumed))
    return solution if stopping.max_iter else solution._replace(history=[])


@contextmanager
def fitting_gaussians() -> Iterator[None]:
    """Factors do not round by the thread count, and a singular one raises in place of a warning."""
    with serial_blas(), np.errstate(divide="ignore", invalid="ignore"):
        yield


def _log_volume(rows: Rows) -> float:
    return 0.0 if rows.space.plain else _log_determinant(rows.space, rows.shape[1])


@lru_cache(maxsize=1)
def _log_determinant(space: Space, n_features: int) -> float:
    """The logarithm of a working unit of volume, in the data's units."""
    table = to_data_units(space, n_features)
    return float(np.log(table).sum() if space.whitening is None else np.linalg.slogdet(table)[1])
