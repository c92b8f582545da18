"""The pixels to fit on. Which are drawn depends on their places alone, and not on files or windows."""

import math
from typing import NamedTuple

import numpy as np

from ..._images.tiles import Box
from .scene import Read, Scene


class Sample(NamedTuple):
    X: np.ndarray
    population: int  # the valid pixels that it stands for; an estimate, unless it holds them all
    bounds: Box  # about the valid pixels


def draw_sample(scene: Scene, size: int, seed: int) -> Sample:
    """At most `size` valid pixels, drawn evenly from the whole scene, in the order of its rows."""
    rng = np.random.default_rng(seed)
    phases = rng.random(scene.shape[0])
    step = max(1.0, math.prod(scene.shape) / (2 * size))
    X, places = _every(scene, step, phases)
    if step > 1 and len(X) < size / 2:  # most of the scene is nodata
        step = max(1.0, step * len(X) / size / 1.2)
        X, places = _every(scene, step, phases)
    bounds = tuple(
        slice(
            max(each.min(initial=length) - length // 100, 0),
            min(each.max(initial=0) + 1 + length // 100, length),
        )
        for each, length in zip(np.divmod(places, scene.shape[1]), scene.shape, strict=True)
    )
    order = np.argsort(places, kind="stable")
    if len(X) > size:
        order = order[np.sort(rng.permutation(len(X))[:size])]
    return Sample(X.take(order, axis=0), round(len(X) * step), bounds)


def _every(scene: Scene, step: float, phases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The valid ones of the pixels that are `step` apart along each row, and their places in the scene.

    Each row has a phase of its own, so that stripes in the scene cannot line up with the draw.
    """

    def draw(read: Read, window: Box) -> tuple[np.ndarray, np.ndarray]:
        down, across = window
        counts = np.arange(max(int(across.start / step) - 1, 0), math.ceil(across.stop / step) + 1)
        columns = ((phases[down, None] + counts) * step).astype(np.int64)
        within = (columns >= across.start) & (columns < across.stop)
        rows, columns = np.nonzero(within)[0], columns[within]
        values, valid = read(window, rows * (across.stop - across.start) + columns - across.start)
        return values.compress(valid, axis=0), ((rows + down.start) * scene.shape[1] + columns)[valid]

    parts, places = zip(*scene.each(draw, scene.windows()), strict=True)
    return np.concatenate(parts), np.concatenate(places)
