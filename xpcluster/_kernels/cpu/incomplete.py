"""The fused passes for rows that lack some values.

Where there is much work on each row, a tile is split, and its complete rows take the ordinary passes.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..array_api import incomplete as portable
from ..contract import Block, HardStep, Mapper, Step, Sums, Tile
from ..membership_rule import MembershipRule
from ..space import Space
from . import ENGINE as COMPLETE
from . import partial_distances as kernels
from . import preprocess, tables
from .bounds import LANES
from .hard import bounded_step
from .jit import frozen, or_empty
from .nearest import NearestSearch
from .partial_sums import PartialSums
from .tile import padded

_LEAST_SPLIT = 1024  # values in the centres, from which the ordinary passes repay a split


class _PartialSearch(NearestSearch):
    """Ranks the centres by plain sums over the values that a row has.

    Their root changes by no more than a centre moves, so the bounds hold as they do for complete rows.
    """

    partial = True

    def _screens(self, x: np.ndarray, todo: np.ndarray, count: int) -> bool:
        """The screen settles only complete rows."""
        if not super()._screens(x, todo, count):
            return False
        sample = x[todo[: count : 1 + count // 32]]
        return 3 * len(_incomplete(frozen(sample))) < len(sample)

    def labels(self, x: np.ndarray) -> np.ndarray:
        return self.two_nearest(x)[0]

    def nearest(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        labels, squared, _ = self.two_nearest(x)
        kernels.scale_up(frozen(x), squared)
        return labels, squared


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


class _CompleteRows:
    """A block's complete rows, as a block. Its sweep gives the others, with their weights, to `visit`."""

    def __init__(self, block: Block, d: int, visit: Callable[[np.ndarray, np.ndarray | None], None]) -> None:
        self.start = block.start
        self.size = block.size  # at most
        self._block = block
        self._d = d
        self._visit = visit

    def tiles(self, width: int = 0) -> Iterator[Tile]:
        done = 0
        for _, x, weight in self._block.tiles(max(width, self._d)):
            incomplete = _incomplete(x := frozen(x))
            complete, others = _split(x, incomplete)
            if len(others):
                self._visit(others, None if weight is None else weight[incomplete])
            if len(complete):
                weight = None if weight is None else weight[_all_but(incomplete, len(x))]
                yield Tile(slice(done, done + len(complete)), complete, weight)
                done += len(complete)


def _merged(
    for_complete: Mapper, for_others: Callable[[np.ndarray], tuple[np.ndarray, ...]], centers: np.ndarray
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

    return Mapper(
        run if centers.size >= _LEAST_SPLIT else for_others, 2 * for_complete.width + centers.shape[1]
    )


def _table(x: np.ndarray, centers: np.ndarray, m: float = 0.0, noise: float = np.inf) -> np.ndarray:
    table = np.empty((len(x), len(centers)), x.dtype)
    kernels.tabulate(frozen(x), padded(centers), float(m), noise, table)
    return table


class FusedDistances(portable.PartialDistances):
    def measure(self, x: np.ndarray) -> np.ndarray:
        return _table(x, self.centers).T


def prepare(x: np.ndarray, space: Space, omitted: np.ndarray | None) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        rows = COMPLETE.prepare(x, space, omitted)
    if space.normalizes and len(spoilt := _incomplete(frozen(rows))):
        rows[spoilt] = portable.prepare(COMPLETE, x[spoilt], space, None)
    return rows


def flaws(x: np.ndarray) -> tuple[np.ndarray, ...]:
    incomplete, empty = _incomplete(frozen(x)), np.zeros(len(x), bool)
    (empty[incomplete],) = portable.flaws(x.take(incomplete, axis=0))
    return (empty,)


def labels(centers: np.ndarray) -> Mapper:
    search = _PartialSearch(centers)
    return _merged(COMPLETE.labels(centers), lambda x: (search.labels(x),), centers)


def nearest(centers: np.ndarray) -> Mapper:
    return _merged(COMPLETE.nearest(centers), _PartialSearch(centers).nearest, centers)


def distances(centers: np.ndarray) -> Mapper:
    return _merged(COMPLETE.distances(centers), lambda x: (np.sqrt(_table(x, centers)),), centers)


def memberships(centers: np.ndarray, rule: MembershipRule) -> Mapper:
    return _merged(
        COMPLETE.memberships(centers, rule), lambda x: (_table(x, centers, rule.m, rule.noise),), centers
    )


def hard_step(centers: np.ndarray, step: Step) -> HardStep:
    return bounded_step(_PartialSearch(np.array(centers, order="C")), PartialSums)


def fuzzy_step(centers: np.ndarray, rule: MembershipRule, step: Step) -> Callable[[Block], Sums]:
    (k, d), points = centers.shape, padded(centers)
    for_complete = COMPLETE.fuzzy_step(centers, rule, step) if k * d >= _LEAST_SPLIT else None

    def run(block: Block) -> Sums:
        mass, offsets, scatter, tallies = np.zeros(k), np.zeros((2, k, d)), np.zeros(k), np.zeros(2)
        squares = np.zeros((k * step.by_feature, d))
        sums = Sums(mass, offsets, squares if step.by_feature else scatter[:, None], tallies)

        def share(x: np.ndarray, weight: np.ndarray | None) -> None:
            tallies[0] += kernels.add_shares(
                frozen(x),
                or_empty(weight),
                points,
                float(rule.m),
                rule.noise,
                mass,
                offsets,
                scatter,
                squares,
            )

        if for_complete is None:
            for _, x, weight in block.tiles():
                share(x, weight)
            return sums
        complete, by_feature = for_complete(_CompleteRows(block, d, share)), np.empty_like(offsets)
        by_feature[0], by_feature[1] = portable.offsets_and_mass(complete)
        return sums.plus(complete._replace(offsets=by_feature))

    return run


ENGINE = portable.engine_beside(COMPLETE, FusedDistances)._replace(
    prepare=prepare,
    magnitudes=partial(preprocess.magnitudes, incomplete=True),
    flaws=flaws,
    labels=labels,
    nearest=nearest,
    distances=distances,
    memberships=memberships,
    trial=partial(tables.trial, incomplete=True),
    hard_step=hard_step,
    fuzzy_step=fuzzy_step,
)
