"""The nearest-centre passes, and the choice between the two searches behind them."""

import numpy as np

from ..contract import Mapper
from . import narrow, wide
from .bounds import NO_BOUNDS, Bounds
from .jit import frozen
from .screen import PANEL, Screen, make_screen
from .tile import padded

_NO_LABELS = np.empty(0, np.int32)


class Search:
    """Finds the nearest of fixed centres. Its arithmetic depends on their shape alone, never on the rows."""

    def __init__(self, centers: np.ndarray, exact_runner_up: bool = False) -> None:
        k, d = centers.shape
        row_bytes = d * centers.itemsize
        # The tile costs k * d a row. The wide search costs less a pair but more a row, and its partial
        # sums also keep float32 accurate at large d.
        self.is_wide = not exact_runner_up and (d > 128 or (d > 16 and k * row_bytes > 6000))
        self.centers = np.ascontiguousarray(centers) if self.is_wide else padded(centers)
        self._screen: Screen | None = None

    def screen(self, n_rows: int) -> Screen:
        """The screen; an empty one where so few rows or centres would not repay it."""
        if self._screen is None:
            if n_rows < 8 or len(self.centers) < 4:
                return Screen(self.centers[0], np.empty((0, 0, PANEL), np.int32), np.empty(0, np.float32))
            self._screen = make_screen(self.centers)
        return self._screen

    def __call__(
        self,
        x: np.ndarray,
        todo: np.ndarray,
        count: int,
        labels: np.ndarray = _NO_LABELS,
        bounds: Bounds = NO_BOUNDS,
        bounds_written: bool = False,
    ) -> np.ndarray:
        """Rows of labels, squared distances, and floors under the runner-up's, for ``x[todo[:count]]``."""
        found = np.empty((3, count + PANEL), x.dtype)
        if self.is_wide:
            wide.search(
                x, todo, count, self.centers, found, labels, self.screen(count), bounds, bounds_written
            )
        else:
            narrow.search(x, todo, count, self.centers, found)
        return found

    def every_row(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        n = len(x)
        todo = np.arange(n + PANEL, dtype=np.int32)
        todo[n:] = 0
        found = self(frozen(x), todo, n)
        return found[0, :n].astype(np.int32), found[1, :n], found[2, :n]


def nearest(centers: np.ndarray) -> Mapper:
    search = Search(centers)
    return Mapper(lambda x: search.every_row(x)[:2], width=8)


def two_nearest(centers: np.ndarray) -> Mapper:
    return Mapper(Search(centers, exact_runner_up=True).every_row, width=8)


def spacing(centers: np.ndarray) -> np.ndarray:
    return two_nearest(centers).run(np.ascontiguousarray(centers))[2]
