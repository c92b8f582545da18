"""Labels that follow a pixel's neighbours: the majority filter, and spatial fuzzy c-means.

A window is a square or cube of ``2 * radius + 1`` pixels a side, cut off at the image's edges. Each sum is
taken in an order that does not depend on where the pixel lies, so that tiles join without a seam.
"""

from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any, NamedTuple

from array_api_compat import device

from .._xp import Array, namespace, row_sums


class Classified(NamedTuple):
    labels: Array  # (...), -1 for a pixel with no class
    memberships: Array | None  # (..., k), NaN for a pixel that does not count


def classify(model: Any, pixels: Array, valid: Array | None, radius: int, memberships: bool) -> Classified:
    """Apply a fitted model to pixels of shape (..., channels). Those that are not `valid` may hold anything.

    A radius needs a model with memberships. Hard labels are smoothed afterwards, by `majority`.
    """
    xp, shape = namespace(pixels), tuple(pixels.shape[:-1])
    rows = xp.reshape(pixels, (-1, pixels.shape[-1]))
    if valid is not None and not _takes_any(model, rows):
        # A valid pixel stands in for the others, so that no shape depends on the data.
        counted = xp.reshape(valid, (-1, 1))
        first = int(xp.argmax(xp.astype(counted, xp.int8)))
        stand_in = rows[first : first + 1, :] if counted[first, 0] else xp.ones_like(rows[:1, :])
        rows = xp.where(counted, rows, stand_in)
    shares = None
    if memberships or radius:
        shares = xp.reshape(model.predict_proba(rows), (*shape, -1))
        if valid is not None:
            shares = xp.where(valid[..., None], shares, xp.full_like(shares[..., :1], xp.nan))
        if radius:
            return _spatial(shares, radius, getattr(model, "noise", None) is not None, memberships)
    labels = xp.reshape(model.predict(rows), shape)
    return Classified(labels if valid is None else _only(labels, valid), shares)


def _takes_any(model: Any, rows: Array) -> bool:
    """Whether the model can label whatever the rows hold. Integers are finite, but may have no direction."""
    finite = namespace(rows).isdtype(rows.dtype, "integral")
    return finite and hasattr(model, "_space") and not model._space.normalizes


def _spatial(shares: Array, radius: int, noise: bool, memberships: bool) -> Classified:
    """Spatial fuzzy c-means with p=0 and q=2 (Chuang et al. 2006).

    The new memberships are the squares of the old ones' sums over the window, normalised.
    """
    xp, k = namespace(shares), shares.shape[-1]
    planes = [shares[..., j] for j in range(k)]
    if noise:
        planes.append(1 - row_sums(shares))
    valid = ~xp.isnan(planes[0])
    if not xp.all(valid):
        zeros = xp.zeros_like(planes[0])
        planes = [xp.where(valid, plane, zeros) for plane in planes]
    sums = [window_sums(plane, radius) for plane in planes]
    labels = xp.astype(_highest(sums, xp.int16 if k < 2**15 else xp.int32), xp.int32)
    labels = _only(labels, valid & (labels < k))
    if not memberships:
        return Classified(labels, None)
    squares = [each * each for each in sums]
    total = xp.where(valid, reduce(add, squares), xp.full_like(sums[0], xp.nan))
    return Classified(labels, xp.stack([each / total for each in squares[:k]], axis=-1))


def majority(classes: Array, k: int, radius: int) -> Array:
    """The commonest class in each pixel's window. In a tie a pixel keeps its own, or else takes the lowest.

    Classes run from 1 to k. A pixel of class 0 has no vote, and stays 0.
    """
    xp = namespace(classes)
    dtype = xp.uint8 if (2 * radius + 1) ** classes.ndim < 128 else xp.int32

    def votes(j: int) -> Array:
        own = xp.astype(classes == j, dtype)
        count = window_sums(own, radius)
        return count + count + own  # half a vote more for a pixel's own class

    winners = _highest(map(votes, range(1, k + 1)), classes.dtype) + 1
    return winners * xp.astype(classes > 0, classes.dtype)


def window_sums(x: Array, radius: int) -> Array:
    for axis in range(x.ndim):
        x = _sums_along(x, axis, min(radius, x.shape[axis] - 1))
    return x


def _sums_along(x: Array, axis: int, radius: int) -> Array:
    """A window is put together from runs of 1, 2, 4 and so on pixels, each the sum of two shorter ones."""
    xp, length, width = namespace(x), x.shape[axis], 2 * radius + 1

    def part(of: Array, start: int, count: int) -> Array:
        return of[(*[slice(None)] * axis, slice(start, start + count), ...)]

    edge = xp.zeros((*x.shape[:axis], radius, *x.shape[axis + 1 :]), dtype=x.dtype, device=device(x))
    runs = xp.concat([edge, x, edge], axis=axis)
    total, covered, run = part(runs, 0, length), 1, 1
    while covered < width:
        count = runs.shape[axis] - run
        runs = part(runs, 0, count) + part(runs, run, count)
        run *= 2
        if width & run:
            total = total + part(runs, covered, length)
            covered += run
    return total


def _highest(planes: Iterable[Array], dtype: Any) -> Array:
    """For each pixel, the position of the first plane in which it is highest."""
    others = iter(planes)
    best = next(others)
    xp = namespace(best)
    winners = xp.zeros_like(best, dtype=dtype)
    for j, plane in enumerate(others, 1):
        winners = xp.maximum(winners, xp.astype(plane > best, dtype) * j)  # faster than `where`, as j rises
        best = xp.maximum(best, plane)
    return winners


def _only(labels: Array, valid: Array) -> Array:
    """The labels, with -1 where they are not valid."""
    return (labels + 1) * namespace(labels).astype(valid, labels.dtype) - 1
