"""Cityblock distances on any backend. They take the place of squared ones in every search."""

from ..._xp import Array
from . import portable
from .distances import differences
from .tabled import TableDistances, engine_on


class CityblockDistances(TableDistances):
    def __init__(self, centers: Array) -> None:
        super().__init__(centers)
        self.width = portable.ENGINE.temporaries * sum(centers.shape)

    def measure(self, x: Array) -> Array:
        return differences(x, self.centers, self.xp.abs)

    def root(self, table: Array) -> Array:
        return table


ENGINE = engine_on(portable.ENGINE, CityblockDistances)
