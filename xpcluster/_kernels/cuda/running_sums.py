"""Sums by cluster that outlive an iteration, so that only the rows that change label touch them.

Float atomics would round by their order. So `accumulate` adds integers: each term becomes two 64-bit limbs on
a scale set by the largest term of its cluster, which `find_scales` finds first. That keeps at least 70 bits.
`fold` then adds the exact integer totals to the float64 sums.
"""

from typing import Any, NamedTuple

import cupy
import triton
import triton.language as tl

from ..._xp import Array
from ..contract import Sums
from . import lists
from .launch import card_of, launch
from .lists import FORMER, MOVED, SearchState
from .pairs import WIDE, Pairs, load_rows, measure, weighing

# The rows of `RunningSums.totals`. The first four are also the first columns of `Pending.limbs`.
_MASS, _SCATTER, _COUNT, _ARRIVED, _LOST_PRECISION, _PEAK_MASS, _PEAK_SCATTER = map(tl.constexpr, range(7))
_HEAD = tl.constexpr(4)
# Sums that fall this far below their peak have lost digits to cancellation, and must be counted afresh.
_WEAR = tl.constexpr(1e-4)


class RunningSums(NamedTuple):
    offsets: Array  # (k, d)
    squares: Array  # (k, d), if kept by feature
    totals: Array  # (7 * k,)
    by_feature: bool

    def sums(self) -> Sums:
        """Views of the sums, with worn clusters counted as doubts."""
        totals = self.totals.reshape(7, -1)
        squares = self.squares if self.by_feature else totals[_SCATTER.value, :, None]
        tallies = totals[_ARRIVED.value : _LOST_PRECISION.value + 1].sum(axis=1)
        return Sums(totals[_MASS.value], self.offsets, squares, tallies)

    def clear(self) -> None:
        for table in (self.offsets, self.squares, self.totals):
            table.fill(0)


class Pending(NamedTuple):
    """Integer sums on their way into the running sums. They are all zero between passes."""

    limbs: Array  # flat (copies, k, 2, columns): the four totals, the offsets, and any squares
    exponents: Array  # flat (k, 2): the biased exponents of the largest weight and weighted square
    copies: int  # programs spread their atomics over these, so that few clusters are no bottleneck
    columns: int


def new_running_sums(k: int, d: int, by_feature: bool) -> tuple[RunningSums, Pending]:
    offsets, columns = cupy.zeros((k, d)), triton.cdiv(_HEAD.value + d * (1 + by_feature), 4) * 4
    running = RunningSums(
        offsets, cupy.zeros((k, d)) if by_feature else offsets, cupy.zeros(7 * k), by_feature
    )
    copies = max(1, min(_most_copies(d), 2**17 // (k * columns)))
    limbs = cupy.zeros(copies * k * 2 * columns, cupy.int64)
    return running, Pending(limbs, cupy.zeros(2 * k, cupy.int32), copies, columns)


def accumulate_moves(
    pairs: Pairs, weight: Array | None, search: SearchState, running: RunningSums, pending: Pending
) -> None:
    """Take the `MOVED` rows out of their former clusters, and put them into their new ones."""
    depth = min(32, max(4, triton.next_power_of_2(pairs.d)))
    rows = 512 // max(8, depth)
    grid = min(triton.cdiv(pairs.n, rows), 8 * card_of(pairs.x).processors), 2
    bits = 60 - (pairs.n - 1).bit_length()  # of a limb, so that n terms cannot overflow it
    moves = pairs, search, *weighing(weight, running.totals), pending
    launch(find_scales, grid, *moves, BN=rows, BD=depth)
    launch(accumulate, grid, *moves, running.by_feature, bits, BN=rows, BD=depth)
    copies = _most_copies(pairs.d)
    launch(fold, (pairs.k,), running, pending, pairs.d, bits, COPIES=copies, BD=512 // copies)


def _most_copies(d: int) -> int:
    return 32 if d < WIDE else 4


@triton.jit
def follow(
    pairs: tl.tuple,
    running: tl.tuple,
    drift: tl.tensor,
    farthest: tl.tensor,
    slack: tl.tensor,
    BD: tl.constexpr,
) -> None:
    """Restate the sums about the new centres, `pairs.centers`, and bound each one's move from `pairs.x`."""
    center, k = tl.program_id(0), pairs.k
    totals = running.totals + center
    mass, scatter = tl.load(totals + k * _MASS), tl.load(totals + k * _SCATTER)
    peak = tl.load(totals + k * _PEAK_SCATTER)
    squared, crossed = tl.zeros((BD,), tl.float64), tl.zeros((BD,), tl.float64)
    changed = tl.zeros((BD,), tl.int32)
    for start in range(0, pairs.d, BD):
        feature = start + tl.arange(0, BD)
        at, inside = center.to(tl.int64) * pairs.d + feature, feature < pairs.d
        new = tl.load(pairs.centers + at, mask=inside, other=0).to(tl.float64)
        move = new - tl.load(pairs.x + at, mask=inside, other=0).to(tl.float64)
        offsets = tl.load(running.offsets + at, mask=inside, other=0)
        by_feature = inside & (running.by_feature != 0)
        squares = tl.load(running.squares + at, mask=by_feature, other=0)
        tl.debug_barrier()
        tl.store(running.squares + at, squares + move * (mass * move - 2 * offsets), mask=by_feature)
        tl.store(running.offsets + at, offsets - mass * move, mask=inside)
        squared += move * move
        crossed += move * offsets
        changed |= (move != 0).to(tl.int32)
    shift = tl.sum(squared)
    grown = scatter + tl.where(mass == 0, 0.0, mass * shift)
    tl.store(totals + k * _PEAK_SCATTER, tl.maximum(peak, grown))
    tl.store(totals + k * _SCATTER, grown - 2 * tl.sum(crossed))
    tl.store(totals + k * _ARRIVED, 0.0)
    # A move too small to square, or to hold in float32, is still a move.
    least = tl.full((), 1e-37 if drift.dtype.element_ty == tl.float32 else 1e-150, tl.float64)
    distance = tl.where(tl.max(changed) > 0, tl.maximum(tl.sqrt(shift) * (1 + 2 * slack), least), 0.0)
    tl.store(drift + center, distance.to(drift.dtype.element_ty))
    tl.atomic_max(farthest, distance.to(tl.int64, bitcast=True), sem="relaxed")


@triton.jit
def _read_moves(
    pairs: tl.tuple,
    search: tl.tuple,
    weights: tl.tensor,
    weighted: tl.tensor,
    slot: tl.tensor,
    count: tl.tensor,
) -> Any:
    """The rows, clusters and weights of some moves: arrivals, or departures in the grid's second column."""
    live = slot < count
    row = lists.read(search, pairs.n, MOVED, slot, live)
    if tl.program_id(1) == 0:
        center = tl.load(search.labels + row, mask=live, other=-1)
    else:
        center = tl.load(search.lists + pairs.n * FORMER + slot, mask=live, other=-1)
    weight = tl.load(weights + row, mask=live & (weighted != 0), other=1)
    return row, center, weight, (center >= 0) & (weight > 0)


@triton.jit
def find_scales(
    pairs: tl.tuple,
    search: tl.tuple,
    weights: tl.tensor,
    weighted: tl.tensor,
    pending: tl.tuple,
    BN: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    count = lists.length(search, pairs.n, MOVED)
    for first in range(tl.program_id(0) * BN, count, tl.num_programs(0) * BN):
        slot = first + tl.arange(0, BN)
        row, center, weight, live = _read_moves(pairs, search, weights, weighted, slot, count)
        square = weight * measure(pairs, row, center, live, tl.float64, BD)
        for side in tl.static_range(2):
            exponent = ((square if side else weight).to(tl.int64, bitcast=True) >> 52).to(tl.int32)
            at = pending.exponents + 2 * center + side
            # Looking first spares nearly every atomic, and a value that is out of date only costs one.
            larger = exponent > tl.load(at, mask=live, other=2047, cache_modifier=".cg")
            tl.atomic_max(at, exponent, mask=live & larger, sem="relaxed")


@triton.jit
def _power_of_two(biased: tl.tensor) -> Any:
    return (biased.to(tl.int64) << 52).to(tl.float64, bitcast=True)


@triton.jit
def _scales(pending: tl.tuple, center: tl.tensor, live: tl.tensor, bits: tl.tensor) -> Any:
    """The powers of two that turn weights, offsets and squares into integers of about `bits` bits."""
    weight = tl.maximum(tl.load(pending.exponents + 2 * center, mask=live, other=0), 64)
    square = tl.maximum(tl.load(pending.exponents + 2 * center + 1, mask=live, other=0), 64)
    top = 2046 + bits
    return (
        _power_of_two(top - weight),
        _power_of_two(top - (weight + square) // 2),
        _power_of_two(top - square),
    )


@triton.jit
def _add(at: tl.tensor, pending: tl.tuple, scaled: tl.tensor, live: tl.tensor, bits: tl.tensor) -> None:
    high = scaled.to(tl.int64)
    low = ((scaled - high.to(tl.float64)) * _power_of_two(1025 + bits)).to(tl.int64)
    tl.atomic_add(at, high, mask=live & (high != 0), sem="relaxed")
    tl.atomic_add(at + pending.columns, low, mask=live & (low != 0), sem="relaxed")


@triton.jit
def accumulate(
    pairs: tl.tuple,
    search: tl.tuple,
    weights: tl.tensor,
    weighted: tl.tensor,
    pending: tl.tuple,
    by_feature: tl.tensor,
    bits: tl.tensor,
    BN: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    sign = (1 - 2 * tl.program_id(1)).to(tl.float64)
    copy = (tl.program_id(0) % pending.copies).to(tl.int64)
    count = lists.length(search, pairs.n, MOVED)
    for first in range(tl.program_id(0) * BN, count, tl.num_programs(0) * BN):
        slot = first + tl.arange(0, BN)
        row, center, weight, live = _read_moves(pairs, search, weights, weighted, slot, count)
        for_mass, for_offsets, for_squares = _scales(pending, center, live, bits)
        limbs = pending.limbs + ((copy * pairs.k + center) * (2 * pending.columns))[:, None]
        weight *= sign
        squared = tl.zeros((BN,), tl.float64)
        for start in range(0, pairs.d, BD):
            feature = start + tl.arange(0, BD)
            x = load_rows(pairs.x, row, live, feature, pairs.d).to(tl.float64)
            gap = x - load_rows(pairs.centers, center, live, feature, pairs.d).to(tl.float64)
            at, inside = limbs + _HEAD + feature[None, :], live[:, None] & (feature < pairs.d)[None, :]
            _add(at, pending, weight[:, None] * gap * for_offsets[:, None], inside, bits)
            if by_feature:
                _add(at + pairs.d, pending, weight[:, None] * gap * gap * for_squares[:, None], inside, bits)
            squared += tl.sum(gap * gap, axis=1)
        column, mass = tl.arange(0, _HEAD)[None, :], (weight * for_mass)[:, None]
        head = tl.where(column == _SCATTER, (weight * squared * for_squares)[:, None], mass)
        head = tl.where(column == _COUNT, sign, tl.where(column == _ARRIVED, tl.maximum(head, 0.0), head))
        _add(limbs + column, pending, head, live[:, None], bits)


@triton.jit
def _collect(
    pending: tl.tuple, column: tl.tensor, inside: tl.tensor, bits: tl.tensor, COPIES: tl.constexpr
) -> Any:
    """Some columns of this program's cluster, summed over the copies, which are left at zero."""
    copy = tl.arange(0, COPIES)[:, None]
    cluster = copy.to(tl.int64) * tl.num_programs(0) + tl.program_id(0)
    at = pending.limbs + cluster * (2 * pending.columns) + column[None, :]
    mask = (copy < pending.copies) & inside[None, :]
    high = tl.sum(tl.load(at, mask=mask, other=0), axis=0)
    low = tl.sum(tl.load(at + pending.columns, mask=mask, other=0), axis=0)
    tl.debug_barrier()
    tl.store(at, 0, mask=mask)
    tl.store(at + pending.columns, 0, mask=mask)
    return high.to(tl.float64) + low.to(tl.float64) * _power_of_two(1021 - bits)


@triton.jit
def fold(
    running: tl.tuple,
    pending: tl.tuple,
    d: tl.tensor,
    bits: tl.tensor,
    COPIES: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    center, k = tl.program_id(0), tl.num_programs(0)
    for_mass, for_offsets, for_squares = _scales(pending, center, center < k, bits)
    totals, column = running.totals + center, tl.arange(0, _HEAD)
    mass, scatter = tl.load(totals + k * _MASS), tl.load(totals + k * _SCATTER)
    peak_mass = tl.maximum(
        tl.load(totals + k * _PEAK_MASS), _power_of_two(tl.load(pending.exponents + 2 * center))
    )
    peak_scatter = tl.load(totals + k * _PEAK_SCATTER)
    peak_scatter = tl.maximum(peak_scatter, _power_of_two(tl.load(pending.exponents + 2 * center + 1)))
    peak_mass, peak_scatter = tl.maximum(peak_mass, mass), tl.maximum(peak_scatter, scatter)
    head = tl.load(totals + column * k)
    scales = tl.where(column == _COUNT, 1.0, tl.where(column == _SCATTER, for_squares, for_mass))
    head += _collect(pending, column, column < _HEAD, bits, COPIES) / scales

    filled = tl.sum(tl.where(column == _COUNT, head, 0.0)) > 0  # an emptied cluster starts from exact zeros
    holding = head >= tl.where(column == _MASS, peak_mass, peak_scatter) * _WEAR
    lost_precision = filled & (tl.max((~holding & (column <= _SCATTER)).to(tl.int32)) > 0)
    tl.store(totals + column * k, tl.where(filled | (column == _ARRIVED), head, 0.0))
    tl.store(totals + k * _LOST_PRECISION, lost_precision.to(tl.float64))
    tl.store(totals + k * _PEAK_MASS, tl.where(filled, peak_mass, 0.0))
    tl.store(totals + k * _PEAK_SCATTER, tl.where(filled, peak_scatter, 0.0))
    tl.store(pending.exponents + 2 * center + tl.arange(0, 2), 0)
    for start in range(0, d, BD):
        feature = start + tl.arange(0, BD)
        for side in tl.static_range(2):
            at = (running.squares if side else running.offsets) + center.to(tl.int64) * d + feature
            inside = (feature < d) & (running.by_feature >= side)
            sums = tl.load(at, mask=inside, other=0)
            scaled = _collect(pending, side * d + feature + _HEAD, inside, bits, COPIES)
            sums += scaled / (for_squares if side else for_offsets)
            tl.store(at, tl.where(filled, sums, 0.0), mask=inside)
