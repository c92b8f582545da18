"""The fused update of running means. `array_api.minibatch.absorb` defines it."""

import numpy as np

from ..csr import Csr
from ..minibatch_contract import Choice, Moving, Run, Tally
from .choosing import by_label
from .jit import borrowing_kernel, frozen, inline, kernel, or_empty
from .lanes import BYTES, Vector, fill, load, load_first, multiply_add, peek, store, total, width
from .tile import prefetch_rows


def absorb(
    x: np.ndarray | Csr, weight: np.ndarray | None, choice: Choice, moving: Moving, run: Run
) -> tuple[Moving, Tally]:
    means, mass, axes, spread = moving
    k, d = means.shape
    sums = np.zeros((6, k))
    sums[0] = mass
    if axes is not None:
        sums[1] = spread
    sweep, x = (_absorb_dense, frozen(x)) if isinstance(x, np.ndarray) else (_absorb_sparse, x)
    rows = x, or_empty(weight), choice.squared, choice.margins, *by_label(choice.labels, k)
    state = means, means[:0] if axes is None else axes, sums
    dtype = x.dtype if sweep is _absorb_dense else np.float64

    def task(start: int, stop: int) -> None:
        sweep(*rows, *state, np.zeros((2, d + -d % (BYTES // 4)), dtype), start, stop)

    n_rows = x.shape[0] // k + 2
    run(task, k, 8 * (d + 16) * n_rows if isinstance(x, np.ndarray) else 32 * (len(x.data) // k + d))
    return Moving(means, sums[0], axes, sums[1]), Tally(sums[2], sums[3], sums[4], sums[5])


@inline
def _tally(
    weight: np.ndarray,
    squared: np.ndarray,
    margins: np.ndarray,
    items: np.ndarray,
    starts: np.ndarray,
    sums: np.ndarray,
    j: int,
) -> float:
    """Enter list j in column j of `sums`. Returns the share of the new mean that a unit of weight has."""
    mass = scatter = margin = 0.0
    first, last = peek(starts, j), peek(starts, j + 1)
    for at in range(first, last):
        i = peek(items, at)
        amount = peek(weight, i) if len(weight) else 1.0
        mass += amount
        scatter += amount * peek(squared, i)
        margin += amount * peek(margins, i)
    mass = sums[0, j] + mass if sums[0, j] + mass > 1e-9 * sums[0, j] else 0.0
    sums[0, j], sums[2, j], sums[3, j], sums[4, j] = mass, last - first, scatter, margin
    return 1 / mass if mass else 0.0


@inline
def advance(
    means: np.ndarray, axes: np.ndarray, steps: np.ndarray, share: float, sums: np.ndarray, j: int
) -> None:
    """Move mean j by a `share` of ``steps[0]``, turn its axis by that of ``steps[1]``, and clear both."""
    d = means.shape[1]
    shift = length = 0.0
    for f in range(d):
        step = share * steps[0, f]
        means[j, f] += step
        shift += step * step
        steps[0, f] = 0
    sums[5, j] = shift
    if len(axes) and sums[0, j]:
        variance = steps.dtype.type(sums[1, j] / sums[0, j])
        size = steps.dtype.type(0)
        for f in range(d):
            steps[1, f] = turned = share * steps[1, f] + variance * axes[j, f]
            size += abs(turned)
        unit = 1 / max(np.float64(size), 1e-300)  # a variance may be too large or small to square
        for f in range(d):
            part = steps[1, f] * unit
            length += part * part
        scale = 1 / np.sqrt(length)
        for f in range(d):
            axes[j, f] = steps[1, f] * unit * scale if length else axes[j, f]
            steps[1, f] = 0
        sums[1, j] = np.sqrt(length) * size * sums[0, j]


@inline
def features(table: np.ndarray, row: int, f: int) -> Vector:
    """A vector of a row's features from f on, with zeros past the last."""
    d = table.shape[1]
    return load(table, row * d + f) if f + width(table) <= d else load_first(table, row * d + f, d - f)


@borrowing_kernel
def _absorb_dense(
    x: np.ndarray,
    weight: np.ndarray,
    squared: np.ndarray,
    margins: np.ndarray,
    items: np.ndarray,
    starts: np.ndarray,
    means: np.ndarray,
    axes: np.ndarray,
    sums: np.ndarray,
    steps: np.ndarray,
    start: int,
    stop: int,
) -> None:
    d, w, stride = x.shape[1], width(x), steps.shape[1]
    for j in range(start, stop):
        first, last = peek(starts, j), peek(starts, j + 1)
        if first == last:
            continue
        unit = _tally(weight, squared, margins, items, starts, sums, j)
        # The first vector of features, which is all of a short row, stays in registers.
        step = turn = fill(x, 0.0)
        mean, axis = features(means, j, 0), features(axes, j, 0) if len(axes) else step
        for at in range(first, last):
            prefetch_rows(x, items, at + 3, min(at + 4, len(items)))
            i = np.int64(peek(items, at))
            share = unit * peek(weight, i) if len(weight) else unit
            head = features(x, i, 0) - mean
            products = head * axis
            for f in range(w, d if len(axes) else 0, w):
                offsets = features(x, i, f) - features(means, j, f)
                products = multiply_add(offsets, features(axes, j, f), products)
            along, head = total(products), head * share
            step, turn = step + head, multiply_add(head, along, turn)
            for f in range(w, d, w):
                offsets = (features(x, i, f) - features(means, j, f)) * share
                store(steps, f, load(steps, f) + offsets)
                store(steps, stride + f, multiply_add(offsets, along, load(steps, stride + f)))
        store(steps, 0, step)
        store(steps, stride, turn)
        advance(means, axes, steps, 1.0, sums, j)


@kernel
def _absorb_sparse(
    x: Csr,
    weight: np.ndarray,
    squared: np.ndarray,
    margins: np.ndarray,
    items: np.ndarray,
    starts: np.ndarray,
    means: np.ndarray,
    axes: np.ndarray,
    sums: np.ndarray,
    steps: np.ndarray,
    start: int,
    stop: int,
) -> None:
    d = means.shape[1]
    stored = np.zeros((2, d))  # the shares of rows that have a feature
    for j in range(start, stop):
        if starts[j] == starts[j + 1]:
            continue
        unit = _tally(weight, squared, margins, items, starts, sums, j)
        origin = shares = projections = 0.0
        for f in range(d if len(axes) else 0):
            origin += np.float64(means[j, f]) * axes[j, f]
        for i in items[starts[j] : starts[j + 1]]:
            share, along = unit * weight[i] if len(weight) else unit, -origin
            for at in range(x.indptr[i], x.indptr[i + 1] if len(axes) else 0):
                along += np.float64(peek(x.data, at)) * peek(axes, j * d + peek(x.indices, at))
            for at in range(x.indptr[i], x.indptr[i + 1]):
                column = np.uint64(peek(x.indices, at))
                offset = peek(x.data, at) - np.float64(means[j, column])
                steps[0, column] += share * offset
                stored[0, column] += share
                if len(axes):
                    steps[1, column] += share * along * offset
                    stored[1, column] += share * along
            shares += share
            projections += share * along
        for f in range(d if len(axes) else 0):
            steps[1, f] -= (projections - stored[1, f]) * means[j, f] * (shares != stored[0, f])
            stored[1, f] = 0.0
        for f in range(d):
            steps[0, f] -= (shares - stored[0, f]) * means[j, f]
            stored[0, f] = 0.0
        advance(means, axes, steps, 1.0, sums, j)
