"""Clusters as a condensed table of distances, behind a write-back cache of whole rows.

Half of a cluster's distances lie down a column of the table, one cache line each. In a cached row they lie
side by side, so a search or a merge is a few vector loops. Cached rows are always up to date, and so is the
table between two clusters that are not cached. Distances to clusters that have gone may be anything.
"""

from typing import Any, NamedTuple

import numpy as np

from ..pair_contract import BETWEEN, FARTHER, Method, row_start
from .jit import inline
from .lanes import Vector, load, maximum, minimum, peek, prefetch, store
from .strips import LANES

_LINES = 64
_NEARER = -1  # single linkage as a Lance-Williams rule
AHEAD = 32  # entries of a column that are on their way from memory at a time
BLOCK = 64  # entries that a search looks at together; each row has that many to spare
_LIVING, _OPENED, _FREE, _HAND = range(4)  # the entries of `counts`


class Clusters(NamedTuple):
    table: np.ndarray
    origins: np.ndarray  # (n,) entry (i, j > i) of the table is at origins[i] + j
    living: np.ndarray  # (n,) their names, ascending
    mass: np.ndarray  # (n,)
    inverse: np.ndarray  # (n + BLOCK,) `Method.inverses`; NaN if there is no cluster
    rows: np.ndarray  # (lines, at least n + BLOCK) the cache; a cluster's distance to itself is NaN
    line_of: np.ndarray  # (n,) or -1
    name_of: np.ndarray  # (lines,) a free line keeps the name of the cluster that has gone
    changed: np.ndarray  # (lines,) whether the table lacks that row
    free: np.ndarray  # (lines,) a stack
    counts: np.ndarray  # clusters that live, lines that have been used, those now free, and the next to evict
    lance_williams: int
    by_mass: bool
    ward: bool


def make_clusters(table: np.ndarray, method: Method, mass: np.ndarray) -> Clusters:
    n = len(mass)
    names = np.arange(n)
    lines = min(n, _LINES)
    inverse = np.full(n + BLOCK, np.nan)
    inverse[:n] = method.inverses(mass)
    stride = 8 * ((n + BLOCK + 7) // 8 | 1)  # in cache lines it is odd, so a column spreads over all sets
    return Clusters(
        table,
        row_start(names, n) - names - 1,
        names,
        mass,
        inverse,
        np.zeros((lines, stride)),
        np.full(n, -1),
        np.zeros(lines, np.int64),
        np.zeros(lines, bool),
        np.zeros(lines, np.int64),
        np.array([n, 0, 0, 0]),
        _NEARER if method.lance_williams is None else method.lance_williams,
        method.by_mass,
        method.ward,
    )


@inline
def copy(source: np.ndarray, start: int, target: np.ndarray, at: int, count: int) -> None:
    whole = count - count % LANES
    for j in range(0, whole, LANES):
        store(target, at + j, load(source, start + j))
    for j in range(whole, count):
        target[at + j] = peek(source, start + j)


@inline
def _exchange(c: Clusters, line: int, fetch: bool) -> None:
    """Fetch the row of a line from the table, or write it back."""
    name, n, row = c.name_of[line], len(c.origins), c.rows[line]
    later = c.origins[name] + name + 1
    if fetch:
        copy(c.table, later, row, name + 1, n - name - 1)
    else:
        copy(row, name + 1, c.table, later, n - name - 1)
    last = c.counts[_LIVING] - 1
    for position in range(last):
        other = peek(c.living, position)
        if other == name:
            break
        prefetch(c.table, peek(c.origins, min(name, peek(c.living, min(position + AHEAD, last)))) + name)
        at = np.uint64(peek(c.origins, other) + name)
        if fetch:
            row[np.uint64(other)] = c.table[at]
        else:
            c.table[at] = peek(row, other)


@inline
def cached(c: Clusters, name: int, pinned: int) -> int:
    """The line that holds the row of a cluster. To make room, any but the `pinned` one may be evicted."""
    if c.line_of[name] >= 0:
        return c.line_of[name]
    lines, stride = c.rows.shape
    if c.counts[_FREE]:
        c.counts[_FREE] -= 1
        line = c.free[c.counts[_FREE]]
    elif c.counts[_OPENED] < lines:
        line = c.counts[_OPENED]
        c.counts[_OPENED] += 1
    else:
        line = (c.counts[_HAND] + (c.counts[_HAND] == pinned)) % lines
        c.counts[_HAND] = (line + 1) % lines
        c.line_of[c.name_of[line]] = -1
        if c.changed[line]:
            _exchange(c, line, False)
    c.line_of[name] = line
    c.name_of[line] = name
    c.changed[line] = False
    _exchange(c, line, True)
    row = c.rows[line]
    row[name] = np.nan
    for other in range(c.counts[_OPENED]):
        row[np.uint64(peek(c.name_of, other))] = peek(c.rows, other * stride + name)
    return line


@inline
def interpolated(lance_williams: int, first: Any, second: Any, share: float, apart: float) -> Any:
    """The rules BETWEEN and CENTRAL, for numbers or lanes."""
    between = first + share * (second - first)
    return between if lance_williams == BETWEEN else between - share * (1 - share) * apart


@inline
def _updated(lance_williams: int, first: Vector, second: Vector, share: float, apart: float) -> Vector:
    if lance_williams == _NEARER:
        return minimum(first, second)
    if lance_williams == FARTHER:
        return maximum(first, second)
    return interpolated(lance_williams, first, second, share, apart)


@inline
def unite(c: Clusters, line: int, spent: int) -> None:
    """Merge the cluster in the line `spent` into the one in `line`."""
    kept, gone = c.name_of[line], c.name_of[spent]
    union, part = c.rows[line], c.rows[spent]
    c.mass[kept] += c.mass[gone]
    share, apart = c.mass[gone] / c.mass[kept] if c.by_mass else 0.5, union[gone]
    for j in range(0, len(c.origins), LANES):
        store(union, j, _updated(c.lance_williams, load(union, j), load(part, j), share, apart))
    union[kept] = np.nan
    for other in range(c.counts[_OPENED]):
        c.rows[other, np.uint64(kept)] = peek(union, peek(c.name_of, other))
    c.changed[line] = True
    c.inverse[kept] = 0.5 / c.mass[kept] if c.ward else 0.5
    c.inverse[gone] = np.nan
    c.free[c.counts[_FREE]] = spent
    c.counts[_FREE] += 1
    c.counts[_LIVING] -= 1
    for position in range(c.counts[_LIVING]):
        name, following = peek(c.living, position), peek(c.living, position + 1)
        c.living[position] = name if name < gone else following
