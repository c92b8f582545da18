"""K-medians: under the cityblock metric, a cluster's centre is its weighted median of each feature."""

from dataclasses import dataclass

import numpy as np

from .._kernels.contract import Mapper
from .._rows.rows import Rows
from .._rows.threads import checkpoint, run_all, thread_count
from .._statistics.summaries import assign
from .._xp import Array, namespace, row_sums, spans, take_rows, to_host, widen
from .model import Model, Update


@dataclass(frozen=True, eq=False)
class Medians(Model):
    partition: np.ndarray | None = None  # the labels of which `centers` are the medians, if that is known

    def step(self, rows: Rows) -> Update:
        if not rows.remembers:
            raise ValueError(
                "The medians of 'cityblock' need the rows in one place. With a Dask array, set max_samples "
                "to at most a third of the rows."
            )
        clusters, k = assign(rows, self.centers), self.centers.shape[0]
        labels = to_host(rows.xp.concat(clusters.labels))
        if rows.weight is not None:
            labels = np.where(to_host(rows.weight > 0), labels, k)
        stale = np.full(k + 1, self.partition is None)
        if self.partition is not None:
            moved = self.partition != labels
            stale[self.partition[moved]] = stale[labels[moved]] = True
        medians = _medians(rows, labels, self.centers, stale)
        shift = to_host(row_sums(widen(medians - self.centers) ** 2)).astype(np.float64)
        return Update(self, clusters._replace(means=medians, shift=shift), Medians(medians, labels))


def _medians(rows: Rows, labels: np.ndarray, centers: Array, stale: np.ndarray) -> Array:
    """`centers`, with the medians for the `stale` clusters that have rows. Features are sorted in turns."""
    xp, (n, d), k = rows.xp, rows.shape, centers.shape[0]
    order = np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable")
    members = np.split(order, np.cumsum(np.bincount(labels, minlength=k + 1)))[:k]

    def of_features(span: slice) -> Array:
        width = span.stop - span.start
        (columns,) = rows.map(Mapper(lambda x: (x[:, span],), 0), rows.empty(rows.space.dtype, width))

        def of_cluster(j: int) -> Array:
            checkpoint()
            if not (len(members[j]) and stale[j]):
                return centers[j, span]
            weight = None if rows.weight is None else take_rows(rows.weight, members[j])
            return _median(take_rows(columns, members[j]).T, weight)

        on_threads = isinstance(columns, np.ndarray) and n * width > 2**16
        return xp.stack(run_all(of_cluster, range(k), thread_count() if on_threads else 1))

    return xp.concat([of_features(span) for span in spans(0, d, _at_a_time(rows))], axis=1)


def _at_a_time(rows: Rows) -> int:
    """How many features to copy out at once, given that sorting them takes a few copies more."""
    n, d = rows.shape
    values = min(2**22 + n * d // 32, 2**25) // (1 if rows.weight is None else 4)
    return max(1, values // n)


def _median(values: Array, weight: Array | None) -> Array:
    """Along the last axis. Where the weight splits evenly, it is midway between the two middle values."""
    xp, count = namespace(values), values.shape[1]
    if weight is None:
        ordered = xp.sort(values, axis=1, stable=False)
        low, high = ordered[:, (count - 1) // 2], ordered[:, count // 2]
    else:
        order = xp.argsort(values, axis=1, stable=False)
        running = xp.cumulative_sum(
            xp.reshape(xp.take(weight, xp.reshape(order, (-1,))), order.shape), axis=1
        )
        half, ordered = running[:, -1:] / 2, xp.take_along_axis(values, order, axis=1)
        low, high = (
            xp.take_along_axis(ordered, xp.count_nonzero(running < half * share, axis=1)[:, None], axis=1)[
                :, 0
            ]
            for share in (1 - 1e-12, 1 + 1e-12)
        )
    return low + (high - low) / 2
