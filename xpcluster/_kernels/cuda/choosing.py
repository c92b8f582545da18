"""The fused `choose`: one kernel shortlists each row's two cheapest centres, and another prices them exactly.

Every row meets every centre, in a few launches whatever their number, so an index is not used. Among many
features the shortlist comes from the screen's float16 product. A row for which that may be more than a few
percent off also gets its exact nearest centre.
"""

from typing import Any, NamedTuple

import cupy
import numpy as np
import triton
import triton.language as tl

from ..._xp import Array
from ..minibatch_contract import Choice, Index, Pricing, Run
from . import lists
from .launch import card_of, launch
from .lists import CLOSE, new_search
from .nearest import Finder
from .pairs import launches, load_columns, measure, pair, squared_to
from .screen import ScreenPlan, allowance, lower_bounds, stage_rows, two_least

_PRICED_ROWS = 64  # of one program
_ROUGH = tl.constexpr(1 - 2.0**-5)  # a lower bound below this share of its distance leaves a row in doubt


class Shortlist(NamedTuple):
    """Each row's candidates, and the tables that price them."""

    first: Array
    second: Array  # the same as `first` if there is no other
    own: Array
    join: Array
    stay: Array


def choose(
    x: Array, centers: Array, index: Index | None, pricing: Pricing | None, tolerance: float, run: Run
) -> Choice:
    (n, d), find = x.shape, Finder(centers)
    if pricing is None:
        join = stay = cupy.ones(len(centers), centers.dtype)
        own = cupy.full(n, -1, cupy.int32)
    else:
        join, stay = cupy.asarray(np.array([pricing.join, pricing.stay], centers.dtype))
        own = cupy.ascontiguousarray(pricing.own, cupy.int32)
    choice = Choice(*cupy.empty((2, n), cupy.int32), *cupy.empty((2, n)))
    first, second = cupy.empty((2, n), cupy.int32)
    for span in launches(n):
        pairs = pair(x[span].astype(centers.dtype, copy=False), find.centers)
        part = Choice(*(each[span] for each in choice))
        short = Shortlist(first[span], second[span], own[span], join, stay)
        if find.quantizer is None:
            rows = 2048 // centers.itemsize
            launch(shortlist_narrow, (triton.cdiv(pairs.n, rows),), pairs, short, part.labels, D=d, BN=rows)
        else:
            search = new_search(part.labels, cupy.empty(pairs.n, centers.dtype), d, False, True)
            plan = ScreenPlan(pairs, find.quantizer, find.screen, search)
            plan.sweep(shortlist_wide, short, narrow=card_of(x).architecture // 10 == 10)
            plan.recheck()
        launch(price, (triton.cdiv(pairs.n, _PRICED_ROWS),), pairs, short, part, BN=_PRICED_ROWS, BD=16)
    return choice


@triton.jit
def _rank(cost: tl.tensor, center: tl.tensor, ranking: tl.tuple) -> Any:
    """The two least costs and their centres, with one more centre taken into account."""
    best, label, second, rival = ranking
    rival = tl.where(cost < best, label, tl.where(cost < second, center, rival))
    second = tl.minimum(second, tl.maximum(best, cost))
    return tl.minimum(best, cost), tl.where(cost < best, center, label), second, rival


@triton.jit
def shortlist_narrow(
    pairs: tl.tuple, short: tl.tuple, labels: tl.tensor, D: tl.constexpr, BN: tl.constexpr
) -> None:
    row = tl.program_id(0) * BN + tl.arange(0, BN)
    live = row < pairs.n
    columns = load_columns(pairs, row, live, D)
    best = tl.full((BN,), float("inf"), columns[0].dtype)
    label = tl.zeros((BN,), tl.int32)
    second, rival = best, label
    for center in range(pairs.k):
        cost = squared_to(columns, pairs.centers + center * D, D) * tl.load(short.join + center)
        best, label, second, rival = _rank(cost, center, (best, label, second, rival))
    tl.store(labels + row, label, mask=live)
    tl.store(short.first + row, label, mask=live)
    tl.store(short.second + row, rival, mask=live)


@triton.jit
def shortlist_wide(
    pairs: tl.tuple,
    quantizer: tl.tuple,
    screen: tl.tuple,
    search: tl.tuple,
    stage: tl.tensor,
    short: tl.tuple,
    RESIDENT: tl.constexpr,
    EXACT_BD: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    REAL: tl.constexpr = pairs.centers.dtype.element_ty
    for first in tl.range(tl.program_id(0) * BN, pairs.n, tl.num_programs(0) * BN, disable_licm=True):
        row = first + tl.arange(0, BN)
        live = row < pairs.n
        staged, norms, errors = stage_rows(pairs, quantizer, screen, stage, row, live, EXACT_BD)
        x = tl.load(staged[:, None] + tl.arange(0, BD)[None, :]) if RESIDENT else staged
        best = tl.full((BN,), 0x7F800000, tl.int32)
        label = tl.zeros((BN,), tl.int32)
        second, rival = best, label
        for start in tl.range(0, pairs.k, BK, disable_licm=not RESIDENT):
            center = start + tl.arange(0, BK)
            join = tl.load(short.join + center, mask=center < pairs.k, other=1).to(tl.float32)
            costs = tl.maximum(lower_bounds(screen, x, norms, center, RESIDENT, BD), 0.0) * join[None, :]
            keys = two_least(costs, BK)
            for rank in tl.static_range(2):
                ranking = best, label, second, rival
                best, label, second, rival = _rank(keys[rank], start + (keys[rank] & (BK - 1)), ranking)

        tl.store(search.labels + row, label, mask=live)
        tl.store(short.first + row, label, mask=live)
        tl.store(short.second + row, rival, mask=live)
        bound = tl.sqrt(
            (best & -BK).to(tl.float32, bitcast=True) / tl.load(short.join + label).to(tl.float32)
        )
        bound = tl.maximum(bound - allowance(pairs, screen, norms, errors, bound), 0.0)
        own = measure(pairs, row, label, live, REAL, EXACT_BD)
        rough = bound < tl.sqrt(own) * tl.load(quantizer.scale) * _ROUGH
        lists.append(search, pairs.n, CLOSE, row, live & rough)
        tl.store(search.gaps + row, own, mask=live)


@triton.jit
def price(pairs: tl.tuple, short: tl.tuple, choice: tl.tuple, BN: tl.constexpr, BD: tl.constexpr) -> None:
    """Choose among each row's shortlist and the centre in `choice.labels`."""
    REAL: tl.constexpr = pairs.centers.dtype.element_ty
    row = tl.program_id(0) * BN + tl.arange(0, BN)
    live = row < pairs.n
    own = tl.load(short.own + row, mask=live, other=-1)
    first = tl.load(short.first + row, mask=live, other=0)
    other = tl.load(short.second + row, mask=live, other=0)
    nearest = tl.load(choice.labels + row, mask=live, other=0)
    candidates = first, other, nearest
    distinct = live, other != first, (nearest != first) & (nearest != other)
    best = tl.full((BN,), float("inf"), REAL)
    label, second, rival, squared = first, best, first, tl.zeros((BN,), REAL)
    for place in tl.static_range(3):
        center = candidates[place]
        measured = measure(pairs, row, center, distinct[place], REAL, BD)
        factor = tl.where(center == own, tl.load(short.stay + center), tl.load(short.join + center))
        cost = tl.where(distinct[place] & (measured < float("inf")), measured * factor, float("inf"))
        squared = tl.where(cost < best, measured, squared)
        best, label, second, rival = _rank(cost, center, (best, label, second, rival))
    tl.debug_barrier()
    tl.store(choice.labels + row, label, mask=live)
    tl.store(choice.rivals + row, rival, mask=live)
    tl.store(choice.squared + row, squared.to(tl.float64), mask=live)
    margins = tl.where(second < float("inf"), second - best, squared)
    tl.store(choice.margins + row, margins.to(tl.float64), mask=live)
