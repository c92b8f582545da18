"""Each row's nearest few centres: the 8-bit screen where it pays, and else the distance tile."""

import numpy as np

from ..array_api import nearest_few as portable
from ..contract import Mapper
from . import coded_screen, codes
from .jit import frozen, inline, kernel
from .lanes import Vector, bits, fill, load, maximum, minimum, peek, store, where, width
from .tile import measure, padded, transpose_from

_MOST_RANKED = 256  # beyond so many, sorting beats insertion


def nearest_few(centers: np.ndarray, count: int) -> Mapper:
    (k, d), centers = centers.shape, np.ascontiguousarray(centers)
    if count > _MOST_RANKED:
        return portable.nearest_few(centers, count)
    codes_pay = codes.SUPPORTED and 64 <= d <= codes.MOST_FEATURES and k >= max(128, 16 * count)
    screen, panel = coded_screen.make_coded_screen(centers) if codes_pay else None, padded(centers)

    def ranked(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found, squared = np.empty((len(x), count), np.int32), np.empty((len(x), count), x.dtype)
        _rank(frozen(x), panel, found, squared)
        return found, squared

    def screened(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert screen is not None
        x, found, squared = (
            frozen(x),
            np.full((len(x), count), -1, np.int32),
            np.empty((len(x), count), x.dtype),
        )
        for band, pairs, _ in coded_screen.candidates(x, screen, k, count):
            _decide(x[band], centers, pairs, found[band], squared[band])
        if len(left := np.flatnonzero(found[:, 0] < 0)):
            found[left], squared[left] = ranked(x[left])
        return found, squared

    return Mapper(screened if codes_pay else ranked, 2 * count)


@inline
def _enter(top: np.ndarray, value: Vector, j: int) -> None:
    """Enter centre j into each lane's ascending list. ``top[0]`` has the values, ``top[1]`` the centres."""
    count, w = top.shape[1], width(top)
    if not bits(value < load(top, (count - 1) * w)):
        return
    carried, label = value, fill(top, j)
    for slot in range(count):
        here, owner = load(top, slot * w), load(top, (count + slot) * w)
        store(top, slot * w, minimum(carried, here))
        store(top, (count + slot) * w, where(value < here, label, owner))
        carried, label = maximum(carried, here), where(value < here, owner, label)


@kernel
def _rank(x: np.ndarray, centers: np.ndarray, found: np.ndarray, squared: np.ndarray) -> None:
    count, w = found.shape[1], width(x)
    rows, tile, top = (
        np.empty(w, np.int32),
        np.empty(x.shape[1] * w, x.dtype),
        np.zeros((2, count, w), x.dtype),
    )
    for start in range(0, len(x), w):
        transpose_from(x, start, rows, tile, 0)
        for slot in range(count):
            store(top, slot * w, fill(x, np.inf))
        for four in range(len(centers) // 4):
            a, b, c, d = measure(tile, 0, centers, 4 * four)
            if bits(minimum(minimum(a, b), minimum(c, d)) < load(top, (count - 1) * w)):
                _enter(top, a, 4 * four)
                _enter(top, b, 4 * four + 1)
                _enter(top, c, 4 * four + 2)
                _enter(top, d, 4 * four + 3)
        for lane in range(min(w, len(x) - start)):
            for slot in range(count):
                squared[start + lane, slot] = peek(top, slot * w + lane)
                found[start + lane, slot] = peek(top, (count + slot) * w + lane)


@kernel
def _decide(
    x: np.ndarray, centers: np.ndarray, pairs: np.ndarray, found: np.ndarray, squared: np.ndarray
) -> None:
    """Rank the candidates by direct differences. A row whose nearest is too close to call gets -1 for it."""
    count = found.shape[1]
    squared[:] = np.inf
    seconds = np.full(len(x), np.inf)
    for at in range(len(pairs)):  # each row's centres come in ascending order
        i, j = np.uint32(pairs[at, 0]), pairs[at, 1]
        value = coded_screen.measure_pair(x, i, centers, j)
        seconds[i] = min(seconds[i], max(value, squared[i, 0]))
        if value < squared[i, count - 1]:
            slot = count - 1
            while slot and value < squared[i, slot - 1]:
                squared[i, slot], found[i, slot] = squared[i, slot - 1], found[i, slot - 1]
                slot -= 1
            squared[i, slot], found[i, slot] = value, j
    for row in range(len(x)):
        if not coded_screen.is_clear(x, squared[row, 0], seconds[row]):
            found[row, 0] = -1
