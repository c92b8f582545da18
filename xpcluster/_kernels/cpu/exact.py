"""The two nearest centres by direct differences. This alone decides a label that is in any doubt."""

import numpy as np

from .jit import aligned_start, borrowing_kernel, inline
from .lanes import BYTES, Vector, fill, maximum, minimum, peek, prefetch, store, where, width
from .tile import measure, measure_present, measure_run, prefetch_rows, transpose

Ranking = tuple[Vector, Vector, Vector]  # in each lane: the best label, its value, the runner-up's value


def are_long(x: np.ndarray) -> bool | None:
    """Short rows get a kernel of their own, since what long ones need would cost them a tenth more."""
    return x.shape[-1] > 32 or None


@inline
def _rank(state: Ranking, value: Vector, j: int) -> Ranking:
    """Enter centre j into a ranking. An earlier centre keeps a tie."""
    label, best, second = state
    return where(value < best, j, label), minimum(value, best), minimum(maximum(value, best), second)


def search(
    x: np.ndarray, todo: np.ndarray, count: int, centers: np.ndarray, found: np.ndarray, partial: bool
) -> None:
    """Rank the padded centres by squared distance for the rows ``todo[:count]``.

    `found` has shape (3, count + a vector) and the dtype of `x`, and gets the rankings. `todo` has as
    much room, and holds valid rows throughout. If `partial`, the sums leave out missing values.
    """
    tile = np.empty((x.shape[1] + 1, BYTES // x.itemsize), x.dtype)
    search_with_tile(x, todo, count, centers, found, tile, are_long(x), partial or None)


@borrowing_kernel
def search_with_tile(
    x: np.ndarray,
    todo: np.ndarray,
    count: int,
    centers: np.ndarray,
    found: np.ndarray,
    tile: np.ndarray,
    long_rows: bool | None,
    partial: bool | None,
) -> None:
    w, stride = width(x), found.shape[1]
    origin = aligned_start(tile, x.shape[1] * w)
    groups = len(centers) // 4
    pace = (w + groups - 1) // groups  # the next tile's rows load a few at a time, behind the arithmetic
    for step in range((count + w - 1) // w):
        transpose(x, todo, step * w, tile, origin)
        state = fill(x, 0.0), fill(x, np.inf), fill(x, np.inf)
        ahead, end = (step + 1) * w, min((step + 2) * w, count)
        if long_rows is None:
            for at in range(ahead, end if x.shape[1] >= 6 else 0):
                prefetch(x, peek(todo, at) * x.shape[1])
        for group in range(groups):
            j = 4 * group
            if long_rows is not None:
                prefetch_rows(x, todo, ahead + group * pace, min(ahead + (group + 1) * pace, end))
            if partial is not None:
                four = measure_present(tile, origin, centers, j)
            elif long_rows is None:
                four = measure_run(tile, origin, centers, j, 0, x.shape[1])
            else:
                four = measure(tile, origin, centers, j)
            state = _rank(
                _rank(_rank(_rank(state, four[0], j), four[1], j + 1), four[2], j + 2), four[3], j + 3
            )
        store(found, step * w, state[0])
        store(found, stride + step * w, state[1])
        store(found, 2 * stride + step * w, state[2])
