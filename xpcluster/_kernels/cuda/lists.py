"""The lists of rows that the kernels of a search hand each other. Only the device knows their lengths.

Programs append in any order. No result depends on it, as rows are searched singly and summed as integers.
"""

from typing import Any, NamedTuple

import cupy
import triton
import triton.language as tl

from ..._xp import Array

EVERY = tl.constexpr(-1)  # not a list: all the rows, in order
MOVED = tl.constexpr(0)  # rows that changed label
FORMER = tl.constexpr(1)  # beside `MOVED`, the labels that they had
STALE = tl.constexpr(2)  # rows to be compared with every centre
RESTING = tl.constexpr(3)  # rows whose centre did not move, to be compared with those that did
CLOSE = tl.constexpr(4)  # rows that the screen left in doubt


class SearchState(NamedTuple):
    """The results and the scratch of one search for nearest centres."""

    labels: Array
    gaps: Array  # each row's margin if `tracked`, else its squared distance
    lists: Array
    lengths: Array
    tracked: bool  # whether `labels` holds earlier labels, and changes to them are listed
    slack: float  # well above the relative error of a measured distance


def new_search(labels: Array, gaps: Array, d: int, tracked: bool, screened: bool) -> SearchState:
    n_lists = 5 if screened else 3 * tracked
    lists = cupy.empty(max(1, n_lists * len(labels)), cupy.int32)
    return SearchState(labels, gaps, lists, cupy.zeros(5, cupy.int32), tracked, slack(d, gaps))


def slack(d: int, like: Array) -> float:
    return (d / 16 + 48) * (2.0**-23 if like.itemsize == 4 else 2.0**-52)


@triton.jit
def length(search: tl.tuple, n: tl.tensor, which: tl.tensor) -> Any:
    return tl.load(search.lengths + which, mask=which != EVERY, other=n)


@triton.jit
def read(search: tl.tuple, n: tl.tensor, which: tl.tensor, slot: tl.tensor, live: tl.tensor) -> Any:
    return tl.load(search.lists + n * which + slot, mask=live & (which != EVERY), other=slot)


@triton.jit
def append(search: tl.tuple, n: tl.tensor, which: tl.tensor, row: tl.tensor, chosen: tl.tensor) -> Any:
    """Add the `chosen` rows to a list, and return their slots."""
    flags = chosen.to(tl.int32)
    count = tl.sum(flags)
    slot = tl.atomic_add(search.lengths + which, count, mask=count > 0, sem="relaxed") + tl.cumsum(flags) - 1
    tl.store(search.lists + n * which + slot, row, mask=chosen)
    return slot


@triton.jit
def record(search: tl.tuple, n: tl.tensor, row: tl.tensor, settled: tl.tensor, label: tl.tensor) -> None:
    """Store the labels of the `settled` rows, and list those that changed."""
    tracked = search.tracked != 0  # a mask, as Triton 3.9 cannot compile a branch here
    former = tl.load(search.labels + row, mask=settled & tracked, other=label)
    moved = former != label
    tl.store(search.lists + n * FORMER + append(search, n, MOVED, row, moved), former, mask=moved)
    tl.debug_barrier()  # several threads may read a value that one of them overwrites
    tl.store(search.labels + row, label, mask=tl.where(tracked, moved, settled))


@triton.jit
def margin(search: tl.tuple, own: tl.tensor, runner_up: tl.tensor) -> Any:
    """How much nearer a row surely is to its centre than to any other, from those two distances."""
    slack = search.slack.to(own.dtype)
    # A runner-up at infinity may merely have overflowed, so it is capped.
    cap = tl.full((), 1e19 if own.dtype == tl.float32 else 1e154, own.dtype)
    return tl.minimum(runner_up, cap) * (1 - slack) - own * (1 + slack)


@triton.jit
def triage(
    search: tl.tuple,
    drift: tl.tensor,
    farthest: tl.tensor,
    n: tl.tensor,
    SCREENED: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    """Shrink each margin by what the centres moved (Hamerly 2010), and list the rows that have none left."""
    row = tl.program_id(0) * BN + tl.arange(0, BN)
    live = row < n
    own = tl.load(drift + tl.load(search.labels + row, mask=live, other=0))
    loss = own + tl.load(farthest).to(tl.float64, bitcast=True).to(own.dtype)
    left = tl.load(search.gaps + row, mask=live, other=0) * (1 - 2.0**-22) - loss
    stale = live & ~(left > 0)
    tl.debug_barrier()
    tl.store(search.gaps + row, left, mask=live & ~stale)
    if SCREENED:
        append(search, n, RESTING, row, stale & (own == 0))
        stale &= own != 0
    append(search, n, STALE, row, stale)
