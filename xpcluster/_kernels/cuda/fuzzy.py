"""The fused fuzzy step: a scan finds each row's normaliser, and a second sweep sums the shares.

Each program sums a fixed range of rows, and the ranges are added in float64 in a fixed order. With few
features the second sweep measures the distances again. With many it reads them from a table of one tile.
The rule must have no noise cluster.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cupy
import triton
import triton.language as tl

from ..._xp import Array, merge_pairwise
from ..contract import Block, Mapper, Step, Sums, Tile
from ..membership_rule import MembershipRule
from .launch import launch, packed
from .pairs import WIDE, load_columns, load_rows, pair, split, stored_tiles, weighing
from .tables import closeness, multiplies_float32, multiply_add, ratio, scan

_THREADS = 128
_MOST_TERMS = 64  # that a thread adds in float32 before its sum is widened
_MOST_PRODUCTS = 2048  # likewise, of a float32 matrix product
_MOST_PARTIALS = 2**22


class Sharing(NamedTuple):
    """How rows are shared among the centres, and where the sums of each range of rows go."""

    partials: Array  # flat (ranges, k, columns): the mass, the scatter, the offsets, and any squares
    weights: Array
    weighted: bool
    m: float
    columns: int
    rows: int  # in a range


def memberships(centers: Array, rule: MembershipRule) -> Mapper:
    return Mapper(partial(_memberships, centers, float(rule.m)), len(centers) + 4)


def _memberships(centers: Array, m: float, x: Array) -> tuple[Array, ...]:
    found = scan(x, centers, m, keep_table=True)
    grid = triton.cdiv(x.shape[0], 1024), min(len(centers), 1024)
    launch(normalize, grid, found, len(centers), 1 / (m - 1), M_IS_2=m == 2, BN=1024)
    return (found.table.reshape(len(centers), -1).T,)


def fuzzy_step(centers: Array, rule: MembershipRule, step: Step) -> Callable[[Block], Sums]:
    centers, m = packed(centers), float(rule.m)
    k, d = centers.shape
    columns = 2 + d * (1 + step.by_feature)
    most_ranges = max(1, _MOST_PARTIALS // (k * columns))
    most_rows = _MOST_TERMS * _THREADS if d < WIDE else _MOST_PRODUCTS  # of a range
    single = d < WIDE or multiplies_float32(centers)

    def sweep(tile: Tile) -> Array:
        pairs = pair(tile.x, centers)
        found = scan(pairs.x, centers, m, keep_table=d >= WIDE)
        precise = not single or tile.weight is not None or centers.itemsize == 8  # weights may be tiny
        options: dict[str, Any]
        if d < WIDE:  # the sums must fit in a thread's registers
            group = 1 << max(0, min(4, 112 // ((columns + d) * (1 + precise))).bit_length() - 1)
            kernel, tiles = sum_narrow, triton.cdiv(k, group)
            options = {"D": int(d), "BN": _THREADS, "BK": group}
        else:
            group, depth = (4, 32) if step.by_feature else (32, 32)
            kernel, tiles = sum_wide, triton.cdiv(k, group) * triton.cdiv(d, depth)
            options = {"BN": 8 if step.by_feature else 16, "BK": group, "BD": depth}
            options |= {"warps": 8 if single and precise else centers.itemsize, "stages": 2}
        ranges = min(most_ranges, triton.cdiv(1024, tiles))
        rows = triton.cdiv(pairs.n, ranges * _THREADS) * _THREADS
        rows = min(rows, most_rows) if single else rows
        ranges = triton.cdiv(pairs.n, rows)
        partials = cupy.empty(ranges * k * columns)
        sharing = Sharing(partials, *weighing(tile.weight, partials), m, columns, rows)
        launch(
            kernel,
            (tiles, ranges),
            pairs,
            found,
            sharing,
            M_IS_2=m == 2,
            BY_FEATURE=step.by_feature,
            PRECISE=precise,
            **options,
        )
        return partials.reshape(ranges, k, columns).sum(axis=0)

    def run(block: Block) -> Sums:
        if d < WIDE:
            tiles = stored_tiles(block, 4, most_ranges * most_rows)
        else:  # Triton 3.6 cannot compile a float64 product of values that were stored in under 32 bits
            tiles = split(block.tiles(k + 4), most_ranges * most_rows if single else block.size)
        sums = merge_pairwise(map(sweep, tiles), cupy.add)
        squares = sums[:, 2 + d :] if step.by_feature else sums[:, 1:2]
        return Sums(sums[:, 0], sums[:, 2 : 2 + d], squares, cupy.zeros(2))

    return run


@triton.jit
def normalize(
    found: tl.tuple, k: tl.tensor, power: tl.tensor, M_IS_2: tl.constexpr, BN: tl.constexpr
) -> None:
    """Turn a table of squared distances into memberships."""
    row = tl.program_id(0) * BN + tl.arange(0, BN)
    live = row < found.stride
    least, total = tl.load(found.least + row, mask=live), tl.load(found.total + row, mask=live)
    for center in range(tl.program_id(1), k, tl.num_programs(1)):
        at = found.table + tl.cast(center, tl.int64) * found.stride + row
        share = closeness(least, tl.load(at, mask=live), power, M_IS_2)
        tl.store(at, tl.where(total == 1, share, share / total), mask=live)  # `/` only approximates


@triton.jit
def _shares(
    found: tl.tuple,
    sharing: tl.tuple,
    row: tl.tensor,
    live: tl.tensor,
    squared: tl.tensor,
    M_IS_2: tl.constexpr,
) -> Any:
    """Memberships to the power m, from squared distances of shape (centres, rows)."""
    least = tl.load(found.least + row, mask=live, other=0)[None, :]
    total = tl.load(found.total + row, mask=live, other=float("inf"))
    if M_IS_2:
        shares = ratio(least, squared) * (1 / total)[None, :]
        shares *= shares
    else:
        m, power = sharing.m.to(total.dtype), (sharing.m / (sharing.m - 1)).to(total.dtype)
        shares = tl.exp2(tl.log2(ratio(least, squared)) * power - (m * tl.log2(total))[None, :])
    return shares


@triton.jit
def _weights(sharing: tl.tuple, row: tl.tensor, live: tl.tensor) -> Any:
    return tl.load(sharing.weights + row, mask=live & (sharing.weighted != 0), other=1)[None, :]


@triton.jit
def _times(shares: tl.tensor, squared: tl.tensor) -> Any:
    """A centre so far away that its distance overflows has no share, and adds nothing."""
    return tl.where(shares > 0, shares * squared, 0.0)


@triton.jit
def _partials(pairs: tl.tuple, sharing: tl.tuple, center: tl.tensor) -> Any:
    return sharing.partials + (tl.program_id(1).to(tl.int64) * pairs.k + center) * sharing.columns


@triton.jit
def sum_narrow(
    pairs: tl.tuple,
    found: tl.tuple,
    sharing: tl.tuple,
    M_IS_2: tl.constexpr,
    BY_FEATURE: tl.constexpr,
    PRECISE: tl.constexpr,
    D: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    """Each thread keeps sums of its own for a few centres, in the order of the columns of `partials`."""
    SUM: tl.constexpr = tl.float64 if PRECISE else tl.float32
    COLUMNS: tl.constexpr = 2 + 2 * D if BY_FEATURE else 2 + D
    center = tl.program_id(0) * BK + tl.arange(0, BK)
    real = center < pairs.k
    sums: tl.tuple = ()
    for _ in tl.static_range(COLUMNS):
        sums += (tl.zeros((BK, BN), SUM),)
    start = tl.program_id(1) * sharing.rows
    for first in range(start, tl.minimum(start + sharing.rows, pairs.n), BN):
        row = first + tl.arange(0, BN)
        live = row < pairs.n
        columns = load_columns(pairs, row, live, D)
        squared = tl.zeros((BK, BN), columns[0].dtype)
        gaps: tl.tuple = ()
        for feature in tl.static_range(D):
            gap = (
                columns[feature][None, :] - tl.load(pairs.centers + center * D + feature, mask=real)[:, None]
            )
            squared = tl.fma(gap, gap, squared)
            gaps += (gap.to(SUM),)
        shares = _shares(found, sharing, row, live, squared, M_IS_2).to(SUM)
        if PRECISE:
            shares *= _weights(sharing, row, live)
        added: tl.tuple = (sums[0] + shares, sums[1] + _times(shares, squared.to(SUM)))
        for feature in tl.static_range(D):
            added += (sums[2 + feature] + shares * gaps[feature],)
        if BY_FEATURE:
            for feature in tl.static_range(D):
                added += (sums[2 + D + feature] + shares * gaps[feature] * gaps[feature],)
        sums = added
    out = _partials(pairs, sharing, center)
    for column in tl.static_range(COLUMNS):
        tl.store(out + column, tl.sum(sums[column].to(tl.float64), axis=1), mask=real)


@triton.jit
def sum_wide(
    pairs: tl.tuple,
    found: tl.tuple,
    sharing: tl.tuple,
    M_IS_2: tl.constexpr,
    BY_FEATURE: tl.constexpr,
    PRECISE: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    """Each program sums a tile of centres by features."""
    SUM: tl.constexpr = tl.float64 if PRECISE else tl.float32
    SPARE_DIGITS: tl.constexpr = PRECISE and pairs.centers.dtype.element_ty.is_fp32()
    depth_tiles = tl.cdiv(pairs.d, BD)
    first_center = tl.program_id(0) // depth_tiles * BK
    center = first_center + tl.arange(0, BK)
    feature = tl.program_id(0) % depth_tiles * BD + tl.arange(0, BD)
    real = center < pairs.k
    c = load_rows(pairs.centers, center, real, feature, pairs.d).to(SUM)
    at_origin = pairs.centers + first_center.to(tl.int64) * pairs.d + feature
    origin = tl.load(at_origin, mask=feature < pairs.d, other=0).to(SUM)[None, :]
    # A product about the origin cancels for a row that is much nearer to a centre than the origin is.
    reach = tl.sum((c - origin) * (c - origin), axis=1) * (2.0**-20 if PRECISE else 2.0**-6)
    mass, scatter = tl.zeros((BK, BN), SUM), tl.zeros((BK, BN), SUM)
    offsets, squares = tl.zeros((BK, BD), SUM), tl.zeros((BK, BD), SUM)
    start = tl.program_id(1) * sharing.rows
    for first in range(start, tl.minimum(start + sharing.rows, pairs.n), BN):
        row = first + tl.arange(0, BN)
        live = row < pairs.n
        at = found.table + center.to(tl.int64)[:, None] * found.stride + row[None, :]
        squared = tl.load(at, mask=real[:, None] & live[None, :], other=0)
        shares = _shares(found, sharing, row, live, squared, M_IS_2).to(SUM)
        if PRECISE:
            shares *= _weights(sharing, row, live)
        mass += shares
        scatter += _times(shares, squared.to(SUM))
        x = load_rows(pairs.x, row, live, feature, pairs.d).to(SUM)
        if BY_FEATURE:
            gaps = x[None, :, :] - c[:, None, :]
            offsets += tl.sum(shares[:, :, None] * gaps, axis=1)
            squares += tl.sum(shares[:, :, None] * gaps * gaps, axis=1)
        elif SPARE_DIGITS:  # so the centres can be taken off at the end
            offsets = multiply_add(shares, x, offsets)
        else:
            near = (squared <= reach[:, None]) & (shares > 0) & real[:, None]
            far = tl.where(near, 0.0, shares)
            offsets = multiply_add(far, x - origin, offsets) - tl.sum(far, axis=1)[:, None] * (c - origin)
            left = tl.where(near, center[:, None], pairs.k)
            while tl.min(left) < pairs.k:  # each round sums one near centre of each row, as a difference
                chosen = tl.min(left, axis=0)
                gaps = x - load_rows(pairs.centers, chosen, chosen < pairs.k, feature, pairs.d)
                offsets = multiply_add(
                    tl.where(center[:, None] == chosen[None, :], shares, 0.0), gaps, offsets
                )
                left = tl.where(left == chosen[None, :], pairs.k, left)
    if SPARE_DIGITS and not BY_FEATURE:
        offsets -= tl.sum(mass, axis=1)[:, None] * c
    out, inside = _partials(pairs, sharing, center), real[:, None] & (feature < pairs.d)[None, :]
    leading = real & (tl.program_id(0) % depth_tiles == 0)
    tl.store(out, tl.sum(mass, axis=1), mask=leading)
    tl.store(out + 1, tl.sum(scatter, axis=1), mask=leading)
    tl.store(out[:, None] + 2 + feature[None, :], offsets, mask=inside)
    if BY_FEATURE:
        tl.store(out[:, None] + 2 + pairs.d + feature[None, :], squares, mask=inside)
