"""Each query's k nearest targets so far, as a heap with the farthest first.

A short heap is kept fully sorted. Lanes shift that with no branch, which is quicker than sifting.
"""

from typing import NamedTuple

import numpy as np

from .jit import inline, kernel
from .lanes import load, maximum, minimum, store, where
from .strips import LANES

_MOST_SORTED = 128


class Heaps(NamedTuple):
    distances: np.ndarray  # (queries, more than k) filled up with minus infinity
    targets: np.ndarray
    k: int


def make_heaps(count: int, k: int) -> Heaps:
    distances = np.full((count, k + -k % LANES + 1), np.inf)
    distances[:, k:] = -np.inf
    return Heaps(distances, np.zeros(distances.shape, np.int64), k)


@inline
def replace_farthest(heaps: Heaps, i: int, distance: float, target: int) -> None:
    if heaps.k > _MOST_SORTED:
        _replace_top(heaps.distances[i], heaps.targets[i], heaps.k, distance, target)
        return
    start = i * heaps.distances.shape[1]
    for at in range(start, start + heaps.k, LANES):
        here, following = load(heaps.distances, at), load(heaps.distances, at + 1)
        store(heaps.distances, at, maximum(minimum(here, distance), following))
        staying = where(distance < here, target, load(heaps.targets, at))
        store(heaps.targets, at, where(distance < following, load(heaps.targets, at + 1), staying))


@inline
def _replace_top(keys: np.ndarray, values: np.ndarray, size: int, key: float, value: int) -> None:
    """Put an entry in place of the greatest of a heap."""
    at, child = np.uint64(0), np.uint64(1)
    while child < size:
        if child + np.uint64(1) < size:
            child += np.uint64(keys[child + np.uint64(1)] > keys[child])
        if keys[child] <= key:
            break
        keys[at], values[at] = keys[child], values[child]
        at, child = child, child + child + np.uint64(1)
    keys[at], values[at] = key, value


@kernel
def empty_heaps(heaps: Heaps, order: np.ndarray, distances: np.ndarray, targets: np.ndarray) -> None:
    """Write each heap as an ascending list, with its targets as `order` names them."""
    k = heaps.k
    for i in range(len(distances)):
        keys, values = heaps.distances[i], heaps.targets[i]
        for size in range(k - 1, -1, -1):
            top = 0 if k > _MOST_SORTED else k - 1 - size
            distances[i, size], targets[i, size] = keys[top], order[values[top]]
            if k > _MOST_SORTED:
                _replace_top(keys, values, size, keys[size], values[size])
