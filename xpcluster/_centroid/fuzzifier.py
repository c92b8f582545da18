"""Choosing the fuzzifier m, so that fuzzy clusters do not fall together."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from .._kernels.contract import Tile, over_tiles
from .._rows.rows import Rows
from .._xp import Array, like, take_rows, to_host, widen
from .model import SoftModel
from .records import Solution

LADDER = (2.0, 1.7, 1.5, 1.35, 1.25, 1.15, 1.1, 1.05, 1.02, 1.01)

_TWINS = (
    0.2  # the root of sum (u - v)^2 / sum (u^2 + v^2), below which memberships u and v are nearly the same
)


def search_m(
    rows: Rows, ms: Sequence[float], promising: Callable[[float], bool], solve: Callable[[float], Solution]
) -> Solution:
    """The solution at the first of `ms` that keeps the clusters distinct, or else at the last.

    `promising` is a quick test on a sample, which spares most runs on all the rows.
    """
    for m in ms[:-1]:
        if promising(m) and (solution := solve(m)).is_distinct(rows) and not has_twins(rows, solution):
            return solution
    return solve(ms[-1])


def has_twins(rows: Rows, solution: Solution) -> bool:
    """Whether some cluster's memberships are nearly those of its nearest neighbour, though they need not be.

    Only centres that are nearer to another than to their own rows are looked at, so this seldom takes a pass.
    """
    model, clusters, xp = solution.model, solution.clusters, rows.xp
    if not (isinstance(model, SoftModel) and len(clusters.spacing)):  # a mixture's step measures no spacing
        return False
    suspects = np.flatnonzero(clusters.spacing * clusters.mass < clusters.scatter / 2)
    if not len(suspects) or clusters.is_exact(rows):
        return False
    apart = to_host(rows.engine.distances(model.centers).run(take_rows(model.centers, suspects))[0])
    neighbors = np.argmin(np.where(np.arange(len(clusters.mass)) == suspects[:, None], np.inf, apart), axis=1)
    memberships = model.memberships(rows)

    def compare(tile: Tile) -> Array:
        table = memberships.run(tile.x)[0]
        u, v = (widen(xp.take(table, like(columns, table), axis=1)) for columns in (suspects, neighbors))
        excess = (u - v) ** 2 - _TWINS**2 * (u * u + v * v)
        return xp.sum(excess if tile.weight is None else excess * tile.weight[:, None], axis=0)

    excess = rows.reduce(
        over_tiles(compare, operator.add, memberships.width + 8 * len(suspects)), operator.add
    )
    return bool(np.any(to_host(excess) < 0))
