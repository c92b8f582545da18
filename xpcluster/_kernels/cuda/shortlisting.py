"""Each row's two cheapest centres among many features, as the screen's float16 product estimates them.

A row pays a *visit* to each group of centres that it probes. Visits are sorted by group, so that those of
one tile meet the same centres. Without an index, all the centres are one group. A row whose estimate may be
more than a few percent off also gets its exact nearest centre.
"""

from typing import Any, NamedTuple

import cupy
import triton
import triton.language as tl

from ..._xp import Array
from ..minibatch_contract import Index
from . import lists
from .launch import card_of, launch, packed
from .lists import CLOSE, new_search
from .members import group_by
from .pairs import Pairs, measure
from .screen import (
    ScreenPlan,
    allowance,
    fit_quantizer,
    lower_bounds,
    make_screen,
    next_above,
    product_tile,
    round_rows,
    two_least,
)

_ROWS = 64  # of one program, outside the search itself
_ROUGH = tl.constexpr(1 - 2.0**-4)  # a lower bound below this share of a squared distance is in doubt
_INFINITY = tl.constexpr(0x7F800000)  # its bits in float32


class Shortlist(NamedTuple):
    """Each row's candidates, and the tables that price them."""

    first: Array
    second: Array  # the same as `first` if there is no other
    own: Array
    join: Array
    stay: Array
    members: Array  # if `filed`, the centres are sorted by group, and candidates are positions in this
    filed: bool


class Rounded(NamedTuple):
    """The rows of a batch, as `round_rows` leaves them, and what they have found."""

    x: Array
    norms: Array
    errors: Array
    best: Array  # int64: the bits of the least cost, and below them its centre
    second: Array


class Visits(NamedTuple):
    groups: Array  # flat (rows, n_probes)
    order: Array  # of the visits, by group
    starts: Array  # of each group, among the sorted centres
    n_probes: int  # 0 without an index


class Shortlister:
    def __init__(self, centers: Array, index: Index | None, join: Array, tolerance: float) -> None:
        self.members: Array | None = None
        self._index, self._tolerance = index, float(tolerance)
        self._starts, self._groups = cupy.empty(1, cupy.int64), cupy.empty(1, cupy.int16)
        if index:
            self._groups = cupy.asarray(index.groups.astype("int16"))
            self.members, self._starts = group_by(self._groups, len(index.routers))
            centers, join = centers[self.members], join[self.members]
        self.centers, self._join = packed(centers), join
        self._quantizer = fit_quantizer(self.centers)
        self._screen = make_screen(self.centers, self._quantizer)
        self._routers = make_screen(index.routers, self._quantizer) if index else self._screen

    def __call__(self, pairs: Pairs, short: Shortlist, nearest: Array) -> None:
        """Fill in `short`, and put one more candidate for each row into `nearest`."""
        screen, grid = self._screen, (triton.cdiv(pairs.n, _ROWS),)
        values = cupy.empty((grid[0] * _ROWS, screen.width), cupy.float16)
        rounded = Rounded(values, *cupy.empty((2, pairs.n), "f4"), *cupy.empty((2, pairs.n), "i8"))
        visits = self._route(pairs, short, rounded)

        tile, card = product_tile(pairs.centers, screen), card_of(pairs.x)
        tile["BK"] >>= card.architecture // 10 == 10  # its products need more registers
        n_tiles = triton.cdiv(pairs.n * max(visits.n_probes, 1), tile["BN"])
        # A few tiles would leave processors idle, so then the centres are shared out too.
        n_shares = 1 if self._index else min(triton.cdiv(8 * card.processors, n_tiles), screen.rows // 256)
        launch(visit_groups, (n_tiles, n_shares), pairs, screen, rounded, visits, self._join, **tile)

        search = new_search(nearest, cupy.empty(pairs.n, pairs.centers.dtype), pairs.d, False, True)
        found = rounded, short, self._join, self._tolerance
        launch(find_rough, grid, pairs, self._quantizer, screen, search, *found, BN=_ROWS, BD=16)
        ScreenPlan(pairs, self._quantizer, screen, search).recheck()

    def _route(self, pairs: Pairs, short: Shortlist, rounded: Rounded) -> Visits:
        n_routers = len(self._index.routers) if self._index else 0
        n_probes = min(self._index.n_probes, n_routers) if self._index else 0
        groups = cupy.empty(max(1, pairs.n * n_probes), cupy.int16)
        visits = Visits(groups, self._starts, self._starts, n_probes)
        launch(
            route,
            (triton.cdiv(pairs.n, _ROWS),),
            *(pairs, self._quantizer, self._routers, rounded, visits, short.own, self._groups),
            *(n_routers, triton.next_power_of_2(self._routers.rows)),
            PROBES=triton.next_power_of_2(max(16, n_probes)),
            EXACT_BD=128 // pairs.centers.itemsize,
            BN=_ROWS,
            BK=64,
            BD=min(64, self._screen.width),
            stages=2,
        )
        return visits._replace(order=cupy.argsort(groups, kind="stable")) if n_probes else visits


@triton.jit
def rank(cost: tl.tensor, center: tl.tensor, ranking: tl.tuple) -> Any:
    """The two least costs and their centres, with one more centre taken into account."""
    best, label, second, rival = ranking
    rival = tl.where(cost < best, label, tl.where(cost < second, center, rival))
    second = tl.minimum(second, tl.maximum(best, cost))
    return tl.minimum(best, cost), tl.where(cost < best, center, label), second, rival


@triton.jit
def route(
    pairs: tl.tuple,
    quantizer: tl.tuple,
    routers: tl.tuple,
    rounded: tl.tuple,
    visits: tl.tuple,
    owns: tl.tensor,
    groups: tl.tensor,
    n_routers: tl.tensor,
    span: tl.tensor,
    PROBES: tl.constexpr,
    EXACT_BD: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    """Round the rows, and list for each its own centre's group and those of its nearest routers."""
    row = tl.program_id(0) * BN + tl.arange(0, BN)
    live = row < pairs.n
    values = rounded.x + row.to(tl.int64) * routers.width
    norms, errors = round_rows(pairs, quantizer, row, live, values, routers.width, EXACT_BD)
    tl.store(rounded.norms + row, norms, mask=live)
    tl.store(rounded.errors + row, errors, mask=live)
    nothing = _found(tl.full((BN,), _INFINITY, tl.int32), 0)
    tl.store(rounded.best + row, nothing, mask=live)
    tl.store(rounded.second + row, nothing, mask=live)
    tl.debug_barrier()

    own = tl.load(owns + row, mask=live, other=-1)
    home = tl.load(groups + own, mask=(own >= 0) & (n_routers > 0), other=-1).to(tl.int32)
    place = tl.arange(0, PROBES)[None, :]
    nearest = tl.full((BN, PROBES), _INFINITY, tl.int32)
    for start in range(0, n_routers, BK):
        router = start + tl.arange(0, BK)
        bounds = tl.maximum(lower_bounds(routers, values, norms, router, False, BD), 1e-30)
        bounds = tl.where(router[None, :] == home[:, None], 0.0, bounds)
        keys = bounds.to(tl.int32, bitcast=True) & -span | router[None, :]
        earlier, key = nearest, tl.full((BN,), -1, tl.int32)
        for probe in range(visits.n_probes):
            key = tl.minimum(next_above(keys, key), next_above(earlier, key))
            nearest = tl.where(place == probe, key[:, None], nearest)
    at = visits.groups + row[:, None] * visits.n_probes + place
    tl.store(at, (nearest & (span - 1)).to(tl.int16), mask=live[:, None] & (place < visits.n_probes))


@triton.jit
def _found(cost_bits: tl.tensor, center: tl.tensor) -> Any:
    return cost_bits.to(tl.int64) << 32 | center


@triton.jit
def visit_groups(
    pairs: tl.tuple,
    screen: tl.tuple,
    rounded: tl.tuple,
    visits: tl.tuple,
    joins: tl.tensor,
    RESIDENT: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    """Each column of the grid takes a share of the centres. Atomics keep the two least costs in any order."""
    filed, n_probes = visits.n_probes > 0, tl.maximum(visits.n_probes, 1)
    slot = tl.program_id(0) * BN + tl.arange(0, BN)
    live = slot < pairs.n * n_probes
    slot = tl.minimum(slot, pairs.n * n_probes - 1)
    visit = tl.load(visits.order + slot, mask=filed, other=slot).to(tl.int32)
    groups = tl.load(visits.groups + visit, mask=filed, other=0).to(tl.int32)
    row = visit // n_probes
    norms, values = tl.load(rounded.norms + row), rounded.x + row.to(tl.int64) * screen.width
    x = tl.load(values[:, None] + tl.arange(0, BD)[None, :]) if RESIDENT else values
    for group in tl.range(tl.min(groups), tl.max(groups) + 1, disable_licm=True):
        first = tl.load(visits.starts + group, mask=filed, other=0).to(tl.int32) + tl.program_id(1) * BK
        stop = tl.load(visits.starts + group + 1, mask=filed, other=pairs.k).to(tl.int32)
        best = tl.full((BN,), _INFINITY, tl.int32)
        label = tl.zeros((BN,), tl.int32)
        second, rival = best, label
        for start in tl.range(first, stop, tl.num_programs(1) * BK, disable_licm=not RESIDENT):
            center = start + tl.arange(0, BK)
            join = tl.load(joins + center, mask=center < stop, other=float("inf")).to(tl.float32)
            costs = tl.maximum(lower_bounds(screen, x, norms, center, RESIDENT, BD), 1e-30) * join[None, :]
            keys = two_least(costs, BK)
            for place in tl.static_range(2):
                ranking = best, label, second, rival
                best, label, second, rival = rank(keys[place], start + (keys[place] & (BK - 1)), ranking)
        visiting, winner = live & (groups == group), _found(best & -BK, label)
        former = tl.atomic_min(rounded.best + row, winner, mask=visiting, sem="relaxed")
        loser = tl.minimum(tl.maximum(former, winner), _found(second & -BK, rival))
        tl.atomic_min(rounded.second + row, loser, mask=visiting, sem="relaxed")


@triton.jit
def find_rough(
    pairs: tl.tuple,
    quantizer: tl.tuple,
    screen: tl.tuple,
    search: tl.tuple,
    rounded: tl.tuple,
    short: tl.tuple,
    joins: tl.tensor,
    tolerance: tl.tensor,
    BN: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    """Write the shortlist, and list as `CLOSE` the rows whose estimate is rough or that met no centre."""
    REAL: tl.constexpr = pairs.centers.dtype.element_ty
    row = tl.program_id(0) * BN + tl.arange(0, BN)
    live = row < pairs.n
    best = tl.load(rounded.best + row, mask=live, other=0)
    second = tl.load(rounded.second + row, mask=live, other=0)
    label, cost_bits = best.to(tl.int32), (best >> 32).to(tl.int32)
    tl.store(search.labels + row, label, mask=live)
    tl.store(short.first + row, label, mask=live)
    tl.store(short.second + row, tl.where(second >> 32 < _INFINITY, second.to(tl.int32), label), mask=live)

    norms = tl.load(rounded.norms + row, mask=live, other=0)
    errors = tl.load(rounded.errors + row, mask=live, other=0)
    bound = tl.sqrt(cost_bits.to(tl.float32, bitcast=True) / tl.load(joins + label).to(tl.float32))
    bound = tl.maximum(bound - allowance(pairs, screen, norms, errors, bound), 0.0).to(REAL)
    bound /= tl.load(quantizer.scale)
    own = measure(pairs, row, label, live, REAL, BD)
    rough = bound * bound < tl.minimum(own * _ROUGH, own - tolerance.to(REAL))
    lists.append(search, pairs.n, CLOSE, row, live & (rough | (cost_bits == _INFINITY)))
    tl.store(search.gaps + row, own, mask=live)
