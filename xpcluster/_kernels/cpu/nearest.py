"""The nearest-centre passes: the screen where it pays, then the exact search for the rows it leaves."""

from functools import cached_property, lru_cache

import numpy as np

from ..contract import Mapper
from . import center_tree, coded_screen, codes, exact
from .bounds import LANES, Bounds, record
from .jit import frozen, kernel
from .screen import MOST_FEATURES, Screen, make_screen, settle
from .tile import padded, rounding

_NO_DRIFT = np.empty(0, np.float32)
_LEAST_CODED = 128  # rows that repay coding the centres


class NearestSearch:
    """Finds the nearest of fixed centres. Every route gives the labels that `exact.search` would."""

    partial = False  # whether rows may lack values

    def __init__(self, centers: np.ndarray) -> None:
        k, d = centers.shape
        self.centers, self.padded = np.ascontiguousarray(centers), padded(centers)
        self.slack = 2 * rounding(centers)
        # Vector operations for each register of rows, by the screen and exactly.
        screened, measured = (d + 8) * k + 8 * d + 100, (2 * d + 5) * k * centers.itemsize // 4
        self.screen_pays = screened < 0.8 * measured and d <= MOST_FEATURES
        # Rows that repay building a screen. Among very many centres every tile is short, and shares it.
        self._least_screened = max(16 * LANES, 2**20 // centers.size) if centers.size < 2**21 else 2 * LANES
        self._codes_pay = codes.SUPPORTED and 96 <= d <= codes.MOST_FEATURES and k >= 512
        self._coded_gain = 2  # the tiles that the codes have mostly labelled, less the others
        many = k >= center_tree.FEWEST_CENTERS and d <= center_tree.MOST_FEATURES
        self._tree = center_tree.CenterTree(self.centers, self.slack) if many else None
        self._moved: tuple[np.ndarray, Screen] | None = None

    @cached_property
    def _screen(self) -> Screen:
        return make_screen(self.centers, np.arange(len(self.centers)))

    @cached_property
    def _coded_screen(self) -> coded_screen.CodedScreen:
        return coded_screen.make_coded_screen(self.centers)

    def _screen_of(self, moved: np.ndarray) -> Screen:
        known = self._moved  # every block of a pass sees the same centres move
        if known is None or not np.array_equal(known[0], moved):
            known = self._moved = moved, make_screen(self.centers, moved)
        return known[1]

    def _screens(self, x: np.ndarray, todo: np.ndarray, count: int) -> bool:
        return self.screen_pays and count >= self._least_screened

    def update(
        self, x: np.ndarray, todo: np.ndarray, count: int, bounds: Bounds, drift: np.ndarray = _NO_DRIFT
    ) -> None:
        """Bring the `bounds` of the rows ``todo[:count]`` up to date. `drift` is since they were right."""
        if self._screens(x, todo, count):
            if self.centers.size >= 1024 and 0 < np.count_nonzero(drift) < 0.7 * len(drift):
                count = settle(x, todo, count, self._screen_of(drift.nonzero()[0]), drift, bounds)
            if count >= 2 * LANES:
                count = settle(x, todo, count, self._screen, _NO_DRIFT, bounds)
        if count:
            record(self.rank(x, todo, count), todo, count, self.slack, bounds)

    def rank(self, x: np.ndarray, todo: np.ndarray, count: int) -> np.ndarray:
        found = np.empty((3, count + LANES), x.dtype)
        exact.search(x, todo, count, self.padded, found, self.partial)
        return found

    def labels(self, x: np.ndarray) -> np.ndarray:
        return self._sweep(x) if self._tree is None else self._tree.labels(x, self._sweep)

    def _sweep(self, x: np.ndarray) -> np.ndarray:
        coded = self._codes_pay and self._coded_gain > 0 and len(x) >= min(self._least_screened, _LEAST_CODED)
        if not coded and not (self.screen_pays and len(x) >= self._least_screened):
            return self.two_nearest(x)[0]
        x, bounds, todo = frozen(x), Bounds.blank(len(x)), _every_row(len(x)).copy()
        if coded:
            bounds.labels[:] = coded_screen.label(x, self.centers, self._coded_screen)
            todo = np.concatenate([todo[: len(x)][bounds.labels < 0], todo[len(x) :]])
            self._coded_gain += 1 if 2 * (len(todo) - LANES) < len(x) else -1
        self.update(x, todo, len(todo) - LANES, bounds)
        return bounds.labels

    def two_nearest(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        found = self.rank(frozen(x), _every_row(len(x)), len(x))[:, : len(x)]
        return found[0].astype(np.int32), found[1], found[2]

    def nearest(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        if not self.screen_pays and self._tree is None:
            return self.two_nearest(x)[:2]
        labels, gaps = self.labels(x), np.empty(len(x), x.dtype)
        _own_distances(frozen(x), self.centers, labels, gaps)
        return labels, gaps


@lru_cache(4)
def _every_row(n: int) -> np.ndarray:
    """A list for searches, which must not change it."""
    todo = np.arange(n + LANES, dtype=np.int32)
    todo[n:] = 0
    return todo


@kernel
def _own_distances(x: np.ndarray, centers: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(x)):
        j, squared = np.uint32(labels[i]), 0.0
        for f in range(x.shape[1]):
            squared += np.float64(x[i, f] - centers[j, f]) ** 2
        out[i] = squared


def labels(centers: np.ndarray) -> Mapper:
    search = NearestSearch(centers)
    return Mapper(lambda x: (search.labels(x),), width=8)


def nearest(centers: np.ndarray) -> Mapper:
    return Mapper(NearestSearch(centers).nearest, width=8)


def spacing(centers: np.ndarray) -> np.ndarray:
    search = NearestSearch(centers)
    return search.two_nearest(search.centers)[2]
