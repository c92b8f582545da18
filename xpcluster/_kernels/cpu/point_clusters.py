"""Clusters as points in lane tiles. The living ones fill the first slots, in no order that matters."""

import numpy as np

from ..pair_contract import Executor, MetricSpec
from .jit import inline, kernel
from .lanes import bits, fill, load, lowest_bit, multiply_add, peek, store, where
from .strips import LANES, QUERIES, SPAN, measure_strip, metric_arrays, pack, scrambled, strip_span, work_of

_GROUP, _INVERSE = 0, 1  # the lines of `traits`
_NAME, _SLOT = 0, 1  # the lines of `slots`: by slot, and by name


class PointClusters:
    def __init__(self, x: np.ndarray, spec: MetricSpec, inverse: np.ndarray, executor: Executor) -> None:
        self.count, d = x.shape
        self.executor = executor
        self.metric = metric_arrays(spec, d)
        self.work = work_of(spec, d)
        self.inverse = inverse
        names = scrambled(self.count)
        self.slots = np.stack([names, np.argsort(names)])
        self.tiles = pack(x[names])
        self.traits = np.zeros((2, self.count + SPAN))
        self.traits[:, : self.count] = names, self.inverse[names]

    def regroup(self, groups: np.ndarray) -> None:
        self.traits[_GROUP, : self.count] = groups[self.slots[_NAME]]

    def nearest(self, names: np.ndarray, earlier: bool = False) -> tuple[np.ndarray, np.ndarray]:
        names = np.ascontiguousarray(names)
        partners, distances = np.empty(len(names), np.int64), np.empty(len(names))
        state = self.metric, self.tiles, self.traits, self.slots, self.count, earlier

        def task(start: int, stop: int) -> None:
            _nearest(*state, names, start, stop, partners, distances)

        self.executor.run(task, len(names), self.count * self.work)
        return partners, distances

    def merge(self, kept: np.ndarray, gone: np.ndarray, share: np.ndarray) -> None:
        _merge(self.tiles, self.traits, self.slots, self.count, self.inverse, kept, gone, share)
        self.count -= len(gone)

    def merge_one(self, kept: int, gone: int, share: float, group: int) -> tuple[int, float]:
        self.count -= 1
        return _merge_one(self.tiles, self.traits, self.slots, self.count, kept, gone, share, group)


@inline
def beats(distance: float, other: int, best: float, partner: int, name: int) -> bool:
    """Whether `other` is nearer to `name` than its `partner` so far, or wins the tie."""
    return distance < best or (distance == best and other ^ name < partner ^ name)


@kernel
def _nearest(
    metric: tuple[int, np.ndarray, float],
    tiles: np.ndarray,
    traits: np.ndarray,
    slots: np.ndarray,
    count: int,
    earlier: bool,
    names: np.ndarray,
    first: int,
    last: int,
    partners: np.ndarray,
    distances: np.ndarray,
) -> None:
    d = tiles.shape[1]
    queries, strip, span = np.zeros((last - first + QUERIES, d)), np.empty(QUERIES * SPAN), strip_span(d)
    for i in range(first, last):
        slot = slots[_SLOT, names[i]]
        partners[i], distances[i] = names[i], np.inf
        for f in range(d):
            queries[i - first, f] = tiles[slot // LANES, f, slot % LANES]
    for start in range(0, count, span):
        stop = min(start + span, count)
        for i in range(first, last, QUERIES):
            measure_strip(metric, tiles, start, stop, queries, i - first, strip)
            for each in range(i, min(i + QUERIES, last)):
                at = (each - i) * SPAN - start
                _offer(strip, at, start, stop, traits, slots, earlier, names[each], each, partners, distances)


@inline
def _offer(
    strip: np.ndarray,
    at: int,
    start: int,
    stop: int,
    traits: np.ndarray,
    slots: np.ndarray,
    earlier: bool,
    name: int,
    i: int,
    partners: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Offer query i the slots from `start` to `stop`, whose raw distances are at ``strip[at + slot]``."""
    slot, inverses = slots[_SLOT, name], traits.shape[1]
    group, inverse = traits[_GROUP, slot], traits[_INVERSE, slot]
    later = np.inf if earlier else group
    for first in range(start, stop, 64):
        # Multiplying the limit is quicker than dividing the distance, and the margin covers the difference.
        pending, limit = 0, distances[i] * (1 + 2.0**-50)
        for j in range(0, 64, LANES):
            within = (load(traits, inverses + first + j) + inverse) * limit
            pending |= bits(load(strip, at + first + j) <= within) << j
        if pending & (pending - 1):
            allowed = 0
            for j in range(0, 64, LANES):
                groups = load(traits, first + j)
                allowed |= bits(where(later < groups, fill(traits, -1.0), groups) < group) << j
            pending &= allowed
        while pending:
            slot = first + lowest_bit(pending)
            pending &= pending - 1
            if slot < stop and not group <= peek(traits, slot) <= later:
                distance = peek(strip, at + slot) / (peek(traits, inverses + slot) + inverse)
                if beats(distance, peek(slots, slot), distances[i], partners[i], name):
                    partners[i], distances[i] = peek(slots, slot), distance


@inline
def _unite(
    tiles: np.ndarray, traits: np.ndarray, slots: np.ndarray, last: int, kept: int, gone: int, share: float
) -> None:
    """Move `kept` towards `gone`, and give the slot of that to the cluster in the `last` one."""
    union, hole = slots[_SLOT, kept], slots[_SLOT, gone]
    for f in range(tiles.shape[1]):
        value = tiles[union // LANES, f, union % LANES]
        value += share * (tiles[hole // LANES, f, hole % LANES] - value)
        tiles[union // LANES, f, union % LANES] = value
        tiles[hole // LANES, f, hole % LANES] = tiles[last // LANES, f, last % LANES]
    traits[_GROUP, hole], traits[_INVERSE, hole] = traits[_GROUP, last], traits[_INVERSE, last]
    slots[_NAME, hole] = slots[_NAME, last]
    slots[_SLOT, slots[_NAME, hole]] = hole


@kernel
def _merge(
    tiles: np.ndarray,
    traits: np.ndarray,
    slots: np.ndarray,
    count: int,
    inverse: np.ndarray,
    kept: np.ndarray,
    gone: np.ndarray,
    share: np.ndarray,
) -> None:
    for pair in range(len(kept)):
        _unite(tiles, traits, slots, count - pair - 1, kept[pair], gone[pair], share[pair])
        traits[_INVERSE, slots[_SLOT, kept[pair]]] = inverse[kept[pair]]


@kernel
def _merge_one(
    tiles: np.ndarray,
    traits: np.ndarray,
    slots: np.ndarray,
    count: int,
    kept: int,
    gone: int,
    share: float,
    group: int,
) -> tuple[int, float]:
    _unite(tiles, traits, slots, count, kept, gone, share)
    d, union, partner, best = tiles.shape[1], slots[_SLOT, kept], kept, np.inf
    traits[_GROUP, union] = group
    own, lanes = union // LANES * LANES * d + union % LANES, np.empty(LANES)
    # Sweeps alternate in direction, so that each begins with the tiles that are still in cache.
    n_tiles = (count + LANES - 1) // LANES
    for step in range(n_tiles):
        start, summed = LANES * (step if count % 2 else n_tiles - 1 - step), fill(tiles, 0.0)
        for f in range(d):
            difference = load(tiles, start * d + f * LANES) - peek(tiles, own + f * LANES)
            summed = multiply_add(difference, difference, summed)
        if bits(summed <= best):
            store(lanes, 0, summed)
            for slot in range(start, min(start + LANES, count)):
                other = peek(slots, slot)
                if slot != union and beats(lanes[slot - start], other, best, partner, kept):
                    partner, best = other, lanes[slot - start]
    return partner, best
