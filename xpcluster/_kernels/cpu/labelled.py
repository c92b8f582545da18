"""The fused passes over rows whose groups are given. `array_api.labelled` defines them."""

import numpy as np

from ..contract import Mapper, Tile
from .jit import frozen, inline, kernel, or_empty
from .lanes import Vector, fill, load, maximum, multiply_add, peek, sqrt, store, width
from .tile import measure, transpose_from

TEMPORARIES = 0
# Points that stay in cache while every lane tile meets them, and whose sum keeps its digits in float32.
_RUN = 128


def group_sums(tile: Tile, labels: np.ndarray, centers: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(centers), 2 + 2 * centers.shape[1]))
    _group_sums(frozen(tile.x), or_empty(tile.weight), frozen(labels), np.ascontiguousarray(centers), sums)
    return sums


@kernel
def _group_sums(
    x: np.ndarray, weight: np.ndarray, labels: np.ndarray, centers: np.ndarray, sums: np.ndarray
) -> None:
    d = x.shape[1]
    for i in range(len(x)):
        amount = weight[i] if len(weight) else 1.0
        if amount > 0:
            j, squared = np.uint32(labels[i]), 0.0
            for f in range(d):
                difference = np.float64(x[i, f]) - centers[j, f]
                sums[j, np.uint32(2 + f)] += amount * difference
                sums[j, np.uint32(2 + d + f)] += amount * difference * difference
                squared += difference * difference
            sums[j, 0] += amount
            sums[j, 1] += amount * np.sqrt(squared)


def group_products(
    differences: np.ndarray, weight: np.ndarray | None, labels: np.ndarray, k: int
) -> np.ndarray:
    sums = np.zeros((k, differences.shape[1], differences.shape[1]))
    _group_products(np.ascontiguousarray(differences), or_empty(weight), frozen(labels), sums)
    return sums


@kernel
def _group_products(
    differences: np.ndarray, weight: np.ndarray, labels: np.ndarray, sums: np.ndarray
) -> None:
    n, r = differences.shape
    for i in range(n):
        j, amount = np.uint32(labels[i]), weight[i] if len(weight) else 1.0
        for f in range(r):
            factor = amount * differences[i, f]
            for g in range(r):
                sums[j, f, g] += factor * differences[i, g]


def group_distances(points: np.ndarray, weight: np.ndarray, bounds: np.ndarray, cityblock: bool) -> Mapper:
    k = len(bounds) - 1
    points = np.concatenate([points, points[[0, 0, 0]]])  # the tile reads four points at a time
    weight = weight.astype(points.dtype)

    def run(x: np.ndarray) -> tuple[np.ndarray, ...]:
        sums = np.zeros((k, len(x) + -len(x) % 32))
        _group_distances(frozen(x), points, weight, bounds, cityblock, sums)
        return (sums[:, : len(x)],)

    return Mapper(run, k + points.shape[1] // 8)


@inline
def _blocks(tiles: np.ndarray, offset: int, points: np.ndarray, j: int) -> Vector:
    """City-block distances from a lane tile to point j."""
    d = points.shape[1]
    summed = fill(tiles, 0.0)
    for f in range(d):
        x, point = load(tiles, offset + f * width(tiles)), peek(points, j * d + f)
        summed = summed + maximum(x - point, point - x)
    return summed


@inline
def _run_sum(
    tiles: np.ndarray, at: int, points: np.ndarray, weight: np.ndarray, start: int, stop: int, cityblock: bool
) -> Vector:
    """The weighted sum of the distances from a lane tile to ``points[start:stop]``."""
    summed = fill(tiles, 0.0)
    if cityblock:
        for j in range(start, stop):
            summed = multiply_add(_blocks(tiles, at, points, j), peek(weight, j), summed)
        return summed
    for j in range(start, stop, 4):
        first, second, third, fourth = measure(tiles, at, points, j)
        part = sqrt(first) * peek(weight, j)
        if j + 1 < stop:
            part = multiply_add(sqrt(second), peek(weight, j + 1), part)
        if j + 2 < stop:
            part = multiply_add(sqrt(third), peek(weight, j + 2), part)
        if j + 3 < stop:
            part = multiply_add(sqrt(fourth), peek(weight, j + 3), part)
        summed = summed + part
    return summed


@kernel
def _group_distances(
    x: np.ndarray,
    points: np.ndarray,
    weight: np.ndarray,
    bounds: np.ndarray,
    cityblock: bool,
    sums: np.ndarray,
) -> None:
    (n, d), w = x.shape, width(x)
    n_tiles = (n + w - 1) // w
    rows, tiles, lanes = np.empty(w, np.int32), np.empty(n_tiles * d * w, x.dtype), np.empty(w, x.dtype)
    for t in range(n_tiles):
        transpose_from(x, t * w, rows, tiles, t * d * w)
    for group in range(len(bounds) - 1):
        for start in range(bounds[group], bounds[group + 1], _RUN):
            stop = min(start + _RUN, bounds[group + 1])
            for t in range(n_tiles):
                store(lanes, 0, _run_sum(tiles, t * d * w, points, weight, start, stop, cityblock))
                row = sums[group, t * w :]
                for lane in range(w):
                    row[lane] += lanes[lane]
