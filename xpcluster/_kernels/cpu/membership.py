"""The fuzzy membership rule, on a table that has one vector of squared distances for each centre.

`noise` is the squared distance to the noise cluster, and infinite if there is none.
"""

import numpy as np

from .jit import inline
from .lanes import Vector, fill, load, minimum, multiply_add, peek, store, total, where, width
from .powers import exp2, power, underflow_exponent, whole_power

# Lane tiles that are summed in registers before a sum goes to float64.
CHUNK = 16


@inline
def _closeness(
    table: np.ndarray, at: int, k: int, m: float, noise: float, raised: bool, out: np.ndarray
) -> tuple[Vector, Vector]:
    """From squared distances, write t = (least / distance) ** (1 / (m - 1)), or t ** m if `raised`.

    Returns the factor that makes memberships of those, to the same power; and the noise cluster's value.
    """
    w, exponent = width(table), 1 / (m - 1)
    least = fill(table, noise)
    for j in range(k):
        least = minimum(load(table, at + j * w), least)
    whole = int(min(exponent, 1024.0) + 0.5)
    whole *= abs(whole - exponent) < 1e-14 * exponent  # as at m = 2, 1.5, 1.25, 1.2 or 1.1
    floor = exp2(fill(table, underflow_exponent(least) / max(whole, 1)))
    summed = of_noise = fill(table, 0.0)
    for j in range(k + (noise < np.inf)):
        distance = load(table, at + j * w) if j < k else fill(table, noise)
        ratio = where(distance <= least, 1.0, least / distance)
        t = whole_power(where(ratio < floor, 0.0, ratio), whole) if whole else power(ratio, exponent)
        summed = summed + t
        t = t * ratio if raised else t  # t ** m is t * ratio
        if j < k:
            store(out, at + j * w, t)
        else:
            of_noise = t
    factor = 1.0 / summed
    if raised:
        factor = factor * factor if m == 2 else power(factor, m)
    return factor, of_noise


@inline
def write_memberships(
    table: np.ndarray, at: int, k: int, m: float, raised: bool, out: np.ndarray, noise: float = np.inf
) -> None:
    """From squared distances, write memberships, to the power `m` if `raised`."""
    w = width(table)
    factor = _closeness(table, at, k, m, noise, raised, out)[0]
    for j in range(k):
        store(out, at + j * w, load(out, at + j * w) * factor)


@inline
def read_weights(weight: np.ndarray, start: int, count: int, out: np.ndarray) -> None:
    """The weights of `count` rows from `start`, and zeros up to the end of `out`."""
    for i in range(len(out)):
        out[i] = i < count
    for i in range(count if len(weight) else 0):
        out[i] = peek(weight, start + i)


@inline
def share_out(
    table: np.ndarray,
    step: int,
    n_tiles: int,
    m: float,
    noise: float,
    weights: np.ndarray,
    shares: np.ndarray,
    mass: np.ndarray,
    scatter: np.ndarray,
) -> float:
    """For lane tiles whose tables lie `step` apart, write the shares w u^m, and add up each centre's.

    `weights` is spoilt. Returns the noise cluster's mass.
    """
    k, w = len(mass), width(table)
    noise_mass = fill(table, 0.0)
    for t in range(n_tiles):
        factor, of_noise = _closeness(table, t * step, k, m, noise, True, shares)
        factor = factor * load(weights, t * w)
        store(weights, t * w, factor)
        noise_mass = multiply_add(of_noise, factor, noise_mass)
    for j in range(k):
        summed = squared = fill(table, 0.0)
        for t in range(n_tiles):
            share = load(shares, t * step + j * w) * load(weights, t * w)
            store(shares, t * step + j * w, share)
            summed = summed + share
            squared = multiply_add(share, load(table, t * step + j * w), squared)
        mass[j] += total(summed)
        scatter[j] += total(squared)
    return total(noise_mass)
