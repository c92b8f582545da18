"""Sweeps over the rows in mini-batches: first with sums that forget, then with exact ones."""

import math
from collections.abc import Callable

import numpy as np
from array_api_compat import device

from .._kernels.minibatch_contract import Choice, Moving
from .._rows.batches import Batch, Batches, most_rows
from .._xp import Array, like, namespace, put_rows, spans, take_rows, widest_float
from .moves import paying_moves
from .probing import centers_met
from .running_means import COUNT, MASS, SPREAD, RunningMeans

Report = Callable[[int], None]  # called with the number of rows that a step has seen

_MOVING = 0.85  # the share of the steps in which centres may move
_FEWEST_PARTS = 8  # of an epoch, where batches grow to keep a quick engine busy


def anneal(state: RunningMeans, epochs: float, least_batch: float, effort: float, report: Report) -> Array:
    """Mini-batch k-means with a falling rate, and with moves. Returns each row's last label, or -1.

    A batch's sums get the weight `rate`, and those of the past the rest. The laws for the size of a batch and
    for the first rate are those of e-means (Bessa et al. 2026), with about half its batch.
    """
    batches, k, n = state.batches, state.k, state.batches.size
    xp = namespace(state.means)
    size = max(0.02 * k**0.135 * n**0.876 * epochs**0.813, least_batch)
    worthwhile = batches.rows.engine.step_work / (batches.rows.shape[1] * centers_met(k))
    parts = _equal_parts(batches, max(2, round(n / max(size, min(worthwhile, n / _FEWEST_PARTS)))))
    size = n / len(parts)
    first_rate = min(0.6, 0.8244 * k**-0.4617 * size**0.9 * n**-0.45 * epochs**-0.106)
    n_steps, interval = math.ceil(epochs * len(parts)), max(2, min(len(parts) // 2, 8))

    if state.filing.index is None:
        state.filing.update(state.centers)
    past = size / first_rate / 2  # the rows that the start counts for
    state.sums[MASS] *= past * batches.rows.mass / batches.rows.n_present / state.sums[MASS].sum()
    state.sums[COUNT] *= past / state.sums[COUNT].sum()
    state.sums[SPREAD:] = 0
    labels = xp.full(n, -1, dtype=xp.int32, device=device(state.means))
    step = clock = 0
    while clock < n_steps:
        span, moving = parts[step % len(parts)], clock < _MOVING * n_steps
        rate = first_rate * (0.55 + 0.45 * math.cos(math.pi * clock / n_steps))
        keep = min(1.0, (1 - rate) / rate * size / state.sums[COUNT].sum())
        choice = state.step(batches[span], labels[span], keep, 1 - size / n, axes=moving)
        labels = put_rows(labels, span, choice.labels)
        report(span.stop - span.start)
        step += 1
        clock += 1
        if step % interval == 0 and clock < n_steps:
            if moving:
                labels, unfinished = _move(state, labels)
                if unfinished and step < 3 * n_steps:  # turn the clock back, to leave three more rounds
                    clock = min(clock, max(n_steps // 2, int(_MOVING * n_steps) - 3 * interval))
            state.filing.update(state.centers)
            if step in (interval, 3 * interval):
                state.filing.calibrate(batches[span].x, state.centers, effort)
    return labels


def _move(state: RunningMeans, labels: Array) -> tuple[Array, bool]:
    """Make the moves that pay, and forget the labels that they void. Also says whether groups were joined.

    On continuous data there is always a cluster to split. Only where the usual centre is worth about as much
    as its cluster's scatter does an unusual gain reveal two groups under one centre.
    """
    costs, gains = state.costs(), state.gains()
    moves = paying_moves(state, costs, gains)
    if not len(moves.movers):
        return labels, False
    parted = np.median(costs[costs < np.inf]) > 0.7 * state.objective / state.k
    joined = parted and np.any(gains[moves.donors] - costs[moves.movers] > np.median(gains))
    state.move(moves)
    void = np.zeros(state.k + 1, bool)
    void[moves.movers + 1] = void[moves.donors + 1] = True
    return namespace(labels).where(take_rows(like(void, labels), labels + 1), -1, labels), bool(joined)


def hartigan(state: RunningMeans, labels: Array, sweeps: float, report: Report) -> None:
    """Make each centre the mean of its rows, and keep it so while batches of rows change their clusters."""
    batches, xp = state.batches, namespace(labels)
    moving, sizes = Moving(state.means, np.zeros(state.k)), np.zeros(state.k)

    def transfer(batch: Batch, targets: Array, sign: int) -> None:
        nonlocal moving, sizes
        nothing = xp.zeros_like(targets, dtype=widest_float(targets))
        if sign < 0:
            batch = Batch(batch.x, nothing - (1.0 if batch.weight is None else batch.weight))
        moving, tally = batches.absorb(batch, Choice(targets, targets, nothing, nothing), moving)
        state.means, sizes = moving.means, sizes + sign * tally.n_rows

    for span in _equal_parts(batches, 1):
        transfer(batches[span], labels[span], 1)
    parts = _equal_parts(batches, 8)
    for step in range(round(sweeps * len(parts))):
        if step % len(parts) == 0:
            state.filing.update(state.centers)
        span = parts[step % len(parts)]
        batch, old = batches[span], labels[span]
        new = state.choose(batch, old, sizes).labels
        transfer(batch, xp.where(new != old, new, -1), 1)
        transfer(batch, xp.where(new != old, old, -1), -1)
        labels = put_rows(labels, span, new)
        report(span.stop - span.start)


def _equal_parts(batches: Batches, count: int) -> list[slice]:
    """So many batches of the rows, or more if those would take too much memory."""
    count = max(count, math.ceil(batches.size / most_rows(batches.rows)))
    return spans(0, batches.size, math.ceil(batches.size / count))
