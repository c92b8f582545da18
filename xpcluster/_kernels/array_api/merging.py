"""Clusters that merge, in Array API code: as points, or as a table of distances. These are the definitions.

Points and distances stay on their device. Names, partners and distances cross to the host once a search.
"""

import numpy as np
from array_api_compat import device

from ..._xp import Array, like, namespace, put_rows, take_rows, to_host
from ..merge_orders import agglomerate, number_merges
from ..pair_contract import BETWEEN, FARTHER, Executor, Merges, Method, MetricSpec, PairEngine, row_start
from . import pairs


class _Clusters:
    """The search that both kinds share. A subclass supplies raw distances to the `living`."""

    def __init__(self, home: Array, inverse: np.ndarray, executor: Executor) -> None:
        self.home = home
        self.inverse = inverse
        self.executor = executor
        self.living = np.arange(len(inverse))
        self.groups = np.arange(len(inverse))

    def regroup(self, groups: np.ndarray) -> None:
        self.groups = groups

    def nearest(self, names: np.ndarray, earlier: bool = False) -> tuple[np.ndarray, np.ndarray]:
        xp, home = namespace(self.home), self.home
        ours, theirs = like(names, home), like(self.living, home)
        groups = like(self.groups, home)
        inverse = None if (self.inverse == 0.5).all() else like(self.inverse, home)  # the sums would be 1
        found = {}

        def task(start: int, stop: int) -> None:
            band, table = ours[start:stop], self._measure(names[start:stop])
            if inverse is not None:
                table = table / (xp.take(inverse, band)[:, None] + xp.take(inverse, theirs))
            own, other = xp.take(groups, band)[:, None], xp.take(groups, theirs)
            table = xp.where(other < own if earlier else other != own, table, xp.inf)
            distances = xp.min(table, axis=1)
            keys = xp.where(
                table == distances[:, None], xp.bitwise_xor(band[:, None], theirs), 2 * len(self.groups)
            )
            found[start] = xp.bitwise_xor(xp.min(keys, axis=1), band), distances

        pairs.in_bands(task, len(names), home, len(self.living), self.executor)
        partners, distances = zip(*(found[start] for start in sorted(found)), strict=True)
        return to_host(xp.concat(partners)), to_host(xp.concat(distances))

    def merge_one(self, kept: int, gone: int, share: float, group: int) -> tuple[int, float]:
        self.merge(np.array([kept]), np.array([gone]), np.array([share]))
        self.groups[kept] = group
        partners, distances = self.nearest(np.array([kept]))
        return partners.item(), distances.item()

    def merge(self, kept: np.ndarray, gone: np.ndarray, share: np.ndarray) -> None:
        raise NotImplementedError

    def _measure(self, names: np.ndarray) -> Array:
        raise NotImplementedError


class PointClusters(_Clusters):
    """Each cluster is a point. A union lies `share` of the way from the kept one to the other."""

    def __init__(self, x: Array, spec: MetricSpec, inverse: np.ndarray, executor: Executor) -> None:
        super().__init__(x, inverse, executor)
        self.points = x
        self.spec = spec

    def _points(self, names: np.ndarray) -> Array:
        return take_rows(self.points, np.searchsorted(self.living, names))

    def _measure(self, names: np.ndarray) -> Array:
        return pairs.measure(self._points(names), self.points, self.spec)

    def merge(self, kept: np.ndarray, gone: np.ndarray, share: np.ndarray) -> None:
        first, second = self._points(kept), self._points(gone)
        unions = first + like(share, first)[:, None] * (second - first)
        sources = np.arange(len(self.living))
        sources[np.searchsorted(self.living, kept)] = len(sources) + np.arange(len(kept))
        stays = np.isin(self.living, gone, invert=True)
        self.points = take_rows(namespace(unions).concat([self.points, unions]), sources[stays])
        self.living = self.living[stays]


class TableClusters(_Clusters):
    """Clusters are known by their distances alone, which `lance_williams` carries over to a union."""

    def __init__(
        self, condensed: Array, lance_williams: int, inverse: np.ndarray, executor: Executor
    ) -> None:
        xp, n = namespace(condensed), len(inverse)
        super().__init__(xp.zeros_like(condensed[:1]), inverse, executor)
        columns = like(self.living, condensed)
        starts = like(row_start(self.living, n) - self.living - 1, condensed)

        def band(start: int, stop: int) -> Array:
            rows = columns[start:stop, None]
            at = xp.where(columns > rows, starts[start:stop, None] + columns, starts + rows)
            at = xp.reshape(xp.where(columns == rows, 0, at), (-1,))
            return xp.where(columns == rows, 0.0, xp.reshape(xp.take(condensed, at), (stop - start, n)))

        square = xp.empty((n, n), dtype=condensed.dtype, device=device(condensed))
        self.square = pairs.fill_rows(band, square, executor)
        self.lance_williams = lance_williams

    def _measure(self, names: np.ndarray) -> Array:
        rows = take_rows(self.square, names)
        return namespace(rows).take(rows, like(self.living, rows), axis=1)

    def merge(self, kept: np.ndarray, gone: np.ndarray, share: np.ndarray) -> None:
        step = max(1, 2**21 // len(self.groups))
        for start in range(0, len(kept), step):
            self._merge(*(each[start : start + step] for each in (kept, gone, share)))
        self.living = self.living[np.isin(self.living, gone, invert=True)]

    def _merge(self, kept: np.ndarray, gone: np.ndarray, share: Array) -> None:
        xp, share = namespace(self.home), like(share, self.home)[:, None]
        first, second = take_rows(self.square, kept), take_rows(self.square, gone)
        apart = xp.take_along_axis(first, like(gone, first)[:, None], axis=1)
        unions = self._lance_williams(first, second, share, apart).T
        # Between two unions, update once more; the pair's two orders round differently, so one is chosen.
        among = self._lance_williams(take_rows(unions, kept), take_rows(unions, gone), share, apart)
        sources = np.arange(len(self.groups))
        sources[kept] = len(sources) + np.arange(len(kept))
        unions = take_rows(xp.concat([unions, xp.maximum(among, among.T)]), sources).T
        for position, name in enumerate(kept.tolist()):  # the standard has no scatter
            line, span = unions[position : position + 1, :], slice(name, name + 1)
            self.square = put_rows(put_rows(self.square, span, line).T, span, line).T

    def _lance_williams(self, first: Array, second: Array, share: Array, apart: Array) -> Array:
        if self.lance_williams == FARTHER:
            return namespace(first).maximum(first, second)
        between = first + share * (second - first)
        return between if self.lance_williams == BETWEEN else between - share * (1 - share) * apart


def merge_points(x: Array, spec: MetricSpec, method: Method, mass: np.ndarray, executor: Executor) -> Merges:
    clusters = PointClusters(x, spec, method.inverses(mass), executor)
    return agglomerate(clusters, method, mass, executor.advance)


def merge_table(condensed: Array, method: Method, mass: np.ndarray, executor: Executor) -> Merges:
    clusters = TableClusters(condensed, method.lance_williams or FARTHER, method.inverses(mass), executor)
    return agglomerate(clusters, method, mass, executor.advance)


ENGINE = PairEngine(
    name="array-api",
    triangles=2,
    rectangle=pairs.rectangle,
    triangle=pairs.triangle,
    search=pairs.search,
    merge_points=merge_points,
    merge_table=merge_table,
    number_merges=number_merges,
)
