"""The default k-means fit: the "auto" start, one exact pass, and more passes only while they pay."""

from collections.abc import Callable

import numpy as np

from .._rows.blocks import row_work
from .._rows.rows import Rows
from .._statistics.results import nearest
from .._statistics.summaries import Clusters, assign
from .._xp import Array, like, replace_rows, segment_sums, take_rows, to_host, widen
from .lloyd import Means, lloyd, next_centers
from .minibatch import search
from .records import Solution, Stopping
from .refilling import spare_centers

# Centres in their final order, as reported and as `predict` sees them; and any new order.
Numbered = tuple[Array, Array, np.ndarray | None]
Numbering = Callable[[Array], Numbered]

_SMALL_WORK = 2**26  # of a pass that is always worth making
_FULL_PRICE = 2**26  # the work on a row that only removing the whole objective would pay for
_HOPELESS = 0.005  # a gain that no pass brings after the mini-batches
_REFILLS = 8  # rounds, after which Lloyd's iteration fills the empty clusters
_CLOSE = 3e-5  # the relative difference within which two searches may disagree
_SCREENED = 0.3  # the time of an exact pass for each unit of work, beside that of a mini-batch


def default_fit(
    rows: Rows, k: int, number: Numbering, stopping: Stopping, effort: float, rng: np.random.Generator
) -> Solution:
    """Lloyd's iteration follows the start while its gain, as a share of the objective, is worth a pass.

    The centres are numbered before the first pass, so if no other follows, its labels are final.
    """
    work_a_row = row_work(rows.row_length, k)
    work, done, whole = rows.shape[0] * work_a_row, 0.0, 0.0

    def starting(start_done: float, start_work: float) -> None:
        nonlocal done, whole
        done, whole = start_done, start_work + _SCREENED * work
        stopping.report.advance(done / whole)

    def passing(n_rows: int) -> None:
        nonlocal done
        done += _SCREENED * n_rows * work_a_row
        stopping.report.advance(done / whole)

    start = search(rows, k, rng, effort, starting)
    # A pass costs more for each row, and among very many rows patience runs out too.
    price = work_a_row * max(1, rows.shape[0] / 2**20) ** 0.5 / _FULL_PRICE / effort**2
    price = 0.0 if work < _SMALL_WORK * effort else price
    reported, centers, order = number(start.centers)
    rows.watcher = passing
    if price > _HOPELESS and rows.remembers:
        reported, clusters = _label_and_refill(rows, start.centers, (reported, centers, order), number)
        converged = True
    elif start.labels is not None and rows.remembers:
        clusters = _measure(rows, centers, *nearest(rows, centers))
        # If the exact labels are those whose means the centres are, no step would change either.
        labels = take_rows(clusters.labels[0], rows.present(np.arange(rows.n_present)))
        labels = labels if order is None else take_rows(like(order, labels, labels.dtype), labels)
        converged = bool(to_host(rows.xp.all(labels == start.labels)))
    else:
        clusters = assign(rows, centers)
        converged = clusters.gain <= price * clusters.objective
    stopping.report(clusters.objective)
    converged = converged and bool(clusters.mass.all())
    if converged or stopping.max_iter == 1:
        return Solution(Means(clusters.centers), clusters, [clusters.objective], converged, reported=reported)
    rest = stopping._replace(max_iter=stopping.max_iter - 1, least_gain=price)
    solution = lloyd(rows, next_centers(rows, clusters), rest)
    return solution._replace(history=[clusters.objective, *solution.history])


def _measure(rows: Rows, centers: Array, labels: Array, squared: Array) -> Clusters:
    """What a hard step would find, but that the means stay put."""
    k, none = centers.shape[0], np.empty(0)
    weight = rows.xp.ones_like(widen(squared)) if rows.weight is None else rows.weight
    mass, scatter = (to_host(segment_sums(each, labels, k)) for each in (weight, weight * squared))
    objective = float(scatter.sum())
    return Clusters(centers, centers, mass, scatter, np.zeros(k), 0.0, none, none, None, objective, (labels,))


def _label_and_refill(
    rows: Rows, centers: Array, numbered: Numbered, number: Numbering
) -> tuple[Array, Clusters]:
    """The reported centres, and a hard pass that sums no offsets. Empty clusters get the farthest rows."""
    xp, k, (reported, seen, order) = rows.xp, centers.shape[0], numbered
    labels, squared = nearest(rows, seen)
    for refills_left in reversed(range(_REFILLS + 1)):
        clusters = _measure(rows, seen, labels, squared)
        empty = np.flatnonzero(clusters.mass == 0)
        if not len(empty) or not refills_left or clusters.is_exact(rows):
            break
        centers = centers if order is None else take_rows(centers, order)
        centers = replace_rows(centers, empty, spare_centers(rows, seen, len(empty), (labels, squared)))
        reported, seen, order = number(centers)
        numbers = np.arange(k) if order is None else np.argsort(order)

        # The rows need meet only the new centres, unless one of those is too close a rival to call.
        refilled = np.sort(numbers[empty])
        rivals, challenge = nearest(rows, take_rows(seen, refilled))
        if to_host(xp.any(xp.abs(challenge - squared) <= _CLOSE * squared)):
            labels, squared = nearest(rows, seen)
        else:
            kept = take_rows(like(numbers, labels, labels.dtype), labels)
            labels = xp.where(
                challenge < squared, take_rows(like(refilled, labels, labels.dtype), rivals), kept
            )
            squared = xp.minimum(challenge, squared)
    return reported, clusters
