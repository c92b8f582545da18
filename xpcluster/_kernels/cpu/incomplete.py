"""The fused passes for rows that lack some values. Each tile is split, and its complete rows take the
ordinary passes, with their bounds and screens.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..array_api import incomplete as portable
from ..contract import Assignment, Block, HardStep, Mapper, Step, Sums, Tile
from ..membership_rule import MembershipRule
from ..space import Space
from . import ENGINE as COMPLETE
from . import partial_distances as kernels
from .bounds import LANES
from .jit import frozen, or_empty


class _Part(NamedTuple):
    """Some rows of a tile or a block."""

    at: np.ndarray  # their positions in it
    x: np.ndarray
    weight: np.ndarray | None


def _split(x: np.ndarray, weight: np.ndarray | None = None, start: int = 0) -> tuple[_Part, _Part]:
    """The complete rows, and the others."""
    (n, d), order = x.shape, np.empty(len(x), np.intp)
    buffers = np.empty((2, x.size + LANES), x.dtype)
    count = kernels.split(frozen(x), *buffers, order)
    complete, others = (
        _Part(at + start, frozen(flat[: len(at) * d].reshape(-1, d)), None if weight is None else weight[at])
        for at, flat in zip((order[:count], order[::-1][: n - count]), buffers, strict=True)
    )
    return complete, others


class _CompleteRows:
    """A block's complete rows, as a block. The first sweep gives the others to `visit` on its way."""

    def __init__(self, block: Block, d: int, visit: Callable[[_Part], None]) -> None:
        self.start = block.start
        self.size = block.size  # at most
        self.positions: list[np.ndarray] = []  # of each tile's complete rows
        self._block = block
        self._d = d
        self._visit = visit

    def tiles(self, width: int = 0) -> Iterator[Tile]:
        first_sweep, done = not self.positions, 0
        for tile in self._block.tiles(width + 2 * self._d):
            complete, others = _split(tile.x, tile.weight, tile.span.start)
            if first_sweep:
                self.positions.append(complete.at)
                self._visit(others)
            if count := len(complete.at):
                yield Tile(slice(done, done + count), complete.x, complete.weight)
                done += count


def _merged(
    for_complete: Mapper, for_others: Callable[[np.ndarray], tuple[np.ndarray, ...]], d: int
) -> Mapper:
    def run(x: np.ndarray) -> tuple[np.ndarray, ...]:
        complete, others = _split(x)
        if not len(complete.at):
            return for_others(frozen(x))
        results = []
        for first, second in zip(for_complete.run(complete.x), for_others(others.x), strict=True):
            results.append(result := np.empty((len(x), *first.shape[1:]), first.dtype))
            result[complete.at] = first
            result[others.at] = second
        return tuple(results)

    return Mapper(run, 2 * (for_complete.width + d))


def _table(x: np.ndarray, centers: np.ndarray, m: float = 0.0, noise: float = np.inf) -> np.ndarray:
    table = np.empty((len(x), len(centers)), x.dtype)
    kernels.tabulate(frozen(x), np.ascontiguousarray(centers), float(m), noise, table)
    return table


def _search(x: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = np.empty((2, len(x) + LANES), x.dtype)
    kernels.search(x, np.ascontiguousarray(centers), found)
    return found[0, : len(x)].astype(np.int32), found[1, : len(x)]


class FusedDistances(portable.PartialDistances):
    def measure(self, x: np.ndarray) -> np.ndarray:
        return _table(x, self.centers).T


def prepare(x: np.ndarray, space: Space, omitted: np.ndarray | None) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        rows = COMPLETE.prepare(x, space, omitted)
    if space.normalizes and len(spoilt := _split(rows)[1].at):
        rows[spoilt] = portable.prepare(COMPLETE, x[spoilt], space, None)
    return rows


def labels(centers: np.ndarray) -> Mapper:
    return _merged(COMPLETE.labels(centers), lambda x: _search(x, centers)[:1], centers.shape[1])


def nearest(centers: np.ndarray) -> Mapper:
    return _merged(COMPLETE.nearest(centers), lambda x: _search(x, centers), centers.shape[1])


def distances(centers: np.ndarray) -> Mapper:
    return _merged(COMPLETE.distances(centers), lambda x: (np.sqrt(_table(x, centers)),), centers.shape[1])


def memberships(centers: np.ndarray, rule: MembershipRule) -> Mapper:
    for_complete = COMPLETE.memberships(centers, rule)
    return _merged(for_complete, lambda x: (_table(x, centers, rule.m, rule.noise),), centers.shape[1])


def _blank_sums(k: int, d: int, columns: int) -> Sums:
    return Sums(np.zeros(k), np.zeros((2, k, d)), np.zeros((k, columns)), np.zeros(2))


def _plus_complete(sums: Sums, complete: Sums) -> Sums:
    by_feature = np.empty_like(sums.offsets)
    by_feature[0], by_feature[1] = portable.offsets_and_mass(complete)
    return sums.plus(complete._replace(offsets=by_feature))


def hard_step(centers: np.ndarray, step: Step) -> HardStep:
    centers = np.ascontiguousarray(centers)
    (k, d), for_complete = centers.shape, COMPLETE.hard_step(centers, Step())

    def run(block: Block, last: Assignment | None) -> Assignment:
        sums, found = _blank_sums(k, d, 1), np.empty(block.size, np.int32)

        def assign(part: _Part) -> None:
            labels, squared = _search(part.x, centers)
            totals = sums.mass, sums.offsets, sums.squares.ravel()
            kernels.add_to_nearest(part.x, or_empty(part.weight), centers, labels, squared, *totals)
            found[part.at] = labels
            changed = labels != (-1 if last is None else last.labels[part.at])
            sums.tallies[0] += (
                np.count_nonzero(changed) if part.weight is None else part.weight[changed].sum()
            )

        complete = _CompleteRows(block, d, assign)
        made = for_complete(complete, last.state if last and isinstance(last.state, Assignment) else None)
        positions = np.concatenate(complete.positions)
        found[positions] = made.labels[: len(positions)]
        return Assignment(_plus_complete(sums, made.sums), found, made)

    return run


def fuzzy_step(centers: np.ndarray, rule: MembershipRule, step: Step) -> Callable[[Block], Sums]:
    centers = np.ascontiguousarray(centers)
    (k, d), for_complete = centers.shape, COMPLETE.fuzzy_step(centers, rule, step)

    def run(block: Block) -> Sums:
        sums = _blank_sums(k, d, d if step.by_feature else 1)
        scatter, squares = (
            (np.zeros(k), sums.squares) if step.by_feature else (sums.squares.ravel(), np.empty((0, d)))
        )

        def share(part: _Part) -> None:
            totals = sums.mass, sums.offsets, scatter, squares
            sums.tallies[0] += kernels.add_shares(
                part.x, or_empty(part.weight), centers, float(rule.m), rule.noise, *totals
            )

        return _plus_complete(sums, for_complete(_CompleteRows(block, d, share)))

    return run


ENGINE = portable.engine_beside(COMPLETE, FusedDistances)._replace(
    prepare=prepare,
    labels=labels,
    nearest=nearest,
    distances=distances,
    memberships=memberships,
    hard_step=hard_step,
    fuzzy_step=fuzzy_step,
)
