"""The working space: the coordinates in which every distance is plain Euclidean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._xp import Array, like, namespace, row_sums, widen


@dataclass(frozen=True, eq=False)
class Space:
    """The map from the data's units to the working space.

    A row becomes ``((x * unit - shift) * factor) @ whitening``; then it is centred under
    ``correlation``, scaled to length one under that and ``cosine``, and rounded once to `dtype`.
    The tables are NumPy arrays, so a fitted space serves any backend.
    """

    dtype: str
    unit: float = 1.0  # a power of two that keeps squares from overflow and underflow
    shift: np.ndarray | None = None
    factor: np.ndarray | None = None
    whitening: np.ndarray | None = None  # (d, d), symmetric
    metric: str = "euclidean"

    @cached_property
    def spherical(self) -> bool:
        """Whether rows and centres lie on the unit sphere."""
        return self.metric in ("cosine", "correlation")

    @cached_property
    def plain(self) -> bool:
        """Whether the map is no more than a cast."""
        return self.unit == 1 and self.shift is None and not self.spherical

    @property
    def length(self) -> float:
        """One working unit of distance, as it is reported."""
        return 1 / self.unit if self.shift is None and not self.spherical else 1.0

    @property
    def resolution(self) -> float:
        """The squared distance below which two points differ only by the rounding of the map."""
        return float(8 * np.finfo(self.dtype).eps) ** 2 if self.spherical else 0.0

    def within(self) -> "Space":
        """The map for points that are in the working space already, but may have left the sphere."""
        return Space(self.dtype, metric="cosine") if self.spherical else PLAIN[self.dtype]

    def transform(self, x: Array) -> Array:
        """Rows in the data's units, mapped to the working space."""
        xp = namespace(x)
        if not self.plain:
            x = widen(x) * self.unit
        if self.shift is not None:
            x = (x - like(self.shift, x)) * like(self.factor, x)
        if self.whitening is not None:
            x = x @ like(self.whitening, x)
        if self.metric == "correlation":
            x = x - x[:, :1]  # makes a constant row exactly zero
            x = x - row_sums(x)[:, None] / x.shape[1]
        if self.spherical:
            norms = xp.sqrt(row_sums(x * x))[:, None]
            x = x / xp.where(norms > 0, norms, 1.0)
        return xp.astype(x, getattr(xp, self.dtype), copy=False)

    def inverse_transform(self, centers: Array) -> Array:
        """Centres of the working space, in the data's units and the widest float."""
        centers = widen(centers)
        if self.whitening is not None:
            centers = centers @ like(np.linalg.inv(self.whitening), centers)
        if self.shift is not None:
            return (centers / like(self.factor, centers) + like(self.shift, centers)) / self.unit
        return centers * self.length


PLAIN = {dtype: Space(dtype) for dtype in ("float32", "float64")}
