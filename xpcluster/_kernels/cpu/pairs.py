"""The passes over pairs for NumPy arrays, fused with Numba."""

from ..pair_contract import PairEngine
from . import neighbors, strips
from .point_clusters import PointClusters
from .table_clusters import TableClusters

ENGINE = PairEngine(
    name="numba",
    triangles=0,
    rectangle=strips.rectangle,
    triangle=strips.triangle,
    search=neighbors.search,
    point_clusters=PointClusters,
    table_clusters=TableClusters,
)
