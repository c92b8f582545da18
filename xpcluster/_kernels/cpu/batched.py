"""The fused passes over many problems. `array_api.batched` defines them."""

import numpy as np

from ..batched_contract import Assigned, BatchedPasses, Problems
from . import exact
from .intervals import interval_means
from .jit import frozen, kernel, or_empty
from .lanes import load, minimum, peek, store, width
from .tables import pick_rows, weighted_sum
from .tile import measure_all, transpose_from

_BAND = 512  # rows that are summed while they are still in cache
_ROOM = 32  # the most lanes


def assign(problems: Problems, centers: np.ndarray, rows: np.ndarray | None) -> Assigned:
    x, (count, k, d) = frozen(problems.x), centers.shape
    rows = np.arange(x.shape[1]) if rows is None else rows
    todo = np.zeros(len(rows) + _ROOM, np.int32)
    todo[: len(rows)] = rows
    labels, squared = np.empty((count, len(rows)), np.int32), np.empty((count, len(rows)), x.dtype)
    assigned = Assigned(labels, squared, np.zeros((count, k)), np.zeros((count, k, d)), np.zeros((count, k)))
    _assign(x, _weights(problems), todo, np.ascontiguousarray(centers), exact.are_long(x), assigned)
    return assigned


def _weights(problems: Problems) -> np.ndarray:
    """A row for each problem, which is empty if every row counts once."""
    return np.ascontiguousarray(or_empty(problems.weight)).reshape(len(problems.x), -1)


@kernel
def _assign(
    x: np.ndarray,
    weight: np.ndarray,
    todo: np.ndarray,
    centers: np.ndarray,
    long_rows: bool | None,
    out: Assigned,
) -> None:
    n, (k, d) = out.labels.shape[1], centers.shape[1:]
    padded, found = np.full((k + -k % 4, d), np.inf, x.dtype), np.empty((3, _BAND + _ROOM), x.dtype)
    tile = np.empty((d, width(x)), x.dtype)
    for problem in range(len(x)):
        rows, amounts = x[problem], weight[problem]
        labels, squared = out.labels[problem], out.squared[problem]
        mass, offsets, scatter = out.mass[problem], out.offsets[problem], out.scatter[problem]
        for j in range(k):
            for f in range(d):
                padded[j, f] = centers[problem, j, f]
        for start in range(0, n, _BAND):
            count = min(_BAND, n - start)
            exact.search_with_tile(rows, todo[start:], count, padded, found, tile, long_rows, None)
            for at in range(count):
                i, own = np.uint32(peek(todo, start + at)), np.uint32(found[0, at])
                amount, place = amounts[i] if len(amounts) else 1.0, np.uint64(start + at)
                labels[place], squared[place] = own, found[1, at]
                mass[own] += amount
                scatter[own] += amount * found[1, at]
                for f in range(d):
                    offsets[own, f] += amount * (rows[i, f] - padded[own, f])


def pick(scores: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    picks = np.empty((len(scores), len(quantiles)), np.int64)
    _pick(np.ascontiguousarray(scores, np.float64), or_empty(None), quantiles, picks)
    return picks


@kernel
def _pick(scores: np.ndarray, weight: np.ndarray, quantiles: np.ndarray, picks: np.ndarray) -> None:
    for problem in range(len(scores)):
        pick_rows(scores[problem], weight, quantiles, picks[problem])


def seed(problems: Problems, quantiles: np.ndarray) -> np.ndarray:
    x = frozen(problems.x)
    centers = np.empty((len(x), len(quantiles), x.shape[2]), x.dtype)
    _seed(x, _weights(problems), quantiles, centers)
    return centers


@kernel
def _seed(x: np.ndarray, weight: np.ndarray, quantiles: np.ndarray, centers: np.ndarray) -> None:
    (n, d), w, n_trials = x.shape[1:], width(x), quantiles.shape[1]
    room, n_padded = n + -n % w, n_trials + -n_trials % 4
    tiles, table = np.empty(room * d, x.dtype), np.empty(n_padded * w, x.dtype)
    closest, trials = np.empty(room, x.dtype), np.empty((n_trials, room), x.dtype)
    lanes, picks = np.empty(w, np.int32), np.empty(n_trials, np.int64)
    candidates = np.zeros((n_padded, d), x.dtype)
    for problem in range(len(x)):
        rows, amounts = x[problem], weight[problem]
        for start in range(0, n, w):
            transpose_from(rows, start, lanes, tiles, start * d)
        closest[:] = 1
        for j in range(len(quantiles)):
            pick_rows(closest[:n], amounts, quantiles[j], picks)
            if j == 0:
                closest[:] = np.inf
            for trial in range(n_trials):
                for f in range(d):
                    candidates[trial, f] = rows[picks[trial], f]
            for start in range(0, n, w):
                measure_all(tiles, start * d, candidates, table, 0)
                for trial in range(n_trials):
                    store(trials, trial * room + start, minimum(load(table, trial * w), load(closest, start)))
            best, least = 0, np.inf
            for trial in range(n_trials if j else 0):
                own = closest[picks[trial]] * (amounts[picks[trial]] if len(amounts) else 1.0)
                cost = weighted_sum(trials[trial], amounts, 0, n) + own
                best, least = (trial, cost) if cost < least else (best, least)
            for start in range(0, n, w):
                store(closest, start, load(trials, best * room + start))
            for f in range(d):
                centers[problem, j, f] = candidates[best, f]


PASSES = BatchedPasses(assign, pick, seed, interval_means)
