"""What is learnt from the rows when each centre has its own norm. `array_api.elliptic` defines the norms."""

import math

from .._kernels.contract import Mapper, Products, Tile, over_tiles
from .._xp import Array, to_host
from .rows import Rows
from .threads import serial_blas


def share(rows: Rows, centers: Array, norms: Array, m: float) -> Products:
    """Share each row among the centres by its memberships to the power `m`."""
    with serial_blas():
        return rows.reduce(rows.engine.elliptic_step(centers, norms, m), Products.plus)


def squared_distances(rows: Rows, centers: Array, norms: Array) -> Mapper:
    return rows.engine.elliptic_squares(centers, norms)


def memberships(rows: Rows, centers: Array, norms: Array, m: float) -> Mapper:
    return rows.engine.elliptic_memberships(centers, norms, m)


def labels(rows: Rows, centers: Array, norms: Array) -> Array:
    """Each row's nearest centre; -1 for an omitted row."""
    xp, table = rows.xp, squared_distances(rows, centers, norms)
    nearest = Mapper(lambda x: (xp.argmin(table.run(x)[0], axis=1),), table.width)
    with serial_blas():
        return rows.mark_omitted(rows.map(nearest, rows.empty("int32"))[0], -1)


def distances(rows: Rows, centers: Array, norms: Array, dtype: str) -> Array:
    """Each row's distance to every centre, in reported units."""
    xp, length, table = rows.xp, rows.space.length, squared_distances(rows, centers, norms)
    roots = Mapper(lambda x: (xp.sqrt(table.run(x)[0]) * length,), table.width)
    return _tabulate(rows, roots, centers.shape[0], dtype)


def membership_table(rows: Rows, centers: Array, norms: Array, dtype: str, m: float) -> Array:
    """Each row's membership of every centre."""
    return _tabulate(rows, memberships(rows, centers, norms, m), centers.shape[0], dtype)


def _tabulate(rows: Rows, table: Mapper, k: int, dtype: str) -> Array:
    """A pass's k values for each row; NaN for an omitted row."""
    with serial_blas():
        return rows.mark_omitted(rows.map(table, rows.empty(dtype, k))[0], math.nan)


def largest_change(rows: Rows, before: Mapper, after: Mapper) -> float:
    """The largest difference between two passes' values for a present row."""
    xp = rows.xp

    def sweep(tile: Tile) -> Array:
        change = xp.max(xp.abs(after.run(tile.x)[0] - before.run(tile.x)[0]), axis=1)
        return xp.max(change if tile.weight is None else xp.where(tile.weight > 0, change, 0.0))

    return float(to_host(rows.reduce(over_tiles(sweep, xp.maximum, 3 * after.width), xp.maximum)))
