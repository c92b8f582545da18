"""The fused search of a mini-batch. `array_api.minibatch.choose` defines it.

Each pair of a row and a group that it probes is a *visit*. Visits are sorted by group, so that a lane tile of
them meets the same centres.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ..minibatch_contract import Choice, Index, Pricing, Run
from . import codes
from .codes import measure_codes
from .jit import frozen, inline, kernel
from .lanes import Vector, fill, load, low_bits, maximum, minimum, peek, reinterpret, store, width
from .tile import measure, prefetch_rows, transpose

_UNPRICED = Pricing(np.empty(0), np.empty(0), np.empty(0, np.int32))


class Lists(NamedTuple):
    """Items sorted into lists. List j is ``items[starts[j] : starts[j + 1]]``."""

    items: np.ndarray
    starts: np.ndarray


def choose(
    x: np.ndarray,
    centers: np.ndarray,
    index: Index | None,
    pricing: Pricing | None,
    tolerance: float,
    run: Run,
) -> Choice:
    (n, d), k = x.shape, len(centers)
    join, _, own = pricing or _UNPRICED
    tables = [frozen(x), centers, *(index[:1] if index else ())]
    coded = None
    if codes.SUPPORTED and 48 <= d <= codes.MOST_FEATURES and k >= 32 and n * k * d >= 2**22 and tolerance:
        coded_tables = _encode(tables, run)
        if np.mean(np.square(coded_tables[0][:, codes.ERROR], dtype=float)) <= tolerance:
            tables, coded = coded_tables, True
    x, visits = frozen(tables[0]), _one_list(n)
    if index is None:
        members = _one_list(k)
    else:
        n_groups = len(index.routers)
        probes = _cheapest(
            x, tables[2], coded, _UNPRICED.join, index.n_probes, visits, _one_list(n_groups), run
        )[0]
        _probe_own_group(probes, own, index.groups)
        visits = by_label(probes.ravel(), n_groups)
        members = by_label(index.groups, n_groups)
    return merge(*_cheapest(x, tables[1], coded, join, 2, visits, members, run), n, pricing, run)


def _encode(tables: list[np.ndarray], run: Run) -> list[np.ndarray]:
    """The codes of the rows, and then of each table of centres."""
    (n, d), origin = tables[0].shape, tables[0][:32].mean(axis=0)
    coded = [codes.empty_codes(len(table), d, as_centers=table is not tables[0]) for table in tables]

    def task(start: int, stop: int) -> None:
        for table, out in zip(tables, coded, strict=True):
            codes.encode(frozen(table), origin, out, start * len(table) // n, stop * len(table) // n)

    run(task, n, 16 * d * (1 + len(tables[1]) / n))
    return coded


def merge(found: np.ndarray, costs: np.ndarray, n: int, pricing: Pricing | None, run: Run) -> Choice:
    """The choice of each of n rows among its consecutive candidates, whose costs are those of joining."""
    labels, values = np.empty((2, n), np.int32), np.empty((2, n))
    run(partial(_merge, found, costs, *(pricing or _UNPRICED), labels, values), n, 100 * found.size / n)
    return Choice(labels[0], labels[1], values[0], values[1])


def by_label(labels: np.ndarray, count: int) -> Lists:
    """The positions that have each label. Those labelled -1 come before the first list."""
    items, starts = np.empty(len(labels), np.int32), np.zeros(count + 3, np.int64)
    _counting_sort(labels, items, starts)
    return Lists(items, starts[1:-1])


@lru_cache(maxsize=4)
def _one_list(size: int) -> Lists:
    return Lists(np.arange(size, dtype=np.int32), np.array([0, size]))


@kernel
def _counting_sort(labels: np.ndarray, items: np.ndarray, starts: np.ndarray) -> None:
    for i in range(len(labels)):
        starts[np.uint32(labels[i] + 3)] += 1
    for j in range(1, len(starts)):
        starts[j] += starts[j - 1]
    for i in range(len(labels)):
        slot = np.uint32(labels[i] + 2)
        items[np.uint64(starts[slot])] = i
        starts[slot] += 1


def _cheapest(
    x: np.ndarray,
    centers: np.ndarray,
    coded: bool | None,
    join: np.ndarray,
    count: int,
    visits: Lists,
    members: Lists,
    run: Run,
) -> tuple[np.ndarray, np.ndarray]:
    """For each visit, the `count` cheapest members of its group and their costs."""
    n = len(visits.items)
    found, costs = np.empty((n, count), np.int32), np.empty((n, count), x.dtype)

    def task(start: int, stop: int) -> None:
        _rank(x, centers, coded, join, *visits, *members, start, stop, found, costs)

    run(task, n, (x.shape[1] + 4) * (len(centers) // (len(members.starts) - 1) + 8))
    return found, costs


@inline
def _key(cost: Vector, position: int, mask: int, most: float) -> Vector:
    """A cost with a position in its lowest bits, so that ranking is only min and max."""
    return reinterpret(reinterpret(minimum(cost, most)) & ~mask | position)


@kernel
def _rank(
    x: np.ndarray,
    centers: np.ndarray,
    coded: bool | None,
    join: np.ndarray,
    visits: np.ndarray,
    visit_starts: np.ndarray,
    members: np.ndarray,
    member_starts: np.ndarray,
    start: int,
    stop: int,
    found: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Fill `found` and `costs` for ``visits[start:stop]``. `coded` is None unless the points are codes."""
    d, w, count = x.shape[1], width(x), found.shape[1]
    most = np.finfo(x.dtype).max  # infinity with a position in it would be NaN
    n_probes, largest = np.uint32(len(visits) // len(x)), 0
    for group in range(len(member_starts) - 1):
        largest = max(largest, member_starts[group + 1] - member_starts[group])
    panel, factors = np.empty((largest + 3, centers.shape[1]), x.dtype), np.empty((1, largest + 3), x.dtype)
    tile, top, rows = np.empty((d, w), x.dtype), np.empty((count, w), x.dtype), np.empty(2 * w, np.int32)
    for group in range(len(member_starts) - 1):
        first, last = max(start, visit_starts[group]), min(stop, visit_starts[group + 1])
        base = member_starts[group]
        size = member_starts[group + 1] - base
        fours, mask = (size + 3) // 4, 3
        while mask < size:
            mask = 2 * mask + 1
        for j in range(4 * fours if first < last else 0):
            member = np.uint32(peek(members, base + min(j, size - 1)))
            for f in range(centers.shape[1]):
                panel[j, f] = centers[member, f]
            factors[0, j] = np.nan if j >= size else peek(join, member) if len(join) else 1.0
        pace = w // max(fours, 1) + 1
        for at in range(first, last, w):
            for lane in range(2 * w):
                rows[lane] = np.uint32(peek(visits, min(at + lane, last - 1))) // n_probes
            transpose(x, rows, 0, tile, 0)
            for slot in range(count):
                store(top, slot * w, fill(x, np.inf))
            for four in range(fours):
                j = 4 * four
                prefetch_rows(x, rows, w + four * pace, min(w + (four + 1) * pace, 2 * w))
                if coded is None:
                    a, b, c, e = measure(tile, 0, panel, j)
                else:
                    a, b, c, e = measure_codes(tile, 0, d, panel, j)
                a = _key(a * peek(factors, j), j, mask, most)
                b = _key(b * peek(factors, j + 1), j + 1, mask, most)
                c = _key(c * peek(factors, j + 2), j + 2, mask, most)
                e = _key(e * peek(factors, j + 3), j + 3, mask, most)
                for slot in range(count):
                    best = load(top, slot * w)
                    best, a = minimum(a, best), maximum(a, best)
                    best, b = minimum(b, best), maximum(b, best)
                    best, c = minimum(c, best), maximum(c, best)
                    best, e = minimum(e, best), maximum(e, best)
                    store(top, slot * w, best)
            for lane in range(min(w, last - at)):
                visit = np.uint32(peek(visits, at + lane))
                for slot in range(count):
                    key = peek(top, slot * w + lane)
                    position = min(low_bits(key) & mask, size - 1)
                    found[visit, slot] = peek(members, max(base + position, 0))
                    costs[visit, slot] = abs(key) if slot < size else np.inf


@kernel
def _probe_own_group(probes: np.ndarray, own: np.ndarray, groups: np.ndarray) -> None:
    last = probes.shape[1] - 1
    for i in range(len(own)):
        group, missing = peek(groups, max(own[i], 0)), own[i] >= 0
        for slot in range(last):
            missing &= probes[i, slot] != group
        probes[i, last] = group if missing else probes[i, last]


@kernel
def _merge(
    found: np.ndarray,
    costs: np.ndarray,
    join: np.ndarray,
    stay: np.ndarray,
    own: np.ndarray,
    labels: np.ndarray,
    values: np.ndarray,
    start: int,
    stop: int,
) -> None:
    each = found.size // labels.shape[1]
    for i in range(start, stop):
        mine = peek(own, i) if len(own) else -1
        ratio = peek(stay, max(mine, 0)) / peek(join, max(mine, 0)) if len(own) else 1.0
        cheapest = runner_up = i * each
        best = second = np.inf
        for at in range(i * each, (i + 1) * each):
            # Arithmetic in place of branches, which would be guessed wrong.
            cost = peek(costs, at) * (
                1 + (ratio - 1) * (peek(found, at) == mine) * (peek(costs, at) < np.inf)
            )
            runner_up += (at - runner_up) * (cost < second)
            runner_up += (cheapest - runner_up) * (cost < best)
            cheapest += (at - cheapest) * (cost < best)
            second = min(second, max(cost, best))
            best = min(best, cost)
        label = peek(found, cheapest)
        squared = peek(costs, cheapest) / (peek(join, label) if len(join) else 1.0) if best < np.inf else 0.0
        labels[0, i], labels[1, i] = label, peek(found, runner_up)
        values[0, i], values[1, i] = squared, second - best if second < np.inf else squared
