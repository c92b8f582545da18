"""The passes for sparse rows. Centres are dense, and time goes with the number of stored values."""

from collections.abc import Callable

import numpy as np

from ..._xp import spans
from ..array_api import tabled
from ..array_api.membership import shares_under
from ..contract import Assignment, Block, HardStep, Step, Sums, Tile
from ..csr import Csr
from ..membership_rule import MembershipRule
from ..minibatch_contract import Choice, Index, Pricing, Run
from ..space import Space, symlog
from . import ENGINE as DENSE
from .choosing import merge
from .jit import borrowing_kernel, kernel, or_empty, strict_kernel
from .lanes import (
    DOUBLES,
    bits,
    fill,
    least,
    load,
    load_doubles,
    lowest_bit,
    minimum,
    multiply_add,
    peek,
    store,
    store_doubles,
)
from .preprocess import copy_rows, inverse_length
from .relocating import SparsePartition
from .sparse_labelled import add_exactly, group_distances, group_sums
from .sparse_products import multiply


class SparseDistances(tabled.TableDistances):
    def __init__(self, centers: np.ndarray) -> None:
        super().__init__(centers)
        k, d = centers.shape
        self.columns = np.zeros((d, k + -k % DOUBLES), centers.dtype)
        self.norms = np.empty((2, self.columns.shape[1]))
        copy_rows(centers.T, self.columns)
        _sum_squares(self.columns, self.norms)
        self.norms[0, k:] = np.inf
        self.doubt = 1e-7 if centers.dtype == np.float32 else 1e-2

    def measure(self, x: Csr | np.ndarray) -> np.ndarray:
        if isinstance(x, np.ndarray):
            return DENSE.distances(self.centers).run(x)[0].T ** 2
        return self.padded_table(x)[:, : len(self.centers)].T

    def padded_table(self, x: Csr) -> np.ndarray:
        """Each row's squared distances, and then infinity up to a whole vector."""
        table = np.empty((x.shape[0], self.columns.shape[1]), x.dtype)
        _measure(x, self.columns, self.norms, self.doubt, np.empty(table.shape[1]), table)
        return table


@borrowing_kernel
def _sum_squares(columns: np.ndarray, norms: np.ndarray) -> None:
    """Each centre's sum of squares, as a float64 and what that lost to rounding."""
    d, padded = columns.shape
    for j in range(0, padded, DOUBLES):
        high = low = fill(norms, 0.0)
        for f in range(d):
            values = load_doubles(columns, f * padded + j, None)
            high, low = add_exactly(high, low, values * values)
        store(norms, j, high)
        store(norms, padded + j, low)


@strict_kernel
def _measure(
    x: Csr, columns: np.ndarray, norms: np.ndarray, doubt: float, products: np.ndarray, table: np.ndarray
) -> None:
    """``|x|^2 + |c|^2 - 2 x.c`` in float64; by differences where that cancels to less than `doubt`."""
    for i in range(len(table)):
        squared = multiply(x, i, columns, products)
        for first in range(0, len(products), DOUBLES):
            both = load(norms, first) + squared
            distances = multiply_add(load(products, first), -2.0, both)
            store_doubles(table, i * len(products) + first, distances)
            doubtful = bits(distances < both * doubt)
            while doubtful:
                j = first + lowest_bit(doubtful)
                doubtful &= doubtful - 1
                distance, high, low = 0.0, norms[0, j], norms[1, j]  # those end as the squares elsewhere
                for at in range(x.indptr[i], x.indptr[i + 1]):
                    center = np.float64(columns[x.indices[at], j])
                    distance += (x.data[at] - center) ** 2
                    high, low = add_exactly(high, low, -(center**2))
                table[i, j] = distance + max(high + low, 0.0)


def choose(
    x: Csr | np.ndarray,
    centers: np.ndarray,
    index: Index | None,
    pricing: Pricing | None,
    tolerance: float,
    run: Run,
) -> Choice:
    """A sparse row meets every centre."""
    if isinstance(x, np.ndarray):
        return DENSE.choose(x, centers, index, pricing, tolerance, run)
    metric, n, k = SparseDistances(centers), x.shape[0], len(centers)
    labels, values = np.empty((2, n), np.int32), np.empty((2, n))
    step = max(1, 2**17 // k)
    every = np.tile(np.arange(k, dtype=np.int32), (min(step, n), 1))

    def task(start: int, stop: int) -> None:
        for span in spans(start, stop, step):
            costs = np.ascontiguousarray(metric.measure(x.span(span)).T)
            if pricing:
                costs *= pricing.join
            part = pricing and pricing._replace(own=pricing.own[span])
            choice = merge(
                every[: len(costs)], costs, len(costs), part, lambda task, count, _: task(0, count)
            )
            labels[:, span], values[:, span] = choice[:2], choice[2:]

    run(task, n, 4 * (len(x.data) // n + 4) * k)
    return Choice(*labels, *values)


def hard_step(centers: np.ndarray, step: Step) -> HardStep:
    metric, k = SparseDistances(centers), len(centers)

    def run(block: Block, last: Assignment | None) -> Assignment:
        labels = np.full(block.size, -1, np.int32) if last is None else last.labels.copy()
        # Fresh pages for so large a table can cost more than the pass.
        offsets = last.sums.offsets if last and len(last.sums.mass) == k else np.empty(centers.shape)
        offsets.fill(0)
        sums = Sums(np.zeros(k), offsets, np.zeros((k, 1)), np.zeros(2))
        for span, x, weight in block.tiles(metric.width):
            _tally(x, or_empty(weight), metric.padded_table(x), labels[span], sums)
        _about(metric.centers, sums.mass, sums.offsets)
        return Assignment(sums, labels)

    return run


@kernel
def _tally(x: Csr, weight: np.ndarray, table: np.ndarray, labels: np.ndarray, sums: Sums) -> None:
    """Relabel each row by its table of distances, and add it to its centre's sums, about zero."""
    mass, offsets, squares, tallies = sums
    padded, moved = table.shape[1], 0.0
    for i in range(len(labels)):
        lowest, label = fill(mass, np.inf), 0
        for j in range(0, padded, DOUBLES):
            lowest = minimum(load_doubles(table, i * padded + j, None), lowest)
        squared, amount = least(lowest), weight[i] if len(weight) else 1.0
        for j in range(padded - DOUBLES, -1, -DOUBLES):
            mask = bits(load_doubles(table, i * padded + j, None) <= squared)
            label = j + lowest_bit(mask) if mask else label
        moved += amount * (label != labels[i])
        labels[i], own = label, np.uint64(label)
        mass[own] += amount
        squares[own, 0] += amount * squared
        for at in range(peek(x.indptr, i), peek(x.indptr, i + 1)):
            offsets[own, np.uint64(peek(x.indices, at))] += amount * peek(x.data, at)
    tallies[0] += moved


@kernel
def _about(centers: np.ndarray, mass: np.ndarray, offsets: np.ndarray) -> None:
    for j in range(len(mass)):
        for f in range(centers.shape[1]):
            offsets[j, f] -= mass[j] * centers[j, f]


def fuzzy_step(centers: np.ndarray, rule: MembershipRule, step: Step) -> Callable[[Block], Sums]:
    metric, (k, d) = SparseDistances(centers), centers.shape
    exact = step.by_feature or k == 1  # these steps give the moments, by which rows may be scaled

    def run(block: Block) -> Sums:
        mass, scatter, powers = np.zeros(k), np.zeros(k), np.zeros((3 if exact else 1, d, k))
        tallies = np.zeros(2)
        for _, x, weight in block.tiles(4 * metric.width):
            table = metric.measure(x)
            shares, noise_mass = shares_under(rule, table, weight)
            tallies[0] += noise_mass
            scatter += np.einsum("ji,ji->j", shares, table)
            if exact:
                _add_differences(x, np.ascontiguousarray(shares.T), metric.columns, mass, powers)
            else:
                mass += shares.sum(axis=1)
                _add_values(x, np.ascontiguousarray(shares.T), powers[0])
        # Each centre times the weight from which it has yet to be subtracted: of the zeros, or of all.
        rest = (mass[:, None] - powers[1].T if exact else mass[:, None]) * centers
        offsets = np.subtract(powers[0].T, rest, order="C")
        squares = powers[2].T + rest * centers if step.by_feature else scatter[:, None]
        return Sums(mass, offsets, np.ascontiguousarray(squares), tallies)

    return run


@kernel
def _add_values(x: Csr, shares: np.ndarray, totals: np.ndarray) -> None:
    """Add each row's shares of its values to `totals`, shape (d, k)."""
    for i in range(len(shares)):
        for at in range(x.indptr[i], x.indptr[i + 1]):
            value, f = np.float64(x.data[at]), np.uint64(x.indices[at])
            for j in range(shares.shape[1]):
                totals[f, j] += shares[i, j] * value


@strict_kernel
def _add_differences(
    x: Csr, shares: np.ndarray, columns: np.ndarray, mass: np.ndarray, powers: np.ndarray
) -> None:
    """For the stored values, add each row's shares of x - c, of 1 and of (x - c)^2 to the three `powers`.

    `mass` is summed in the same order, so it equals the second exactly for a feature that has no zeros.
    """
    for i in range(len(shares)):
        for j in range(len(mass)):
            mass[j] += shares[i, j]
        for at in range(x.indptr[i], x.indptr[i + 1]):
            value, f = np.float64(x.data[at]), np.uint64(x.indices[at])
            for j in range(len(mass)):
                difference = value - columns[f, j]
                powers[0, f, j] += shares[i, j] * difference
                powers[1, f, j] += shares[i, j]
                powers[2, f, j] += shares[i, j] * difference * difference


def prepare(x: Csr | np.ndarray, space: Space, omitted: np.ndarray | None) -> Csr | np.ndarray:
    """The space must keep zeros at zero."""
    if isinstance(x, np.ndarray):
        return DENSE.prepare(x, space, omitted)
    values = x.data if omitted is None else np.where(np.repeat(omitted, np.diff(x.indptr)), 0, x.data)
    with np.errstate(all="ignore"):  # rows that have not been checked yet
        if not space.plain:
            values = values.astype(float) * space.unit
            if space.log_threshold is not None:
                values = symlog(values, space.log_threshold[x.indices])
            if space.factor is not None:
                values *= space.factor[x.indices]
            if space.spherical:
                _normalize(values, x.indptr)
        return x._replace(data=np.ascontiguousarray(values, space.dtype))


@kernel
def _normalize(values: np.ndarray, indptr: np.ndarray) -> None:
    for i in range(len(indptr) - 1):
        row = values[indptr[i] : indptr[i + 1]]
        scale = inverse_length(row)
        for at in range(len(row)):
            row[at] *= scale


def magnitudes(x: Csr | np.ndarray, tiny: float) -> np.ndarray:
    return DENSE.magnitudes(x if isinstance(x, np.ndarray) else x.data[None, :], tiny)


def flaws(x: Csr) -> tuple[np.ndarray, ...]:
    return (np.bincount(x.owners(), ~np.isfinite(x.data), x.shape[0]) > 0,)


def extent(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    x = tile.x if tile.weight is None else tile.x.take(np.flatnonzero(tile.weight))
    has_zero = np.bincount(x.indices, minlength=x.width) < x.shape[0]
    low, high = (np.where(has_zero, 0, start).astype(x.dtype) for start in (np.inf, -np.inf))
    np.minimum.at(low, x.indices, x.data)
    np.maximum.at(high, x.indices, x.data)
    return low, high


@kernel
def has_repeats(x: Csr) -> bool:
    """Whether some row stores a column twice, as SciPy allows."""
    last_row = np.full(x.width, -1)
    for i in range(len(x.indptr) - 1):
        for at in range(x.indptr[i], x.indptr[i + 1]):
            if last_row[x.indices[at]] == i:
                return True
            last_row[x.indices[at]] = i
    return False


ENGINE = tabled.engine_on(DENSE, SparseDistances)._replace(
    prepare=prepare,
    magnitudes=magnitudes,
    flaws=flaws,
    extent=extent,
    choose=choose,
    partition=SparsePartition,
    hard_step=hard_step,
    fuzzy_step=fuzzy_step,
    group_sums=group_sums,
    group_distances=group_distances,
)
