"""A numbering of clusters that depends on the solution alone."""

import numpy as np

from .._xp import Array, namespace, to_host, widen

_SUMMING = 2.0**-46  # what a long float64 sum leaves in a centre, even in a coordinate that should be zero


def stable_order(centers: Array, centered: bool = False) -> np.ndarray:
    """Order centres by the sum of their coordinates, and sums equal within rounding by each coordinate.

    The centres of `centered` rows all sum to zero, but for the chance of which values are missing.
    """
    xp, wide = namespace(centers), widen(centers) / centers.shape[1]
    rounding = max(4 * float(xp.finfo(centers.dtype).eps), _SUMMING)
    sums, sizes = to_host(xp.concat([xp.sum(wide, axis=1)[None, :], xp.sum(xp.abs(wide), axis=1)[None, :]]))
    sums = np.zeros_like(sums) if centered else sums
    order = sums.argsort()
    if (sums[order[1:]] - sums[order[:-1]] > rounding * sizes.max()).all():
        return order
    groups = _refine(np.zeros(len(sums), int), sums, rounding * sizes)
    if groups.max() + 1 < len(groups):
        for coordinates in to_host(wide).T:
            groups = _refine(groups, coordinates, rounding * np.abs(coordinates) + _SUMMING * sizes)
            if groups.max() + 1 == len(groups):
                break
    return np.argsort(groups, kind="stable")


def _refine(groups: np.ndarray, keys: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Split each numbered group where its sorted keys step by more than their tolerance."""
    order = np.lexsort((keys, groups))
    tolerances = tolerances[order]
    steps = np.diff(keys[order]) > np.maximum(tolerances[1:], tolerances[:-1])
    refined = np.zeros_like(groups)
    refined[order[1:]] = np.cumsum(steps | (np.diff(groups[order]) > 0))
    return refined
