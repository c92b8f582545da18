"""The two nearest centres by direct differences. This alone decides a label that is in any doubt."""

import numpy as np

from .jit import aligned_start, borrowing_kernel, inline
from .lanes import BYTES, Vector, fill, maximum, minimum, store, where, width
from .tile import measure, prefetch_rows, transpose

Ranking = tuple[Vector, Vector, Vector]  # in each lane: the best label, its value, the runner-up's value


@inline
def _rank(state: Ranking, value: Vector, j: int) -> Ranking:
    """Enter centre j into a ranking. An earlier centre keeps a tie."""
    label, best, second = state
    return where(value < best, j, label), minimum(value, best), minimum(maximum(value, best), second)


def search(x: np.ndarray, todo: np.ndarray, count: int, centers: np.ndarray, found: np.ndarray) -> None:
    """Rank the padded centres by squared distance for the rows ``todo[:count]``.

    `found` has shape (3, count + a vector) and the dtype of `x`, and gets the rankings. `todo` has as
    much room, and holds valid rows throughout.
    """
    search_with_tile(x, todo, count, centers, found, np.empty((x.shape[1] + 1, BYTES // x.itemsize), x.dtype))


@borrowing_kernel
def search_with_tile(
    x: np.ndarray, todo: np.ndarray, count: int, centers: np.ndarray, found: np.ndarray, tile: np.ndarray
) -> None:
    w, stride = width(x), found.shape[1]
    origin = aligned_start(tile, x.shape[1] * w)
    groups = len(centers) // 4
    pace = (w + groups - 1) // groups  # the next tile's rows load a few at a time, behind the arithmetic
    for step in range((count + w - 1) // w):
        transpose(x, todo, step * w, tile, origin)
        state = fill(x, 0.0), fill(x, np.inf), fill(x, np.inf)
        ahead, end = (step + 1) * w, min((step + 2) * w, count)
        for group in range(groups):
            j = 4 * group
            prefetch_rows(x, todo, ahead + group * pace, min(ahead + (group + 1) * pace, end))
            first, second, third, fourth = measure(tile, origin, centers, j)
            state = _rank(_rank(_rank(_rank(state, first, j), second, j + 1), third, j + 2), fourth, j + 3)
        store(found, step * w, state[0])
        store(found, stride + step * w, state[1])
        store(found, 2 * stride + step * w, state[2])
