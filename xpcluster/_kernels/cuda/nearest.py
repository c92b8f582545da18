"""The nearest centre of each row: by direct differences among few features, else through the screen."""

from typing import Any

import cupy
import triton
import triton.language as tl

from ..._xp import Array
from ..contract import Mapper
from . import lists
from .launch import card_of, launch, packed
from .lists import EVERY, SearchState, new_search
from .pairs import WIDE, Pairs, launches, load_columns, pair, squared_to
from .screen import Quantizer, ScreenPlan, fit_quantizer, make_screen


class Finder:
    """Searches among fixed centres. `drift` is nonzero for those that moved since the labels were made."""

    def __init__(
        self, centers: Array, quantizer: Quantizer | None = None, drift: Array | None = None
    ) -> None:
        self.centers, self.quantizer = packed(centers), quantizer
        self.screened = centers.shape[1] >= WIDE
        if self.screened:
            self.quantizer = quantizer or fit_quantizer(self.centers)
            self.screen = make_screen(self.centers, self.quantizer, drift)

    def __call__(self, pairs: Pairs, search: SearchState, todo: list[Any]) -> None:
        if self.quantizer is not None:
            plan = ScreenPlan(pairs, self.quantizer, self.screen, search)
            for which in todo:
                plan.sweep(which.value)
            plan.recheck()
            return
        rows = 2048 // self.centers.itemsize
        programs = min(triton.cdiv(pairs.n, rows), 32 * card_of(pairs.x).processors)
        for which in todo:
            launch(search_rows, (programs,), pairs, search, which.value, D=int(pairs.d), BN=rows)


def nearest(centers: Array) -> Mapper:
    find = Finder(centers)

    def run(x: Array) -> tuple[Array, ...]:
        n, d = x.shape
        labels, gaps = cupy.empty(n, cupy.int32), cupy.empty(n, centers.dtype)
        for span in launches(n):
            search = new_search(labels[span], gaps[span], d, False, find.screened)
            find(pair(x[span], find.centers), search, [EVERY])
        return labels, gaps

    return Mapper(run, 8 if find.screened else 2)


def labels(centers: Array) -> Mapper:
    run, width = nearest(centers)
    return Mapper(lambda x: run(x)[:1], width)


@triton.jit
def search_rows(
    pairs: tl.tuple, search: tl.tuple, which: tl.tensor, D: tl.constexpr, BN: tl.constexpr
) -> None:
    """Settle the rows of one list. Each thread takes a few rows past every centre."""
    count = lists.length(search, pairs.n, which)
    for first in range(tl.program_id(0) * BN, count, tl.num_programs(0) * BN):
        slot = first + tl.arange(0, BN)
        live = slot < count
        row = lists.read(search, pairs.n, which, slot, live)
        columns = load_columns(pairs, row, live, D)
        best = tl.full((BN,), float("inf"), columns[0].dtype)
        second = best
        label = tl.zeros((BN,), tl.int32)
        for center in range(pairs.k):
            squared = squared_to(columns, pairs.centers + center * D, D)
            label = tl.where(squared < best, center, label)
            second = tl.minimum(second, tl.maximum(best, squared))
            best = tl.minimum(best, squared)
        margin = lists.margin(search, tl.sqrt(best), tl.sqrt(second))
        tl.store(search.gaps + row, tl.where(search.tracked != 0, margin, best), mask=live)
        lists.record(search, pairs.n, row, live, label)
