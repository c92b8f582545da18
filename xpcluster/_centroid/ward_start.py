"""The hierarchical start."""

import numpy as np

from .._kernels.pair_contract import MetricSpec
from .._pairwise.distances import without_offset
from .._pairwise.executor import PairExecutor
from .._pairwise.linkage import METHODS, cut, link_points, means
from .._rows.rows import Rows
from .._statistics.sampling import coreset
from .._xp import Array, take_rows, to_host, widen
from .seeding import maximin


def ward_start(rows: Rows, k: int, rng: np.random.Generator) -> Array:
    """The means of the k clusters that Ward's method finds in a coreset of the rows."""
    sample = coreset(rows, max(min(2048, 2**20 // rows.shape[1]), 8 * k), rng)
    present = sample.present(np.arange(sample.n_present))
    x = widen(sample.take(present))
    mass = np.ones(sample.n_present) if sample.weight is None else to_host(take_rows(sample.weight, present))
    mass = np.maximum(mass / mass.max(), 1e-30).astype(np.float64)  # its reciprocal must be finite
    if len(mass) <= k:  # a few heavy rows can take every draw
        return maximin(rows, k, rng)
    executor = PairExecutor.beside(rows, x)
    labels = cut(link_points(without_offset(x), MetricSpec(), METHODS["ward"], executor, mass), k)
    return rows.as_centers(means(x, labels, mass))
