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
from .jit import aligned_start, borrowing_kernel, frozen, inline
from .lanes import BYTES, Vector, fill, load, low_bits, maximum, minimum, peek, reinterpret, store, width
from .tile import measure, prefetch_rows, transpose

_UNPRICED = Pricing(np.empty(0), np.empty(0), np.empty(0, np.int32))


class Lists(NamedTuple):
    """Items sorted into lists. List j is ``items[starts[j] : starts[j + 1]]``."""

    items: np.ndarray
    starts: np.ndarray


class Visits(NamedTuple):
    by_group: Lists
    rows: np.ndarray  # the row of each of their items, and then a vector's worth of any rows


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
    tables = [x, centers, *(index[:1] if index else ())]
    coded = None
    if tolerance and codes_pay(n, d, k):
        coded_tables = _encode(tables, run)
        if np.mean(np.square(coded_tables[0][:, codes.ERROR], dtype=float)) <= tolerance:
            tables, coded = coded_tables, True
    x, visits = frozen(tables[0]), _one_visit_each(n)
    if index is None:
        members = _one_list(k)
    else:
        n_groups = len(index.routers)
        probes = _cheapest(
            x, tables[2], coded, _UNPRICED.join, index.n_probes, visits, _one_list(n_groups), run
        )[0]
        _probe_own_group(probes, own, index.groups)
        visits = _visits(by_label(probes.ravel(), n_groups), index.n_probes)
        members = by_label(index.groups, n_groups)
    return merge(*_cheapest(x, tables[1], coded, join, 2, visits, members, run), n, pricing, run)


def codes_pay(n: int, d: int, k: int) -> bool:
    """Whether n rows find their centres sooner by 8-bit codes."""
    return codes.SUPPORTED and 48 <= d <= codes.MOST_FEATURES and k >= 32 and n * k * d >= 2**22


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


def _visits(by_group: Lists, n_probes: int) -> Visits:
    rows = np.zeros(len(by_group.items) + BYTES // 4, np.int32)
    np.floor_divide(by_group.items, n_probes, out=rows[: len(by_group.items)])
    return Visits(by_group, rows)


@lru_cache(maxsize=4)
def _one_visit_each(n: int) -> Visits:
    return _visits(_one_list(n), 1)


@borrowing_kernel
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
    visits: Visits,
    members: Lists,
    run: Run,
) -> tuple[np.ndarray, np.ndarray]:
    """For each visit, the `count` cheapest members of its group and their costs."""
    n, w = len(visits.by_group.items), BYTES // x.itemsize
    n_groups = len(members.starts) - 1
    room = 3 + (int(np.diff(members.starts).max()) if n_groups > 1 else len(centers))
    found, costs = np.empty((n, count), np.int32), np.empty((n, count), x.dtype)

    def task(start: int, stop: int) -> None:
        panel, factors = np.empty((room, centers.shape[1]), x.dtype), np.empty(room, x.dtype)
        scratch = panel, factors, np.empty((x.shape[1] + count + 1, w), x.dtype)
        _rank(
            x,
            centers,
            coded,
            join,
            *visits.by_group,
            visits.rows,
            *members,
            start,
            stop,
            *scratch,
            found,
            costs,
        )

    run(task, n, (x.shape[1] + 4) * (len(centers) // n_groups + 8))
    return found, costs


@inline
def _key(cost: Vector, position: int, mask: int, most: Vector) -> Vector:
    """A cost with a position in its lowest bits, so that ranking is only min and max."""
    return reinterpret(reinterpret(minimum(cost, most)) & ~mask | position)


@borrowing_kernel
def _rank(
    x: np.ndarray,
    centers: np.ndarray,
    coded: bool | None,
    join: np.ndarray,
    visits: np.ndarray,
    visit_starts: np.ndarray,
    rows: np.ndarray,
    members: np.ndarray,
    member_starts: np.ndarray,
    start: int,
    stop: int,
    panel: np.ndarray,
    factors: np.ndarray,
    tile: np.ndarray,
    found: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Fill `found` and `costs` for ``visits[start:stop]``. `coded` is None unless the points are codes."""
    d, w, count = x.shape[1], width(x), found.shape[1]
    origin = aligned_start(tile, (d + count) * w)
    top = origin + d * w  # the lowest keys so far follow the rows in `tile`
    # Infinity with a position in it would be NaN, so keys stop at the float before it.
    most = reinterpret(reinterpret(fill(x, np.inf)) - 1)
    for group in range(len(member_starts) - 1):
        first, last = max(start, peek(visit_starts, group)), min(stop, peek(visit_starts, group + 1))
        base = peek(member_starts, group)
        size = peek(member_starts, group + 1) - base
        fours, mask = (size + 3) // 4, 3
        while mask < size:
            mask = 2 * mask + 1
        for j in range(4 * fours if first < last else 0):
            member = np.uint32(peek(members, base + min(j, size - 1)))
            for f in range(centers.shape[1]):
                panel[j, f] = centers[member, f]
            factors[j] = np.nan if j >= size else peek(join, member) if len(join) else 1.0
        pace = w // max(fours, 1) + 1
        for at in range(first, last, w):
            transpose(x, rows, at, tile, origin)
            ahead, end = at + w, min(at + 2 * w, last)
            for slot in range(count):
                store(tile, top + slot * w, fill(x, np.inf))
            for four in range(fours):
                j = 4 * four
                prefetch_rows(x, rows, ahead + four * pace, min(ahead + (four + 1) * pace, end))
                if coded is None:
                    a, b, c, e = measure(tile, origin, panel, j)
                else:
                    a, b, c, e = measure_codes(tile, origin, d, panel, j)
                a = _key(a * peek(factors, j), j, mask, most)
                b = _key(b * peek(factors, j + 1), j + 1, mask, most)
                c = _key(c * peek(factors, j + 2), j + 2, mask, most)
                e = _key(e * peek(factors, j + 3), j + 3, mask, most)
                for slot in range(count):
                    best = load(tile, top + slot * w)
                    best, a = minimum(a, best), maximum(a, best)
                    best, b = minimum(b, best), maximum(b, best)
                    best, c = minimum(c, best), maximum(c, best)
                    best, e = minimum(e, best), maximum(e, best)
                    store(tile, top + slot * w, best)
            for slot in range(count):
                for lane in range(min(w, last - at)):
                    visit, key = np.uint32(peek(visits, at + lane)), peek(tile, top + slot * w + lane)
                    position = min(low_bits(key) & mask, size - 1)
                    found[visit, slot] = peek(members, max(base + position, 0))
                    costs[visit, slot] = abs(key) if slot < size else np.inf


@borrowing_kernel
def _probe_own_group(probes: np.ndarray, own: np.ndarray, groups: np.ndarray) -> None:
    last = probes.shape[1] - 1
    for i in range(len(own)):
        group, missing = peek(groups, max(own[i], 0)), own[i] >= 0
        for slot in range(last):
            missing &= probes[i, slot] != group
        probes[i, last] = group if missing else probes[i, last]


@borrowing_kernel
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
