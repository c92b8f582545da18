"""Patches of a class map, found by flood fills that stop as soon as a patch is known to be large."""

import numpy as np

from .jit import inline, kernel


@kernel
def merge_small_patches(
    classes: np.ndarray, width: int, top: int, bottom: int, least: int, patch: np.ndarray, borders: np.ndarray
) -> None:
    """Give each small patch that starts in these rows the class along most of its border.

    `classes` is the flat map, in and out, in which no small patch starts above `top`. `patch` is scratch
    for ``least + 4`` positions. `borders` has a zero for each class, and is left so.
    """
    for row in range(top, bottom):
        for seed in range(row * width, (row + 1) * width):
            own = classes[seed]
            if not own or (seed > row * width and classes[seed - 1] == own):
                continue
            if row and classes[seed - width] == own:
                continue
            size, small = _fill(classes, width, seed, least, patch)
            if small:
                own = _longest_border(classes, width, patch[:size], borders) or own
            for position in patch[:size]:
                classes[position] = own


@inline
def _neighbors(position: int, width: int, count: int) -> tuple[int, int, int, int]:
    """Above, left, right and below. Beyond an edge, the pixel itself stands in."""
    column = position % width
    return (
        position - width if position >= width else position,
        position - 1 if column else position,
        position + 1 if column + 1 < width else position,
        position + width if position + width < count else position,
    )


@inline
def _fill(classes: np.ndarray, width: int, seed: int, least: int, patch: np.ndarray) -> tuple[int, bool]:
    """List pixels of the seed's patch and set them to 0. Returns their count, and whether it is small."""
    own = classes[seed]
    classes[seed] = 0
    patch[0] = seed
    size, done = 1, 0
    while done < size < least:
        for other in _neighbors(patch[done], width, len(classes)):
            if classes[other] == own:
                if other < seed:  # the patch has been seen already
                    return size, False
                classes[other] = 0
                patch[size] = other
                size += 1
        done += 1
    return size, size < least


@inline
def _longest_border(classes: np.ndarray, width: int, patch: np.ndarray, borders: np.ndarray) -> int:
    """The commonest class beside pixels that have been set to 0; or 0, if there is none."""
    best = np.int64(0)
    for position in patch:
        for other in _neighbors(position, width, len(classes)):
            beside = np.int64(classes[other])
            if beside:
                borders[beside] += 1
                if borders[beside] > borders[best]:
                    best = beside
    for position in patch:
        for other in _neighbors(position, width, len(classes)):
            borders[classes[other]] = 0
    return int(best)
