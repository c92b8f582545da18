"""The "auto" start of a mixture."""

import numpy as np

from .._rows.rows import Rows
from .._statistics.sampling import coreset
from .._xp import Array
from .covariances import Family
from .gaussians import Mixture
from .seeding import seeding_size


def best_mixture(rows: Rows, centers: Array, family: Family, rng: np.random.Generator) -> Mixture:
    return Mixture.about(rows, centers, family)


def sample_for_shapes(rows: Rows, k: int, family: Family, rng: np.random.Generator) -> Rows:
    """Rows enough to compare mixtures on."""
    return coreset(rows, max(seeding_size(rows, k), 16 * k * family.identity.shape[0]), rng)
