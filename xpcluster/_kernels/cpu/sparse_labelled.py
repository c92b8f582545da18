"""The passes over sparse rows whose groups are given. `array_api.labelled` defines them."""

import numpy as np

from ..contract import Mapper, Tile
from ..csr import Csr
from .jit import frozen, inline, kernel, or_empty, strict_kernel

_DOUBT = 1e-5  # a difference of sums that is below this share of them has lost too many digits


def group_sums(tile: Tile, labels: np.ndarray, centers: np.ndarray) -> np.ndarray:
    k, d = centers.shape
    sums, stored = np.zeros((k, 2 + 2 * d)), np.zeros((k, d))
    centers = np.ascontiguousarray(centers)
    _group_sums(tile.x, or_empty(tile.weight), frozen(labels), centers, sums, stored)
    zeros = sums[:, :1] - stored  # the weight of each group's zeros in each feature
    sums[:, 2 : 2 + d] -= zeros * centers
    sums[:, 2 + d :] += zeros * centers * centers
    return sums


@strict_kernel
def add_exactly(high: float, low: float, term: float) -> tuple[float, float]:
    """Add to a sum that is kept as a float64 and what that lost to rounding (Knuth's two-sum)."""
    total = high + term
    taken = total - high
    return total, low + ((high - (total - taken)) + (term - taken))


@strict_kernel
def _group_sums(
    x: Csr, weight: np.ndarray, labels: np.ndarray, centers: np.ndarray, sums: np.ndarray, stored: np.ndarray
) -> None:
    """Sum over the stored values alone, and add to `stored` the weight of the rows that have each."""
    k, d = centers.shape
    norms = np.zeros((k, 2))
    for j in range(k):
        for f in range(d):
            norms[j, 0], norms[j, 1] = add_exactly(norms[j, 0], norms[j, 1], centers[j, f] ** 2)
    for i in range(len(labels)):
        amount = weight[i] if len(weight) else 1.0
        if amount > 0:
            j, squared = labels[i], 0.0
            high, low = norms[j, 0], norms[j, 1]  # these end as the centre's squares where the row is zero
            for at in range(x.indptr[i], x.indptr[i + 1]):
                f = x.indices[at]
                difference = np.float64(x.data[at]) - centers[j, f]
                sums[j, 2 + f] += amount * difference
                sums[j, 2 + d + f] += amount * difference * difference
                stored[j, f] += amount
                squared += difference * difference
                high, low = add_exactly(high, low, -(centers[j, f] ** 2))
            sums[j, 0] += amount
            sums[j, 1] += amount * np.sqrt(squared + max(high + low, 0.0))


def group_distances(points: Csr, weight: np.ndarray, bounds: np.ndarray, cityblock: bool) -> Mapper:
    k, by_feature = len(bounds) - 1, points.array.tocsc()
    columns = Csr(
        by_feature.data,
        by_feature.indices.astype(np.uint32),
        by_feature.indptr.astype(np.int64),
        points.shape[0],
    )
    norms = np.bincount(points.owners(), np.abs(points.data) if cityblock else points.data**2, len(weight))

    def run(x: Csr) -> tuple[np.ndarray, ...]:
        sums = np.zeros((k, x.shape[0]))
        _group_distances(x, points, columns, norms.astype(float), weight, bounds, cityblock, sums)
        return (sums,)

    return Mapper(run, k)


@inline
def _size(value: float, cityblock: bool) -> float:
    return abs(value) if cityblock else value * value


@inline
def _by_differences(x: Csr, i: int, row: np.ndarray, points: Csr, j: int, cityblock: bool) -> float:
    """The raw distance from row i, which `row` holds densely, to point j."""
    for at in range(points.indptr[j], points.indptr[j + 1]):
        row[points.indices[at]] -= points.data[at]
    distance = 0.0
    for at in range(points.indptr[j], points.indptr[j + 1]):
        distance += _size(row[points.indices[at]], cityblock)
        row[points.indices[at]] = 0.0
    for at in range(x.indptr[i], x.indptr[i + 1]):
        distance += _size(row[x.indices[at]], cityblock)
        row[x.indices[at]] = x.data[at]
    return distance


@kernel
def _group_distances(
    x: Csr,
    points: Csr,
    columns: Csr,
    norms: np.ndarray,
    weight: np.ndarray,
    bounds: np.ndarray,
    cityblock: bool,
    sums: np.ndarray,
) -> None:
    """A raw distance is the sum of the two rows' norms, less what the features that both have take off."""
    raw, row = np.empty(len(norms)), np.zeros(x.width)
    for i in range(len(x.indptr) - 1):
        own = 0.0
        for at in range(x.indptr[i], x.indptr[i + 1]):
            row[x.indices[at]] = x.data[at]
            own += _size(x.data[at], cityblock)
        for j in range(len(raw)):
            raw[j] = own + norms[j]
        for at in range(x.indptr[i], x.indptr[i + 1]):
            value, f = x.data[at], x.indices[at]
            for entry in range(np.uint64(columns.indptr[f]), np.uint64(columns.indptr[f + 1])):
                other = columns.data[entry]
                shared = abs(value) + abs(other) - abs(value - other) if cityblock else 2 * value * other
                raw[columns.indices[entry]] -= shared
        for j in range(len(raw)):
            if raw[j] < _DOUBT * (own + norms[j]):
                raw[j] = _by_differences(x, i, row, points, j, cityblock)
        for group in range(len(sums)):
            summed = 0.0
            for j in range(np.uint64(bounds[group]), np.uint64(bounds[group + 1])):
                summed += weight[j] * (raw[j] if cityblock else np.sqrt(raw[j]))
            sums[group, i] = summed
        for at in range(x.indptr[i], x.indptr[i + 1]):
            row[x.indices[at]] = 0.0
