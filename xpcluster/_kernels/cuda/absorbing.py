"""The fused `absorb`. Rows are sorted by label, and one program adds each centre's in that order."""

from typing import Any, NamedTuple

import cupy
import numpy as np
import triton
import triton.language as tl

from ..._xp import Array, to_host
from ..minibatch_contract import Choice, Moving, Run, Tally
from .launch import launch, packed
from .members import own_span, read_members, sort_members
from .pairs import WIDE, load_rows, pair

# The lines of the table of k entries each that travels to the device and back.
_MASS, _SPREAD, _COUNT, _SCATTER, _MARGIN, _SHIFT = map(tl.constexpr, range(6))


class Measures(NamedTuple):
    """Of each row of a batch."""

    squared: Array
    margins: Array
    along: Array  # scratch: each row's offset along its centre's axis


class Update(NamedTuple):
    means: Array  # the new ones
    axes: Array
    turned: Array  # the new axes
    turning: bool
    table: Array  # flat (6, k)


def absorb(x: Array, weight: Array | None, choice: Choice, moving: Moving, run: Run) -> tuple[Moving, Tally]:
    pairs = pair(x.astype(moving.means.dtype, copy=False), moving.means)
    k, dtype, turning = pairs.k, moving.means.dtype, moving.axes is not None
    squared, margins = (cupy.ascontiguousarray(each, cupy.float64) for each in choice[2:])
    measures = Measures(squared, margins, cupy.empty(pairs.n, dtype))
    table = cupy.empty(6 * k)
    table[: 2 * k] = cupy.asarray(np.concatenate([moving.mass, moving.spread if turning else moving.mass]))
    means = cupy.empty(moving.means.shape, dtype)
    axes = means if moving.axes is None else packed(moving.axes.astype(dtype, copy=False))
    turned = cupy.empty(means.shape, dtype) if turning else means
    update = Update(means, axes, turned, turning, table)
    members = sort_members(choice.labels, k, weight)
    launch(add_members, (k,), pairs, members, measures, update, BN=16, BD=16 if pairs.d < WIDE else 64)
    mass, spread, *tally = to_host(table).reshape(6, k)
    return Moving(means, mass, turned if turning else None, spread), Tally(*tally)


@triton.jit
def _own(pairs: tl.tuple, table: tl.tensor, feature: tl.tensor) -> Any:
    """Where these features of this program's centre lie in a table of the centres' shape."""
    return table + tl.program_id(0).to(tl.int64) * pairs.d + feature


@triton.jit
def add_members(
    pairs: tl.tuple,
    members: tl.tuple,
    measures: tl.tuple,
    update: tl.tuple,
    BN: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    REAL: tl.constexpr = pairs.centers.dtype.element_ty
    lines, k = update.table + tl.program_id(0), pairs.k
    start, stop = own_span(members)
    added, scatter, margin = (
        tl.zeros((BN,), tl.float64),
        tl.zeros((BN,), tl.float64),
        tl.zeros((BN,), tl.float64),
    )
    for first in range(start, stop, BN):
        row, live, weight = read_members(members, first, stop, BN)
        added += weight
        scatter += weight * tl.load(measures.squared + row, mask=live, other=0)
        margin += weight * tl.load(measures.margins + row, mask=live, other=0)
        along = tl.zeros((BN,), REAL)
        for leftmost in range(0, pairs.d * update.turning, BD):
            feature = leftmost + tl.arange(0, BD)
            mean = tl.load(_own(pairs, pairs.centers, feature), mask=feature < pairs.d, other=0)
            axis = tl.load(_own(pairs, update.axes, feature), mask=feature < pairs.d, other=0)
            offsets = load_rows(pairs.x, row, live, feature, pairs.d).to(REAL) - mean[None, :]
            along += tl.sum(offsets * axis[None, :], axis=1)
        tl.store(measures.along + row, along, mask=live)
    mass, spread = tl.load(lines + k * _MASS), tl.load(lines + k * _SPREAD)
    total = mass + tl.sum(added)
    total = tl.where(total > 1e-9 * mass, total, 0.0)
    unit = tl.where(total > 0, 1 / total, 0.0)
    tl.debug_barrier()

    shift, largest = tl.zeros((BD,), tl.float64), tl.zeros((BD,), REAL)
    for leftmost in range(0, pairs.d, BD):
        feature = leftmost + tl.arange(0, BD)
        inside = feature < pairs.d
        mean = tl.load(_own(pairs, pairs.centers, feature), mask=inside, other=0)
        steps, turns = tl.zeros((BN, BD), REAL), tl.zeros((BN, BD), REAL)
        for first in range(start, stop, BN):
            row, live, weight = read_members(members, first, stop, BN)
            offsets = load_rows(pairs.x, row, live, feature, pairs.d).to(REAL) - mean[None, :]
            offsets *= (weight * unit).to(REAL)[:, None]
            steps += offsets
            turns += offsets * tl.load(measures.along + row, mask=live, other=0)[:, None]
        step = tl.sum(steps, axis=0)
        tl.store(_own(pairs, update.means, feature), mean + step, mask=inside)
        shift += step.to(tl.float64) * step.to(tl.float64)
        axis = tl.load(_own(pairs, update.axes, feature), mask=inside & (update.turning != 0), other=0)
        turned = tl.sum(turns, axis=0) + (spread * unit).to(REAL) * axis
        tl.store(_own(pairs, update.turned, feature), turned, mask=inside & (update.turning != 0))
        largest = tl.maximum(largest, tl.abs(turned))
    tl.debug_barrier()

    tl.store(lines + k * _SPREAD, _normalize_axis(pairs, update, tl.max(largest), BD) * total)
    tl.store(lines + k * _MASS, total)
    tl.store(lines + k * _COUNT, (stop - start).to(tl.float64))
    tl.store(lines + k * _SCATTER, tl.sum(scatter))
    tl.store(lines + k * _MARGIN, tl.sum(margin))
    tl.store(lines + k * _SHIFT, tl.sum(shift))


@triton.jit
def _normalize_axis(pairs: tl.tuple, update: tl.tuple, largest: tl.tensor, BD: tl.constexpr) -> Any:
    """Give the new axis length one, or keep the old one if it has none. Returns the length that it had."""
    scale = tl.where(largest > 0, largest, 1.0).to(tl.float64)  # its square may be too large
    squares = tl.zeros((BD,), tl.float64)
    for leftmost in range(0, pairs.d * update.turning, BD):
        feature = leftmost + tl.arange(0, BD)
        part = tl.load(_own(pairs, update.turned, feature), mask=feature < pairs.d, other=0) / scale
        squares += part * part
    length = tl.sqrt(tl.sum(squares)) * scale
    for leftmost in range(0, pairs.d * update.turning, BD):
        feature = leftmost + tl.arange(0, BD)
        at, inside = _own(pairs, update.turned, feature), feature < pairs.d
        old = tl.load(_own(pairs, update.axes, feature), mask=inside, other=0)
        new = tl.where(largest > 0, (tl.load(at, mask=inside, other=0) / length).to(old.dtype), old)
        tl.debug_barrier()
        tl.store(at, new, mask=inside)
    return length
