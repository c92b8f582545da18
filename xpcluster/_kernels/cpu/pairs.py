"""The passes over pairs for NumPy arrays, fused with Numba."""

import numpy as np

from ..merge_orders import agglomerate, by_distance, number_merges
from ..pair_contract import FARTHER, Executor, Merges, Method, MetricSpec, PairEngine
from . import boruvka, neighbors, strips
from .jit import kernel
from .point_clusters import PointClusters
from .table_clusters import TableClusters
from .table_linkage import one_by_one

_IN_CACHE = 1500  # clusters whose table is quick to read down its columns
_MOST_TABLED = 5000  # points whose distances are put in a table that the method does not need: 100 MB


def merge_points(
    x: np.ndarray, spec: MetricSpec, method: Method, mass: np.ndarray, executor: Executor
) -> Merges:
    n, d = x.shape
    if method.lance_williams is None and (tree := neighbors.paying_tree(x, spec, executor, 0.5)) is not None:
        return boruvka.spanning_tree(tree, executor)
    # A table is measured once, where searches measure each pair several times; but it leaves the cache.
    if n <= min(1000 + 64 * d, _IN_CACHE if method.ward else _MOST_TABLED):
        return merge_table(strips.raw_triangle(x, spec, executor), method, mass, executor, ours=True)
    return agglomerate(
        PointClusters(x, spec, method.inverses(mass), executor), method, mass, executor.advance
    )


def merge_table(
    condensed: np.ndarray, method: Method, mass: np.ndarray, executor: Executor, ours: bool = False
) -> Merges:
    """In rounds, which threads share, while the table is large and the method allows; then one by one."""
    n = len(mass)
    heights = np.zeros(n)
    if not method.reducible:
        return one_by_one(condensed, method, mass, heights, executor)
    if n <= _IN_CACHE:
        table = condensed.copy() if method.lance_williams is None and not ours else condensed
        return by_distance(one_by_one(table, method, mass, heights, executor))
    clusters = TableClusters(condensed, method.lance_williams or FARTHER, method.inverses(mass), executor)
    early = agglomerate(clusters, method, mass, executor.advance, _IN_CACHE)
    if method.lance_williams is None:
        return early
    np.maximum.at(heights, early.first, early.distances)
    living = clusters.living
    late = one_by_one(clusters.remaining(), method, mass[living], heights[living], executor)
    return by_distance(early, late._replace(first=living[late.first], second=living[late.second]))


ENGINE = PairEngine(
    name="numba",
    triangles=0,
    rectangle=strips.rectangle,
    triangle=strips.triangle,
    search=neighbors.search,
    merge_points=merge_points,
    merge_table=merge_table,
    number_merges=kernel(number_merges),
)
