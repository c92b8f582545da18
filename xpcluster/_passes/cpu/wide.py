"""The nearest-centre search for many features: rule centres out by floors, then measure the rest.

A row's floors come from its stored bounds if they leave few centres, and otherwise from the screen.
Either way the label is decided by `_distance` alone, so it does not depend on the route.
"""

from typing import Any

import numpy as np

from .bounds import Bounds, decode, encode
from .jit import inline, kernel
from .lanes import (
    bits,
    fill,
    least,
    load,
    load_first,
    lowest_bit,
    minimum,
    multiply_add,
    store,
    total,
    where,
    width,
)
from .screen import GROUP, PANEL, Screen, floors, quantize

_BATCH = 8 * GROUP  # rows screened together
_SHRINK = np.float32(1 - 2.0**-20)  # covers the float32 rounding of a stored bound


@inline
def _distance(x: np.ndarray, i: int, centers: np.ndarray, j: int) -> Any:
    """The squared distance from row i to centre j by direct differences, features across the lanes."""
    d, w = x.shape[1], width(x)
    even = odd = fill(x, 0.0)
    f = 0
    while f + 2 * w <= d:
        gap = load(x, i * d + f) - load(centers, j * d + f)
        even = multiply_add(gap, gap, even)
        gap = load(x, i * d + f + w) - load(centers, j * d + f + w)
        odd = multiply_add(gap, gap, odd)
        f += 2 * w
    if f + w <= d:
        gap = load(x, i * d + f) - load(centers, j * d + f)
        even = multiply_add(gap, gap, even)
        f += w
    if f < d:
        gap = load_first(x, i * d + f, d - f) - load_first(centers, j * d + f, d - f)
        odd = multiply_add(gap, gap, odd)
    return total(even + odd)


@inline
def _survivors(
    floor: np.ndarray, at: int, n_entries: int, radius: Any, listed: np.ndarray
) -> tuple[int, Any]:
    """List the entries of ``floor[at:]`` within `radius`. Returns their count and the least of the rest."""
    count, rest = 0, fill(floor, np.inf)
    for panel in range(n_entries // PANEL):
        values = load(floor, at + panel * PANEL)
        within = values <= radius
        rest = minimum(where(within, np.inf, values), rest)
        pending = bits(within)
        while pending:
            listed[count] = panel * PANEL + lowest_bit(pending)
            count += 1
            pending &= pending - 1
    return count, least(rest)


@inline
def _lowest(floor: np.ndarray, at: int, n_entries: int) -> int:
    """The position of the least entry of ``floor[at:]``."""
    lowest = fill(floor, np.inf)
    for panel in range(n_entries // PANEL):
        lowest = minimum(load(floor, at + panel * PANEL), lowest)
    value, position = least(lowest), 0
    for panel in range(n_entries // PANEL):
        hits = bits(load(floor, at + panel * PANEL) <= value)
        position = panel * PANEL + lowest_bit(hits) if hits else position
    return position


@kernel
def search(
    x: np.ndarray,
    todo: np.ndarray,
    count: int,
    centers: np.ndarray,
    found: np.ndarray,
    labels: np.ndarray,
    screen: Screen,
    bounds: Bounds,
    bounds_written: bool,
) -> None:
    """As `narrow.search`, except that the runner-up's distance may be a floor under it.

    `labels` are the rows' earlier labels, which are read only if `bounds_written`. With a screen of no
    panels, every centre is measured.
    """
    k, d = centers.shape
    k_padded, n_entries = k + -k % PANEL, bounds.codes.shape[1]
    slack = (d / 8 + 16) * np.finfo(np.float32).eps  # the relative error of a measured distance
    # Measuring one centre costs about as much as screening this many.
    worth_screening = k / (3 + 400 / d) + 3

    codes = np.zeros((_BATCH, d + d % 2), np.int16)
    row_lengths = np.zeros(_BATCH, np.float32)
    floor = np.zeros((_BATCH + 1, k_padded), np.float32)  # the last row serves stored bounds
    listed = np.zeros(k_padded, np.int32)
    waiting = np.zeros(_BATCH, np.int32)
    n_waiting = n_screened = next_slot = 0

    while n_screened or n_waiting or next_slot < count:
        if n_screened:  # a row whose floors are fresh
            n_screened -= 1
            line, slot, span = n_screened, waiting[n_screened], k_padded
            for j in range(k, k_padded):
                floor[line, j] = np.inf
            label = _lowest(floor, line * k_padded, k_padded)
        elif n_waiting == _BATCH or next_slot == count:
            if len(screen.panels):
                for line in range(n_waiting):
                    row_lengths[line] = quantize(x[todo[waiting[line]]], screen.origin, codes[line])
                floors(codes, row_lengths, n_waiting, screen, floor)
            else:
                floor[:n_waiting] = 0
            n_screened, n_waiting = n_waiting, 0
            continue
        else:
            line, slot, span = _BATCH, next_slot, n_entries
            next_slot += 1
            if not bounds_written:
                waiting[n_waiting] = slot
                n_waiting += 1
                continue
            label = labels[todo[slot]]
            for e in range(0, n_entries, PANEL):
                stored = decode(bounds.codes, todo[slot] * n_entries + e, bounds.base)
                store(floor, line * k_padded + e, stored - load(bounds.travel, n_entries + e))

        i, at = todo[slot], line * k_padded
        own, best = label, _distance(x, i, centers, label)
        own_distance = best
        radius = np.float32(np.sqrt(best) * (1 + 2 * slack))
        n_listed, rest = _survivors(floor, at, span, radius, listed)
        if line == _BATCH and n_listed * k_padded > worth_screening * n_entries:
            waiting[n_waiting] = slot
            n_waiting += 1
            continue

        second = x.dtype.type(rest) * x.dtype.type(rest)
        for position in range(n_listed):
            closest, j = x.dtype.type(np.inf), listed[position]
            while j < k:
                distance = own_distance if j == own else _distance(x, i, centers, j)
                closest = min(closest, distance)
                if j != own:
                    second = min(second, max(distance, best))
                    label = j if distance < best or (distance == best and j < label) else label
                    best = min(best, distance)
                j += span
            floor[line, listed[position]] = min(np.sqrt(closest) * (1 - slack), 1e30)
        found[0, slot], found[1, slot], found[2, slot] = label, best, second

        for e in range(0, n_entries, PANEL):
            values = load(floor, at + e)
            for other in range(e + n_entries, span, n_entries):
                values = minimum(load(floor, at + other), values)
            values = (values + load(bounds.travel, e)) * _SHRINK
            stored = decode(bounds.codes, i * n_entries + e, bounds.base)
            encode(bounds.codes, i * n_entries + e, bounds.base, values, stored < values)
