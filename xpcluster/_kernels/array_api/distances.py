"""Squared distances on any backend: a matrix product where its rounding allows, and else differences.

A row goes through stages until one is sure of it: a float32 product if the centres are float32, a float64
product if the device has one, and direct differences. Tables have shape (k, rows).
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from array_api_compat import device

from ..._xp import (
    Array,
    DType,
    namespace,
    one_hot,
    spans,
    squared_norms,
    to_host,
    true_first,
    widen,
    widest_float,
)

# Up to this many features a table of differences costs less than a product and its error bound,
# and so does a search among centres that have this many values in all.
_FEW_FEATURES = 4
_FEW_VALUES = 32
TEMPORARIES = 8  # about four float64 tables and four copies of the tile are alive at once


def differences(x: Array, centers: Array, term: Callable[[Array], Array] = lambda each: each * each) -> Array:
    """Squared distances by direct differences: the definition. Or sums of another term."""
    xp = namespace(x)
    k, d = centers.shape
    if d > 16:
        groups = spans(0, k, max(1, _piece_size(x) // (x.shape[0] * d)))
        return xp.concat([xp.sum(term(x - centers[group, None, :]), axis=2) for group in groups])
    table = 0.0
    for feature in range(d):
        table = table + term(x[:, feature] - centers[:, feature, None])
    return table


def doubt_ratio(d: int, product_bits: int, center_bits: int) -> float:
    """The share of ``|x|^2 + |c|^2`` below which a product's squared distance has too few right digits.

    Above it the relative error is under 1e-10 for float64 centres, and 1e-6 for float32 ones. A float32
    product keeps to about 1e-5, as its errors add like a random walk (Higham and Mary 2019).
    """
    if product_bits == 32:
        return min((math.sqrt(d) + 4) / 128, 0.25)
    return (d + 8) * 2.0**-52 / (2.0**-20 if center_bits == 32 else 1e-10)


class Table(NamedTuple):
    """What a stage makes of the distances from some rows to every centre."""

    squared: Array
    near: Array  # true for at most one centre of a sure row: that which is too near for a product
    labels: Array  # (rows,) that centre, or any
    doubtful: Array  # (rows,)


class Stage:
    """Measures by direct differences, and is sure of every row."""

    def __init__(self, centers: Array, dtype: DType) -> None:
        self.xp = namespace(centers)
        self.centers = centers
        self.dtype = dtype  # of its products

    def centered(self, x: Array) -> Array:
        """Points as this stage multiplies them."""
        return self.xp.astype(x, self.dtype, copy=False)

    def nearest(self, x: Array) -> tuple[Array, Array]:
        """Each row's nearest centre, the lowest on a tie; and which rows are doubtful."""
        xp = self.xp
        pieces = [xp.argmin(differences(x[span, :], self.centers), axis=0) for span in self._pieces(x)]
        labels = xp.astype(xp.concat(pieces), xp.int32)
        return labels, labels < 0

    def table(self, x: Array) -> Table:
        table = differences(x, self.centers)
        labels = self.xp.argmin(table, axis=0)
        return Table(table, one_hot(labels, self.centers.shape[0]), labels, labels < 0)

    def _pieces(self, x: Array) -> list[slice]:
        """Ranges of rows whose tables take about the room of a few copies of `x`."""
        size = max(_piece_size(x), 4 * x.shape[0] * x.shape[1] * (not isinstance(x, np.ndarray)))
        return spans(0, x.shape[0], max(48, size // self.centers.shape[0]))


class ProductStage(Stage):
    """Measures by ``|x|^2 + |c|^2 - 2 x.c``, and doubts a row whose result its rounding could change.

    A library may be set to multiply float32 in TF32 or bfloat16. So each product has one more line, whose
    result is known; where that is wrong, the rows are doubtful.
    """

    @cached_property
    def _origin(self) -> Array:
        return self.xp.astype(self.xp.mean(widen(self.centers), axis=0), self.dtype)

    def centered(self, x: Array) -> Array:
        """About the mean centre, so that an offset costs no digits."""
        return super().centered(x) - self._origin

    @cached_property
    def _norms(self) -> Array:
        return self.xp.astype(squared_norms(widen(self.centered(self.centers))), self.dtype)[:, None]

    @cached_property
    def _grid(self) -> tuple[int, int]:
        """The shape of a grid that holds the centres in order, with a few places to spare."""
        k = self.centers.shape[0]
        length = k if k <= 16 else math.isqrt(k)
        return -(-k // length), length

    @cached_property
    def _factors(self) -> Array:
        """Times a row with a 1 appended, these give ``|c|^2 - 2 x.c`` for each centre, the largest float for
        each spare place of the grid, and then 1/3.
        """
        xp, (k, d), place = self.xp, self.centers.shape, device(self.centers)
        constants = [float(xp.finfo(self.dtype).max)] * (math.prod(self._grid) - k) + [1 / 3]
        zeros = xp.zeros((len(constants), d), dtype=self.dtype, device=place)
        last = xp.concat([self._norms, xp.asarray(constants, dtype=self.dtype, device=place)[:, None]])
        return xp.concat([xp.concat([-2 * self.centered(self.centers), zeros]), last], axis=1)

    @cached_property
    def _indices(self) -> Array:
        xp, k = self.xp, self.centers.shape[0]
        return xp.arange(k, dtype=xp.int16 if k < 2**15 else xp.int32, device=device(self.centers))[:, None]

    def _extended(self, x: Array) -> tuple[Array, Array]:
        """The centred rows as columns with a 1 appended, and their squared norms."""
        xp, centered = self.xp, self.centered(x)
        return xp.concat([centered, xp.ones_like(centered[:, :1])], axis=1).T, squared_norms(centered)

    def _multiply(self, columns: Array) -> tuple[Array, Array]:
        """``|c|^2 - 2 x.c`` for each place of the grid, and the rows that got a lower precision."""
        product = self.xp.astype(self._factors @ columns, self.dtype, copy=False)
        return product[:-1, :], product[-1, :] != self._factors[-1, -1]

    def _marked(self, mask: Array) -> tuple[Array, Array]:
        """How many entries of each column of `mask` are true, and the last. It costs less than `argmax`."""
        xp = self.xp
        marks = xp.astype(mask, self._indices.dtype)
        count = xp.sum(marks, axis=0, dtype=marks.dtype)
        marks *= self._indices[: mask.shape[0], :]
        return count, xp.astype(xp.max(marks, axis=0), xp.int32)

    @np.errstate(all="ignore")  # a centre too far away to square leaves every row in doubt
    def nearest(self, x: Array) -> tuple[Array, Array]:
        """One centre alone is close to the least if one line and one column of the grid are."""
        xp, d = self.xp, x.shape[1]
        columns, row_norms = self._extended(x)

        def minima(span: slice) -> tuple[Array, ...]:
            table, lowered = self._multiply(columns[:, span])
            grid = xp.reshape(table, (*self._grid, -1))
            return xp.min(grid, axis=1), xp.min(grid, axis=0), lowered

        pieces = zip(*map(minima, self._pieces(x)), strict=True)
        by_line, by_column, lowered = (xp.concat(each, axis=-1) for each in pieces)
        limits = xp.finfo(self.dtype)
        least = xp.min(by_line, axis=0)
        squared = xp.abs(least + row_norms)
        # A centre as near to the row as the best has at most this squared norm, which bounds its rounding.
        norms = xp.minimum(xp.max(self._norms), 2.1 * (row_norms + squared))
        rounding = 2 * (d + 8) * float(limits.eps) * (xp.sqrt(row_norms) * xp.sqrt(norms) + norms)
        tie = 8 * math.sqrt(d) * float(xp.finfo(self.centers.dtype).eps)  # differences decide within this
        limit = least + (rounding + tie * squared + d * float(limits.smallest_normal))
        n_lines, line = self._marked(by_line <= limit)
        n_columns, column = self._marked(by_column <= limit)
        doubtful = lowered | (n_lines != 1) | (n_columns != 1)
        return xp.where(doubtful, 0, line * self._grid[1] + column), doubtful

    @np.errstate(all="ignore")
    def table(self, x: Array) -> Table:
        """Most rows are near one centre at most, and that distance is measured by differences."""
        xp = self.xp
        columns, row_norms = self._extended(x)
        table, doubtful = self._multiply(columns)
        table = table[: self.centers.shape[0], :] + row_norms
        ratio = doubt_ratio(x.shape[1], xp.finfo(self.dtype).bits, xp.finfo(x.dtype).bits)
        near = ~(table > ratio * self._norms + ratio * row_norms)
        count, labels = self._marked(near)
        doubtful = doubtful | (count > 1)
        own = xp.where(doubtful, 1.0, squared_to(x, self.centers, labels))
        return Table(xp.where(near, own, xp.astype(table, x.dtype, copy=False)), near, labels, doubtful)


class Distances:
    """Measures tiles of rows against fixed centres.

    If `careful`, doubtful rows go on to the next stage, which costs a wait for the device a tile. Either
    way they are counted.
    """

    def __init__(self, centers: Array, careful: bool = True) -> None:
        self.xp = namespace(centers)
        self.centers = centers
        self.careful = careful
        k, d = centers.shape
        self.width = TEMPORARIES * (k + d)  # temporary values a row, for a table
        widest = widest_float(centers)
        dtypes = [widest] if centers.dtype == widest else [centers.dtype, widest]
        products = [] if k == 1 or k * d <= _FEW_VALUES else dtypes
        self.stages = [*(ProductStage(centers, dtype) for dtype in products), Stage(centers, widest)]
        self.table_stages = self.stages[-1:] if d <= _FEW_FEATURES else self.stages

    @property
    def search_width(self) -> int:
        """The temporary values a row of a search, which holds a few rows' table at a time, and of sums."""
        k, d = self.centers.shape
        return int((3 if isinstance(self.centers, np.ndarray) else 6) * (d + 10) + 4 * math.sqrt(k))

    def nearest(self, x: Array) -> tuple[Array, Array]:
        """Each row's nearest centre, the lowest on a tie, and the count of doubtful rows."""
        return self._settle(x, self.stages, lambda stage, x: stage.nearest(x))

    def closest(self, x: Array) -> tuple[Array, Array]:
        """Each row's nearest centre, and the squared distance to it."""
        labels = self.nearest(x)[0]
        return labels, squared_to(x, self.centers, labels)

    def root(self, table: Array) -> Array:
        """Distances, from what `table` gives."""
        return self.xp.sqrt(table)

    def table(self, x: Array) -> tuple[Array, Array]:
        """Squared distances, each with a small relative error; and the count of doubtful rows."""

        def attempt(stage: Stage, x: Array) -> tuple[Array, Array]:
            if stage is self.stages[-1]:
                return differences(x, self.centers), x[:, 0] > self.xp.inf
            found = stage.table(x)
            return found.squared, found.doubtful

        return self._settle(x, self.table_stages, attempt)

    def revisit(self, stages: list[Stage], doubtful: Array) -> tuple[Array | None, list[Stage], Array]:
        """After the first of the stages: which rows go on, if any; through which stages; and the doubts."""
        doubts = widen(self.xp.count_nonzero(doubtful))
        count = int(to_host(doubts)) if self.careful and len(stages) > 1 else 0
        few = count * math.prod(self.centers.shape) <= _piece_size(doubtful)  # too few to repay a product
        return true_first(doubtful, count) if count else None, stages[-1 if few else 1 :], doubts

    def _settle(
        self, x: Array, stages: list[Stage], attempt: Callable[[Stage, Array], tuple[Array, Array]]
    ) -> tuple[Array, Array]:
        """Each row's result, along the last axis, from the first of the stages that is sure of it."""
        xp = self.xp
        result, doubtful = attempt(stages[0], x)
        again, rest, doubts = self.revisit(stages, doubtful)
        if again is not None:
            later = self._settle(xp.take(x, again, axis=0), rest, attempt)[0]
            rank = xp.where(doubtful, xp.cumulative_sum(xp.astype(doubtful, xp.int32)) - 1, 0)
            result = xp.where(doubtful, xp.take(later, rank, axis=-1), result)
        return result, doubts


def spacing(centers: Array) -> Array:
    """Each centre's squared distance to the nearest other one. Among few, it needs no wait."""
    xp, k = namespace(centers), centers.shape[0]
    by, indices = Distances(centers), xp.arange(k, device=device(centers))

    def least(span: slice) -> Array:
        table = differences(centers[span, :], centers) if k <= 256 else by.table(centers[span, :])[0]
        return xp.min(xp.where(one_hot(indices[span], k), xp.inf, table), axis=0)

    return xp.concat([least(span) for span in spans(0, k, max(16, _piece_size(centers) // (2 * k)))])


def squared_to(x: Array, centers: Array, labels: Array) -> Array:
    """The squared distance from each row to a centre of its own, by differences."""
    offsets = namespace(x).take(centers, labels, axis=0)
    offsets -= x
    return squared_norms(offsets)


def _piece_size(x: Array) -> int:
    """The values in a temporary table: few enough for a CPU's cache, or enough to repay a GPU's launch."""
    return 2**18 if isinstance(x, np.ndarray) else 2**23
