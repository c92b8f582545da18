"""Each row's nearest few centres, on any backend."""

from ..._xp import Array, namespace, to_host, true_first, widen
from ..contract import Mapper
from .distances import Distances, differences, squared_to
from .pairs import smallest

_SPARE = 4  # further candidates, so that a near tie seldom sends a row to the full search
_TABLE_ERROR = 1e-4  # more than the relative error of `Distances.table`


def first_of(table: Array, count: int) -> tuple[Array, Array]:
    """The columns of each row's `count` least entries, as int32 and the lowest first on a tie; and those."""
    xp = namespace(table)
    columns = xp.argsort(table, axis=1, stable=True)[:, :count]
    return xp.astype(columns, xp.int32), xp.take_along_axis(table, columns, axis=1)


def nearest_few(centers: Array, count: int) -> Mapper:
    """Each row's `count` nearest centres, nearest first and the lowest on a tie; and the squared distances.

    A table of products names the candidates, and direct differences order them.
    """
    xp, by, n_candidates = namespace(centers), Distances(centers), count + _SPARE

    def among_all(x: Array) -> tuple[Array, Array]:
        return first_of(differences(x, centers).T, count)

    def run(x: Array) -> tuple[Array, Array]:
        rough, candidates = smallest(by.table(x)[0].T, n_candidates)
        candidates = xp.sort(candidates, axis=1)
        measured = [squared_to(x, centers, candidates[:, slot]) for slot in range(n_candidates)]
        places, squared = first_of(xp.stack(measured, axis=1), count)
        found = xp.astype(
            xp.take_along_axis(candidates, xp.astype(places, candidates.dtype), axis=1), xp.int32
        )
        doubtful = rough[:, -1] <= rough[:, count - 1] * (1 + _TABLE_ERROR)
        if not (n_doubtful := int(to_host(widen(xp.count_nonzero(doubtful))))):
            return found, squared
        later = among_all(xp.take(x, true_first(doubtful, n_doubtful), axis=0))
        ranks = xp.where(doubtful, xp.cumulative_sum(xp.astype(doubtful, xp.int32)) - 1, 0)
        found, squared = (
            xp.where(doubtful[:, None], xp.take(exact, ranks, axis=0), first)
            for exact, first in zip(later, (found, squared), strict=True)
        )
        return found, squared

    return Mapper(run if 2 * n_candidates < centers.shape[0] else among_all, by.width)


def from_table(centers: Array, count: int, distances_type: type[Distances]) -> Mapper:
    """`nearest_few` for distances whose tables are never in doubt."""
    by = distances_type(centers)
    return Mapper(lambda x: first_of(by.table(x)[0].T, count), 2 * by.width)
