"""What is known of each row between passes, so that most need no search (after Hamerly 2010).

A row's label stands for as long as its own distance's upper bound is below all others' lower bound.
Both have room for the rounding of `exact.search`, which would therefore give the same label.
"""

from typing import NamedTuple

import numpy as np

from .jit import borrowing_kernel, inline
from .lanes import BYTES, bits, count_bits, fill, load, lookup, peek, store, where

LANES = BYTES // 4
UP, DOWN = np.float32(1 + 2.0**-21), np.float32(1 - 2.0**-21)  # outweigh a few float32 roundings

# For each byte, the positions of its set bits.
_BYTE_BITS = np.arange(256 + LANES // 8)[:, None] >> np.arange(8) & 1  # with room to load a whole vector
_POSITIONS = np.argsort(1 - _BYTE_BITS, kind="stable").astype(np.int32)


class Bounds(NamedTuple):
    labels: np.ndarray  # int32
    upper_bounds: np.ndarray  # float32 distances
    lower_bounds: np.ndarray

    @classmethod
    def blank(cls, n: int) -> "Bounds":
        return cls(np.zeros(n, np.int32), np.zeros(n, np.float32), np.zeros(n, np.float32))


@inline
def _list_marked(todo: np.ndarray, n_masks: int) -> int:
    """List the rows whose bits are set in the masks at the end of `todo`, with no branch, and count them.

    This is a loop of its own, since on many hosts a load waits until all earlier stores know their address.
    """
    count, first = 0, len(todo) - n_masks
    following = peek(todo, min(first, len(todo) - 1))
    for step in range(n_masks):
        mask, following = following, peek(todo, min(first + step + 1, len(todo) - 1))
        for byte in range(LANES // 8):
            pattern = mask >> 8 * byte & 255
            store(todo, count, load(_POSITIONS, 8 * pattern) + (step * LANES + 8 * byte))
            count += count_bits(pattern)
    return count


@borrowing_kernel
def find_stale(bounds: Bounds, drift: np.ndarray, todo: np.ndarray) -> int:
    """Loosen each row's bounds by the centres' `drift`, or else list the row. Returns the count.

    A listed row keeps its old bounds, which still hold for the centres that did not move. `todo` has room
    for every row and a vector.
    """
    labels, upper_bounds, lower_bounds = bounds
    farthest = runner_up = np.float32(0)
    for j in range(len(drift)):
        runner_up = max(runner_up, min(farthest, drift[j]))
        farthest = max(farthest, drift[j])
    whole = len(labels) // LANES
    for step in range(whole):
        at = step * LANES
        own, upper, lower = lookup(drift, labels, at), load(upper_bounds, at), load(lower_bounds, at)
        others = where(own < farthest, farthest, fill(own, runner_up))
        stands = (upper + own) * UP < lower * DOWN - others
        # Selecting the changes, not the results, avoids masked stores, which are slow on some CPUs.
        store(upper_bounds, at, (upper + where(stands, own, 0.0)) * UP)
        store(lower_bounds, at, lower * DOWN - where(stands, others, 0.0))
        todo[len(todo) - whole + step] = ~bits(stands)
    count = _list_marked(todo, whole)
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
    """List the rows whose label differs, as `find_stale` does. Returns their count."""
    whole = len(after) // LANES
    for step in range(whole):
        todo[len(todo) - whole + step] = bits(load(before, step * LANES) != load(after, step * LANES))
    count = _list_marked(todo, whole)
    for i in range(whole * LANES, len(after)):
        todo[count] = i
        count += before[i] != after[i]
    store(todo, count, fill(todo, 0))
    return count
