"""Endings of the distance tile that keep every distance, and the draws that seeding makes from them."""

import numpy as np

from ..contract import Mapper, Tile
from .jit import frozen, inline, kernel, or_empty
from .lanes import (
    DOUBLES,
    fill,
    load,
    load_doubles,
    load_first,
    minimum,
    multiply_add,
    sqrt,
    store,
    total,
    width,
)
from .partial_distances import measure_partial
from .tile import measure_all, padded, transpose_from, write_rows


def distances(centers: np.ndarray) -> Mapper:
    k, centers = len(centers), padded(centers)

    def run(x: np.ndarray) -> tuple[np.ndarray, ...]:
        out = np.empty((len(x), k), x.dtype)
        _distances(frozen(x), centers, out)
        return (out,)

    return Mapper(run, width=k)


@kernel
def _distances(x: np.ndarray, centers: np.ndarray, out: np.ndarray) -> None:
    w = width(x)
    rows, tile, table = (
        np.empty(w, np.int32),
        np.empty(x.shape[1] * w, x.dtype),
        np.empty(len(centers) * w, x.dtype),
    )
    for start in range(0, len(x), w):
        transpose_from(x, start, rows, tile, 0)
        measure_all(tile, 0, centers, table, 0)
        for j in range(out.shape[1]):
            store(table, j * w, sqrt(load(table, j * w)))
        write_rows(table, out, start)


def trial(
    tile: Tile, candidates: np.ndarray, gaps: np.ndarray, incomplete: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    n = len(gaps)
    table, sums = np.empty((len(candidates), n + -n % 32), gaps.dtype), np.zeros(len(candidates))
    _trial(frozen(tile.x), or_empty(tile.weight), padded(candidates), gaps, table, sums, incomplete or None)
    return table[:, :n], sums


@kernel
def _trial(
    x: np.ndarray,
    weight: np.ndarray,
    centers: np.ndarray,
    gaps: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
    incomplete: bool | None,
) -> None:
    n, w = len(x), width(x)
    rows, tile, table = (
        np.empty(w, np.int32),
        np.empty(x.shape[1] * w, x.dtype),
        np.empty(len(centers) * w, x.dtype),
    )
    for start in range(0, n, w):
        transpose_from(x, start, rows, tile, 0)
        if incomplete is None:
            measure_all(tile, 0, centers, table, 0)
        else:
            measure_partial(tile, 0, centers, table, 0)
        before = load_first(gaps, start, n - start)
        for j in range(len(sums)):
            store(out, j * out.shape[1] + start, minimum(load(table, j * w), before))
    for j in range(len(sums)):
        sums[j] = weighted_sum(out[j], weight, 0, n)


@inline
def weighted_sum(values: np.ndarray, weight: np.ndarray, start: int, stop: int) -> float:
    summed = fill(weight, 0.0)
    for i in range(start, stop, DOUBLES):
        terms = load_doubles(values, i, stop - i)
        summed = (
            multiply_add(terms, load_doubles(weight, i, stop - i), summed) if len(weight) else summed + terms
        )
    return total(summed)


def pick(scores: np.ndarray, weight: np.ndarray | None, quantiles: np.ndarray) -> np.ndarray:
    picks = np.empty(len(quantiles), np.int64)
    pick_rows(np.ascontiguousarray(scores, np.float64), or_empty(weight), quantiles, picks)
    return picks


@kernel
def pick_rows(scores: np.ndarray, weight: np.ndarray, quantiles: np.ndarray, picks: np.ndarray) -> None:
    """Sums whole runs of rows at vector speed, and walks only through runs that hold a quantile."""
    n, run = len(scores), 256
    whole = weighted_sum(scores, weight, 0, n)
    running, found, last = 0.0, 0, 0
    for start in range(0, n, run):
        stop = min(start + run, n)
        after = running + weighted_sum(scores, weight, start, stop)
        if found < len(picks) and (after >= quantiles[found] * whole * (1 - 1e-9)):
            for i in range(start, stop):
                amount = scores[i] * (weight[i] if len(weight) else 1.0)
                running += amount
                last = i if amount > 0 else last
                while (
                    found < len(picks) and running >= quantiles[found] * whole and (amount > 0 or whole == 0)
                ):
                    picks[found] = i
                    found += 1
        running = after
    for rest in range(found, len(picks)):  # rounding left the running sum just short of the whole
        picks[rest] = last
