"""From rows or distances to a linkage matrix: what `linkage` and `AgglomerativeClustering` share."""

import math
from typing import Any

import numpy as np

from .._kernels.array_api.pairs import condense, in_bands
from .._kernels.pair_contract import Method, MetricSpec, row_start
from .._validation.parameters import check_choice
from .._xp import Array, namespace, put_rows, to_host, widen
from . import points
from .delegated import DelegatedMetric
from .distances import Metric, without_offset
from .executor import PairExecutor
from .linkage import METHODS, link_points, link_table

_FROM_ROWS = "'single', 'ward', 'centroid' and 'median' need no table of distances when they are given rows."
_ROUNDING = 1e-6  # of the largest distance: how far a given one may be below zero, or from its mirror image


def read_method(method: Any, metric: Any, parameter: str = "method") -> Method:
    check_choice(parameter, method, METHODS)
    if METHODS[method].central and metric not in ("euclidean", "precomputed"):
        raise ValueError(
            f"{parameter}={method!r} is defined for the Euclidean metric alone; got metric={metric!r}. "
            "Use 'single', 'complete', 'average' or 'weighted'."
        )
    return METHODS[method]


def check_enough(n: int) -> None:
    if n < 2:
        raise ValueError(f"A hierarchy needs at least 2 rows; got n_samples={n}.")


def tree_of_points(x: Array, metric: Metric, method: Method, executor: PairExecutor) -> np.ndarray:
    n = x.shape[0]
    if not method.needs_table:
        return link_points(without_offset(x) if method.central else x, metric.spec, method, executor)
    table = _table(n, executor)
    executor.stage("rows", n - 1)
    return link_table(
        executor.engine.triangle(x, metric.spec, table, executor), n, MetricSpec(), method, executor
    )


def tree_of_delegated(
    values: Array, metric: DelegatedMetric, method: Method, executor: PairExecutor
) -> np.ndarray:
    table = metric.triangle(values, _table(values.shape[0], executor), executor)
    return tree_of_condensed(table, method, executor, ours=True)


def tree_of_square(square: Array, method: Method, executor: PairExecutor) -> np.ndarray:
    xp, n = namespace(square), square.shape[0]
    check_square(square)
    table, flaws = _table(n, executor), []

    def compare(start: int, stop: int) -> None:
        upper, lower = widen(square[start:stop, start:]), widen(square[start:, start:stop]).T
        flaws.append(xp.stack([xp.max(xp.abs(upper - lower)), xp.max(upper)]))

    in_bands(compare, n, square, n, executor)
    asymmetry, largest = to_host(xp.max(xp.stack(flaws), axis=0))
    if asymmetry > _ROUNDING * largest:
        raise ValueError("A square table of distances must be symmetric. Pass (X + X.T) / 2.")
    table = condense(lambda start, stop: widen(square[start:stop, start:]), n, table, executor)
    return tree_of_condensed(table, method, executor, ours=True)


def check_square(square: Array) -> None:
    """Raise unless the table could be the distances among some rows."""
    xp, n = namespace(square), square.shape[0]
    if square.shape[1] != n:
        raise ValueError(f"With metric='precomputed', X must be square; got shape {tuple(square.shape)}.")
    least, largest = points.extremes(square)
    diagonal = xp.stack([square[i, i] for i in range(0, n, -(-n // 64))])
    if least < -_ROUNDING * largest:
        raise ValueError(f"Negative values in data: a distance cannot be {least:.3g}.")
    if float(to_host(xp.max(diagonal))) > 1e-2 * largest:
        raise ValueError("With metric='precomputed', X must hold distances, which are zero on the diagonal.")


def tree_of_condensed(given: Array, method: Method, executor: PairExecutor, ours: bool = False) -> np.ndarray:
    """The tree of condensed distances, which are left as they are unless they are `ours`."""
    length = given.shape[0]
    n, ends, spec = points.rows_of_condensed(length), [], MetricSpec()
    usable = given.dtype == executor.home.dtype and (
        not isinstance(given, np.ndarray) or given.flags.c_contiguous
    )
    in_place = ours or (usable and method.lance_williams is None)
    table = given if in_place else _table(n, executor)
    in_bands(lambda start, stop: ends.append(points.extremes(given[start:stop])), length, given, 1, executor)
    least, largest = float(np.min(ends)), float(np.max(ends))
    if not (math.isfinite(largest) and least >= -_ROUNDING * largest):
        _name_the_flaw(given, n, -_ROUNDING * max(largest, 0))
    if method.central:  # their squares must neither overflow nor vanish
        spec = MetricSpec(root=True, length=2.0 ** max(math.frexp(largest)[1] - 1, -1000))

    def copy(start: int, stop: int) -> None:
        nonlocal table
        band = widen(given[start:stop])
        table = put_rows(table, slice(start, stop), (band / spec.length) ** 2 if method.central else band)

    if method.central or not in_place:
        in_bands(copy, length, given, 1, executor)
    return link_table(table, n, spec, method, executor)


def _name_the_flaw(given: Array, n: int, lowest: float) -> None:
    xp = namespace(given)
    at = int(to_host(xp.argmax(xp.astype(~xp.isfinite(given) | (widen(given) < lowest), xp.int8))))
    row = int(np.searchsorted(row_start(np.arange(n), n), at, side="right")) - 1
    raise ValueError(
        f"The distance between rows {row} and {row + 1 + at - row_start(row, n)} is "
        f"{float(to_host(given[at])):.3g}. Distances must be finite and not negative."
    )


def _table(n: int, executor: PairExecutor) -> Array:
    return executor.allocate((row_start(n, n),), _FROM_ROWS, 1 + executor.engine.triangles)
