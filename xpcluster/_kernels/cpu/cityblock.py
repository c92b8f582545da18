"""Cityblock distances, from a lane tile."""

import numpy as np

from ..array_api.cityblock import CityblockDistances
from ..array_api.tabled import engine_on
from . import ENGINE as EUCLIDEAN
from .jit import frozen, kernel
from .lanes import fill, load, maximum, peek, store, width
from .tile import RUN, transpose_from, write_rows


class FusedDistances(CityblockDistances):
    def __init__(self, centers: np.ndarray) -> None:
        super().__init__(np.ascontiguousarray(centers))
        self.width = 2 * len(centers)

    def measure(self, x: np.ndarray) -> np.ndarray:
        table = np.empty((len(x), len(self.centers)), x.dtype)
        _measure(frozen(x), self.centers, table)
        return table.T


@kernel
def _measure(x: np.ndarray, centers: np.ndarray, out: np.ndarray) -> None:
    (k, d), w = centers.shape, width(x)
    rows, tile, table = np.empty(w, np.int32), np.empty(d * w, x.dtype), np.empty(k * w, x.dtype)
    for start in range(0, len(x), w):
        transpose_from(x, start, rows, tile, 0)
        for j in range(k):
            distance = fill(x, 0.0)
            for first in range(0, d, RUN):
                run = fill(x, 0.0)
                for f in range(first, min(d, first + RUN)):
                    diff = load(tile, f * w) - peek(centers, j * d + f)
                    run = run + maximum(diff, 0.0 - diff)
                distance = distance + run
            store(table, j * w, distance)
        write_rows(table, out, start)


ENGINE = engine_on(EUCLIDEAN, FusedDistances)
