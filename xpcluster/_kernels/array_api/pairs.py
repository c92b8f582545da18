"""Distances between all pairs, and nearest neighbours, in Array API code. These are the definitions."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from array_api_compat import device

from ..._xp import Array, like, namespace, put_rows, true_first
from ..pair_contract import (
    CHEBYSHEV,
    HAMMING,
    JACCARD,
    POWERS,
    SQUARES,
    Executor,
    MetricSpec,
    NeighborSearch,
    row_start,
)
from .distances import Distances, differences


def measure(a: Array, b: Array, spec: MetricSpec) -> Array:
    """Raw distances, shape (len(a), len(b))."""
    xp, (count, d) = namespace(a), a.shape
    if spec.plain:  # a product repays its setting up only when there is much to multiply
        return Distances(a).table(b)[0] if min(count, d) > 16 else differences(b, a)
    factors = [1.0] * d if spec.factor is None else spec.factor.tolist()

    def by_feature() -> Iterator[Array]:
        return (xp.abs(b[:, f] - a[:, f, None]) * factors[f] for f in range(d))

    if spec.term == SQUARES:
        return sum(difference * difference for difference in by_feature())
    if spec.term == HAMMING:
        return sum(xp.astype(b[:, f] != a[:, f, None], a.dtype) * factors[f] for f in range(d))
    if spec.term == JACCARD:
        either = sum(xp.maximum(b[:, f], a[:, f, None]) * factors[f] for f in range(d))
        return sum(by_feature()) / xp.where(either > 0, either, 1.0)
    if spec.term not in (CHEBYSHEV, POWERS):
        return sum(by_feature())
    largest = xp.zeros_like(a[:, :1])
    for difference in by_feature():
        largest = xp.maximum(largest, difference)
    if spec.term == CHEBYSHEV:
        return largest
    unit = xp.where(largest > 0, largest, 1.0)  # in this unit no power overflows, nor do all of them vanish
    return largest * sum((difference / unit) ** spec.p for difference in by_feature()) ** (1 / spec.p)


def in_bands(
    task: Callable[[int, int], None], count: int, model: Array, width: int, executor: Executor
) -> None:
    """Run a task over bands of `count` rows, small enough for a few temporaries of `width` values a row."""
    step = max(1, (2**17 if isinstance(model, np.ndarray) else 2**23) // width)
    step = max(step, min(32, 2**23 // width))

    def bands(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            task(first, min(first + step, stop))

    executor.run(bands, count, 64.0 * width)


def fill_rows(band: Callable[[int, int], Array], out: Array, executor: Executor) -> Array:
    """The table `out`, with ``band(start, stop)`` in those rows."""

    def task(start: int, stop: int) -> None:
        nonlocal out
        out = put_rows(out, slice(start, stop), band(start, stop))

    in_bands(task, out.shape[0], out, out.shape[1], executor)
    return out


def condense(band: Callable[[int, int], Array], n: int, out: Array, executor: Executor) -> Array:
    """Fill a condensed table from ``band(start, stop)``: those rows of the square, from column `start`."""
    xp = namespace(out)

    def task(start: int, stop: int) -> None:
        nonlocal out
        columns = xp.arange(n - start, device=device(out))
        span = slice(row_start(start, n), row_start(stop, n))
        later = true_first(xp.reshape(columns > columns[: stop - start, None], (-1,)), span.stop - span.start)
        out = put_rows(out, span, xp.take(xp.reshape(band(start, stop), (-1,)), later))

    in_bands(task, n - 1, out, n, executor)
    return out


def rectangle(a: Array, b: Array, spec: MetricSpec, out: Array, executor: Executor) -> Array:
    """Fill `out` with the distance from each point of `a` to each of `b`."""
    return fill_rows(lambda start, stop: spec.finish(measure(a[start:stop, :], b, spec)), out, executor)


def triangle(x: Array, spec: MetricSpec, out: Array, executor: Executor) -> Array:
    """Fill the condensed table `out` with the distance from each point to each later one."""

    def band(start: int, stop: int) -> Array:
        return spec.finish(measure(x[start:stop, :], x[start:, :], spec))

    return condense(band, x.shape[0], out, executor)


def search(targets: Array, spec: MetricSpec, executor: Executor, n_queries: int) -> NeighborSearch:
    """An exact search for the nearest of `targets`, which will serve about `n_queries` points."""
    return search_table(lambda queries: measure(queries, targets, spec), targets, executor)


def search_table(table: Callable[[Array], Array], targets: Array, executor: Executor) -> NeighborSearch:
    """A search among the raw distances that ``table(queries)`` gives to every target."""
    xp = namespace(targets)

    def run(queries: Array, k: int) -> tuple[Array, Array]:
        found = {}

        def task(start: int, stop: int) -> None:
            found[start] = smallest(table(queries[start:stop, ...]), k)

        in_bands(task, queries.shape[0], targets, targets.shape[0], executor)
        distances, indices = zip(*(found[start] for start in sorted(found)), strict=True)
        return xp.concat(distances), xp.concat(indices)

    return NeighborSearch(run)


def smallest(table: Array, k: int) -> tuple[Array, Array]:
    """The k least entries of each row, ascending, and their columns."""
    xp = namespace(table)
    if isinstance(table, np.ndarray):
        columns = np.argpartition(table, k - 1, axis=1)[:, :k]
    else:
        columns = _candidates(table, k)
    values = xp.take_along_axis(table, columns, axis=1)
    order = xp.argsort(values, axis=1)[:, :k]
    return xp.take_along_axis(values, order, axis=1), xp.take_along_axis(columns, order, axis=1)


def _candidates(table: Array, k: int) -> Array:
    """For each row, few columns among which are those of its k least entries.

    The standard has only a full sort. So columns are split into sets, and only the k sets with the least
    minima are kept: no other can hold one of the k least.
    """
    xp, (count, n) = namespace(table), table.shape
    size = math.isqrt(n // k)
    sets = n // size
    minima = xp.min(xp.reshape(table[:, : size * sets], (count, size, sets)), axis=1)
    best = xp.argsort(minima, axis=1)[:, :k]
    members = xp.reshape(best[:, :, None] + like(np.arange(size) * sets, best), (count, k * size))
    rest = xp.broadcast_to(like(np.arange(size * sets, n), best), (count, n - size * sets))
    return xp.concat([members, rest], axis=1)
