"""Passes over rows whose groups are given, in Array API code. `cpu.labelled` fuses them."""

from collections.abc import Callable

import numpy as np
from array_api_compat import device

from ..._xp import Array, like, namespace, put_rows, row_sums, segment_sums, widen
from ..contract import Mapper, Tile
from .distances import Distances

TEMPORARIES = 8
_PANEL = 1024  # points that are measured at a time


def group_sums(tile: Tile, labels: Array, centers: Array) -> Array:
    """Weighted sums by label of 1, ``|x - c|``, ``x - c`` and ``(x - c)^2``, shape (k, 2 + 2 d).

    `centers` are in the widest float. A row labelled -1 must have weight zero.
    """
    xp = namespace(centers)
    labels = xp.where(labels < 0, 0, labels)
    difference = widen(tile.x) - xp.take(centers, labels, axis=0)
    squares = difference * difference
    terms = xp.concat(
        [xp.ones_like(difference[:, :1]), xp.sqrt(row_sums(squares))[:, None], difference, squares], axis=1
    )
    if tile.weight is not None:
        terms = terms * tile.weight[:, None]
    return segment_sums(terms, labels, centers.shape[0])


def group_products(differences: Array, weight: Array | None, labels: Array, k: int) -> Array:
    """Weighted sums by label of each row of `differences` times its transpose, shape (k, r, r)."""
    xp, (n, r) = namespace(differences), differences.shape
    weighted = differences if weight is None else differences * weight[:, None]
    products = xp.reshape(weighted[:, :, None] * differences[:, None, :], (n, r * r))
    return xp.reshape(segment_sums(products, labels, k), (k, r, r))


def group_distances(points: Array, weight: Array, bounds: np.ndarray, cityblock: bool) -> Mapper:
    """Each row's weighted sum of distances to each group of `points`, shape (k, rows), in the widest float.

    Group j is ``points[bounds[j] : bounds[j + 1]]``, and none is empty.
    """
    xp = namespace(points)

    def measure(x: Array, panel: Array) -> Array:
        if cityblock:
            return sum(widen(xp.abs(x[:, f] - panel[:, f, None])) for f in range(x.shape[1]))
        return widen(xp.sqrt(Distances(panel).table(x)[0]))

    return sums_by_group(measure, points, weight, bounds)


def sums_by_group(
    measure: Callable[[Array, Array], Array], points: Array, weight: Array, bounds: np.ndarray
) -> Mapper:
    """`group_distances`, where ``measure(x, panel)`` gives the distances, shape (len(panel), len(x))."""
    xp, n, k = namespace(points), points.shape[0], len(bounds) - 1
    groups = like(np.arange(k), points)
    owners = xp.searchsorted(like(bounds[1:], points), like(np.arange(n), points), side="right")

    def run(x: Array) -> tuple[Array, ...]:
        sums = xp.zeros((k, x.shape[0]), dtype=weight.dtype, device=device(x))
        for start in range(0, n, _PANEL):
            span = slice(start, min(start + _PANEL, n))
            first, last = np.searchsorted(bounds, [span.start, span.stop - 1], side="right").tolist()
            held = slice(first - 1, last)
            shares = xp.where(groups[held, None] == owners[span], weight[span], 0.0)
            sums = put_rows(sums, held, sums[held, :] + shares @ measure(x, points[span, :]))
        return (sums,)

    return Mapper(run, k + 2 * min(n, _PANEL))
