"""Passes in which each centre has its own norm, in Array API code. `cpu.elliptic` fuses them."""

from collections.abc import Callable

from ..._xp import Array, namespace, row_sums, widen
from ..contract import Block, Mapper, Norms, Products, Tile, over_tiles
from .membership import memberships_of


def squared_distances(norms: Norms) -> Mapper:
    """Each row's squared distance to every centre, shape (rows, k)."""
    return _mapper(norms, lambda table: table.T)


def memberships(norms: Norms) -> Mapper:
    """Each row's membership of every centre, shape (rows, k)."""
    return _mapper(norms, lambda table: _share(table, norms)[0].T)


def labels(norms: Norms) -> Mapper:
    """The centre of which each row has the highest membership."""
    xp = namespace(norms.centers)
    return _mapper(norms, lambda table: xp.argmin(_costs(table, norms), axis=0))


def losses(norms: Norms) -> Mapper:
    """Each row's part of the objective."""
    return _mapper(norms, lambda table: _share(table, norms)[1][0, :])


def fuzzy_step(norms: Norms) -> Callable[[Block], Products]:
    """Share each row among the centres, in proportion to its memberships to the power `m`, and sum."""

    def sweep(tile: Tile) -> Products:
        diffs = tile.x - norms.centers[:, None, :]
        shares, loss = map(widen, _share(_squares(diffs, norms), norms))
        shares = shares**norms.m
        if tile.weight is not None:
            shares, loss = shares * tile.weight, loss * tile.weight
        shares, diffs = shares[:, None, :], widen(diffs)
        products = shares @ (diffs * diffs) if norms.factors.shape[1] == 1 else (diffs.mT * shares) @ diffs
        return Products(row_sums(shares[:, 0, :]), (shares @ diffs)[:, 0, :], products, row_sums(loss))

    return over_tiles(sweep, Products.plus, _width(norms))


def _mapper(norms: Norms, ending: Callable[[Array], Array]) -> Mapper:
    return Mapper(lambda x: (ending(_squares(x - norms.centers[:, None, :], norms)),), _width(norms))


def _squares(diffs: Array, norms: Norms) -> Array:
    """Squared distances, shape (k, rows), from differences of shape (k, rows, d)."""
    mapped = diffs * norms.factors if norms.factors.shape[1] == 1 else diffs @ norms.factors
    return row_sums(mapped * mapped)


def _costs(table: Array, norms: Norms) -> Array:
    """What memberships fall with. A square that overflowed counts as the largest there can be."""
    if norms.penalties is None:
        return table
    xp = namespace(table)
    largest = xp.finfo(table.dtype).max
    return xp.where(table < largest, table, largest) / 2 + norms.penalties[:, None]


def _share(table: Array, norms: Norms) -> tuple[Array, Array]:
    """From squared distances, memberships in the same shape, and losses of shape (n_sets, rows)."""
    xp = namespace(table)
    if norms.penalties is None:
        shares = memberships_of(table, norms.m)
        return shares, xp.sum(shares**norms.m * table, axis=0, keepdims=True)
    costs = xp.reshape(_costs(table, norms), (norms.n_sets, -1, table.shape[1]))
    least = xp.min(costs, axis=1)
    closeness = xp.exp((least[:, None, :] - costs) / norms.temperature)
    summed = xp.sum(closeness, axis=1)
    return xp.reshape(closeness / summed[:, None, :], table.shape), least - norms.temperature * xp.log(summed)


def _width(norms: Norms) -> int:
    k, d = norms.centers.shape
    return int(k * (4 * d + 6))
