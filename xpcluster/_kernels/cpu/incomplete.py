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
    """The rows of a tile that lack a value."""

    at: np.ndarray  # their positions
    x: np.ndarray
    weight: np.ndarray | None


def _incomplete(x: np.ndarray) -> np.ndarray:
    """The numbers of the rows that lack a value."""
    found = np.empty(len(x), np.intp)
    return found[: kernels.find_incomplete(x, found)].copy()


def _split(x: np.ndarray, incomplete: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The complete rows, and the others."""
    if not len(incomplete):
        return x, x[:0]
    d = x.shape[1]
    size = len(incomplete) * d
    complete, others = np.empty(x.size - size + LANES, x.dtype), np.empty(size + LANES, x.dtype)
    kernels.split(x, incomplete, complete, others)
    return complete[:-LANES].reshape(-1, d), frozen(others[:size].reshape(-1, d))


def _all_but(positions: np.ndarray, size: int) -> np.ndarray:
    mask = np.ones(size, bool)
    mask[positions] = False
    return mask


class _State(NamedTuple):
    """What a block remembers between hard steps."""

    complete: Assignment | None
    incomplete: dict[tuple[int, int], np.ndarray]  # `_incomplete` of each tile, by its span


class _CompleteRows:
    """A block's complete rows, as a block. The first sweep gives the others to `visit` on its way."""

    def __init__(
        self, block: Block, d: int, visit: Callable[[_Part], None], known: dict[tuple[int, int], np.ndarray]
    ) -> None:
        self.start = block.start
        self.size = block.size  # at most
        self._block = block
        self._d = d
        self._known = known
        self._visit: Callable[[_Part], None] | None = visit

    def tiles(self, width: int = 0) -> Iterator[Tile]:
        visit, self._visit, done = self._visit, None, 0
        for span, x, weight in self._block.tiles(max(width, self._d)):
            x, key = frozen(x), (span.start, span.stop)
            if key not in self._known:
                self._known[key] = _incomplete(x)
            incomplete = self._known[key]
            complete, others = _split(x, incomplete)
            if visit and len(others):
                visit(_Part(incomplete + span.start, others, None if weight is None else weight[incomplete]))
            if len(complete):
                weight = None if weight is None else weight[_all_but(incomplete, len(x))]
                yield Tile(slice(done, done + len(complete)), complete, weight)
                done += len(complete)


def _merged(
    for_complete: Mapper, for_others: Callable[[np.ndarray], tuple[np.ndarray, ...]], d: int
) -> Mapper:
    def run(x: np.ndarray) -> tuple[np.ndarray, ...]:
        incomplete = _incomplete(x := frozen(x))
        if len(incomplete) == len(x):
            return for_others(x)
        complete, others = _split(x, incomplete)
        results, whole = [], _all_but(incomplete, len(x))
        for first, second in zip(for_complete.run(complete), for_others(others), strict=True):
            results.append(result := np.empty((len(x), *first.shape[1:]), first.dtype))
            result[whole] = first
            result[incomplete] = second
        return tuple(results)

    return Mapper(run, 2 * for_complete.width + d)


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
    if space.normalizes and len(spoilt := _incomplete(frozen(rows))):
        rows[spoilt] = portable.prepare(COMPLETE, x[spoilt], space, None)
    return rows


def magnitudes(x: np.ndarray, tiny: float) -> np.ndarray:
    complete, others = _split(x := frozen(x), _incomplete(x))
    found = np.stack([COMPLETE.magnitudes(each, tiny) for each in (complete, portable.or_zero(others))])
    return np.array([found[:, 0].max(), *found[:, 1:].sum(axis=0)])


def flaws(x: np.ndarray) -> tuple[np.ndarray, ...]:
    incomplete, empty = _incomplete(frozen(x)), np.zeros(len(x), bool)
    (empty[incomplete],) = portable.flaws(x.take(incomplete, axis=0))
    return (empty,)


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
        sums, found = _blank_sums(k, d, 1), np.full(block.size, -1, np.int32)

        def assign(part: _Part) -> None:
            labels, squared = _search(part.x, centers)
            totals = sums.mass, sums.offsets, sums.squares.ravel()
            kernels.add_to_nearest(part.x, or_empty(part.weight), centers, labels, squared, *totals)
            found[part.at] = labels
            changed = labels != (-1 if last is None else last.labels[part.at])
            sums.tallies[0] += (
                np.count_nonzero(changed) if part.weight is None else part.weight[changed].sum()
            )

        state = last.state if last and isinstance(last.state, _State) else _State(None, {})
        made = for_complete(_CompleteRows(block, d, assign, state.incomplete), state.complete)
        whole = found < 0
        found[whole] = made.labels[: np.count_nonzero(whole)]
        return Assignment(_plus_complete(sums, made.sums), found, state._replace(complete=made))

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

        return _plus_complete(sums, for_complete(_CompleteRows(block, d, share, {})))

    return run


ENGINE = portable.engine_beside(COMPLETE, FusedDistances)._replace(
    prepare=prepare,
    magnitudes=magnitudes,
    flaws=flaws,
    labels=labels,
    nearest=nearest,
    distances=distances,
    memberships=memberships,
    hard_step=hard_step,
    fuzzy_step=fuzzy_step,
)
