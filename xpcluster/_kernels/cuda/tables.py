"""Distances to every centre, each with a small relative error, and what is read off them row by row.

Few features are measured by direct differences. Many go through a product, and a pair that its rounding
leaves in doubt is measured again at once, as in `array_api.distances`. The product is in float64 where
tensor cores make that cheap, and otherwise in the precision of the centres; it is never in TF32.
"""

from typing import Any, NamedTuple

import cupy
import triton
import triton.language as tl

from ..._xp import Array
from ..array_api.distances import doubt_ratio
from ..contract import Mapper, Tile
from .launch import card_of, launch
from .pairs import WIDE, launches, load_columns, load_rows, measure, pair, squared_to, weighing


class Scan(NamedTuple):
    """What one sweep over all centres leaves for each row."""

    least: Array  # squared distance to the nearest centre
    second: Array  # and to the runner-up
    total: Array  # the sum of `closeness` over the centres
    table: Array  # flat (k, stride) squared distances, unless `stride` is 0
    stride: int


def multiplies_float32(centers: Array) -> bool:
    return centers.itemsize == 4 and not card_of(centers).multiplies_float64


def scan(x: Array, centers: Array, m: float = 2.0, keep_table: bool = False) -> Scan:
    (n, d), k, dtype = x.shape, centers.shape[0], centers.dtype
    least, second, total = cupy.empty((3, n), dtype)
    table = cupy.empty(k * n if keep_table else 1, dtype)
    for span in launches(n):
        pairs = pair(x[span], centers)
        part = Scan(least[span], second[span], total[span], table[span.start * keep_table :], n * keep_table)
        if d < WIDE:
            rows = 2048 // dtype.itemsize
            grid = (triton.cdiv(pairs.n, rows),)
            launch(scan_narrow, grid, pairs, part, 1 / (m - 1), M_IS_2=m == 2, D=d, BN=rows)
        else:
            single = multiplies_float32(centers)
            # Without float64 tensor cores, a product takes more registers.
            light = dtype.itemsize == 4 and not single
            rows = 64 if dtype.itemsize == 4 or card_of(x).architecture < 100 else 32
            tile: dict[str, Any] = {"BN": rows, "BK": 32, "BD": 16, "warps": 4 if light else 8, "stages": 2}
            doubt = doubt_ratio(d, 32 if single else 64, 8 * dtype.itemsize)
            grid = (triton.cdiv(pairs.n, rows),)
            launch(scan_wide, grid, pairs, part, 1 / (m - 1), doubt, M_IS_2=m == 2, SINGLE=single, **tile)
    return Scan(least, second, total, table, n * keep_table)


def spacing(centers: Array) -> Array:
    return scan(centers, centers).second


def distances(centers: Array) -> Mapper:
    return Mapper(lambda x: (cupy.sqrt(_table(x, centers)).T,), 2 * len(centers) + 4)


def trial(tile: Tile, candidates: Array, gaps: Array) -> tuple[Array, Array]:
    table = _table(tile.x, candidates)
    k, n = table.shape
    programs = min(triton.cdiv(n, 1024), 256)
    sums = cupy.empty(k * programs)
    launch(cap, (k, programs), table.reshape(-1), gaps, *weighing(tile.weight, sums), sums, n, BN=1024)
    return table, sums.reshape(k, programs).sum(axis=1)


def _table(x: Array, centers: Array) -> Array:
    return scan(x, centers, keep_table=True).table.reshape(len(centers), -1)


@triton.jit
def cap(
    table: tl.tensor,
    gaps: tl.tensor,
    weights: tl.tensor,
    weighted: tl.tensor,
    sums: tl.tensor,
    n: tl.tensor,
    BN: tl.constexpr,
) -> None:
    """Lower one line of `table` to `gaps`, and sum this program's share of it."""
    line = table + tl.program_id(0).to(tl.int64) * n
    total = tl.zeros((BN,), tl.float64)
    for first in range(tl.program_id(1) * BN, n, tl.num_programs(1) * BN):
        row = first + tl.arange(0, BN)
        live = row < n
        gap = tl.minimum(tl.load(line + row, mask=live, other=0), tl.load(gaps + row, mask=live, other=0))
        tl.store(line + row, gap, mask=live)
        total += gap.to(tl.float64) * tl.load(weights + row, mask=live & (weighted != 0), other=1)
    tl.store(sums + tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), tl.sum(total))


@triton.jit
def ratio(least: tl.tensor, squared: tl.tensor) -> Any:
    """`least` over `squared`, which is 1 for a tie, even at zero."""
    return tl.where(squared > least, least / squared, 1.0)


@triton.jit
def closeness(least: tl.tensor, squared: tl.tensor, power: tl.tensor, M_IS_2: tl.constexpr) -> Any:
    """A membership over the row's largest one. `power` is 1 / (m - 1)."""
    result = ratio(least, squared)
    if not M_IS_2:
        result = tl.exp2(tl.log2(result) * power.to(result.dtype))
    return result


@triton.jit
def _store(
    out: tl.tuple,
    row: tl.tensor,
    live: tl.tensor,
    least: tl.tensor,
    second: tl.tensor,
    total: tl.tensor,
) -> None:
    tl.store(out.least + row, least, mask=live)
    tl.store(out.second + row, second, mask=live)
    tl.store(out.total + row, total, mask=live)


@triton.jit
def scan_narrow(
    pairs: tl.tuple, out: tl.tuple, power: tl.tensor, M_IS_2: tl.constexpr, D: tl.constexpr, BN: tl.constexpr
) -> None:
    row = tl.program_id(0) * BN + tl.arange(0, BN)
    live = row < pairs.n
    columns = load_columns(pairs, row, live, D)
    least = tl.full((BN,), float("inf"), columns[0].dtype)
    second, total = least, tl.zeros_like(least)
    for center in range(pairs.k):
        squared = squared_to(columns, pairs.centers + center * D, D)
        if out.stride:
            tl.store(out.table + tl.cast(center, tl.int64) * out.stride + row, squared, mask=live)
        nearer, loser = squared < least, tl.maximum(least, squared)
        least = tl.minimum(least, squared)
        # One power a pair: a new nearest centre rescales the total so far, and any other adds to it.
        share = closeness(least, loser, power, M_IS_2)
        total = tl.where(nearer, total * share + 1, total + share)
        second = tl.minimum(second, loser)
    _store(out, row, live, least, second, total)


@triton.jit
def multiply_add(left: tl.tensor, right: tl.tensor, total: tl.tensor) -> Any:
    """A matrix product in the full precision of `total`. Triton's default for float32 is TF32."""
    return tl.dot(left, right, total, input_precision="ieee", out_dtype=total.dtype)


@triton.jit
def _table_tile(
    pairs: tl.tuple,
    row: tl.tensor,
    live: tl.tensor,
    first: tl.tensor,
    doubt: tl.tensor,
    PRODUCT: tl.constexpr,
    BK: tl.constexpr,
    BD: tl.constexpr,
) -> Any:
    """Squared distances to BK centres from `first` on, expanded about that one; infinite beyond the last."""
    REAL: tl.constexpr = pairs.centers.dtype.element_ty
    column = tl.arange(0, BK)
    real = first + column < pairs.k
    products = tl.zeros((row.shape[0], BK), PRODUCT)
    row_norms, center_norms = tl.zeros((row.shape[0], BD), PRODUCT), tl.zeros((BK, BD), PRODUCT)
    for start in range(0, pairs.d, BD):
        feature = start + tl.arange(0, BD)
        at = pairs.centers + tl.cast(first, tl.int64) * pairs.d + feature
        origin = tl.load(at, mask=feature < pairs.d, other=0).to(PRODUCT)[None, :]
        x = load_rows(pairs.x, row, live, feature, pairs.d).to(PRODUCT) - origin
        c = load_rows(pairs.centers, first + column, real, feature, pairs.d).to(PRODUCT) - origin
        products = multiply_add(x, tl.trans(c), products)
        row_norms += x * x
        center_norms += c * c
    norms = tl.sum(row_norms, axis=1)[:, None] + tl.sum(center_norms, axis=1)[None, :]
    table = norms - 2 * products
    doubtful = ~(table > norms * doubt.to(PRODUCT)) & live[:, None]  # also where the norms overflow
    doubts = tl.where(doubtful & real[None, :], column[None, :], BK)
    table = tl.where(real[None, :], table.to(REAL), float("inf"))
    while tl.min(doubts) < BK:
        chosen = tl.min(doubts, axis=1)
        exact = measure(pairs, row, first + chosen, chosen < BK, REAL, BD)
        table = tl.where(column[None, :] == chosen[:, None], exact[:, None], table)
        doubts = tl.where(doubts == chosen[:, None], BK, doubts)
    return table


@triton.jit
def scan_wide(
    pairs: tl.tuple,
    out: tl.tuple,
    power: tl.tensor,
    doubt: tl.tensor,
    M_IS_2: tl.constexpr,
    SINGLE: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    row = tl.program_id(0) * BN + tl.arange(0, BN)
    live = row < pairs.n
    least = tl.full((BN,), float("inf"), pairs.centers.dtype.element_ty)
    second, total = least, tl.zeros_like(least)
    for first in tl.range(0, pairs.k, BK, disable_licm=True):
        center = first + tl.arange(0, BK)[None, :]
        table = _table_tile(pairs, row, live, first, doubt, tl.float32 if SINGLE else tl.float64, BK, BD)
        if out.stride:
            at = out.table + center.to(tl.int64) * out.stride + row[:, None]
            tl.store(at, table, mask=live[:, None] & (center < pairs.k))
        best = tl.min(table, axis=1)
        winner = tl.min(tl.where(table == best[:, None], center, pairs.k), axis=1)
        runner_up = tl.min(tl.where(center == winner[:, None], float("inf"), table), axis=1)
        second = tl.minimum(tl.maximum(least, best), tl.minimum(second, runner_up))
        best = tl.minimum(least, best)
        shares = tl.where(center < pairs.k, closeness(best[:, None], table, power, M_IS_2), 0.0)
        total = total * closeness(best, least, power, M_IS_2) + tl.sum(shares, axis=1)
        least = best
    _store(out, row, live, least, second, total)
