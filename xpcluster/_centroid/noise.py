"""The automatic distance of the noise cluster."""

import math

import numpy as np

from .._rows.rows import Rows
from .._statistics.closest import ClosestDistances
from .._xp import Array, to_host

_DEVIATIONS = 4.0  # beyond the median. A Gaussian cluster has at most 0.3% of its rows there, at any d
_LEAST_DEVIATION = 0.03  # of the median, for rows that are all about equally far from their centres
_MAD_TO_DEVIATION = 1.4826


def noise_level(rows: Rows, centers: Array) -> float:
    """The squared distance from the nearest centre beyond which a row is an outlier.

    That is a few robust deviations above the median distance. Outliers would raise both, so they are first
    taken over the nearer half of the rows, and then over all that prove to be no outliers, until no more do.
    Rows that lie on a centre say nothing of the spread.
    """
    squared = to_host(ClosestDistances(rows, centers).values).astype(np.float64)
    weight = np.ones(len(squared)) if rows.weight is None else to_host(rows.weight)
    counted = (weight > 0) & (squared > rows.space.resolution)
    if not counted.any():
        return math.inf
    order = np.flatnonzero(counted)[squared[counted].argsort()]
    distances, weight = np.sqrt(squared[order]), weight[order]
    limit, count = _median(distances, weight), 0
    while (within := int(distances.searchsorted(limit, "right"))) > count:
        count = within
        median = _median(distances[:count], weight[:count])
        gaps = np.abs(distances[:count] - median)
        order = gaps.argsort(kind="stable")  # which merges two sorted runs
        deviation = _MAD_TO_DEVIATION * _median(gaps[order], weight[order])
        limit = max(limit, median + _DEVIATIONS * max(deviation, _LEAST_DEVIATION * median))
    return limit * limit


def _median(ascending: np.ndarray, weight: np.ndarray) -> float:
    running = weight.cumsum()
    return float(ascending[running.searchsorted(running[-1] / 2)])
