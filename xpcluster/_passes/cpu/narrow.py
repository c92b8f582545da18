"""The nearest-centre search for few features: every centre, on the distance tile."""

import numpy as np

from .jit import inline, kernel
from .lanes import Vector, fill, maximum, minimum, store, where, width
from .tile import measure, transpose


@inline
def _rank(state: tuple[Vector, Vector, Vector], distance: Vector, j: int) -> tuple[Vector, Vector, Vector]:
    label, best, second = state
    closer = distance < best
    return where(closer, j, label), minimum(distance, best), minimum(maximum(distance, best), second)


@kernel
def search(x: np.ndarray, todo: np.ndarray, count: int, centers: np.ndarray, found: np.ndarray) -> None:
    """Find the two nearest padded centres of the rows ``todo[:count]``.

    `found` has shape (3, count + a vector) and the dtype of `x`. Its rows get the label, the squared
    distance to it, and that to the runner-up. `todo` has as much room, and holds valid rows throughout.
    """
    w, stride = width(x), found.shape[1]
    tile = np.empty(x.shape[1] * w, x.dtype)
    for at in range(0, count, w):
        transpose(x, todo, at, tile, 0)
        state = fill(x, 0.0), fill(x, np.inf), fill(x, np.inf)
        for j in range(0, centers.shape[0], 4):
            first, second, third, fourth = measure(tile, 0, centers, j)
            state = _rank(_rank(_rank(_rank(state, first, j), second, j + 1), third, j + 2), fourth, j + 3)
        store(found, at, state[0])
        store(found, stride + at, state[1])
        store(found, 2 * stride + at, state[2])
