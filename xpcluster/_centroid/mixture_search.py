"""The "auto" start of a mixture."""

import numpy as np

from .._rows.rows import Rows
from .._xp import Array
from .covariances import Family
from .gaussians import Mixture


def best_mixture(rows: Rows, centers: Array, family: Family, rng: np.random.Generator) -> Mixture:
    return Mixture.about(rows, centers, 1.0, family)
