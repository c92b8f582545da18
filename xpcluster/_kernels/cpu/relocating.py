"""Hartigan's rule on sparse rows, one row at a time. No sweep reads a whole centre.

A cluster is kept as the sum of its rows, with that sum's squared length. Moving a row changes both by only
its stored values.
"""

import numpy as np

from ..._xp import spans
from ..csr import Csr
from ..minibatch_contract import Swept
from .jit import borrowing_kernel, inline, or_empty
from .lanes import DOUBLES, peek
from .sparse_products import multiply

_MASS, _LENGTH, _COUNT = range(3)  # the rows of `totals`; the length is squared
_CALL_WORK = 2**28  # multiply-adds between two chances for Ctrl-C
_GAIN = 1 - 1e-9  # a row stays unless another cluster costs less than this share, so rounding moves none


class SparsePartition:
    """See `Partition`."""

    def __init__(self, x: Csr, weight: np.ndarray | None, k: int, spherical: bool) -> None:
        self.labels = np.full(x.shape[0], -1, np.int32)
        self._k, self._spherical = k, spherical
        self._step = max(1, _CALL_WORK // (k * (len(x.data) // x.shape[0] + 4)))
        self._sums = np.zeros((x.width, k + -k % DOUBLES))
        self._totals = np.zeros((3, k))
        self._state = x, or_empty(weight), self.labels, self._sums, self._totals

    def place(self, rows: np.ndarray, labels: np.ndarray) -> None:
        _place(*self._state, rows.astype(np.int64, copy=False), labels.astype(np.int32, copy=False))

    def sweep(self, rows: np.ndarray) -> Swept:
        rows, (losses, margins) = rows.astype(np.int64, copy=False), np.empty((2, len(rows)))
        scratch = np.empty(self._sums.shape[1]), np.empty(self._k)
        squares, n_moved = 0.0, 0
        for span in spans(0, len(rows), self._step):
            found = _sweep(*self._state, rows[span], self._spherical, *scratch, losses[span], margins[span])
            squares, n_moved = squares + found[0], n_moved + found[1]
        mass, lengths = self._totals[:_COUNT, self._totals[_COUNT] > 0].clip(1e-300)
        objective = squares + (mass - 2 * np.sqrt(lengths) if self._spherical else -lengths / mass).sum()
        return Swept(losses, margins, n_moved, float(objective), bool(objective > 1e-8 * squares))

    def means(self) -> np.ndarray:
        mass = np.where(self._totals[_COUNT] > 0, self._totals[_MASS], np.inf)
        return np.divide(self._sums[:, : self._k].T, mass[:, None], order="C")


@inline
def _add(x: Csr, i: int, amount: float, j: int, sums: np.ndarray, totals: np.ndarray) -> None:
    """Add a row to a cluster, or take it out if `amount` is negative."""
    growth = 0.0
    for at in range(peek(x.indptr, i), peek(x.indptr, i + 1)):
        f, step = np.uint64(peek(x.indices, at)), amount * peek(x.data, at)
        growth += step * (2 * sums[f, j] + step)
        sums[f, j] += step
    totals[_MASS, j] += amount
    totals[_LENGTH, j] += growth
    totals[_COUNT, j] += 1 if amount > 0 else -1


@inline
def _move(
    x: Csr, weight: np.ndarray, labels: np.ndarray, sums: np.ndarray, totals: np.ndarray, i: int, label: int
) -> None:
    amount = weight[i] if len(weight) else 1.0
    if labels[i] >= 0:
        _add(x, i, -amount, np.int64(labels[i]), sums, totals)
    if label >= 0:
        _add(x, i, amount, label, sums, totals)
    labels[i] = label


@borrowing_kernel
def _place(
    x: Csr,
    weight: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
) -> None:
    for slot in range(len(rows)):
        _move(x, weight, labels, sums, totals, rows[slot], np.int64(targets[slot]))


@inline
def _cost(
    squared: float, product: float, amount: float, mass: float, length: float, spherical: bool
) -> float:
    """What a row adds to the objective, for each unit of its weight, by joining a cluster that lacks it."""
    if spherical:
        growth = 2 * product + amount * squared
        roots = np.sqrt(max(length + amount * growth, 0.0)) + np.sqrt(max(length, 0.0))
        return squared + 1 - 2 * growth / max(roots, 1e-300)
    return (squared * mass - 2 * product + length / mass) / (mass + amount)


@borrowing_kernel
def _sweep(
    x: Csr,
    weight: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
    rows: np.ndarray,
    spherical: bool,
    products: np.ndarray,
    costs: np.ndarray,
    losses: np.ndarray,
    margins: np.ndarray,
) -> tuple[float, int]:
    """Returns the rows' weighted sum of squares, and how many moved."""
    squares, n_moved, k = 0.0, 0, len(costs)
    for slot in range(len(rows)):
        i = rows[slot]
        squared, own = multiply(x, i, sums, products), np.int64(labels[i])
        amount = weight[i] if len(weight) else 1.0
        squares += amount * squared
        for j in range(k):
            cost = _cost(squared, products[j], amount, totals[_MASS, j], totals[_LENGTH, j], spherical)
            costs[j] = cost if totals[_COUNT, j] > 0 else np.inf
        alone = False
        if own >= 0:
            product, mass = products[own] - amount * squared, totals[_MASS, own] - amount
            length = totals[_LENGTH, own] - amount * (product + products[own])
            alone = totals[_COUNT, own] < 2 or mass <= 1e-9 * amount
            costs[own] = 0.0 if alone else _cost(squared, product, amount, mass, length, spherical)
        label, best, second = max(own, 0), np.inf, np.inf
        for j in range(k):
            label = j if costs[j] < best else label
            second = min(second, max(best, costs[j]))
            best = min(best, costs[j])
        label = own if own >= 0 and (alone or costs[own] * _GAIN <= best) else label
        losses[slot], margins[slot] = amount * max(best, 0.0), amount * max(second - best, 0.0)
        if label != own:
            _move(x, weight, labels, sums, totals, i, label)
            n_moved += 1
    return squares, n_moved
