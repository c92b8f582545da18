"""New centres for clusters that have fallen empty."""

import numpy as np

from .._rows.rows import Rows
from .._statistics.results import nearest
from .._xp import Array, namespace, take_rows, to_host

_CANDIDATES = 64  # far rows that are looked at for each new centre


def spare_centers(rows: Rows, centers: Array, count: int, found: tuple[Array, ...] | None = None) -> Array:
    """`count` rows far from `centers` and from each other. `found` is what `nearest` gives, if known.

    Each round takes the farthest row of every cluster that holds some of the farthest. It takes only one,
    since the next may be its equal.
    """
    labels, squared = map(rows.keep, found or nearest(rows, centers))
    xp, k = namespace(squared), centers.shape[0]
    parts: list[Array] = []
    while True:
        scores = squared if rows.weight is None else xp.where(rows.weight > 0, squared, -1.0)
        farthest = rows.greatest(scores, min(_CANDIDATES * count, rows.n_present))
        n_apart = np.count_nonzero(to_host(rows.gather(squared, farthest)) > rows.space.resolution)
        if not n_apart:  # every row has a centre on it, so the rest can only repeat one
            return rows.xp.concat([*parts, take_rows(centers, np.zeros(count, int))])
        firsts = np.unique(to_host(rows.gather(labels, farthest))[:n_apart], return_index=True)[1]
        parts.append(rows.take(take_rows(farthest, np.sort(firsts)[:count])))
        if not (count := count - parts[-1].shape[0]):
            return rows.xp.concat(parts)
        rivals, challenge = nearest(rows, parts[-1])
        labels = rows.keep(xp.where(challenge < squared, rivals + k, labels))
        squared = rows.keep(xp.minimum(challenge, squared))
        k += parts[-1].shape[0]
