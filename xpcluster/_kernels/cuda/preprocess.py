"""The passes that meet raw rows: the check of their values, and the map to the working space."""

from typing import Any, NamedTuple

import cupy
import triton
import triton.language as tl

from ..._xp import Array
from ..space import Space
from .launch import launch, packed
from .pairs import launches, load_rows, pair

_CHUNK = 2048


class Map(NamedTuple):
    """A `Space` without whitening."""

    shift: Array
    factor: Array
    omitted: Array
    unit: float
    scaled: bool
    omitting: bool
    centered: bool
    spherical: bool


def prepare(x: Array, space: Space, omitted: Array | None) -> Array:
    out, scaled = cupy.empty(x.shape, space.dtype), space.shift is not None
    shift, factor = cupy.asarray([space.shift, space.factor], cupy.float64) if scaled else cupy.empty((2, 1))
    flags = scaled, omitted is not None, space.metric == "correlation", space.spherical
    depth = min(32, max(4, triton.next_power_of_2(x.shape[1])))
    for span in launches(len(x)):
        pairs = pair(x[span], out[span])
        mask = cupy.empty(1, cupy.bool_) if omitted is None else cupy.ascontiguousarray(omitted[span])
        how = Map(shift, factor, mask, float(space.unit), *flags)
        launch(
            transform,
            (triton.cdiv(pairs.n, 1024 // depth),),
            pairs,
            how,
            contract=False,
            BN=1024 // depth,
            BD=depth,
        )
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
def transform(pairs: tl.tuple, how: tl.tuple, BN: tl.constexpr, BD: tl.constexpr) -> None:
    """`Space.transform`, from `pairs.x` into `pairs.centers`."""
    row = tl.program_id(0) * BN + tl.arange(0, BN)
    live = row < pairs.n
    kept = live & (tl.load(how.omitted + row, mask=live & (how.omitting != 0), other=0) == 0)
    first, mean = tl.zeros((BN, 1), tl.float64), tl.zeros((BN, 1), tl.float64)
    for start in range(0, pairs.d * how.centered, BD):
        feature = start + tl.arange(0, BD)
        x = _scaled(pairs, how, row, kept, feature)
        # Taking off the first value makes a constant row exactly zero.
        first += tl.sum(tl.where(feature[None, :] == 0, x, 0.0), axis=1, keep_dims=True)
        mean += tl.sum(tl.where(feature[None, :] < pairs.d, x - first, 0.0), axis=1, keep_dims=True)
    mean /= pairs.d
    squared = tl.zeros((BN, 1), tl.float64)
    for start in range(0, pairs.d * how.spherical, BD):
        feature = start + tl.arange(0, BD)
        x = _scaled(pairs, how, row, kept, feature) - first - mean
        squared += tl.sum(tl.where(feature[None, :] < pairs.d, x * x, 0.0), axis=1, keep_dims=True)
    norm = tl.where(squared > 0, tl.sqrt(squared), 1.0)
    for start in range(0, pairs.d, BD):
        feature = start + tl.arange(0, BD)
        x = (_scaled(pairs, how, row, kept, feature) - first - mean) / norm
        at = pairs.centers + row.to(tl.int64)[:, None] * pairs.d + feature[None, :]
        tl.store(at, x.to(at.dtype.element_ty), mask=live[:, None] & (feature < pairs.d)[None, :])
