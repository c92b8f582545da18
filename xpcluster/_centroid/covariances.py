"""The covariances of Gaussian clusters: their four types, the floor under them, and their factors.

Covariances have the shape (k, d, d), or (k, 1, d) if they are diagonal. So have their *roots*, the lower
triangular tables R for which a covariance is ``R.T @ R``.
"""

import math

import numpy as np
from array_api_compat import device

from .._kernels.space import Space
from .._rows.rows import Rows
from .._statistics.summaries import assign
from .._xp import Array, like, namespace, to_host, widen

TYPES = ("full", "tied", "diag", "spherical")
DIAGONAL_TYPES = ("diag", "spherical")

# The automatic floor is the lesser of these shares of a feature's variance: among all rows, which is the
# same for every start and every k; and within a typical cluster, so that distant groups are not blurred.
_FLOOR_OVERALL = 1e-8
_FLOOR_WITHIN = 1e-4


class Family:
    """The covariances that a fit may choose from."""

    def __init__(self, rows: Rows, centers: Array, covariance_type: str, floor: float | None) -> None:
        """`floor` is added to every variance. If it is None, it follows the spread about `centers`."""
        overall, within = _variances(rows, centers)
        floors = np.minimum(_FLOOR_OVERALL * overall, _FLOOR_WITHIN * within)
        if floor is not None:
            floors[:] = floor
        if covariance_type == "spherical":
            floors[:] = floors.mean()
        d, wide = rows.shape[1], widen(centers)
        self.xp = xp = rows.xp
        self.type = covariance_type
        self.units = like(np.sqrt(within), wide)  # each feature's deviation within a typical cluster
        self.identity = (
            xp.ones((1, d), dtype=wide.dtype, device=device(wide))
            if covariance_type in DIAGONAL_TYPES
            else xp.eye(d, dtype=wide.dtype, device=device(wide))
        )
        self.floor = self.identity * like(floors, wide)
        # A flat cluster's least variance is a difference of large sums, which rounding could make negative.
        rounding = 4 * float(np.finfo(rows.space.dtype).eps)
        self._rounding = self.identity * (rounding * math.sqrt(self.identity.shape[0]))

    def regularize(self, covariances: Array, about_centers: Array) -> Array:
        """Covariances that were found from the products `about_centers`, with the floor under them."""
        return covariances + self._rounding * about_centers + self.floor

    def roots(self, covariances: Array, weights: Array) -> Array:
        """The roots of the likeliest covariances of this type. `weights` has a row for each mixture."""
        xp = self.xp
        if covariances.shape[1] != self.identity.shape[0]:
            covariances = diagonals(covariances)[:, None, :] * self.identity
        if self.type == "spherical":
            covariances = xp.sum(covariances, axis=2, keepdims=True) * (self.identity / covariances.shape[2])
        elif self.type == "tied":
            each = xp.reshape(covariances, (*weights.shape, *covariances.shape[1:]))
            return _for_each(root(xp.sum(weights[:, :, None, None] * each, axis=1)), weights)
        return root(covariances)

    def factors(self, roots: Array, weights: Array) -> Array:
        """The inverses of such roots."""
        if self.type == "tied":
            return _for_each(invert(roots[:: weights.shape[1], ...]), weights)
        return invert(roots)

    def is_flat(self, roots: Array) -> Array:
        """Along which features, shape (k, d), a cluster has little more spread than the floor gives it."""
        variances = self.xp.sum(roots * roots, axis=1, keepdims=True)
        return diagonals(roots * roots < 16 * (self.floor + self._rounding * variances))

    def at_least(self, roots: Array, others: Array) -> Array:
        """`roots`, with no deviation below the floor, or far below those of `others`."""
        xp = self.xp
        least = xp.maximum(xp.sqrt(self.floor), others / 4)
        return xp.where((self.identity > 0) & (roots < least), least, roots)


def root(covariances: Array) -> Array:
    """The roots of covariances, or NaN if some are not positive definite."""
    xp = namespace(covariances)
    if covariances.shape[1] == 1:
        return xp.sqrt(covariances)
    try:  # Cholesky's R is upper triangular, so it runs from the last feature to the first
        return xp.flip(xp.linalg.cholesky(xp.flip(covariances, axis=(1, 2))), axis=(1, 2)).mT
    except np.linalg.LinAlgError:
        return covariances * math.nan


def square(roots: Array) -> Array:
    """The covariances that have these roots, which need not be triangular."""
    return roots * roots if roots.shape[1] == 1 else roots.mT @ roots


def multiply(tables: Array, other: Array) -> Array:
    """Each of k tables times one other. Either may be given as its diagonal."""
    if other.shape[0] == 1:
        return tables * other
    return tables.mT * other if tables.shape[1] == 1 else tables @ other


def color(deviates: Array, roots: Array) -> Array:
    """Vectors of unit covariance, shape (..., n, d), given the covariances that have these roots."""
    return deviates * roots if roots.shape[-2] == 1 else deviates @ roots


def invert(triangles: Array) -> Array:
    """The factors of `Norms` from roots, or the reverse."""
    if triangles.shape[1] == 1:
        return 1 / triangles
    return namespace(triangles).linalg.inv(triangles.mT).mT  # an upper triangle needs no pivots


def diagonals(tables: Array) -> Array:
    """The diagonals of covariances, roots or factors, shape (k, d)."""
    k, height, d = tables.shape
    return namespace(tables).reshape(tables, (k, -1))[:, :: 1 if height == 1 else d + 1]


def to_data_units(space: Space, n_features: int) -> np.ndarray:
    """What differences in the working space are multiplied by: a table (d, d), or its diagonal (1, d)."""
    axes = np.ones((1, n_features)) if space.whitening is None else np.eye(n_features)
    return space.for_differences().inverse_transform(axes)


def from_data_units(space: Space, n_features: int) -> np.ndarray:
    table = to_data_units(space, n_features)
    return 1 / table if table.shape[0] == 1 else np.linalg.inv(table)


def _for_each(shared: Array, weights: Array) -> Array:
    """Each mixture's table, for each of its components."""
    xp, table = namespace(shared), shared.shape[1:]
    return xp.reshape(xp.broadcast_to(shared[:, None, ...], (*weights.shape, *table)), (-1, *table))


def _variances(rows: Rows, centers: Array) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's variance among all rows, and within a typical cluster. Both are positive."""
    xp, clusters = rows.xp, assign(rows, centers, by_feature=True)
    means, each = widen(clusters.means), clusters.variances
    assert each is not None
    shares = like(clusters.mass / clusters.mass.sum(), means)[:, None]
    # Where rows have no spread, their variance is only the rounding of their mean.
    floats = xp.finfo(centers.dtype)
    eps, tiny = float(floats.eps), float(floats.smallest_normal) ** 0.9
    rounding = 64 * eps * (means - centers) ** 2 + (eps * means / 4) ** 2 + tiny
    spread = xp.where(each > rounding, shares, 0.0)
    logs = xp.log(xp.where(each > rounding, each, 1.0))
    apart = (means - xp.sum(shares * means, axis=0)) ** 2
    apart = xp.where(apart > (8 * eps * means) ** 2 + tiny, apart, 0.0)
    terms = xp.stack([spread * each + shares * apart, spread * logs, spread])
    overall, logs, spread = to_host(xp.sum(terms, axis=1)).astype(np.float64)
    # A geometric mean, because the clusters that hold a feature's long tail are not typical.
    within = np.where(spread > 0, np.exp(logs / np.where(spread > 0, spread, 1)), overall)
    varies = overall > 0
    usual = np.median(within[varies]) if varies.any() else 1.0
    return np.where(varies, overall, usual), np.where(varies, within, usual)
