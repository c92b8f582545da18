"""Rows sorted by label, so that one program can add each cluster's in a fixed order."""

from typing import Any, NamedTuple

import cupy
import triton
import triton.language as tl

from ..._xp import Array
from .pairs import weighing


class Members(NamedTuple):
    order: Array
    starts: Array  # (k + 1,) in `order`
    weights: Array
    weighted: bool


def group_by(keys: Array, count: int) -> tuple[Array, Array]:
    """The positions of `keys` in a stable order, and where each of ``range(count + 1)`` starts in it."""
    order = cupy.argsort(keys, kind="stable")
    return order, cupy.searchsorted(keys[order], cupy.arange(count + 1, dtype=keys.dtype))


def sort_members(labels: Array, k: int, weight: Array | None) -> Members:
    return Members(*group_by(labels, k), *weighing(weight, cupy.empty(1)))


@triton.jit
def own_span(members: tl.tuple) -> Any:
    """Where the rows of this program's cluster start and stop in the order."""
    at = members.starts + tl.program_id(0)
    return tl.load(at).to(tl.int32), tl.load(at + 1).to(tl.int32)


@triton.jit
def read_members(members: tl.tuple, first: tl.tensor, stop: tl.tensor, BN: tl.constexpr) -> Any:
    slot = first + tl.arange(0, BN)
    live = slot < stop
    row = tl.load(members.order + slot, mask=live, other=0)
    weight = tl.load(members.weights + row, mask=live & (members.weighted != 0), other=1)
    return row, live, tl.where(live, weight, 0.0)
