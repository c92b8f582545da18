"""Clusters as a condensed table of distances, which rounds of merges overwrite.

Half of a cluster's distances lie along its row, and the rest down a column, one cache line each. So
columns are visited for many clusters at once, row by row: the loads share lines and overlap in time.
"""

import numpy as np

from ..pair_contract import CENTRAL, FARTHER, Executor, row_start
from .cached_rows import AHEAD, interpolated
from .jit import frozen, inline, kernel
from .lanes import peek, prefetch
from .point_clusters import beats

_TILE = 32  # rows whose pages stay mapped while the pairs pass by
_WORK = 24.0  # the cost of visiting one entry, in multiply-adds


class TableClusters:
    def __init__(
        self, condensed: np.ndarray, lance_williams: int, inverse: np.ndarray, executor: Executor
    ) -> None:
        self.table = condensed
        self.readable = frozen(condensed)
        self.lance_williams = lance_williams
        self.executor = executor
        self.inverse = inverse
        n = len(inverse)
        self.living, self.groups = np.arange(n), np.arange(n)
        self.origins = row_start(self.living, n) - self.living - 1  # entry (i, j > i) is at origins[i] + j

    def regroup(self, groups: np.ndarray) -> None:
        self.groups[:] = groups

    def nearest(self, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        names = np.ascontiguousarray(names)
        partners, distances = names.copy(), np.full(len(names), np.inf)
        state = self.readable, self.origins, self.living, self.groups, self.inverse

        def task(start: int, stop: int) -> None:
            _nearest(*state, names[start:stop], partners[start:stop], distances[start:stop])

        self.executor.run(task, len(names), len(self.living) * _WORK)
        return partners, distances

    def merge(self, kept: np.ndarray, gone: np.ndarray, share: np.ndarray) -> None:
        others = np.empty(len(self.living) - 2 * len(kept), np.int64)
        self.living = _part(self.living, len(self.groups), kept, gone, others)
        pairs = self.table, self.origins, self.lance_williams, kept, gone, share

        def task(start: int, stop: int) -> None:
            _update_others(*pairs, others[start:stop])

        self.executor.run(task, len(others), 2 * len(kept) * _WORK)
        if len(kept) > 1:
            self.executor.run(lambda *span: _update_unions(*pairs, *span), len(kept), 2 * len(kept) * _WORK)

    def remaining(self) -> np.ndarray:
        """The condensed table of the living clusters alone."""
        table = np.empty(row_start(len(self.living), len(self.living)))
        _compact(self.readable, self.origins, self.living, table)
        return table


@kernel
def _part(living: np.ndarray, n: int, kept: np.ndarray, gone: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the clusters that stay, and list in `others` those that take no part in the merges."""
    roles, stays = np.zeros(n, np.uint8), np.empty(len(living) - len(gone), np.int64)
    for pair in range(len(kept)):
        roles[kept[pair]], roles[gone[pair]] = 1, 2
    n_stays = n_others = 0
    for name in living:
        if roles[name] < 2:
            stays[n_stays] = name
            n_stays += 1
        if roles[name] == 0:
            others[n_others] = name
            n_others += 1
    return stays


@inline
def _entry(origins: np.ndarray, i: int, j: int) -> int:
    return np.uint64(peek(origins, min(i, j)) + max(i, j))  # type: ignore[return-value]


@inline
def _updated(lance_williams: int, first: float, second: float, share: float, apart: float) -> float:
    if lance_williams == FARTHER:
        return max(first, second)
    return interpolated(lance_williams, first, second, share, apart)


@kernel
def _update_others(
    table: np.ndarray,
    origins: np.ndarray,
    lance_williams: int,
    kept: np.ndarray,
    gone: np.ndarray,
    share: np.ndarray,
    others: np.ndarray,
) -> None:
    for start in range(0, len(others), _TILE):
        tile = others[start : start + _TILE]
        for pair in range(len(kept)):
            a, b = kept[pair], gone[pair]
            following = min(pair + 1, len(kept) - 1)
            apart = table[_entry(origins, a, b)] if lance_williams == CENTRAL else 0.0
            for other in tile:
                prefetch(table, _entry(origins, other, peek(kept, following)))
                prefetch(table, _entry(origins, other, peek(gone, following)))
                at, second = _entry(origins, other, a), table[_entry(origins, other, b)]
                table[at] = _updated(lance_williams, table[at], second, share[pair], apart)


@kernel
def _update_unions(
    table: np.ndarray,
    origins: np.ndarray,
    lance_williams: int,
    kept: np.ndarray,
    gone: np.ndarray,
    share: np.ndarray,
    start: int,
    stop: int,
) -> None:
    apart = np.empty(len(kept))
    for pair in range(len(kept)):
        apart[pair] = table[_entry(origins, kept[pair], gone[pair])]
    for one in range(start, stop):
        a, b = kept[one], gone[one]
        for two in range(one + 1, len(kept)):
            at, c, d = _entry(origins, a, kept[two]), kept[two], gone[two]
            first = _updated(lance_williams, table[at], table[_entry(origins, b, c)], share[one], apart[one])
            second = table[_entry(origins, a, d)]
            second = _updated(lance_williams, second, table[_entry(origins, b, d)], share[one], apart[one])
            table[at] = _updated(lance_williams, first, second, share[two], apart[two])


@kernel
def _compact(table: np.ndarray, origins: np.ndarray, living: np.ndarray, compact: np.ndarray) -> None:
    at = 0
    for position in range(len(living)):
        origin = origins[living[position]]
        for later in range(position + 1, len(living)):
            compact[np.uint64(at)] = peek(table, origin + peek(living, later))
            at += 1


@kernel
def _nearest(
    table: np.ndarray,
    origins: np.ndarray,
    living: np.ndarray,
    groups: np.ndarray,
    inverse: np.ndarray,
    names: np.ndarray,
    partners: np.ndarray,
    distances: np.ndarray,
) -> None:
    margin, following = 1 + 2.0**-50, 0  # the first query that is not before the current row
    for position in range(len(living)):
        row = living[position]
        origin, own = origins[row], inverse[row]
        if names[following] == row:
            limit = distances[following] * margin
            for later in range(position + 1, len(living)):
                other = peek(living, later)
                raw, scale = peek(table, origin + other), own + peek(inverse, other)
                if raw <= limit * scale and peek(groups, row) != peek(groups, other):
                    _consider(raw / scale, other, row, following, partners, distances)
                    limit = distances[following] * margin
            following += 1
            if following == len(names):
                break
        soon = origins[living[min(position + AHEAD // (len(names) - following) + 1, len(living) - 1)]]
        for i in range(following, len(names)):
            name = peek(names, i)
            prefetch(table, soon + name)
            raw, scale = peek(table, origin + name), own + peek(inverse, name)
            if raw <= peek(distances, i) * margin * scale and peek(groups, name) != peek(groups, row):
                _consider(raw / scale, row, name, i, partners, distances)


@inline
def _consider(
    distance: float, other: int, name: int, i: int, partners: np.ndarray, distances: np.ndarray
) -> None:
    if beats(distance, other, distances[i], partners[i], name):
        partners[i], distances[i] = other, distance
