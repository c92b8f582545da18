"""Passes for distances that come only as whole tables: those of sparse rows, and cityblock."""

from functools import partial

from array_api_compat import device

from ..._xp import Array, namespace, segment_sums, widen, widest_float
from ..contract import Assignment, Block, Engine, HardStep, Step, Sums
from . import nearest_few, portable
from .distances import Distances


class TableDistances(Distances):
    """A subclass supplies `measure`, which is never in doubt."""

    def __init__(self, centers: Array, careful: bool = True) -> None:
        self.xp, self.centers = namespace(centers), centers
        self.width = 2 * centers.shape[0]

    @property
    def search_width(self) -> int:
        return self.width

    def measure(self, x: Array) -> Array:
        """What each row adds to the objective at each centre, shape (k, rows)."""
        raise NotImplementedError

    def table(self, x: Array) -> tuple[Array, Array]:
        return self.measure(x), None

    def nearest(self, x: Array) -> tuple[Array, Array]:
        return self.xp.argmin(self.measure(x), axis=0), None

    def closest(self, x: Array) -> tuple[Array, Array]:
        table = self.measure(x)
        labels = self.xp.argmin(table, axis=0)
        return labels, self.xp.take_along_axis(table, labels[None, :], axis=0)[0, :]


def hard_step(centers: Array, step: Step, distances_type: type[Distances]) -> HardStep:
    """The hard step, but for the offsets, which it leaves at zero: cityblock centres are medians."""
    xp, k, search = namespace(centers), centers.shape[0], portable.nearest(centers, distances_type)

    def run(block: Block, last: Assignment | None) -> Assignment:
        found = []
        mass = scatter = moved = 0.0
        for span, x, weight in block.tiles(search.width):
            labels, nearest = search.run(x)
            weight = xp.ones_like(widen(nearest)) if weight is None else weight
            mass = mass + segment_sums(weight, labels, k)
            scatter = scatter + segment_sums(weight * widen(nearest), labels, k)
            changed = weight if last is None else xp.where(labels != last.labels[span], weight, 0.0)
            moved = moved + xp.sum(changed)
            found.append(labels)
        zeros = xp.zeros(centers.shape, dtype=widest_float(centers), device=device(mass))
        sums = Sums(mass, zeros, xp.reshape(scatter, (k, 1)), xp.stack([moved, zeros[0, 0]]))
        return Assignment(sums, xp.concat(found))

    return run


def engine_on(base: Engine, distances_type: type[Distances]) -> Engine:
    """`base`, with every search made by these distances."""
    return base._replace(
        labels=partial(portable.labels, distances_type=distances_type),
        nearest=partial(portable.nearest, distances_type=distances_type),
        nearest_few=partial(nearest_few.from_table, distances_type=distances_type),
        distances=partial(portable.distances, distances_type=distances_type),
        memberships=partial(portable.memberships, distances_type=distances_type),
        trial=partial(portable.trial, distances_type=distances_type),
        hard_step=partial(hard_step, distances_type=distances_type),
        temporaries=max(base.temporaries, 2),
    )
