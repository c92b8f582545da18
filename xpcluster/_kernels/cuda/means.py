"""From sums to means and the host's summary in one launch, where array code takes about twenty."""

from typing import Any

import cupy
import triton
import triton.language as tl

from ..._xp import Array
from ..contract import Sums
from .launch import launch
from .pairs import load_rows, pair

_CENTERS = 8  # of one program


def summarize(centers: Array, sums: Sums, spherical: bool) -> tuple[Array, Array]:
    k, flat = len(centers), Sums(*(cupy.ascontiguousarray(part).ravel() for part in sums))
    means, summary = cupy.empty(centers.shape, centers.dtype), cupy.empty(3 * k + 2)
    grid, n_squares = (triton.cdiv(k, _CENTERS),), sums.squares.shape[1]
    launch(conclude, grid, pair(centers, means), flat, n_squares, spherical, summary, BK=_CENTERS, BD=64)
    return means, summary


@triton.jit
def _means(pairs: tl.tuple, sums: tl.tuple, center: tl.tensor, mass: tl.tensor, feature: tl.tensor) -> Any:
    old = load_rows(pairs.x, center, center < pairs.k, feature, pairs.d).to(tl.float64)
    offsets = load_rows(sums.offsets, center, center < pairs.k, feature, pairs.d)
    return old, old + offsets / tl.where(mass > 0, mass, 1.0)[:, None]


@triton.jit
def conclude(
    pairs: tl.tuple,
    sums: tl.tuple,
    n_squares: tl.tensor,
    spherical: tl.tensor,
    summary: tl.tensor,
    BK: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    """The means of the centres `pairs.x` go to `pairs.centers`."""
    center, k = tl.program_id(0) * BK + tl.arange(0, BK), pairs.k
    real = center < k
    mass = tl.load(sums.mass + center, mask=real, other=0)
    squared, scatter, shift = tl.zeros_like(mass), tl.zeros_like(mass), tl.zeros_like(mass)
    for start in range(0, pairs.d * spherical, BD):
        mean = _means(pairs, sums, center, mass, start + tl.arange(0, BD))[1]
        squared += tl.sum(mean * mean, axis=1)
    norm = tl.where(spherical != 0, tl.where(mass > 0, tl.sqrt(squared), 0.0), 1.0)[:, None]
    for start in range(0, pairs.d, BD):
        feature = start + tl.arange(0, BD)
        old, mean = _means(pairs, sums, center, mass, feature)
        mean = tl.where(norm > 0, mean / norm, old).to(pairs.centers.dtype.element_ty)
        at = pairs.centers + center.to(tl.int64)[:, None] * pairs.d + feature[None, :]
        tl.store(at, mean, mask=real[:, None] & (feature < pairs.d)[None, :])
        move = mean.to(tl.float64) - old
        shift += tl.sum(move * move, axis=1)
        scatter += tl.sum(load_rows(sums.squares, center, real, feature, n_squares), axis=1)
    tl.store(summary + center, mass, mask=real)
    tl.store(summary + k + center, scatter, mask=real)
    tl.store(summary + 2 * k + center, shift, mask=real)
    tl.store(summary + 3 * k + center, tl.load(sums.tallies + center, mask=center < 2), mask=center < 2)
