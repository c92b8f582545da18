"""Filing many centres in groups, so that a row need meet only those of a few (Sivic and Zisserman 2003)."""

import math

import numpy as np

from .._kernels.minibatch_contract import Index, Moving
from .._rows.batches import Batch, BatchPasses
from .._xp import Array, namespace, rows_in, take_rows, to_host, widen

_FEWEST = 256  # centres that repay an index
_STEPS_SAVED = 16  # an index pays only if a whole search of the rows costs more than so many steps
_CROWDED = 2.5  # the size of a centre's group, on average, over that of equal groups
_PROBES = (4, 6, 8, 12, 16)
_LOSS = 0.02  # the share by which probing may raise the objective of a batch


def centers_met(k: int) -> int:
    """About how many routers and centres a row meets."""
    return k if k < _FEWEST else _n_routers(k) + _PROBES[0] * (3 * k // (2 * _n_routers(k)) + 8)


def _n_routers(k: int) -> int:
    return int(2 * math.sqrt(k))


class Filing:
    """Keeps an index of centres that move. Its routers are a k-means of the centres.

    With many features and unequal lengths, the shortest router is the nearest to almost everything. Then all
    get one length, which files the centres by their direction.
    """

    def __init__(self, passes: BatchPasses, rng: np.random.Generator) -> None:
        self.passes = passes
        self.index: Index | None = None
        self._rng = rng
        self._origin: Array | None = None  # of the directions, once they are used
        self._n_probes = _PROBES[0]

    def update(self, centers: Array) -> None:
        """File every centre again."""
        (k, d), rows = centers.shape, self.passes.rows
        quick = k < _FEWEST or rows.n_present * k * d < _STEPS_SAVED * rows.engine.step_work
        if quick or 2 * rows.row_length < d:  # dense routers are no use to sparse rows
            self.index = None
            return
        if self.index is None or self.index.routers.shape[0] < 0.8 * _n_routers(k):
            self.index = self._build(centers)
        else:
            self.index = self._refine(centers, self.index.routers, 1)
        crowding = np.sum((np.bincount(self.index.groups) / k) ** 2) * _n_routers(k)
        if self._origin is None and crowding > _CROWDED:
            self._origin = namespace(centers).mean(widen(centers), axis=0)
            self.index = self._build(centers)

    def calibrate(self, x: Array, centers: Array, effort: float) -> None:
        """Probe as few groups as will do, judging by what some of these rows lose."""
        if self.index is None:
            return
        x, xp = rows_in(x, slice(0, min(x.shape[0], 256))), namespace(centers)

        def objective(index: Index | None) -> float:
            return float(to_host(xp.sum(self.passes.choose(x, centers, index).squared)))

        enough = objective(None) * (1 + _LOSS / effort)
        for self._n_probes in _PROBES:
            self.index = self.index._replace(n_probes=self._n_probes)
            if objective(self.index) <= enough:
                break

    def neighbors(self, centers: Array, these: np.ndarray) -> np.ndarray:
        """The nearest other centre to each of these, or nearly so. It is itself if none is found."""
        choice = self.passes.choose(take_rows(centers, these), centers, self.index)
        labels, rivals = to_host(choice.labels), to_host(choice.rivals)
        return np.where(labels == these, rivals, labels)

    def _build(self, centers: Array) -> Index:
        k = centers.shape[0]
        routers = take_rows(centers, self._rng.choice(k, _n_routers(k), replace=False))
        return self._refine(centers, self._equalized(routers), 2)

    def _refine(self, centers: Array, routers: Array, n_steps: int) -> Index:
        choice = self.passes.choose(centers, routers)
        for _ in range(n_steps):
            blank = Moving(routers, np.zeros(routers.shape[0]))
            routers = self._equalized(self.passes.absorb(Batch(centers, None), choice, blank)[0].means)
            choice = self.passes.choose(centers, routers)
        return Index(routers, to_host(choice.labels), self._n_probes)

    def _equalized(self, routers: Array) -> Array:
        if self._origin is None:
            return routers
        xp, offsets = namespace(routers), widen(routers) - self._origin
        lengths = xp.sqrt(xp.sum(offsets * offsets, axis=1, keepdims=True))
        offsets = offsets * (xp.mean(lengths) / xp.where(lengths > 0, lengths, 1.0))
        return xp.astype(self._origin + offsets, routers.dtype)
