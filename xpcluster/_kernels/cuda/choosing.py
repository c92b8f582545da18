"""The fused `choose`: a search shortlists each row's two cheapest centres, and `price` measures those.

Among few features every row meets every centre. Among many, `shortlisting.py` searches.
"""

import cupy
import numpy as np
import triton
import triton.language as tl

from ..._xp import Array
from ..minibatch_contract import Choice, Index, Pricing, Run
from .launch import launch
from .pairs import MOST_ROWS, WIDE, launches, load_columns, measure, pair, squared_to
from .shortlisting import Shortlist, Shortlister, rank

_PRICED_ROWS = 64  # of one program


def choose(
    x: Array, centers: Array, index: Index | None, pricing: Pricing | None, tolerance: float, run: Run
) -> Choice:
    n, d = x.shape
    if pricing is None:
        join = stay = cupy.ones(len(centers), centers.dtype)
        own = cupy.full(n, -1, cupy.int32)
    else:
        join, stay = cupy.asarray(np.array([pricing.join, pricing.stay], centers.dtype))
        own = cupy.ascontiguousarray(pricing.own, cupy.int32)
    wide = Shortlister(centers, index, join, tolerance) if d >= WIDE else None
    members = wide.members if wide else None
    filing = (cupy.empty(1, cupy.int64), False) if members is None else (members, True)
    choice = Choice(*cupy.empty((2, n), cupy.int32), *cupy.empty((2, n)))
    first, second = cupy.empty((2, n), cupy.int32)
    for span in launches(n, MOST_ROWS // (index.n_probes if index else 1)):
        pairs = pair(x[span].astype(centers.dtype, copy=False), wide.centers if wide else centers)
        part = Choice(*(each[span] for each in choice))
        short = Shortlist(first[span], second[span], own[span], join, stay, *filing)
        if wide:
            wide(pairs, short, part.labels)
        else:
            rows = 2048 // centers.itemsize
            launch(shortlist_narrow, (triton.cdiv(pairs.n, rows),), pairs, short, part.labels, D=d, BN=rows)
        launch(price, (triton.cdiv(pairs.n, _PRICED_ROWS),), pairs, short, part, BN=_PRICED_ROWS, BD=16)
    return choice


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
        best, label, second, rival = rank(cost, center, (best, label, second, rival))
    tl.store(labels + row, label, mask=live)
    tl.store(short.first + row, label, mask=live)
    tl.store(short.second + row, rival, mask=live)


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
    label = tl.load(short.members + first, mask=short.filed != 0, other=first).to(tl.int32)
    second, rival, squared = best, label, tl.zeros((BN,), REAL)
    for place in tl.static_range(3):
        center = candidates[place]
        measured = measure(pairs, row, center, distinct[place], REAL, BD)
        center = tl.load(short.members + center, mask=short.filed != 0, other=center).to(tl.int32)
        factor = tl.where(center == own, tl.load(short.stay + center), tl.load(short.join + center))
        cost = tl.where(distinct[place] & (measured < float("inf")), measured * factor, float("inf"))
        squared = tl.where(cost < best, measured, squared)
        best, label, second, rival = rank(cost, center, (best, label, second, rival))
    tl.debug_barrier()
    tl.store(choice.labels + row, label, mask=live)
    tl.store(choice.rivals + row, rival, mask=live)
    tl.store(choice.squared + row, squared.to(tl.float64), mask=live)
    margins = tl.where(second < float("inf"), second - best, squared)
    tl.store(choice.margins + row, margins.to(tl.float64), mask=live)
