"""Exact k-means of one feature. `array_api.intervals` defines it.

With a penalty for each cluster in place of their number, one sweep of the sorted values finds the best cuts.
The least cost is convex in k, so some penalty gives k clusters, or is a tie between fewer and more (Grønlund
et al. 2017). A few sweeps find it, and neither time nor memory grows with k.
"""

from typing import NamedTuple

import numpy as np

from ..batched_contract import Problems
from .jit import inline, or_empty, strict_kernel
from .lanes import peek

_GUESSES = 6  # penalties that are extrapolated, before only the sure but slower chords are tried


class _Tables(NamedTuple):
    """Entry i is for the cut before value i."""

    sums: np.ndarray  # (n + 1, 4) running sums of w, w x and w x^2; and the least cost up to here
    previous: np.ndarray  # the cut before, on that cheapest way
    queue: np.ndarray  # the cuts that may yet be the best previous one,
    reigns: np.ndarray  # and from where on each is


def interval_means(problems: Problems, k: int) -> np.ndarray:
    values, weight = problems.x[:, :, 0], problems.weight
    if weight is None:
        values = np.sort(values, axis=1)
    else:
        order = np.argsort(values, axis=1)
        values, weight = (np.take_along_axis(each, order, axis=1) for each in (values, weight))
    means, n = np.empty((len(values), k)), values.shape[1]
    tables = _Tables(np.empty((n + 1, 4)), *np.empty((3, n + 1), np.int32))
    _solve_all(values.astype(float, "C", copy=False), or_empty(weight).ravel(), tables, means)
    return means[:, :, None]


@strict_kernel
def _solve_all(values: np.ndarray, weight: np.ndarray, tables: _Tables, means: np.ndarray) -> None:
    """`values` are sorted, and get overwritten."""
    n, k = values.shape[1], means.shape[1]
    mass = np.empty(n)
    for problem in range(len(values)):
        x, count = values[problem], 0
        for i in range(n):
            amount = weight[problem * n + i] if len(weight) else 1.0
            if count and x[i] == x[count - 1]:
                mass[count - 1] += amount
            elif amount > 0:
                x[count], mass[count] = x[i], amount
                count += 1
        cuts = _best_cuts(x[:count], mass[:count], min(k, count), tables)
        for j in range(k):
            interval = min(j, count - 1)
            means[problem, j] = _mean(x, mass, cuts[interval], cuts[interval + 1])


@inline
def _mean(x: np.ndarray, mass: np.ndarray, start: int, stop: int) -> float:
    offset = whole = 0.0
    for i in range(start, stop):
        offset += peek(mass, i) * (peek(x, i) - x[start])
        whole += peek(mass, i)
    return float(x[start] + offset / whole)


@inline
def _cost(x: np.ndarray, mass: np.ndarray, cuts: np.ndarray) -> float:
    cost = 0.0
    for j in range(len(cuts) - 1):
        mean = _mean(x, mass, cuts[j], cuts[j + 1])
        for i in range(cuts[j], cuts[j + 1]):
            cost += peek(mass, i) * (peek(x, i) - mean) ** 2
    return cost


@strict_kernel
def _best_cuts(x: np.ndarray, mass: np.ndarray, k: int, tables: _Tables) -> np.ndarray:
    """The k + 1 ends of the best k intervals of distinct values."""
    n = len(x)
    fewer, more = np.empty(2, np.int32), np.empty(n + 1, np.int32)
    fewer[0], fewer[1] = 0, n
    for i in range(n + 1):
        more[i] = i
    if k in (1, n):
        return fewer if k == 1 else more
    penalty, guesses = _first_penalty(x, mass, k), _GUESSES
    while True:
        if not guesses:
            penalty = (_cost(x, mass, fewer) - _cost(x, mass, more)) / (len(more) - len(fewer))
        cuts = _penalized_cuts(x, mass, penalty, tables)
        if len(cuts) == k + 1:
            return cuts
        if not len(fewer) < len(cuts) < len(more):
            if not guesses:
                return _splice(fewer, more, k)
        elif len(cuts) <= k:
            fewer = cuts
        else:
            more = cuts
        penalty *= ((len(cuts) - 1) / k) ** 3
        guesses = max(guesses - 1, 0)


@inline
def _first_penalty(x: np.ndarray, mass: np.ndarray, k: int) -> float:
    """What the k-th cluster would save if the values had a smooth density (Panter and Dite 1951)."""
    step, integral = max(1, len(x) // (16 * k)), 0.0
    for start in range(0, len(x) - 1, step):
        stop, whole = min(start + step, len(x) - 1), 0.0
        for i in range(start, stop):
            whole += peek(mass, i)
        integral += (whole * (x[stop] - x[start]) ** 2) ** (1 / 3)
    return (integral / k) ** 3 / 6


@strict_kernel
def _splice(fewer: np.ndarray, more: np.ndarray, k: int) -> np.ndarray:
    """k intervals from two cuttings that tie: change over where an interval of one holds the other's."""
    extra, cuts, crossed = k + 1 - len(fewer), np.empty(k + 1, np.int32), False
    for j in range(k + 1):
        crossed = crossed or (j > extra and more[j] <= fewer[j - extra])
        cuts[j] = fewer[j - extra] if crossed else more[j]
    return cuts


@strict_kernel
def _penalized_cuts(x: np.ndarray, mass: np.ndarray, penalty: float, tables: _Tables) -> np.ndarray:
    """A gap that alone is worth the penalty is always cut. Sums start afresh there, to keep their digits."""
    n, start = len(x), 0
    for i in range(1, n + 1):
        if i == n or (x[i] - x[i - 1]) ** 2 * mass[i] * mass[i - 1] > penalty * (mass[i] + mass[i - 1]):
            _sweep(x, mass, start, i, penalty, tables)
            start = i
    count, at = 0, n
    while at:
        count, at = count + 1, tables.previous[at]
    cuts, at = np.empty(count + 1, np.int32), n
    for j in range(count, -1, -1):
        cuts[j], at = at, tables.previous[at]
    return cuts


@inline
def _through(sums: np.ndarray, cut: int, end: int) -> float:
    """The least cost up to `end`, if the last interval starts at `cut`."""
    mass = peek(sums, 4 * end) - peek(sums, 4 * cut)
    first = peek(sums, 4 * end + 1) - peek(sums, 4 * cut + 1)
    second = peek(sums, 4 * end + 2) - peek(sums, 4 * cut + 2)
    return float(peek(sums, 4 * cut + 3) + (second - first * first / mass if mass > 0 else 0.0))


@inline
def _beats(sums: np.ndarray, cut: int, earlier: int, end: int) -> bool:
    return _through(sums, cut, end) < _through(sums, earlier, end)


@inline
def _sweep(x: np.ndarray, mass: np.ndarray, start: int, stop: int, penalty: float, tables: _Tables) -> None:
    """Once a later cut beats an earlier one it always will, so a queue can hold the best ones."""
    sums, previous, queue, reigns = tables
    origin, whole, first, second = x[(start + stop) // 2], 0.0, 0.0, 0.0
    for i in range(start, stop + 1):
        sums[i, 0], sums[i, 1], sums[i, 2], sums[i, 3] = whole, first, second, 0.0
        if i < stop:
            whole += mass[i]
            first += mass[i] * (x[i] - origin)
            second += mass[i] * (x[i] - origin) ** 2
    head = tail = 0
    queue[0], reigns[0] = start, start + 1
    for i in range(start + 1, stop + 1):
        head += head < tail and peek(reigns, head + 1) <= i
        previous[i] = peek(queue, head)
        sums[i, 3] = _through(sums, peek(queue, head), i) + penalty
        if i == stop or not _beats(sums, i, peek(queue, tail), stop):
            continue
        wins = stop
        while tail >= head and _beats(sums, i, peek(queue, tail), max(peek(reigns, tail), i + 1)):
            wins = max(peek(reigns, tail), i + 1)
            tail -= 1
        if tail >= head:
            rival, loses, stride = peek(queue, tail), max(peek(reigns, tail), i + 1), 2
            while wins - loses > 1:  # it is seldom far, so gallop
                probe = min(loses + stride, (loses + wins) // 2)
                loses, wins = (loses, probe) if _beats(sums, i, rival, probe) else (probe, wins)
                stride *= 2
        tail += 1
        queue[tail], reigns[tail] = i, wins
