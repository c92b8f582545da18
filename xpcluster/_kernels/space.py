"""The working space: the coordinates in which every distance is plain Euclidean."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._xp import Array, like, namespace, row_sums, widen


@dataclass(frozen=True, eq=False)
class Space:
    """The map from the data's units to the working space.

    A row becomes ``((x * unit - shift) * factor) @ whitening``, with `symlog` of x in place of x if there
    is a `log_threshold`. Then it is centred under ``correlation`` and `standard_rows`, scaled to the length
    `row_norm` under those and ``cosine``, and rounded once to `dtype`.
    The tables are NumPy arrays, so a fitted space serves any backend.
    """

    dtype: str
    unit: float = 1.0  # a power of two that keeps squares from overflow and underflow
    shift: np.ndarray | None = None
    factor: np.ndarray | None = None
    whitening: np.ndarray | None = None  # (d, d), symmetric
    metric: str = "euclidean"
    log_threshold: np.ndarray | None = None  # (d,), positive
    standard_rows: bool = False  # whether each row gets mean 0 and standard deviation 1; centres do not

    @cached_property
    def spherical(self) -> bool:
        """Whether rows and centres lie on the unit sphere."""
        return self.metric in ("cosine", "correlation")

    @cached_property
    def normalizes(self) -> bool:
        """Whether all rows get one length, so that only their directions count."""
        return self.spherical or self.standard_rows

    @property
    def centers_rows(self) -> bool:
        """Whether each row's own mean is taken off."""
        return self.metric == "correlation" or self.standard_rows

    @cached_property
    def plain(self) -> bool:
        """Whether the map is no more than a cast."""
        return self.unit == 1 and self.shift is None and self.log_threshold is None and not self.normalizes

    @property
    def length(self) -> float:
        """One working unit of distance, as it is reported."""
        return 1 / self.unit if self.shift is None and not self.normalizes else 1.0

    @property
    def resolution(self) -> float:
        """The squared distance below which two points differ only by the rounding of the map."""
        return float(8 * np.finfo(self.dtype).eps) ** 2 if self.spherical else 0.0

    def within(self) -> "Space":
        """The map for points that are in the working space already, but may have left the sphere."""
        return Space(self.dtype, metric="cosine") if self.spherical else PLAIN[self.dtype]

    def for_centers(self) -> "Space":
        """The map for centres as they are reported, which undoes `inverse_transform`."""
        if self.normalizes and self.shift is None:  # a direction has no units to be reported in
            return Space(self.dtype, metric=self.metric)
        return self

    def for_differences(self) -> "Space":
        """The linear part of the map, for differences between points, or between their logarithms."""
        return self if self.shift is None else replace(self, shift=0 * self.shift, log_threshold=None)

    def row_norm(self, n_features: int) -> float:
        """The length that rows get, if the space `normalizes` them."""
        return math.sqrt(n_features - 1) if self.standard_rows else 1.0

    def transform(self, x: Array) -> Array:
        """Rows in the data's units, mapped to the working space."""
        xp = namespace(x)
        if not self.plain:
            x = widen(x) * self.unit
        if self.log_threshold is not None:
            x = symlog(x, like(self.log_threshold, x))
        if self.shift is not None:
            x = (x - like(self.shift, x)) * like(self.factor, x)
        if self.whitening is not None:
            x = x @ like(self.whitening, x)
        if self.centers_rows:
            x = x - x[:, :1]  # makes a constant row exactly zero
            x = x - row_sums(x)[:, None] / x.shape[1]
        if self.normalizes:
            x = _divide(x, xp.max(xp.abs(x), axis=1))  # so that no row is too large or small to square
            x = _divide(x, xp.sqrt(row_sums(x * x))) * self.row_norm(x.shape[1])
        return xp.astype(x, getattr(xp, self.dtype), copy=False)

    def inverse_transform(self, centers: Array) -> Array:
        """Centres of the working space, in the data's units and the widest float."""
        centers = widen(centers)
        if self.whitening is not None:
            centers = centers @ like(np.linalg.inv(self.whitening), centers)
        if self.shift is None:
            return centers * self.length
        centers = centers / like(self.factor, centers) + like(self.shift, centers)
        if self.log_threshold is not None:
            centers = _inverse_symlog(centers, like(self.log_threshold, centers))
        return centers / self.unit


PLAIN = {dtype: Space(dtype) for dtype in ("float32", "float64")}


def symlog(x: Array, threshold: Array) -> Array:
    """``1 + log(x / threshold)`` from the threshold up, the tangent below it, and odd about zero."""
    xp = namespace(x)
    size = xp.abs(x)
    logarithm = xp.log(xp.maximum(size, threshold)) - xp.log(threshold)
    return xp.sign(x) * (xp.minimum(size, threshold) / threshold + logarithm)


def _inverse_symlog(y: Array, threshold: Array) -> Array:
    xp = namespace(y)
    size = xp.abs(y)
    return xp.where(size > 1, xp.sign(y) * xp.exp(size - 1 + xp.log(threshold)), y * threshold)


def _divide(x: Array, sizes: Array) -> Array:
    """Each row over its size, unless that is zero."""
    return x / namespace(x).where(sizes > 0, sizes, 1.0)[:, None]
