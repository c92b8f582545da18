"""Squared distances on any backend: a matrix product where that is provably right, else differences."""

import math
from collections.abc import Callable

from array_api_compat import device

from ..._xp import Array, has_float64, namespace, row_sums, to_host, true_first, widen

# Up to this many features, differences cost less than a product and its error bound.
_FEW_FEATURES = 4
TEMPORARIES = 8  # about four float64 tables and four copies of the tile are alive at once


def differences(x: Array, centers: Array, term: Callable[[Array], Array] = lambda gap: gap * gap) -> Array:
    """Squared distances by direct differences, shape (k, rows): the definition. Or sums of another term."""
    xp = namespace(x)
    k, d = centers.shape
    if d > 16:
        # Groups of centres, sized so that the temporary stays near the size of a tile.
        step = max(1, 2**18 // (x.shape[0] * d))
        gaps = (x - centers[j : min(k, j + step), None, :] for j in range(0, k, step))
        return xp.concat([xp.sum(term(gap), axis=2) for gap in gaps])
    table = 0.0
    for feature in range(d):
        table = table + term(x[:, feature] - centers[:, feature, None])
    return table


class Distances:
    """Measures tiles of rows against fixed centres.

    ``|x|^2 + |c|^2 - 2 x.c`` is evaluated in float64 about the mean centre, which also keeps it clear of
    TF32. A row is *doubtful* when the rounding bound of that formula could change its result. If
    `careful`, such rows are measured again by differences, which costs a wait for the device a tile.
    Either way they are counted in `doubts`.
    """

    def __init__(self, centers: Array, careful: bool = True) -> None:
        self.xp = xp = namespace(centers)
        self.centers = centers
        self.careful = careful
        self.width = TEMPORARIES * int(centers.shape[0] + centers.shape[1])  # temporary values a row
        self.direct = centers.shape[1] <= _FEW_FEATURES or not has_float64(centers)
        self.wide = widen(centers)
        self.origin = xp.mean(self.wide, axis=0)
        self.centered = self.wide - self.origin
        self.norms = row_sums(self.centered * self.centered)[:, None]
        self.rounding = (centers.shape[1] + 8) * 2.0**-52
        self.eps = float(xp.finfo(centers.dtype).eps)

    def nearest(self, x: Array) -> tuple[Array, Array]:
        """Each row's nearest centre, the lowest on a tie, and the count of doubtful rows."""
        xp = self.xp
        if self.direct:
            return xp.argmin(differences(x, self.centers), axis=0), self._none()
        floor = self._expand(x, 1 - self.rounding)[0]
        labels = xp.argmin(floor, axis=0)
        gap = widen(x) - xp.take(self.wide, labels, axis=0)
        reach = row_sums(gap * gap) * (1 + self.eps * math.sqrt(x.shape[1]) * 8)
        doubtful = xp.count_nonzero(floor <= reach, axis=0) > 1
        return self._settle(labels, doubtful, x, lambda table: xp.argmin(table, axis=0))

    def closest(self, x: Array) -> tuple[Array, Array]:
        """Each row's nearest centre, and the squared distance to it."""
        labels = self.nearest(x)[0]
        gap = widen(x - self.xp.take(self.centers, labels, axis=0))
        return labels, self.xp.astype(row_sums(gap * gap), x.dtype)

    def root(self, table: Array) -> Array:
        """Distances, from what `table` gives."""
        return self.xp.sqrt(table)

    def table(self, x: Array) -> tuple[Array, Array]:
        """Squared distances, shape (k, rows), each with a small relative error; and the doubt count."""
        xp = self.xp
        if self.direct:
            return differences(x, self.centers), self._none()
        table, norms = self._expand(x, 1.0)
        accuracy = max(8 * self.eps, 1e-10)
        doubtful = xp.any(table <= norms * (self.rounding / accuracy), axis=0)
        return self._settle(xp.astype(table, x.dtype, copy=False), doubtful, x, lambda table: table)

    def _expand(self, x: Array, shrink: float) -> tuple[Array, Array]:
        centered = widen(x) - self.origin
        norms = (self.norms + row_sums(centered * centered)) * shrink
        return norms - (2 * self.centered) @ centered.T, norms

    def _settle(
        self, result: Array, doubtful: Array, x: Array, ending: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        """Replace the doubtful rows' results, which lie along the last axis, with exact ones."""
        xp = self.xp
        doubts = xp.sum(widen(doubtful))
        if self.careful and (count := int(to_host(doubts))):
            exact = ending(differences(xp.take(x, true_first(doubtful, count), axis=0), self.centers))
            rank = xp.where(doubtful, xp.cumulative_sum(xp.astype(doubtful, xp.int32)) - 1, 0)
            result = xp.where(doubtful, xp.take(exact, rank, axis=-1), result)
        return result, doubts

    def _none(self) -> Array:
        return self.xp.zeros((), dtype=self.wide.dtype, device=device(self.wide))
