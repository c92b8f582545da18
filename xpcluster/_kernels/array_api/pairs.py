"""Distances between all pairs, and nearest neighbours, in Array API code. These are the definitions."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from array_api_compat import device

from ..._xp import Array, like, namespace, put_rows, true_first
from ..pair_contract import LARGEST, POWERS, SQUARES, UNEQUAL, UNSHARED, Crew, Gauge, Search, row_start
from .distances import Ruler, differences


def measure(a: Array, b: Array, gauge: Gauge) -> Array:
    """Raw distances, shape (len(a), len(b))."""
    xp, (count, d) = namespace(a), a.shape
    if gauge.plain:  # a product repays its setting up only when there is much to multiply
        return Ruler(a).table(b)[0] if min(count, d) > 16 else differences(b, a)
    factors = [1.0] * d if gauge.factor is None else gauge.factor.tolist()

    def gaps() -> Iterator[Array]:
        return (xp.abs(b[:, f] - a[:, f, None]) * factors[f] for f in range(d))

    if gauge.term == SQUARES:
        return sum(gap * gap for gap in gaps())
    if gauge.term == UNEQUAL:
        return sum(xp.astype(b[:, f] != a[:, f, None], a.dtype) * factors[f] for f in range(d))
    if gauge.term == UNSHARED:
        either = sum(xp.maximum(b[:, f], a[:, f, None]) * factors[f] for f in range(d))
        return sum(gaps()) / xp.where(either > 0, either, 1.0)
    if gauge.term not in (LARGEST, POWERS):
        return sum(gaps())
    largest = xp.zeros_like(a[:, :1])
    for gap in gaps():
        largest = xp.maximum(largest, gap)
    if gauge.term == LARGEST:
        return largest
    unit = xp.where(largest > 0, largest, 1.0)  # in this unit no power overflows, nor do all of them vanish
    return largest * sum((gap / unit) ** gauge.p for gap in gaps()) ** (1 / gauge.p)


def in_bands(task: Callable[[int, int], None], count: int, model: Array, width: int, crew: Crew) -> None:
    """Run a task over bands of `count` rows, small enough for a few temporaries of `width` values a row."""
    step = max(1, (2**17 if isinstance(model, np.ndarray) else 2**23) // width)
    step = max(step, min(32, 2**23 // width))

    def bands(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            task(first, min(first + step, stop))

    crew.run(bands, count, 64.0 * width)


def fill_rows(band: Callable[[int, int], Array], out: Array, crew: Crew) -> Array:
    """The table `out`, with ``band(start, stop)`` in those rows."""

    def task(start: int, stop: int) -> None:
        nonlocal out
        out = put_rows(out, slice(start, stop), band(start, stop))

    in_bands(task, out.shape[0], out, out.shape[1], crew)
    return out


def condense(band: Callable[[int, int], Array], n: int, out: Array, crew: Crew) -> Array:
    """Fill a condensed table from ``band(start, stop)``: those rows of the square, from column `start`."""
    xp = namespace(out)

    def task(start: int, stop: int) -> None:
        nonlocal out
        columns = xp.arange(n - start, device=device(out))
        span = slice(row_start(start, n), row_start(stop, n))
        later = true_first(xp.reshape(columns > columns[: stop - start, None], (-1,)), span.stop - span.start)
        out = put_rows(out, span, xp.take(xp.reshape(band(start, stop), (-1,)), later))

    in_bands(task, n - 1, out, n, crew)
    return out


def rectangle(a: Array, b: Array, gauge: Gauge, out: Array, crew: Crew) -> Array:
    """Fill `out` with the distance from each point of `a` to each of `b`."""
    return fill_rows(lambda start, stop: gauge.finish(measure(a[start:stop, :], b, gauge)), out, crew)


def triangle(x: Array, gauge: Gauge, out: Array, crew: Crew) -> Array:
    """Fill the condensed table `out` with the distance from each point to each later one."""

    def band(start: int, stop: int) -> Array:
        return gauge.finish(measure(x[start:stop, :], x[start:, :], gauge))

    return condense(band, x.shape[0], out, crew)


def search(targets: Array, gauge: Gauge, crew: Crew, n_queries: int) -> Search:
    """An exact search for the nearest of `targets`, which will serve about `n_queries` points."""
    return search_table(lambda queries: measure(queries, targets, gauge), targets, crew)


def search_table(table: Callable[[Array], Array], targets: Array, crew: Crew) -> Search:
    """A search among the raw distances that ``table(queries)`` gives to every target."""
    xp = namespace(targets)

    def run(queries: Array, k: int) -> tuple[Array, Array]:
        found = {}

        def task(start: int, stop: int) -> None:
            found[start] = smallest(table(queries[start:stop, ...]), k)

        in_bands(task, queries.shape[0], targets, targets.shape[0], crew)
        distances, indices = zip(*(found[start] for start in sorted(found)), strict=True)
        return xp.concat(distances), xp.concat(indices)

    return run


def smallest(table: Array, k: int) -> tuple[Array, Array]:
    """The k least entries of each row, ascending, and their columns.

    The standard has only a full sort. So columns are dealt into hands, and only the k hands with the
    lowest cards are sorted: no other can hold one of the k least.
    """
    xp, (count, n) = namespace(table), table.shape
    size = math.isqrt(n // k)
    hands = n // size
    lowest = xp.min(xp.reshape(table[:, : size * hands], (count, size, hands)), axis=1)
    best = xp.argsort(lowest, axis=1)[:, :k]
    dealt = xp.reshape(best[:, :, None] + like(np.arange(size) * hands, best), (count, k * size))
    rest = xp.broadcast_to(like(np.arange(size * hands, n), best), (count, n - size * hands))
    columns = xp.concat([dealt, rest], axis=1)
    values = xp.take_along_axis(table, columns, axis=1)
    order = xp.argsort(values, axis=1)[:, :k]
    return xp.take_along_axis(values, order, axis=1), xp.take_along_axis(columns, order, axis=1)
