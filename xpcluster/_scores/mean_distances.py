"""The two halves of a silhouette: a row's mean distance within its group, and to the nearest other group."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._kernels.array_api.distances import Distances
from .._kernels.array_api.labelled import sums_by_group
from .._kernels.contract import Mapper
from .._kernels.csr import Csr
from .._kernels.space import PLAIN
from .._pairwise import points
from .._pairwise.delegated import DelegatedMetric, is_delegated
from .._pairwise.executor import PairExecutor
from .._rows.rows import Rows
from .._rows.threads import checkpoint, serial_blas
from .._validation.metrics import METRICS, ROW_METRICS
from .._xp import Array, like, one_hot, rows_in, segment_sums, take_rows, to_host, widen
from .groups import Members, describe


class _Summing(NamedTuple):
    points: Array  # the listed rows, as `sums` takes them
    sums: Mapper  # each one's weighted sum of distances to each group, shape (k, rows)
    work: int  # for one of them, in multiply-adds


def mean_distances(
    rows: Rows, listed: Members, metric: Any, options: Mapping[str, Any]
) -> tuple[Array, Array]:
    """Each listed row's mean distance to the others of its group, and to the nearest other group.

    `metric` is a function or a canonical name; if that has a working space, the rows must be in it.
    Distances may be off by a constant factor. A row alone in its group gets NaN for the first.
    """
    xp, k, n = rows.xp, len(listed.stands_for), int(listed.bounds[-1])
    codes = listed.codes()
    weight = widen(codes == codes) if rows.weight is None else take_rows(rows.weight, listed.indices)
    if metric in ROW_METRICS and not options:
        summing = _in_working_space(rows, listed, weight, METRICS[metric].distance)
    else:
        summing = _by_pairs(rows, listed, weight, metric, options)
    mass = segment_sums(weight, codes, k)
    alone = like(np.diff(listed.bounds) == 1, weight)
    width, on_host = summing.sums.width, isinstance(weight, np.ndarray)
    step = min(2**19 // width, 2**26 // summing.work) if on_host else 2**25 // width
    step = 1 if callable(metric) else max(128, step - step % 32)
    found = {}

    def sweep(start: int) -> None:
        checkpoint()
        span = slice(start, min(start + step, n))
        sums, own = summing.sums.run(rows_in(summing.points, span))[0], one_hot(codes[span], k)
        others = xp.take(mass, codes[span]) - weight[span]
        within = xp.sum(xp.where(own, sums, 0.0), axis=0) / xp.where(others > 0, others, 1.0)
        nearest = xp.min(xp.where(own, xp.inf, sums / mass[:, None]), axis=0)
        found[start] = xp.stack([xp.where(xp.take(alone, codes[span]), xp.nan, within), nearest])

    with serial_blas():
        PairExecutor.beside(rows, weight).each(sweep, range(0, n, step), threaded=not callable(metric))
    both = xp.concat([found[start] for start in sorted(found)], axis=1)
    return both[0, :], both[1, :]


def _in_working_space(rows: Rows, listed: Members, weight: Array, distance: str | None) -> _Summing:
    k, n, engine = len(listed.stands_for), int(listed.bounds[-1]), rows.engine
    sparse = isinstance(rows.values, Csr)
    space = replace(rows.space, dtype="float64") if sparse else rows.space
    x = engine.prepare(rows.raw(listed.indices), space, None) if sparse else rows.take(listed.indices)
    if distance != "sqeuclidean":
        sums = engine.group_distances(x, weight, listed.bounds, distance == "cityblock")
        return _Summing(x, sums, n * (rows.row_length + 2))

    # Summed squared distances to a group follow from its mean and scatter, with no pass over pairs.
    codes = rows.xp.astype(listed.codes(), rows.xp.int32)
    groups = describe(Rows(x, PLAIN[space.dtype], engine, weight), codes, k)
    mass, scatter = (like(each, groups.means)[:, None] for each in (groups.mass, groups.scatter))
    to_means: Any = engine.distances(groups.means) if sparse else Distances(groups.means)

    def run(x: Array) -> tuple[Array, ...]:
        squares = to_means.run(x)[0].T ** 2 if sparse else to_means.table(widen(x))[0]
        return (mass * squares + scatter,)

    return _Summing(x, Mapper(run, 4 * (k + rows.row_length)), k * (rows.row_length + 32))


def _by_pairs(
    rows: Rows, listed: Members, weight: Array, metric: Any, options: Mapping[str, Any]
) -> _Summing:
    if isinstance(rows.values, Csr):
        raise ValueError(
            "The silhouette of sparse X takes the metrics 'euclidean', 'sqeuclidean', 'cityblock' and "
            f"'cosine', with no keywords; got {metric!r}."
        )
    x = rows.raw(listed.indices)
    executor = PairExecutor.beside(rows, weight)
    executor.most_threads = 1  # the caller shares out the rows
    executor.announces = False
    fitted = None if is_delegated(metric) else points.fit(metric, widen(x), options)
    x = x if fitted is None else points.transform(widen(x), fitted)

    def measure(queries: Array, panel: Array) -> Array:
        table = executor.allocate((queries.shape[0], panel.shape[0]), "")
        if fitted is not None:
            return executor.engine.rectangle(
                queries, panel, fitted.spec._replace(length=1.0), table, executor
            ).T
        table = DelegatedMetric(metric, options).rectangle(queries, panel, table, executor)
        if not to_host(rows.xp.all(rows.xp.isfinite(table))):
            raise ValueError(f"Some rows have no finite distance under metric={metric!r}.")
        return table.T

    return _Summing(x, sums_by_group(measure, x, weight, listed.bounds), x.shape[0] * (2 * x.shape[1] + 32))
