"""Complete rows that stand in for incomplete ones, for the starts and scores that need them."""

import numpy as np

from .._rows.rows import Rows
from .._statistics.sampling import coreset
from .._xp import Array, take_rows, to_host
from .lloyd import lloyd
from .records import Stopping
from .seeding import greedy_seeds, seeding_size

_MOST_PROTOTYPES = 256


def complete_sample(rows: Rows, k: int, rng: np.random.Generator) -> Rows:
    """The rows themselves if they are complete. Otherwise a coreset of them for k centres, filled in.

    The features' means would make false groups between the real ones, so each row takes its missing
    values from the nearest of more than k prototypes.
    """
    if rows.fill is None:
        return rows
    sample = coreset(rows, max(seeding_size(rows, k), 32 * k), rng)
    seeds = greedy_seeds(sample, min(k + k // 2 + 2, _MOST_PROTOTYPES, sample.n_present), rng)
    return filled_in(sample, lloyd(sample, seeds, Stopping(5, 1e-3)).clusters.means)


def filled_in(rows: Rows, centers: Array) -> Rows:
    """A copy of the present rows, in the working space, with missing values from the nearest centre."""
    xp, present = rows.xp, rows.present(np.arange(rows.n_present))
    x = rows.transform(rows.raw(present))
    x = xp.where(xp.isfinite(x), x, take_rows(centers, rows.engine.labels(centers).run(x)[0]))
    weight = np.ones(rows.n_present) if rows.weight is None else to_host(rows.gather(rows.weight, present))
    return rows.but(engine=rows.engine.complete or rows.engine, fill=None).of_points(x, weight)
