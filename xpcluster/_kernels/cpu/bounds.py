"""What is known of each row between passes, so that most need no search (after Hamerly 2010).

A row's label stands for as long as its own distance's upper bound is below all others' lower bound.
Both have room for the rounding of `exact.search`, which would therefore give the same label.
"""

from typing import NamedTuple

import numpy as np

from .jit import borrowing_kernel, inline
from .lanes import BYTES, bits, fill, load, lookup, peek, store, where

LANES = BYTES // 4
UP, DOWN = np.float32(1 + 2.0**-21), np.float32(1 - 2.0**-21)  # outweigh a few float32 roundings

# For each byte, the positions of its set bits, and their count.
_BYTE_BITS = np.arange(256 + LANES // 8)[:, None] >> np.arange(8) & 1  # with room to load a whole vector
_POSITIONS = np.argsort(1 - _BYTE_BITS, kind="stable").astype(np.int32)
_COUNTS = np.bitwise_count(np.arange(256))


class Bounds(NamedTuple):
    labels: np.ndarray  # int32
    upper_bounds: np.ndarray  # float32 distances
    lower_bounds: np.ndarray

    @classmethod
    def blank(cls, n: int) -> "Bounds":
        return cls(np.zeros(n, np.int32), np.zeros(n, np.float32), np.zeros(n, np.float32))


@inline
def _append(todo: np.ndarray, count: int, start: int, mask: int) -> int:
    """List the rows from `start` whose bits are set, with no branch. Writes up to a vector too many."""
    for byte in range(LANES // 8):
        pattern = mask >> 8 * byte & 255
        store(todo, count, load(_POSITIONS, 8 * pattern) + (start + 8 * byte))
        count += peek(_COUNTS, pattern)
    return count


@borrowing_kernel
def find_stale(bounds: Bounds, drift: np.ndarray, todo: np.ndarray) -> int:
    """Loosen each row's bounds by the centres' `drift`, or else list the row. Returns the count.

    A listed row keeps its old bounds, which still hold for the centres that did not move.
    """
    labels, upper_bounds, lower_bounds = bounds
    farthest = runner_up = np.float32(0)
    for j in range(len(drift)):
        runner_up = max(runner_up, min(farthest, drift[j]))
        farthest = max(farthest, drift[j])
    count, whole = 0, len(labels) // LANES
    for step in range(whole):
        at = step * LANES
        own, upper, lower = lookup(drift, labels, at), load(upper_bounds, at), load(lower_bounds, at)
        others = where(own < farthest, farthest, fill(own, runner_up))
        stands = (upper + own) * UP < lower * DOWN - others
        # Selecting the changes, not the results, avoids masked stores, which are slow on some CPUs.
        store(upper_bounds, at, (upper + where(stands, own, 0.0)) * UP)
        store(lower_bounds, at, lower * DOWN - where(stands, others, 0.0))
        count = _append(todo, count, at, ~bits(stands))
    for i in range(whole * LANES, len(labels)):
        todo[count] = i
        count += 1
    store(todo, count, fill(todo, 0))
    return count


@borrowing_kernel
def record(found: np.ndarray, todo: np.ndarray, count: int, slack: float, bounds: Bounds) -> None:
    """Keep the rankings of `exact.search`, whose relative error is at most `slack`."""
    labels, upper_bounds, lower_bounds = bounds
    up, down = np.float32(1 + slack) * UP, np.float32(1 - slack) * DOWN
    for slot in range(count):  # the constants allow for underflow and overflow in float32
        found[1, slot] = np.sqrt(np.float32(found[1, slot])) * up + np.float32(1e-18)
        found[2, slot] = np.sqrt(np.float32(min(found[2, slot], found.dtype.type(1e38)))) * down
    for slot in range(count):
        i = np.uint32(todo[slot])
        labels[i], upper_bounds[i], lower_bounds[i] = np.int32(found[0, slot]), found[1, slot], found[2, slot]


@inline
def find_changed(before: np.ndarray, after: np.ndarray, todo: np.ndarray) -> int:
    """List the rows whose label differs. Returns their count."""
    count = 0
    for start in range(0, len(after), LANES):
        mask = 0
        if start + LANES <= len(after):
            mask = bits(load(before, start) != load(after, start))
        else:
            for lane in range(len(after) - start):
                mask |= (before[start + lane] != after[start + lane]) << lane
        if mask:
            count = _append(todo, count, start, mask)
    return count
