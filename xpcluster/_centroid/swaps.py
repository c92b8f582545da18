"""The "auto" start: seed, then move the least useful centres to where the error is largest.

A round adds a few centres, lets all settle, removes as many again, and keeps the result if it is better
(breathing k-means, Fritzke 2020). The budget counts passes, not time, so results repeat.
"""

import numpy as np

from .._rows.rows import Rows
from .._statistics.closest import ClosestDistances, quantiles
from .._statistics.sampling import coreset
from .._statistics.summaries import between, utilities
from .._xp import Array, take_rows
from .lloyd import lloyd
from .records import Stopping
from .seeding import greedy_seeds, seeding_size

_SPREAD = Stopping(max_iter=2, tol=0.005, stop_on="membership")
_SETTLE = Stopping(max_iter=6, tol=0.005, stop_on="membership")


def best_start(rows: Rows, k: int, rng: np.random.Generator) -> Array:
    """The best centres that a short search on a coreset of the rows can find."""
    size = seeding_size(rows, k)
    sample = coreset(rows, max(size, 32 * k), rng)
    best = lloyd(sample, greedy_seeds(coreset(sample, size, rng), k, rng), _SETTLE).clusters
    passes, patience = _budget(rows, sample, k)
    failures, breadth = 0, max(3, k // 8)
    while k > 1 and passes > 0 and failures < patience and not best.is_exact(sample):
        # Once rounds stop paying, their size varies, so that they try different things.
        count = breadth if failures == 0 else int(rng.integers(1, max(4, breadth) + 1))
        crowded = lloyd(sample, _add(sample, best.means, min(count, k), rng), _SPREAD)
        trial = lloyd(sample, _remove_least_useful(sample, crowded.clusters.means, k), _SETTLE)
        passes -= len(crowded.history) + len(trial.history) + 4
        if trial.clusters.objective < best.objective * (1 - 0.01 / k):
            failures = 0
        else:
            failures, breadth = failures + 1, max(3, breadth // 2)
        if trial.clusters.objective < best.objective:
            best = trial.clusters
    return best.means


def _budget(rows: Rows, sample: Rows, k: int) -> tuple[int, int]:
    """The passes to spend on the sample, and how many rounds in a row may fail."""
    work = sample.n_present * (rows.shape[1] + 4) * (k + 16)
    # Some passes over all the rows; more where many centres leave more to mend; and a fixed allowance that
    # buys many passes on small data.
    passes = min(200, 6 * rows.n_present // sample.n_present + min(k // 32, 16) + 2**28 // work)
    return passes, 8 if work < 2**17 else 4 if sample.n_present < 200 * k else 3


def _add(rows: Rows, centers: Array, count: int, rng: np.random.Generator) -> Array:
    """More centres, each halfway from a row drawn by squared distance to that row's centre.

    With many features a centre placed on the row itself would win no other row.
    """
    drawn = ClosestDistances(rows, centers).draw(quantiles(rows, rng, count))
    homes = take_rows(centers, rows.engine.labels(centers).run(drawn)[0])
    return rows.xp.concat([centers, rows.as_centers(homes + (drawn - homes) / 2)])


def _remove_least_useful(rows: Rows, centers: Array, k: int) -> Array:
    """Keep k centres. Two neighbours make each other look useless, so one's loss spares the other."""
    neighbors = np.argmin(between(rows, centers) + np.diag(np.full(centers.shape[0], np.inf)), axis=1)
    kept, spared = np.ones(len(neighbors), bool), np.zeros(len(neighbors), bool)
    excess = len(neighbors) - k
    for j in np.argsort(utilities(rows, centers), kind="stable"):
        if excess and not spared[j]:
            kept[j], spared[neighbors[j]], excess = False, True, excess - 1
    return take_rows(centers, np.flatnonzero(kept))
