"""Soft clusters that each have their own norm: what Gustafson-Kessel, mixtures and Gath-Geva share."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .._kernels.contract import Mapper, Norms, Products, Sums
from .._rows.rows import Rows
from .._xp import Array, namespace, to_host
from .model import SoftModel

_LARGE_SUMS = 2**15  # values in the products of all clusters


class Moments(NamedTuple):
    """What one pass learns of each cluster. All but the means are in the widest float."""

    sums: Products
    means: Array  # (k, d); an empty cluster's centre stays
    about_centers: Array  # the mean products of differences, in the shape of the factors
    covariances: Array  # the same about the means


@dataclass(frozen=True, eq=False)
class Ellipsoids(SoftModel):
    """All that is needed to measure and share rows, but not to step."""

    factors: Array  # as in `Norms`, but in the widest float

    @cached_property
    def norms(self) -> Norms:
        xp = namespace(self.centers)
        return Norms(self.centers, xp.astype(self.factors, self.centers.dtype, copy=False), self.m)

    def distances(self, rows: Rows) -> Mapper:
        xp, squares = rows.xp, rows.engine.elliptic_squares(self.norms)
        return Mapper(lambda x: (xp.sqrt(squares.run(x)[0]),), squares.width)

    def memberships(self, rows: Rows) -> Mapper:
        return rows.engine.elliptic_memberships(self.norms)

    def labels(self, rows: Rows) -> Array:
        return rows.mark_omitted(
            rows.map(rows.engine.elliptic_labels(self.norms), rows.empty("int32"))[0], -1
        )

    def objective(self, rows: Rows) -> float:
        return float(to_host(self._sums(rows).loss)[0])

    def moments(self, rows: Rows) -> Moments:
        """Share the rows among the clusters, and weigh them by their memberships to the power m."""
        xp, sums = rows.xp, self._sums(rows)
        mass = sums.mass + 0.0  # in one piece. It also stands in for the sums on which no mean depends
        first = Sums(mass, sums.offsets + 0.0, mass[:, None], xp.concat([mass[:1]] * 2))
        means = rows.engine.summarize(self.centers, first, rows.space.spherical)[0]
        divisor = xp.where(sums.mass > 0, sums.mass, 1.0)[:, None, None]
        offsets = sums.offsets[:, None, :] / divisor
        aside = (means - self.centers)[:, None, :] - offsets  # by rounding, and on the sphere
        about_centers = sums.products / divisor
        if self.factors.shape[1] == 1:
            return Moments(sums, means, about_centers, about_centers - offsets * offsets + aside * aside)
        change = xp.concat([aside, -offsets], axis=1).mT @ xp.concat([aside, offsets], axis=1)
        return Moments(sums, means, about_centers, about_centers + change)

    def _sums(self, rows: Rows) -> Products:
        k, height, d = self.factors.shape
        if height > 1 and k * height * d > _LARGE_SUMS:  # each block has its own, so they must be fewer
            rows = rows.but(n_clusters=k * height)
        return rows.reduce(rows.engine.elliptic_step(self.norms), Products.plus)
