"""The ground areas of pixels. They vary smoothly, so they are measured on a lattice and interpolated."""

from collections.abc import Callable

import numpy as np

from .tiles import Box

_NODES = 129  # along a side


class PixelAreas:
    def __init__(
        self, shape: tuple[int, int], locate: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> None:
        """`locate` gives the points in space, (n, 3), of rows and columns; NaN for those off the globe."""
        from scipy import ndimage

        self.nodes = [np.linspace(0, length - 1, min(length, _NODES)) for length in shape]
        rows, columns = (each.ravel() + 0.5 for each in np.meshgrid(*self.nodes, indexing="ij"))
        # Short steps about the pixel's centre, since a chord falls short of an arc.
        down = locate(rows + 0.05, columns) - locate(rows - 0.05, columns)
        across = locate(rows, columns + 0.05) - locate(rows, columns - 0.05)
        areas = 100 * np.linalg.norm(np.cross(down, across), axis=1).reshape(len(self.nodes[0]), -1)
        self.known = bool(np.isfinite(areas).any())
        nearest = ndimage.distance_transform_edt(np.isnan(areas), return_distances=False, return_indices=True)
        self.areas = areas[tuple(nearest)]

    def of_classes(self, labels: np.ndarray, box: Box, k: int) -> np.ndarray:
        """Each class's area within a box, given its labels from 0."""
        areas = self.areas
        for axis in (0, 1):
            nodes = self.nodes[axis]
            places = np.interp(np.arange(box[axis].start, box[axis].stop), nodes, np.arange(len(nodes)))
            before = places.astype(int)
            steps = np.diff(areas, axis=axis, append=0).take(before, axis)
            areas = areas.take(before, axis) + np.expand_dims(places - before, 1 - axis) * steps
        return np.bincount(labels.ravel() + 1, areas.ravel(), k + 1)[1:]
