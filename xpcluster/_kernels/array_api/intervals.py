"""Exact k-means of one feature, for many problems at once, in Array API code.

The best clusters are intervals of the sorted values. Dynamic programming adds one cluster at a time (Wang and
Song 2011). The best last cut never moves left as the end moves right, so halving finds those of all ends.
"""

from collections.abc import Callable

import numpy as np

from ..._xp import Array, like, namespace, spans, widen
from ..batched_contract import Problems

_ROOM = 2**26  # the cuts that are remembered at a time


def interval_means(problems: Problems, k: int) -> Array:
    """The optimal centres, ascending, shape (B, k, 1). Those beyond the distinct values repeat one."""
    xp, (count, n, _) = namespace(problems.x), problems.x.shape
    parts = []
    for span in spans(0, count, max(1, _ROOM // (n * (k + 32)))):
        x = widen(problems.x[span, :, 0])
        weight = xp.ones_like(x) if problems.weight is None else problems.weight[span, :]
        x = xp.where(weight > 0, x, xp.max(xp.where(weight > 0, x, -xp.inf), axis=1, keepdims=True))
        order = xp.argsort(x, axis=1)
        x, weight = (xp.take_along_axis(each, order, axis=1) for each in (x, weight))
        parts.append(_means(x, weight, _best_cuts(_with_gaps_narrowed(x, weight, k), weight, k)))
    return xp.sort(xp.concat(parts), axis=1)[:, :, None]


def _with_gaps_narrowed(x: Array, weight: Array, k: int) -> Array:
    """Sorted values with the same best cuts, in which no needlessly wide gap costs the running sums digits.

    Cutting the k - 1 widest gaps bounds the least cost, and a gap too wide to span for that may shrink.
    """
    xp = namespace(x)
    gaps = x - xp.concat([x[:, :1], x[:, :-1]], axis=1)
    extent = xp.sum(xp.sort(gaps, axis=1)[:, : x.shape[1] - k + 1], axis=1, keepdims=True)
    lightest = xp.min(xp.where(weight > 0, weight, xp.inf), axis=1, keepdims=True)
    enough = extent * xp.sqrt(xp.sum(weight, axis=1, keepdims=True) / lightest)
    x = xp.cumulative_sum(xp.where(extent > 0, xp.minimum(gaps, enough), xp.sign(gaps)), axis=1)
    return x - x[:, x.shape[1] // 2, None]


def _best_cuts(x: Array, weight: Array, k: int) -> Array:
    """The k + 1 ends of each problem's intervals, some of which may be empty."""
    xp, (count, n) = namespace(x), x.shape
    sums = [xp.cumulative_sum(weight * x**power, axis=1, include_initial=True) for power in range(3)]

    def scatter(start: Array, stop: Array) -> Array:
        mass, first, second = (_at(each, stop) - _at(each, start) for each in sums)
        return second - first * first / xp.where(mass > 0, mass, xp.inf)

    ends = xp.broadcast_to(like(np.arange(n + 1), x), (count, n + 1))
    costs, choices = scatter(0 * ends, ends), []
    for _ in range(k - 1):
        last = _last_cuts(costs, scatter, ends)
        costs = _at(costs, last) + scatter(last, ends)
        choices.append(last)
    cuts = [ends[:, -1:]]
    for last in reversed(choices):
        cuts.append(_at(last, cuts[-1]))
    return xp.concat([ends[:, :1], *reversed(cuts)], axis=1)


def _last_cuts(costs: Array, scatter: Callable[[Array, Array], Array], ends: Array) -> Array:
    """For each end, the cut that minimises the cost before it plus the scatter after it."""
    xp, (count, n) = namespace(ends), (ends.shape[0], ends.shape[1] - 1)
    known = xp.concat([ends[:, :1], ends[:, -1:]], axis=1)  # for the ends 0 and, beyond n, a power of two
    places = xp.concat([ends, ends + (n + 1)], axis=1)
    for level in reversed(range(n.bit_length())):
        middles = np.minimum(np.arange(1, 2 * known.shape[1] - 2, 2) << level, n)
        middles = xp.broadcast_to(like(middles, ends), (count, len(middles)))
        # The middles' ranges of cuts share only their ends, so all fit in one table of a fixed width.
        lows = known[:, :-1]
        firsts = lows + ends[:, : lows.shape[1]]
        owners = search_rows(firsts[:, 1:], places + 1)
        stops = _at(middles, owners)
        cuts = xp.minimum(places - owners, xp.minimum(stops, _at(known, owners + 1)))
        order = xp.argsort(_at(costs, cuts) + scatter(cuts, stops), axis=1, stable=True)
        order = _at(order, xp.argsort(_at(owners, order), axis=1, stable=True))
        best = _at(cuts, _at(order, firsts))
        known = xp.concat([xp.reshape(xp.stack([lows, best], axis=2), (count, -1)), known[:, -1:]], axis=1)
    return known[:, : n + 1]


def _means(x: Array, weight: Array, cuts: Array) -> Array:
    xp, n = namespace(x), x.shape[1]
    starts, stops = cuts[:, :-1], cuts[:, 1:]
    firsts = _at(x, xp.clip(starts, max=n - 1))
    labels = search_rows(stops, xp.broadcast_to(like(np.arange(1, n + 1), cuts), x.shape))
    terms = weight, weight * (x - _at(firsts, labels))
    running = (xp.cumulative_sum(each, axis=1, include_initial=True) for each in terms)
    mass, offsets = (_at(each, stops) - _at(each, starts) for each in running)
    return firsts + offsets / xp.where(mass > 0, mass, xp.inf)


def _at(table: Array, columns: Array) -> Array:
    return namespace(table).take_along_axis(table, columns, axis=1)


def search_rows(ascending: Array, targets: Array) -> Array:
    """``searchsorted`` within each row: how many of its entries lie below each of that row's targets."""
    xp, n = namespace(ascending), ascending.shape[1]
    counts = xp.broadcast_to(like(np.zeros(1, np.int64), ascending), targets.shape)
    for level in reversed(range(n.bit_length())):
        more = xp.clip(counts + (1 << level), max=n)
        counts = xp.where(_at(ascending, more - 1) < targets, more, counts)
    return counts
