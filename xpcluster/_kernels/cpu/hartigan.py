"""`choose` and `absorb` in one sweep, for means that keep nothing of their past.

On a few thousand rows, the two passes spend most of their time in Python and on handing each other the rows.
"""

import numpy as np

from ..csr import Csr
from ..minibatch_contract import HartiganStep, Run, Standing, Stepped
from .absorbing import advance, features
from .choosing import codes_pay
from .jit import borrowing_kernel, frozen, inline, or_empty
from .lanes import (
    BYTES,
    Vector,
    fill,
    load,
    maximum,
    minimum,
    multiply_add,
    peek,
    reinterpret,
    store,
    total,
    where,
    width,
)
from .tile import measure, transpose_from

_BLOCK_WORK = 2**22  # multiply-adds that repay a block's own sums
_MOST_BLOCKS = 16
_NO_LABELS = np.empty(0, np.int32)

Ranking = tuple[
    Vector, Vector, Vector, Vector
]  # the cheapest centre, its squared distance, the two least costs


def hartigan_step(x: np.ndarray | Csr, weight: np.ndarray | None, k: int, run: Run) -> HartiganStep | None:
    n, d = x.shape
    if isinstance(x, Csr) or codes_pay(n, d, k):
        return None
    work, w, room = n * (d + 4) * (k + 8), BYTES // x.itemsize, k + -k % 4
    n_blocks = min(1 + work // _BLOCK_WORK, _MOST_BLOCKS)
    rows = frozen(x), or_empty(weight)
    steps, sums = np.empty((n_blocks, k, 2, d + -d % w), x.dtype), np.empty((n_blocks, 6, k))
    first_steps, first_sums, no_axes = steps[0], sums[0], np.empty((0, d), x.dtype)

    def scratch() -> tuple[np.ndarray, ...]:
        return np.empty((room, d), x.dtype), np.empty((d + 3) * w + 2 * room, x.dtype), np.empty(w, np.int32)

    whole = *scratch(), 0, 1

    def step(standing: Standing) -> Stepped:
        centers, means, axes, own, sizes, pull = standing
        axes, own = no_axes if axes is None else axes, _NO_LABELS if own is None else own
        labels, squared = np.empty(n, np.int32), np.empty(n)
        steps.fill(0)
        sums.fill(0)
        given = *rows, centers, means, axes, own, sizes, or_empty(pull), labels, squared, steps, sums
        if n_blocks == 1:
            _sweep(*given, *whole)
        else:
            run(lambda start, stop: _sweep(*given, *scratch(), start, stop), n_blocks, work / n_blocks)
            first_steps[:], first_sums[:] = steps.sum(axis=0), sums.sum(axis=0)
        return Stepped(labels, squared, first_sums, _finish(means, axes, first_steps, first_sums))

    return step


@inline
def _priced(state: Ranking, distance: Vector, own: Vector, tile: np.ndarray, prices: int, j: int) -> Ranking:
    """Enter centre j into a ranking. ``tile[prices:]`` holds the factors for joining and staying."""
    label, squared, best, second = state
    join, stay = fill(tile, peek(tile, prices + 2 * j)), fill(tile, peek(tile, prices + 2 * j + 1))
    cost = distance * where(reinterpret(own) != reinterpret(fill(tile, j)), join, stay)
    label, squared = where(cost < best, j, label), where(cost < best, distance, squared)
    return label, squared, minimum(cost, best), minimum(maximum(cost, best), second)


@inline
def _add_row(
    x: np.ndarray,
    i: int,
    amount: float,
    means: np.ndarray,
    axes: np.ndarray,
    j: int,
    steps: np.ndarray,
    at: int,
) -> None:
    """Add row i's offset from mean j to ``steps[at:]``, and then the same times its part along the axis."""
    d, w, turns = x.shape[1], width(x), at + steps.shape[3]
    head = features(x, i, 0) - features(means, j, 0)
    along = x.dtype.type(0)
    if len(axes):
        products = head * features(axes, j, 0)
        for f in range(w, d, w):
            products = multiply_add(features(x, i, f) - features(means, j, f), features(axes, j, f), products)
        along = total(products)
    for f in range(0, d, w):
        offsets = (features(x, i, f) - features(means, j, f) if f else head) * amount
        store(steps, at + f, load(steps, at + f) + offsets)
        store(steps, turns + f, multiply_add(offsets, along, load(steps, turns + f)))


@borrowing_kernel
def _sweep(
    x: np.ndarray,
    weight: np.ndarray,
    centers: np.ndarray,
    means: np.ndarray,
    axes: np.ndarray,
    own: np.ndarray,
    sizes: np.ndarray,
    pull: np.ndarray,
    labels: np.ndarray,
    squared: np.ndarray,
    steps: np.ndarray,
    sums: np.ndarray,
    panel: np.ndarray,
    tile: np.ndarray,
    rows: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Label the rows of the blocks from `start` to `stop`, and add them to their `steps` and `sums`."""
    (n, d), k, w = x.shape, len(means), width(x)
    found, prices = d * w, (d + 3) * w  # what follows the rows in `tile`
    for j in range(len(panel)):
        join = stay = 1.0
        if len(own) and j < k:
            size, strength = max(peek(sizes, j), 1.0), peek(pull, j) if len(pull) else 1.0
            join, stay = size / (size + strength), (1 + strength / max(size - 1, 0.5)) * (size > 1)
        tile[prices + 2 * j], tile[prices + 2 * j + 1] = join, stay
        for f in range(d):
            panel[j, f] = centers[j, f] if j < k else np.inf
    length = (n + len(sums) * w - 1) // (len(sums) * w) * w
    for first in range(start * length, min(stop * length, n), w):
        block = np.uint64(first) // np.uint64(length)
        transpose_from(x, first, rows, tile, 0)
        for lane in range(w):
            tile[np.uint64(found + lane)] = peek(own, peek(rows, lane)) if len(own) else -1
        mine = load(tile, found)
        state = fill(x, 0.0), fill(x, 0.0), fill(x, np.inf), fill(x, np.inf)
        for j in range(0, k, 4):
            a, b, c, e = measure(tile, 0, panel, j)
            state = _priced(_priced(state, a, mine, tile, prices, j), b, mine, tile, prices, j + 1)
            state = _priced(_priced(state, c, mine, tile, prices, j + 2), e, mine, tile, prices, j + 3)
        label, nearest, best, second = state
        store(tile, found, label)
        store(tile, found + w, nearest)
        store(tile, found + 2 * w, where(second < np.inf, second - best, nearest))
        for lane in range(min(w, n - first)):
            i, cluster = np.uint64(first + lane), np.uint32(np.int32(peek(tile, found + lane)))
            amount = peek(weight, i) if len(weight) else 1.0
            labels[i], squared[i] = cluster, peek(tile, found + w + lane)
            sums[block, 0, cluster] += amount
            sums[block, 2, cluster] += 1
            sums[block, 3, cluster] += amount * peek(tile, found + w + lane)
            sums[block, 4, cluster] += amount * peek(tile, found + 2 * w + lane)
            at = 2 * (np.int64(block) * k + cluster) * steps.shape[3]
            _add_row(x, first + lane, amount, means, axes, np.int64(cluster), steps, at)


@borrowing_kernel
def _finish(means: np.ndarray, axes: np.ndarray, steps: np.ndarray, sums: np.ndarray) -> float:
    """Advance each mean and axis. Returns the objective."""
    objective = 0.0
    for j in range(len(means)):
        mass = sums[0, j]
        if mass > 0:
            advance(means, axes, steps[j], 1 / mass, sums, j)
            objective += sums[3, j] - mass * sums[5, j]
    return objective
