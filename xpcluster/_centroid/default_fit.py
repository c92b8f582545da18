"""The default k-means fit: the "auto" start, one exact pass, and more passes only while they pay."""

from collections.abc import Callable

import numpy as np

from .._kernels.contract import Assignment, Block, HardStep, Mapper, Step
from .._rows.rows import Rows
from .._statistics.summaries import Clusters, assign
from .._xp import Array, like, segment_sums, take_rows, to_host, widen
from .lloyd import Means, lloyd, next_centers
from .minibatch import best_start
from .records import Solution, Stopping

# From centres to the same in their final order, as reported and as `predict` sees them; and any new order.
Numbering = Callable[[Array], tuple[Array, Array, np.ndarray | None]]

_SMALL_WORK = 2**26  # of a pass that is always worth making
_FULL_PRICE = 2**26  # the work on a row that only removing the whole objective would pay for
_HOPELESS = 0.005  # a gain that no pass brings after the mini-batches
_REFILLS = 8  # rounds, after which Lloyd's iteration fills the empty clusters one by one
_CLOSE = 3e-5  # the relative difference within which two searches may disagree
_SCREENED = 0.3  # the time of an exact pass for each unit of work, beside that of a mini-batch


def default_fit(
    rows: Rows, k: int, number: Numbering, stopping: Stopping, effort: float, rng: np.random.Generator
) -> Solution:
    """Lloyd's iteration follows the start while its gain, as a share of the objective, is worth a pass.

    The centres are numbered before the first pass, so if no other follows, its labels are final.
    """
    row_work = (rows.row_length + 4) * (k + 16)
    work, done, whole = rows.shape[0] * row_work, 0.0, 0.0

    def starting(start_done: float, start_work: float) -> None:
        nonlocal done, whole
        done, whole = start_done, start_work + _SCREENED * work
        stopping.report.advance(done / whole)

    def report(n_rows: int) -> None:
        nonlocal done
        done += _SCREENED * n_rows * row_work
        stopping.report.advance(done / whole)

    centers = best_start(rows, k, rng, effort, starting)
    # A pass costs more for each row, and among very many rows patience runs out too.
    price = row_work * max(1, rows.shape[0] / 2**20) ** 0.5 / _FULL_PRICE / effort**2
    price = 0.0 if work < _SMALL_WORK * effort else price
    if price > _HOPELESS and rows.remembers:
        reported, clusters = _label(rows, centers, number, report)
    else:
        reported, centers, _ = number(centers)
        rows = _watched(rows, report) if rows.remembers else rows
        clusters = assign(rows, centers)
    stopping.report(clusters.objective)
    converged = bool(clusters.mass.all() and clusters.gain <= price * clusters.objective)
    if converged or stopping.max_iter == 1:
        return Solution(Means(clusters.centers), clusters, [clusters.objective], converged, reported=reported)
    rest = stopping._replace(max_iter=stopping.max_iter - 1, least_gain=price)
    solution = lloyd(rows, next_centers(rows, clusters), rest)
    return solution._replace(history=[clusters.objective, *solution.history])


def _watched(rows: Rows, report: Callable[[int], None]) -> Rows:
    """These rows, which report each block of their first hard step."""

    def hard_step(centers: Array, step: Step) -> HardStep:
        run = rows.engine.hard_step(centers, step)

        def watch(block: Block, last: Assignment | None) -> Assignment:
            assignment = run(block, last)
            if last is None:
                report(block.size)
            return assignment

        return watch

    return rows.but(engine=rows.engine._replace(hard_step=hard_step))


def _label(
    rows: Rows, centers: Array, number: Numbering, report: Callable[[int], None]
) -> tuple[Array, Clusters]:
    """The reported centres, and a hard pass that sums no offsets. Empty clusters get the farthest rows."""
    xp, k = rows.xp, centers.shape[0]
    reported, seen, order = number(centers)
    labels, squared = _nearest(rows, seen, report)
    weight = xp.ones_like(widen(squared)) if rows.weight is None else rows.weight
    for refills_left in reversed(range(_REFILLS + 1)):
        mass, scatter = (to_host(segment_sums(each, labels, k)) for each in (weight, weight * squared))
        none, objective = np.empty(0), float(scatter.sum())
        clusters = Clusters(
            seen, seen, mass, scatter, np.zeros(k), 0.0, none, none, None, objective, (labels,)
        )
        empty = np.flatnonzero(mass == 0)
        if not len(empty) or not refills_left or clusters.is_exact(rows):
            break

        # Only one row of each cluster is taken, since its farthest rows may be equal.
        farthest = xp.argsort(xp.where(weight > 0, -squared, 1.0), stable=True)
        farthest = farthest[: min(64 * len(empty), rows.n_present)]
        firsts = np.sort(np.unique(to_host(take_rows(labels, farthest)), return_index=True)[1])[: len(empty)]
        empty, sources = empty[: len(firsts)], np.arange(k) if order is None else order
        sources[empty] = k + np.arange(len(empty))
        centers = take_rows(xp.concat([centers, rows.take(take_rows(farthest, firsts))]), sources)
        reported, seen, order = number(centers)
        numbers = np.arange(k) if order is None else np.argsort(order)

        # The rows need meet only the new centres, unless one of those is too close a rival to call.
        refilled = np.sort(numbers[empty])
        rivals, challenge = _nearest(rows, take_rows(seen, refilled), lambda n_rows: None)
        if to_host(xp.any(xp.abs(challenge - squared) <= _CLOSE * squared)):
            labels, squared = _nearest(rows, seen, report)
        else:
            kept = take_rows(like(numbers, labels, labels.dtype), labels)
            labels = xp.where(
                challenge < squared, take_rows(like(refilled, labels, labels.dtype), rivals), kept
            )
            squared = xp.minimum(challenge, squared)
    return reported, clusters


def _nearest(rows: Rows, centers: Array, report: Callable[[int], None]) -> tuple[Array, ...]:
    search = rows.engine.nearest(centers)

    def run(x: Array) -> tuple[Array, ...]:
        found = search.run(x)
        report(x.shape[0])
        return found

    return rows.map(Mapper(run, search.width), rows.empty("int32"), rows.empty(rows.space.dtype))
