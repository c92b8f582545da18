"""The passes over many independent problems of one shape. No problem's result depends on another's."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._xp import Array


class Problems(NamedTuple):
    x: Array  # (B, n, d), float32 or float64
    weight: Array | None  # (B, n) in the widest float; no problem's are all zero


class Assigned(NamedTuple):
    """The nearest centres of some rows of each problem, and the weighted sums about those centres."""

    labels: Array  # (B, rows) int32
    squared: Array  # (B, rows) the squared distance to that centre
    mass: Array  # (B, k) in the widest float, as the next two are
    offsets: Array  # (B, k, d) of x - c
    scatter: Array  # (B, k) of `squared`


class BatchedPasses(NamedTuple):
    """Those in `array_api.batched` are the definitions."""

    assign: Callable[[Problems, Array, np.ndarray | None], Assigned]
    pick: Callable[[Array, np.ndarray], Array]
    seed: Callable[[Problems, np.ndarray], Array]
    interval_means: Callable[[Problems, int], Array]
