"""The passes that meet raw rows: the check of their values, and the map to the working space."""

from typing import Any, NamedTuple

import cupy
import triton
import triton.language as tl

from ..._xp import Array
from ..space import Space
from . import lists
from .launch import card_of, launch, packed
from .lists import EVERY, STALE, SearchState, new_search
from .pairs import launches, load_rows, pair

_CHUNK = 1024


class Map(NamedTuple):
    """A `Space` that the kernel `fuses`."""

    shift: Array
    factor: Array
    omitted: Array
    unit: float
    row_norm: float
    scaled: bool
    omitting: bool
    centered: bool
    normalized: bool
    extreme: bool  # whether rows to be normalized may be too large or too small to square in float64


def fuses(space: Space) -> bool:
    return space.whitening is None and space.log_threshold is None


def prepare(x: Array, space: Space, omitted: Array | None, search: SearchState | None = None) -> Array:
    """Given a `search`, only the rows that `triage` listed in it are mapped; the others are not written."""
    d = x.shape[1]
    out = cupy.empty(x.shape, space.dtype)
    scaled = space.shift is not None
    shift, factor = cupy.asarray([space.shift, space.factor], cupy.float64) if scaled else cupy.empty((2, 1))
    extreme = space.normalizes and (scaled or space.unit != 1 or x.itemsize == 8)
    flags = scaled, omitted is not None, space.centers_rows, space.normalizes, bool(extreme)
    first_list, n_lists = (EVERY, 1) if search is None else (STALE, 2)
    search = search or new_search(cupy.empty(1, cupy.int32), cupy.empty(1, space.dtype), d, False, False)
    depth = min(32, max(4, triton.next_power_of_2(d)))
    rows = 1024 // depth
    for span in launches(len(x)):
        pairs = pair(x[span], out[span])
        mask = cupy.empty(1, cupy.bool_) if omitted is None else cupy.ascontiguousarray(omitted[span])
        how = Map(shift, factor, mask, float(space.unit), space.row_norm(d), *flags)
        grid = min(triton.cdiv(pairs.n, rows), 32 * card_of(x).processors), n_lists
        launch(transform, grid, pairs, how, search, first_list.value, contract=False, BN=rows, BD=depth)
    return out


def magnitudes(x: Array, tiny: float) -> Array:
    flat = packed(x).reshape(-1)
    found = cupy.zeros(3, cupy.int64)  # the bits of the largest size, and the two counts
    for span in launches(flat.size):
        count = span.stop - span.start
        launch(survey, (min(triton.cdiv(count, _CHUNK), 2048),), flat[span], count, tiny, found, BN=_CHUNK)
    return cupy.concatenate([found[:1].view(cupy.float64), found[1:].astype(cupy.float64)])


@triton.jit
def survey(values: tl.tensor, count: tl.tensor, tiny: tl.tensor, found: tl.tensor, BN: tl.constexpr) -> None:
    largest = tl.zeros((BN,), values.dtype.element_ty)
    nonzero, too_tiny = tl.zeros((BN,), tl.int32), tl.zeros((BN,), tl.int32)
    for first in range(tl.program_id(0) * BN, count, tl.num_programs(0) * BN):
        at = first + tl.arange(0, BN)
        size = tl.abs(tl.load(values + at, mask=at < count, other=0))
        largest = tl.maximum(largest, tl.where(size == size, size, float("inf")))
        nonzero += (size > 0).to(tl.int32)
        too_tiny += ((size > 0) & (size < tiny.to(size.dtype))).to(tl.int32)
    tl.atomic_max(found, tl.max(largest).to(tl.float64).to(tl.int64, bitcast=True), sem="relaxed")
    tl.atomic_add(found + 1, tl.sum(nonzero).to(tl.int64), sem="relaxed")
    tl.atomic_add(found + 2, tl.sum(too_tiny).to(tl.int64), sem="relaxed")


@triton.jit
def _scaled(pairs: tl.tuple, how: tl.tuple, row: tl.tensor, live: tl.tensor, feature: tl.tensor) -> Any:
    inside = (feature < pairs.d) & (how.scaled != 0)
    x = load_rows(pairs.x, row, live, feature, pairs.d).to(tl.float64) * how.unit
    x -= tl.load(how.shift + feature, mask=inside, other=0)[None, :]
    return x * tl.load(how.factor + feature, mask=inside, other=1)[None, :]


@triton.jit
def transform(
    pairs: tl.tuple,
    how: tl.tuple,
    search: tl.tuple,
    first_list: tl.tensor,
    BN: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    """`Space.transform`, from `pairs.x` into `pairs.centers`. Each column of the grid takes one list."""
    which = first_list + tl.program_id(1)
    count = lists.length(search, pairs.n, which)
    for first in range(tl.program_id(0) * BN, count, tl.num_programs(0) * BN):
        slot = first + tl.arange(0, BN)
        live = slot < count
        _transform_rows(pairs, how, lists.read(search, pairs.n, which, slot, live), live, BN, BD)


@triton.jit
def _transform_rows(
    pairs: tl.tuple, how: tl.tuple, row: tl.tensor, live: tl.tensor, BN: tl.constexpr, BD: tl.constexpr
) -> None:
    kept = live & (tl.load(how.omitted + row, mask=live & (how.omitting != 0), other=0) == 0)
    first, mean = tl.zeros((BN, 1), tl.float64), tl.zeros((BN, 1), tl.float64)
    for start in range(0, pairs.d * how.centered, BD):
        feature = start + tl.arange(0, BD)
        x = _scaled(pairs, how, row, kept, feature)
        # Taking off the first value makes a constant row exactly zero.
        first += tl.sum(tl.where(feature[None, :] == 0, x, 0.0), axis=1, keep_dims=True)
        mean += tl.sum(tl.where(feature[None, :] < pairs.d, x - first, 0.0), axis=1, keep_dims=True)
    mean /= pairs.d
    largest = tl.zeros((BN, 1), tl.float64)
    for start in range(0, pairs.d * how.extreme, BD):
        feature = start + tl.arange(0, BD)
        x = tl.where(feature[None, :] < pairs.d, _scaled(pairs, how, row, kept, feature) - first - mean, 0.0)
        largest = tl.maximum(largest, tl.max(tl.abs(x), axis=1, keep_dims=True))
    # The power of two that brings the largest value near 1, made from its exponent's bits.
    exponent = tl.where(largest > 0, largest.to(tl.int64, bitcast=True) >> 52, 1023)
    shrink = (tl.maximum(2046 - exponent, 1) << 52).to(tl.float64, bitcast=True)
    squared = tl.zeros((BN, 1), tl.float64)
    for start in range(0, pairs.d * how.normalized, BD):
        feature = start + tl.arange(0, BD)
        x = (_scaled(pairs, how, row, kept, feature) - first - mean) * shrink
        squared += tl.sum(tl.where(feature[None, :] < pairs.d, x * x, 0.0), axis=1, keep_dims=True)
    stretch = tl.where(squared > 0, how.row_norm / tl.sqrt(squared), 1.0)  # dividing each value costs more
    for start in range(0, pairs.d, BD):
        feature = start + tl.arange(0, BD)
        x = (_scaled(pairs, how, row, kept, feature) - first - mean) * shrink * stretch
        at = pairs.centers + row.to(tl.int64)[:, None] * pairs.d + feature[None, :]
        tl.store(at, x.to(at.dtype.element_ty), mask=live[:, None] & (feature < pairs.d)[None, :])
