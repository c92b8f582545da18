"""The fuzzy membership rule, on a table that has one vector of squared distances for each centre."""

import numpy as np

from .jit import inline
from .lanes import Vector, fill, load, minimum, store, where, width
from .powers import power


@inline
def closeness(table: np.ndarray, at: int, k: int, m: float, raised: bool, out: np.ndarray) -> Vector:
    """From squared distances, write t = (least / distance) ** (1 / (m - 1)), or t ** m if `raised`.

    Returns the sum of t, by which t divides to give memberships.
    """
    w = width(table)
    nearest = load(table, at)
    for j in range(1, k):
        nearest = minimum(load(table, at + j * w), nearest)
    summed = fill(table, 0.0)
    for j in range(k):
        distance = load(table, at + j * w)
        ratio = where(distance <= nearest, 1.0, nearest / distance)
        t = ratio if m == 2 else power(ratio, 1 / (m - 1))
        summed = summed + t
        store(out, at + j * w, t * ratio if raised else t)  # t ** m is t * ratio
    return summed


@inline
def raise_to(values: Vector, m: float) -> Vector:
    return values * values if m == 2 else power(values, m)


@inline
def write_memberships(table: np.ndarray, at: int, k: int, m: float, raised: bool, out: np.ndarray) -> None:
    """From squared distances, write memberships, to the power `m` if `raised`."""
    w = width(table)
    scale = 1.0 / closeness(table, at, k, m, raised, out)
    if raised:
        scale = raise_to(scale, m)
    for j in range(k):
        store(out, at + j * w, load(out, at + j * w) * scale)
