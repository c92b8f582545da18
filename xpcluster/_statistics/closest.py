"""Each row's squared distance to the nearest centre chosen so far: what seeding draws on."""

import operator

import numpy as np

from .._kernels.contract import Block
from .._rows.rows import Rows
from .._xp import Array, like, merge_pairwise, namespace, to_host
from .results import nearest


class ClosestDistances:
    """Squared distances from the rows to a growing set of centres. Only `farthest` waits for the device."""

    def __init__(self, rows: Rows, centers: Array) -> None:
        self.rows = rows
        self.values = rows.keep(nearest(rows, centers)[1])

    def add_all(self, centers: Array) -> None:
        self.values = self.rows.keep(
            namespace(self.values).minimum(self.values, nearest(self.rows, centers)[1])
        )

    def draw(self, quantiles: Array) -> Array:
        """A row for each of the ascending `quantiles`, with a chance in proportion to weight times value."""
        return self.rows.take(self.rows.pick(self.values, self.rows.weight, quantiles))

    def farthest(self) -> tuple[Array, float]:
        """The present row farthest from the centres, shape (1, d), and its squared distance."""
        rows, xp = self.rows, namespace(self.values)
        dist_sq = self.values if rows.weight is None else xp.where(rows.weight > 0, self.values, -1.0)
        return rows.take(xp.argmax(dist_sq, keepdims=True)), float(to_host(xp.max(dist_sq)))

    def add_best(self, candidates: Array) -> Array:
        """Add the candidate that leaves the least weighted sum of the values, and return it, shape (1, d).

        A choice among several needs rows whose blocks are at hand, such as a coreset's.
        """
        if candidates.shape[0] == 1:
            self.add_all(candidates)
            return candidates
        rows, xp = self.rows, self.rows.xp
        width = rows.engine.temporaries * (candidates.shape[0] + rows.row_length)

        def sweep(block: Block) -> list[tuple[Array, Array]]:
            dist_sq = self.values[block.start : block.start + block.size]
            return [rows.engine.trial(tile, candidates, dist_sq[tile.span]) for tile in block.tiles(width)]

        trials = rows.reduce(sweep, operator.add)
        best = xp.argmin(merge_pairwise((sums for _, sums in trials), operator.add), keepdims=True)
        self.values = xp.concat([xp.take(table, best, axis=0)[0, :] for table, _ in trials])
        return xp.take(candidates, best, axis=0)


def quantiles(rows: Rows, rng: np.random.Generator, *shape: int) -> Array:
    """Uniform draws in (0, 1], ascending along the last axis, on the device of the rows."""
    return like(np.sort(1 - rng.random(shape)), rows.home)


def draw_by_weight(rows: Rows, rng: np.random.Generator) -> Array:
    """One row, with a chance in proportion to its weight, shape (1, d)."""
    scores = rows.empty(rows.space.dtype)
    return rows.take(rows.pick(namespace(scores).ones_like(scores), rows.weight, quantiles(rows, rng, 1)))
