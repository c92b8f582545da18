"""The distance tile under any metric: a few queries against a strip of targets, and the tables it fills.

Targets are packed once into lane tiles. `measure_strip` leaves raw distances in a scratch of `QUERIES`
lines of `SPAN` values, and each kernel that uses it adds an ending of its own.
"""

from typing import Any

import numpy as np

from ..pair_contract import CHEBYSHEV, HAMMING, JACCARD, SQUARES, SUM, Executor, MetricSpec, row_start
from .jit import inline, kernel
from .lanes import BYTES, Vector, fill, load, maximum, multiply_add, peek, sqrt, store, where
from .powers import power
from .tile import measure

LANES = BYTES // 8
QUERIES = 4
SPAN = 256
_PLAIN, _EITHER = -1, -2  # terms of the kernels' own: squares with no factors, and the divisor of JACCARD
_TINY = float(np.finfo(np.float64).tiny)


def pack(x: np.ndarray) -> np.ndarray:
    """Points as lane tiles, shape (tiles, d, LANES). Spare lanes are zero."""
    (n, d), whole = x.shape, len(x) // LANES
    tiles = np.zeros((-(-n // LANES), d, LANES))
    tiles[:whole] = x[: whole * LANES].reshape(whole, LANES, d).transpose(0, 2, 1)
    tiles[whole:, :, : n % LANES] = x[whole * LANES :].T
    return tiles


def scrambled(n: int) -> np.ndarray:
    """An order for targets. In sorted data each would be nearer than the last, and be a new best to store."""
    return np.argsort(np.arange(n, dtype=np.uint32) * np.uint32(2654435769))


def metric_arrays(spec: MetricSpec, d: int) -> tuple[int, np.ndarray, float]:
    """A metric as kernels take it."""
    factor = np.ones(d) if spec.factor is None else spec.factor
    return _PLAIN if spec.plain else spec.term, factor, spec.p


def work_of(spec: MetricSpec, d: int) -> float:
    """The cost of one distance, in multiply-adds."""
    return 4.0 + d * (1 if spec.plain else 2 if spec.p == 2 else 32)


@inline
def strip_span(d: int) -> int:
    """The targets in a strip: few enough to stay in cache while the queries pass by."""
    return min(SPAN, max(64, 4096 // d // 64 * 64))


@inline
def add_difference(term: int, running: Vector, x: Vector, y: float, factor: float) -> Vector:
    if term == _EITHER:
        return multiply_add(maximum(x, y), factor, running)
    difference = x - y
    if term == SQUARES:
        return multiply_add(difference * factor, difference * factor, running)
    difference = maximum(difference, y - x)
    if term == SUM:
        return multiply_add(difference, factor, running)
    if term == CHEBYSHEV:
        return maximum(difference * factor, running)
    return running + where(difference <= 0.0, fill(x, 0.0), factor)


@inline
def _fold(
    term: int, tiles: np.ndarray, at: int, queries: np.ndarray, i: int, factor: np.ndarray
) -> tuple[Vector, Vector, Vector, Vector]:
    """`tile.measure` for the other terms."""
    d = queries.shape[1]
    first = second = third = fourth = fill(tiles, 0.0)
    for f in range(d):
        x, scale = load(tiles, at + f * LANES), peek(factor, f)
        first = add_difference(term, first, x, peek(queries, i * d + f), scale)
        second = add_difference(term, second, x, peek(queries, (i + 1) * d + f), scale)
        third = add_difference(term, third, x, peek(queries, (i + 2) * d + f), scale)
        fourth = add_difference(term, fourth, x, peek(queries, (i + 3) * d + f), scale)
    return first, second, third, fourth


@inline
def _norm(largest: Vector, tiles: np.ndarray, at: int, query: np.ndarray, factor: Any, p: float) -> Vector:
    """The p-norm of the differences, in units of the largest."""
    inverse, summed = 1.0 / maximum(largest, _TINY), fill(tiles, 0.0)
    for f in range(len(query)):
        difference = add_difference(
            CHEBYSHEV, fill(tiles, 0.0), load(tiles, at + f * LANES), query[f], factor[f]
        )
        summed = summed + power(difference * inverse, p)
    return largest / power(1.0 / maximum(summed, 1.0), 1 / p)


@inline
def _put(strip: np.ndarray, at: int, lines: tuple[Vector, Vector, Vector, Vector]) -> None:
    store(strip, at, lines[0])
    store(strip, at + SPAN, lines[1])
    store(strip, at + 2 * SPAN, lines[2])
    store(strip, at + 3 * SPAN, lines[3])


@inline
def measure_strip(
    metric: tuple[int, np.ndarray, float],
    tiles: np.ndarray,
    start: int,
    stop: int,
    queries: np.ndarray,
    i: int,
    strip: np.ndarray,
) -> None:
    """Raw distances from the `QUERIES` rows at i to the targets from `start`, a tile's first, to `stop`."""
    (term, factor, p), d = metric, queries.shape[1]
    for j in range(0, stop - start, LANES):
        at = (start + j) * d
        if term == _PLAIN:
            _put(strip, j, measure(tiles, at, queries, i))
        elif term == SQUARES:
            _put(strip, j, _fold(SQUARES, tiles, at, queries, i, factor))
        elif term == HAMMING:
            _put(strip, j, _fold(HAMMING, tiles, at, queries, i, factor))
        elif term in (SUM, JACCARD):
            _put(strip, j, _fold(SUM, tiles, at, queries, i, factor))
            if term == JACCARD:
                for line, either in enumerate(_fold(_EITHER, tiles, at, queries, i, factor)):
                    store(strip, line * SPAN + j, load(strip, line * SPAN + j) / maximum(either, _TINY))
        else:
            _put(strip, j, _fold(CHEBYSHEV, tiles, at, queries, i, factor))
            for line in range(0 if term == CHEBYSHEV else QUERIES):
                largest = load(strip, line * SPAN + j)
                store(strip, line * SPAN + j, _norm(largest, tiles, at, queries[i + line], factor, p))


def grouped(queries: np.ndarray, size: int = QUERIES) -> np.ndarray:
    """A copy of the queries, filled up with zeros to whole groups."""
    result = np.zeros((len(queries) + -len(queries) % size, queries.shape[1]))
    result[: len(queries)] = queries
    return result


def rectangle(
    a: np.ndarray, b: np.ndarray, spec: MetricSpec, out: np.ndarray, executor: Executor
) -> np.ndarray:
    _fill(a, b, spec, out.reshape(-1), executor, condensed=False)
    return out


def triangle(x: np.ndarray, spec: MetricSpec, out: np.ndarray, executor: Executor) -> np.ndarray:
    _fill(x, x, spec, out, executor, condensed=True)
    return out


def raw_triangle(x: np.ndarray, spec: MetricSpec, executor: Executor) -> np.ndarray:
    """A new condensed table of raw distances, for so few points that memory is no concern."""
    return triangle(x, spec._replace(root=False, length=1.0), np.empty(row_start(len(x), len(x))), executor)


def _fill(
    a: np.ndarray, b: np.ndarray, spec: MetricSpec, out: np.ndarray, executor: Executor, condensed: bool
) -> None:
    (n, d), tiles = b.shape, pack(b)
    metric = metric_arrays(spec, d)

    def task(start: int, stop: int) -> None:
        rows = np.arange(start, stop)
        firsts = rows + 1 if condensed else 0 * rows
        origins = row_start(rows, n) - firsts if condensed else rows * n
        _table(metric, tiles, n, grouped(a[start:stop]), firsts, origins, spec.root, spec.length, out)

    executor.run(task, len(a), n * (work_of(spec, d) + 8) / (1 + condensed))


@kernel
def _table(
    metric: tuple[int, np.ndarray, float],
    tiles: np.ndarray,
    n: int,
    queries: np.ndarray,
    firsts: np.ndarray,
    origins: np.ndarray,
    root: bool,
    length: float,
    out: np.ndarray,
) -> None:
    """Write query i's distance to each target j from ``firsts[i]`` on, at ``out[origins[i] + j]``."""
    strip, span = np.empty(QUERIES * SPAN), strip_span(queries.shape[1])
    for start in range(firsts[0] // LANES * LANES, n, span):
        stop = min(start + span, n)
        for i in range(0, len(firsts), QUERIES):
            if firsts[i] >= stop:
                break
            measure_strip(metric, tiles, start, stop, queries, i, strip)
            for line in range(min(QUERIES, len(firsts) - i)):
                first, origin = firsts[i + line], origins[i + line]
                for j in range(start, stop, LANES):
                    at = line * SPAN + j - start
                    values = (sqrt(load(strip, at)) if root else load(strip, at)) * length
                    if first <= j and j + LANES <= stop:
                        store(out, origin + j, values)
                    else:
                        store(strip, at, values)
                        for edge in range(max(first, j), min(stop, j + LANES)):
                            out[origin + edge] = peek(strip, at + edge - j)
