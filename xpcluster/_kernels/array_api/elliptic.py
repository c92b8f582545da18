"""Passes in which each centre has its own norm, in Array API code. `cpu.elliptic` fuses them.

The squared distance from x to centre j is ``|(x - centers[j]) @ norms[j]|^2``. Each of the `norms`, shape
(k, d, d), is lower triangular, and has the dtype of the centres and the rows.
"""

from collections.abc import Callable

from ..._xp import Array, namespace, row_sums
from ..contract import Block, Mapper, Products, Tile, over_tiles
from .membership import memberships_of


def squared_distances(centers: Array, norms: Array) -> Mapper:
    """Each row's squared distance to every centre, shape (rows, k)."""
    return Mapper(lambda x: (_table(x, centers, norms).T,), _width(centers))


def memberships(centers: Array, norms: Array, m: float) -> Mapper:
    """Each row's fuzzy membership of every centre, shape (rows, k)."""
    return Mapper(lambda x: (memberships_of(_table(x, centers, norms), m).T,), _width(centers))


def fuzzy_step(centers: Array, norms: Array, m: float) -> Callable[[Block], Products]:
    """Share each row among the centres, in proportion to its memberships to the power `m`, and sum."""
    xp = namespace(centers)

    def sweep(tile: Tile) -> Products:
        table = _table(tile.x, centers, norms)
        shares = memberships_of(table, m) ** m
        if tile.weight is not None:
            shares = shares * tile.weight
        offsets, products = [], []
        for j in range(centers.shape[0]):
            diff = tile.x - centers[j, :]
            offsets.append(shares[j, :] @ diff)
            products.append((diff.T * shares[j, :]) @ diff)
        return Products(row_sums(shares), xp.stack(offsets), xp.stack(products), row_sums(shares * table))

    return over_tiles(sweep, Products.plus, _width(centers))


def _table(x: Array, centers: Array, norms: Array) -> Array:
    mapped = ((x - centers[j, :]) @ norms[j, ...] for j in range(centers.shape[0]))
    return namespace(x).stack([row_sums(each * each) for each in mapped])


def _width(centers: Array) -> int:
    k, d = centers.shape
    # Tiles shrink with d only so far: each one costs k tables of d by d, however few rows it has.
    return int(6 * k + min(4 * d, 512))
