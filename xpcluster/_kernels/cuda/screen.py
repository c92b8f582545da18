"""The nearest centre among many features: a float16 product rules centres out, and differences decide.

Rows and centres are shifted to the middle of the centres, scaled, clamped and rounded to float16. Clamping
brings no two points farther apart, and the length of each rounding error is measured. So the distance
between the rounded points, less those errors, is a lower bound on the true one. A row is settled when its
measured distance to the best centre is below the bound of the runner-up. For the others, `recheck`
measures every centre whose bound is low enough.
"""

from typing import Any, NamedTuple

import cupy
import triton
import triton.language as tl

from ..._xp import Array
from . import lists
from .launch import Width, card_of, launch
from .lists import CLOSE, RESTING, SearchState
from .pairs import Pairs, load_rows, measure, pair

_PANEL = 256  # tables of centres are padded to a multiple of this, and of every tile
_SPAN = 1024  # centres that `recheck` shortlists at a time
_STAGE_BYTES = 2**26


class Quantizer(NamedTuple):
    """The map to float16. Any one gives right labels; one that suits the centres gives them quickly."""

    origin: Array  # (d,)
    scale: Array  # (1,)


class Screen(NamedTuple):
    """Rounded centres: first all of them, then from row `rows` on those that moved, in any order."""

    rounded: Array  # (2 * rows, width) float16
    norms: Array  # (2, rows) float32, see `round_rows`; infinite where there is no centre
    tallies: Array  # int32: how many centres moved, and the bits of their largest rounding error
    rows: int
    width: int


def fit_quantizer(centers: Array) -> Quantizer:
    quantizer = Quantizer(cupy.empty(centers.shape[1], centers.dtype), cupy.empty(1, centers.dtype))
    launch(find_frame, (1,), pair(centers, centers), quantizer, BK=32, BD=64, warps=8)
    return quantizer


def make_screen(centers: Array, quantizer: Quantizer, drift: Array | None = None) -> Screen:
    """`drift` is nonzero for the centres that moved, if any did."""
    k, d = centers.shape
    drift = cupy.zeros(k, centers.dtype) if drift is None else drift
    rows, width = triton.cdiv(k, _PANEL) * _PANEL, _padded(d)
    rounded = cupy.zeros((2 * rows, width), cupy.float16)
    norms = cupy.full((2, rows), cupy.inf, cupy.float32)
    screen = Screen(rounded, norms, cupy.zeros(2, cupy.int32), Width(rows), Width(width))
    launch(
        round_centers, (triton.cdiv(k, 16),), pair(centers, centers), quantizer, screen, drift, BN=16, BD=32
    )
    return screen


def product_tile(centers: Array, screen: Screen) -> dict[str, Any]:
    """The options of a kernel that takes 128 rows past many centres."""
    card = card_of(centers)
    if screen.width <= 128:  # the rows stay in shared memory while the centres pass by
        stages = 3 if card.shared_bytes >= 1200 * screen.width else 2  # so that two blocks fit
        return {"RESIDENT": True, "BN": 128, "BK": 64, "BD": int(screen.width), "warps": 4, "stages": stages}
    if card.architecture == 90 and centers.itemsize == 4:
        return {"RESIDENT": False, "BN": 128, "BK": 256, "BD": 64, "warps": 8, "stages": 4}
    return {"RESIDENT": False, "BN": 128, "BK": 128, "BD": 32, "warps": 8, "stages": 4}


class ScreenPlan:
    """The grid and the scratch of the kernels that take some rows through a screen."""

    def __init__(self, pairs: Pairs, quantizer: Quantizer, screen: Screen, search: SearchState) -> None:
        self._tile = product_tile(pairs.centers, screen)
        room = max(_STAGE_BYTES, pairs.x.nbytes // 8) // (2 * 128 * screen.width)
        at_once = card_of(pairs.x).processors * (1 + self._tile["RESIDENT"])
        self._programs = max(1, min(triton.cdiv(pairs.n, 128), at_once, room))
        stage = cupy.empty((self._programs * 128, screen.width), cupy.float16)
        self._shared = pairs, quantizer, screen, search, stage

    def sweep(self, which: int) -> None:
        """Settle the rows of one list, or put them on the list `CLOSE`."""
        # Outside the products, a tile has as many features as make 64 bytes a thread.
        exact = 16 * self._tile["warps"] // self._shared[0].centers.itemsize
        launch(screen_rows, (self._programs,), *self._shared, which, EXACT_BD=exact, **self._tile)

    def recheck(self) -> None:
        """Settle the rows on the list `CLOSE`."""
        pairs, _, screen, *_ = self._shared
        shortlists = cupy.empty(self._programs * 128 * _SPAN, cupy.int16)
        tile: dict[str, Any] = {"BN": 64, "BK": 64, "BD": min(64, screen.width), "stages": 2}
        exact = 128 // pairs.centers.itemsize
        launch(recheck, (2 * self._programs,), *self._shared, shortlists, SPAN=_SPAN, EXACT_BD=exact, **tile)


def _padded(d: int) -> int:
    return int(max(32, triton.next_power_of_2(d)) if d <= 128 else triton.cdiv(d, 64) * 64)


@triton.jit
def find_frame(pairs: tl.tuple, quantizer: tl.tuple, BK: tl.constexpr, BD: tl.constexpr) -> None:
    """Fit the quantizer by quantiles of BK centres, so that a few wild ones cost the others no precision."""
    REAL: tl.constexpr = pairs.centers.dtype.element_ty
    center = tl.arange(0, BK) * pairs.k // BK
    sizes = tl.zeros((BK,), REAL)
    for start in range(0, pairs.d, BD):
        feature = start + tl.arange(0, BD)
        sample = load_rows(pairs.centers, center, center < pairs.k, feature, pairs.d)
        below = tl.zeros((BK, BD), tl.int32)
        for other in range(BK):
            at = pairs.centers + (other * pairs.k // BK).to(tl.int64) * pairs.d + feature
            below += (tl.load(at, mask=feature < pairs.d, other=0)[None, :] < sample).to(tl.int32)
        median = tl.max(tl.where(below <= BK // 2, sample, -float("inf")), axis=0)
        tl.store(quantizer.origin + feature, median, mask=feature < pairs.d)
        sizes = tl.maximum(sizes, tl.max(tl.abs(sample - median[None, :]), axis=1))
    smaller = tl.sum((sizes[None, :] < sizes[:, None]).to(tl.int32), axis=1)
    typical = tl.max(tl.where(smaller <= BK * 3 // 4, sizes, 0.0))
    safe = tl.full((), 1e30 if REAL.is_fp32() else 1e150, REAL)
    tl.store(quantizer.scale, 16 / tl.where((typical * safe > 1) & (typical < safe), typical, 16.0))


@triton.jit
def round_rows(
    pairs: tl.tuple,
    quantizer: tl.tuple,
    row: tl.tensor,
    live: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    BD: tl.constexpr,
) -> Any:
    """Write rounded rows at the pointers `out`. Returns their squared norms, and bounds on their errors.

    The norms are shrunk so that ``norm(x) + norm(c) - 2 x.c`` is at most the rounded points' squared
    distance, given that a tensor core loses at most 2^-23 of the largest partial sum with each product.
    """
    scale = tl.load(quantizer.scale)
    norms = tl.zeros((row.shape[0],), tl.float32)
    errors = tl.zeros((row.shape[0],), tl.float32)
    for start in tl.range(0, width, BD, num_stages=4):  # few blocks fit a processor, so loads run ahead
        feature = start + tl.arange(0, BD)
        origin = tl.load(quantizer.origin + feature, mask=feature < pairs.d, other=0)
        x = load_rows(pairs.x, row, live, feature, pairs.d).to(scale.dtype)
        exact = tl.minimum(tl.maximum(((x - origin[None, :]) * scale).to(tl.float32), -6e4), 6e4)
        half = exact.to(tl.float16)
        tl.store(out[:, None] + feature[None, :], half)
        near = half.to(tl.float32)
        norms += tl.sum(near * near, axis=1)
        errors += tl.sum((near - exact) * (near - exact), axis=1)
    lost = (pairs.d * 1.125 + 96) * 2.0**-23
    return norms * (1 - lost), (tl.sqrt(errors) + tl.sqrt(norms) * 2.0**-22) * (1.01 + lost)


@triton.jit
def round_centers(
    pairs: tl.tuple,
    quantizer: tl.tuple,
    screen: tl.tuple,
    drift: tl.tensor,
    BN: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    center = tl.program_id(0) * BN + tl.arange(0, BN)
    live = center < pairs.k
    out = screen.rounded + center.to(tl.int64) * screen.width
    norms, errors = round_rows(pairs, quantizer, center, live, out, screen.width, BD)
    tl.store(screen.norms + center, norms, mask=live)
    largest = tl.max(tl.where(live, errors, 0.0))
    tl.atomic_max(screen.tallies + 1, largest.to(tl.int32, bitcast=True), sem="relaxed")

    moved = tl.load(drift + center, mask=live, other=0) != 0
    first = tl.atomic_add(screen.tallies, tl.sum(moved.to(tl.int32)), sem="relaxed")
    slot = screen.rows + first + tl.cumsum(moved.to(tl.int32)) - 1
    tl.store(screen.norms + slot, norms, mask=moved)
    copy = screen.rounded + slot.to(tl.int64) * screen.width
    tl.debug_barrier()
    for start in range(0, screen.width, BD):
        feature = start + tl.arange(0, BD)[None, :]
        tl.store(copy[:, None] + feature, tl.load(out[:, None] + feature), mask=moved[:, None])


@triton.jit
def _stage_rows(
    pairs: tl.tuple,
    quantizer: tl.tuple,
    screen: tl.tuple,
    stage: tl.tensor,
    row: tl.tensor,
    live: tl.tensor,
    BD: tl.constexpr,
) -> Any:
    """Round rows once into this program's own part of `stage`, which the L2 cache holds."""
    slot = tl.program_id(0) * row.shape[0] + tl.arange(0, row.shape[0])
    staged = stage + slot.to(tl.int64) * screen.width
    tl.debug_barrier()
    norms, errors = round_rows(pairs, quantizer, row, live, staged, screen.width, BD)
    tl.debug_barrier()
    return staged, norms, errors


@triton.jit
def lower_bounds(
    screen: tl.tuple,
    x: tl.tensor,
    norms: tl.tensor,
    center: tl.tensor,
    RESIDENT: tl.constexpr,
    BD: tl.constexpr,
) -> Any:
    """Of the rounded points' squared distances. `x` holds the rows if `RESIDENT`, else their addresses."""
    if RESIDENT:
        table = screen.rounded + center.to(tl.int64) * BD
        products = tl.dot(x, tl.load(table[None, :] + tl.arange(0, BD)[:, None]))
    else:
        table = screen.rounded + center.to(tl.int64) * screen.width
        products = tl.zeros((x.shape[0], center.shape[0]), tl.float32)
        for start in range(0, screen.width, BD):
            feature = start + tl.arange(0, BD)
            part = tl.load(x[:, None] + feature[None, :])
            products = tl.dot(part, tl.load(table[None, :] + feature[:, None]), products)
    return (tl.load(screen.norms + center)[None, :] - 2 * products) + norms[:, None]


@triton.jit
def next_above(keys: tl.tensor, floor: tl.tensor) -> Any:
    """Each row's least key above its floor, if it has one. Counting from there wraps the rest to the top."""
    beyond = (keys + (-1 - floor)[:, None]).to(tl.uint32, bitcast=True)
    return tl.min(beyond, axis=1).to(tl.int32, bitcast=True) + (floor + 1)


@triton.jit
def two_least(table: tl.tensor, BK: tl.constexpr) -> Any:
    """The bits of each row's two least values. Their columns replace the last few, to make them unique."""
    keys = table.to(tl.int32, bitcast=True) & -BK | tl.arange(0, BK)[None, :]
    least = tl.min(keys, axis=1)
    return least, next_above(keys, least)


@triton.jit
def allowance(
    pairs: tl.tuple, screen: tl.tuple, norms: tl.tensor, errors: tl.tensor, distance: tl.tensor
) -> Any:
    """The most that rounding adds to the distance from each row to a centre within `distance` of it."""
    largest = tl.load(screen.tallies + 1).to(tl.float32, bitcast=True)
    lost = pairs.d * 2.0**-22
    size = tl.sqrt(norms) * (1 + lost) + errors + distance  # of such a centre
    return errors + tl.minimum(largest, size * (1.02 * 2.0**-11) + tl.sqrt(pairs.d * 1.0) * 2.0**-24)


@triton.jit
def screen_rows(
    pairs: tl.tuple,
    quantizer: tl.tuple,
    screen: tl.tuple,
    search: tl.tuple,
    stage: tl.tensor,
    which: tl.tensor,
    RESIDENT: tl.constexpr,
    EXACT_BD: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    """Settle the rows of one list, or pass them to `CLOSE` with the squared distance to beat in `gaps`."""
    REAL: tl.constexpr = pairs.centers.dtype.element_ty
    resting = which == RESTING
    base = tl.where(resting, screen.rows, 0)
    k = tl.where(resting, tl.load(screen.tallies), pairs.k)
    count = lists.length(search, pairs.n, which)
    # Addresses that were hoisted out of this loop would take the registers that the products need.
    for first in tl.range(tl.program_id(0) * BN, count, tl.num_programs(0) * BN, disable_licm=True):
        slot = first + tl.arange(0, BN)
        live = slot < count
        row = lists.read(search, pairs.n, which, slot, live)
        staged, norms, errors = _stage_rows(pairs, quantizer, screen, stage, row, live, EXACT_BD)
        x = tl.load(staged[:, None] + tl.arange(0, BD)[None, :]) if RESIDENT else staged
        best = tl.full((BN,), 0x7F800000, tl.int32)
        second = best
        label = tl.zeros((BN,), tl.int32)
        for start in tl.range(0, k, BK, disable_licm=not RESIDENT):
            center = base + start + tl.arange(0, BK)
            least, runner_up = two_least(lower_bounds(screen, x, norms, center, RESIDENT, BD), BK)
            label = tl.where(least < best, start + (least & (BK - 1)), label)
            second = tl.minimum(tl.maximum(best, least), tl.minimum(second, runner_up))
            best = tl.minimum(best, least)

        label = tl.load(search.labels + row, mask=live & resting, other=label)
        rival = tl.sqrt((tl.maximum(tl.where(resting, best, second), 0) & -BK).to(tl.float32, bitcast=True))
        rival = rival * (1 - 2.0**-20) - allowance(pairs, screen, norms, errors, rival)
        own = measure(pairs, row, label, live, REAL, EXACT_BD, STAGES=3)
        margin = lists.margin(search, tl.sqrt(own), rival.to(REAL) / tl.load(quantizer.scale))
        sure = live & (margin > 0)
        # Against the centres that did not move, a resting row keeps the margin that it had.
        margin = tl.minimum(margin, tl.load(search.gaps + row, mask=live & resting, other=float("inf")))
        lists.append(search, pairs.n, CLOSE, row, live & ~sure)
        tl.debug_barrier()
        tl.store(search.gaps + row, tl.where(sure & (search.tracked != 0), margin, own), mask=live)
        lists.record(search, pairs.n, row, sure, label)


@triton.jit
def recheck(
    pairs: tl.tuple,
    quantizer: tl.tuple,
    screen: tl.tuple,
    search: tl.tuple,
    stage: tl.tensor,
    shortlists: tl.tensor,
    SPAN: tl.constexpr,
    EXACT_BD: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    """Settle the `CLOSE` rows: shortlist the centres that might be nearest, and measure them in order."""
    REAL: tl.constexpr = pairs.centers.dtype.element_ty
    shortlist = shortlists + (tl.program_id(0) * BN + tl.arange(0, BN)) * SPAN
    count = lists.length(search, pairs.n, CLOSE)
    for first in tl.range(tl.program_id(0) * BN, count, tl.num_programs(0) * BN, disable_licm=True):
        slot = first + tl.arange(0, BN)
        live = slot < count
        row = lists.read(search, pairs.n, CLOSE, slot, live)
        staged, norms, errors = _stage_rows(pairs, quantizer, screen, stage, row, live, EXACT_BD)
        reach = tl.sqrt(tl.load(search.gaps + row, mask=live, other=0)) * tl.load(quantizer.scale)
        reach = (reach * (1 + 4 * search.slack.to(REAL))).to(tl.float32)
        reach = (reach + allowance(pairs, screen, norms, errors, reach)) * (1 + 2.0**-19)
        limit = tl.where(live, reach * reach, -float("inf"))
        best = tl.full((BN,), float("inf"), REAL)
        label = tl.zeros((BN,), tl.int32)
        for base in range(0, pairs.k, SPAN):
            listed = tl.zeros((BN,), tl.int32)
            for start in range(base, tl.minimum(base + SPAN, pairs.k), BK):
                center = start + tl.arange(0, BK)
                bounds = lower_bounds(screen, staged, norms, center, False, BD)
                chosen = (bounds <= limit[:, None]) & (center < pairs.k)[None, :]
                place = listed[:, None] + tl.cumsum(chosen.to(tl.int32), axis=1) - 1
                tl.store(shortlist[:, None] + place, (center - base).to(tl.int16)[None, :], mask=chosen)
                listed += tl.sum(chosen.to(tl.int32), axis=1)
            tl.debug_barrier()
            for rank in range(tl.max(listed)):
                left = rank < listed
                candidate = base + tl.load(shortlist + rank, mask=left, other=0)
                squared = measure(pairs, row, candidate, left, REAL, EXACT_BD)
                nearer = left & (squared < best)
                label, best = tl.where(nearer, candidate, label), tl.where(nearer, squared, best)
            tl.debug_barrier()
        tl.store(search.gaps + row, tl.where(search.tracked != 0, 0.0, best), mask=live)
        lists.record(search, pairs.n, row, live, label)
