"""The default k-means fit: the "auto" start, one exact pass, and more passes only while they pay."""

from collections.abc import Callable

import numpy as np

from .._kernels.contract import Mapper
from .._rows.rows import Rows
from .._statistics.summaries import Clusters, assign
from .._xp import Array, namespace, segment_sums, take_rows, to_host, widen
from .lloyd import Means, lloyd, next_centers
from .minibatch import best_start
from .records import Solution, Stopping

# From centres to the same in their final order: as they are reported, and as `predict` will see them.
Numbering = Callable[[Array], tuple[Array, Array]]

_SMALL_WORK = 2**26  # of a pass that is always worth making
_FULL_PRICE = 2**40  # that of one that would have to remove the whole objective
_HOPELESS = 0.005  # a gain that no pass brings after the mini-batches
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
    price = 0.0 if work < _SMALL_WORK * effort else work / _FULL_PRICE / effort**2
    history: list[float] = []
    while True:
        reported, centers = number(centers)
        if price > _HOPELESS and rows.remembers:
            clusters, refilled = _label(rows, centers, report)
        else:
            clusters, refilled = assign(rows, centers), None
            report(rows.shape[0])
        history.append(clusters.objective)
        if refilled is None or len(history) == stopping.max_iter:
            break
        centers = refilled
    converged = bool(clusters.mass.all() and clusters.gain <= price * clusters.objective)
    if converged or len(history) == stopping.max_iter:
        return Solution(Means(centers), clusters, history, converged, reported=reported)
    rest = stopping._replace(max_iter=stopping.max_iter - len(history), least_gain=price)
    solution = lloyd(rows, next_centers(rows, clusters), rest)
    return solution._replace(history=history + solution.history)


def _label(rows: Rows, centers: Array, report: Callable[[int], None]) -> tuple[Clusters, Array | None]:
    """A hard pass that sums no offsets; and if some clusters are empty, centres that would fill them."""
    k, search = centers.shape[0], rows.engine.nearest(centers)

    def run(x: Array) -> tuple[Array, ...]:
        found = search.run(x)
        report(x.shape[0])
        return found

    labels, squared = rows.map(Mapper(run, search.width), rows.empty("int32"), rows.empty(rows.space.dtype))
    xp = namespace(labels)
    weight = xp.ones_like(widen(squared)) if rows.weight is None else rows.weight
    mass, scatter = (to_host(segment_sums(each, labels, k)) for each in (weight, weight * squared))
    none = np.empty(0)
    clusters = Clusters(
        centers, centers, mass, scatter, np.zeros(k), 0.0, none, none, None, float(scatter.sum()), (labels,)
    )
    if mass.all() or clusters.is_exact(rows):
        return clusters, None

    # The farthest rows get the empty centres; but only one of each cluster, since they may be equal.
    empty = np.flatnonzero(mass == 0)
    farthest = xp.argsort(xp.where(weight > 0, -squared, 1.0), stable=True)[
        : min(64 * len(empty), rows.n_present)
    ]
    firsts = np.sort(np.unique(to_host(take_rows(labels, farthest)), return_index=True)[1])[: len(empty)]
    order = np.arange(k)
    order[empty[: len(firsts)]] = k + np.arange(len(firsts))
    return clusters, take_rows(xp.concat([centers, rows.take(take_rows(farthest, firsts))]), order)
