"""The "auto" start within size limits: centres and offsets under which the sizes are nearly right.

Mini-batches do best where clusters overlap, as in embeddings. Where they lie apart or the features are few,
offsets must differ by far more than any row's margin, and mini-batches leave the sizes wrong. Exact steps on
a sample then take over.
"""

import math
from dataclasses import replace

import numpy as np

from .._kernels.minibatch_contract import Moving
from .._rows.batches import Batches, most_rows
from .._rows.rows import Rows
from .._statistics.sampling import uniform_sample
from .._statistics.summaries import mean_variance, moments
from .._xp import like, namespace, segment_sums, squared_norms, take_rows, to_host, widen
from .balanced import Balanced, Lifted, Limits
from .lloyd import iterate_hard
from .minibatch import best_start
from .model import Model
from .records import Stopping

_EPOCHS = 8.0
_ROWS_A_CENTER = 2048  # that the epochs sweep, at most
_BATCH = 6  # rows for each centre
_RATE = 1.5  # of the offsets, beside that of the means
_MEMORY = 0.5  # how much of an epoch the means remember at the end
_ROUNDING = 1e-3  # the share of the squared distance `within` clusters by which a search may round
_ROUND = 8  # steps between two looks for starved clusters
_OVERLAPPING = 0.1  # the share of the variance within clusters from which mini-batches are tried
_MISPLACED = 0.15  # the share of the rows beyond the limits at which mini-batches have failed


def balanced_start(rows: Rows, k: int, limits: Limits, effort: float, rng: np.random.Generator) -> Balanced:
    sample = uniform_sample(rows, min(max(32 * k, 4096), max(most_rows(rows), k)), rng)
    tight = limits.most <= 2 * limits.least  # then little of a plain k-means solution will last
    centers = best_start(sample, k, rng, 0.1 * effort) if tight else best_start(rows, k, rng, effort)
    model = Balanced(centers, np.zeros(k), limits)
    if k == 1 or (not tight and _misplaced(rows, model) == 0):
        return model
    within = Model(centers).objective(sample) / sample.mass
    overlapping = within > _OVERLAPPING * rows.shape[1] * mean_variance(sample)
    annealed = _anneal(rows, model, within, effort, rng) if overlapping else None
    if annealed and _misplaced(rows, annealed) < _MISPLACED:
        return annealed
    share = sample.n_present / rows.n_present
    scaled = Limits(max(1, math.floor(share * limits.least)), math.ceil(share * limits.most))
    starts = replace(model, limits=scaled), _bisected(sample, k, scaled)
    trials = (
        iterate_hard(sample, each, Stopping(math.ceil(16 * effort), 0, least_gain=1e-3)) for each in starts
    )
    best = min(trials, key=lambda trial: trial.clusters.objective).model
    assert isinstance(best, Balanced)
    return replace(best, limits=limits, last=best.last if sample is rows else None, rivals=None)


def _misplaced(rows: Rows, model: Balanced) -> float:
    """The share of the rows that would have to move, for the labels of single rows to keep the limits."""
    labels = to_host(model.labels(rows))[to_host(rows.present(np.arange(rows.n_present)))]
    sizes = np.bincount(labels, minlength=len(model.offsets))
    beyond = sizes - np.clip(sizes, *model.limits)
    return float(max(beyond[beyond > 0].sum(), -beyond[beyond < 0].sum()) / rows.n_present)


def _anneal(
    rows: Rows, model: Balanced, within: float, effort: float, rng: np.random.Generator
) -> Balanced | None:
    """Mini-batch k-means with a falling rate, in which the offsets follow the sizes by dual ascent.

    An offset is positive only to fill a cluster, and negative only to hold it back. A centre that drew nearer
    to the middle of the rows would win all that lie there, so its offset also keeps its cost there steady.
    """
    xp, centers, offsets, k = rows.xp, model.centers, model.offsets, len(model.offsets)
    n = min(rows.n_present, math.ceil(_ROWS_A_CENTER * effort * k))
    if (n_batches := min(n // max(_BATCH * k, 256), 64)) < 2:
        return None
    batches, size, middle = Batches(rows, n, rng), min(n // n_batches, most_rows(rows)), moments(rows).mean
    batches.tolerance = _ROUNDING * within
    n_steps = math.ceil(_EPOCHS * effort * n / size)
    least, most = (limit * size / rows.n_present for limit in model.limits)
    moving, seen, sizes = Moving(xp.asarray(centers, copy=True), np.zeros(k)), 0.0, np.zeros(k)
    remoteness = to_host(squared_norms(widen(centers) - middle))
    for step in range(n_steps):
        start, progress = step % (n // size) * size, step / n_steps
        batch, lifted = batches[slice(start, start + size)], Lifted(rows, centers, offsets, math.inf)
        choice = batches.choose(lifted.lift(batch.x), lifted.centers)
        memory = size / 2 + _MEMORY * n * progress**4
        keep = memory / max(seen, memory)
        seen = keep * seen + size
        moving, tally = batches.absorb(batch, choice, moving._replace(mass=keep * moving.mass))
        centers = rows.as_centers(moving.means)

        before, remoteness = remoteness, to_host(squared_norms(widen(centers) - middle))
        offsets = offsets + (offsets != 0) * (remoteness - before)
        margin = float(to_host(xp.sort(choice.margins)[size // 2]))  # a shift that would about double a size
        steps = _RATE * size / seen * margin / np.maximum(size / k, tally.n_rows)
        offsets = np.clip(
            0, offsets + steps * (least - tally.n_rows), offsets + steps * (most - tally.n_rows)
        )

        sizes += tally.n_rows
        if (step + 1) % _ROUND == 0:
            starved = np.flatnonzero(sizes < math.floor(_ROUND * least / 4))[:size]
            if len(starved) and progress < 0.8:  # each becomes a near twin of one of the fullest
                order = np.arange(k)
                order[starved] = np.argsort(-sizes, kind="stable")[: len(starved)]
                nudge = like(0.01 * (order != np.arange(k))[:, None], centers, centers.dtype)
                centers = take_rows(centers, order)
                centers = rows.as_centers(
                    centers + nudge * (take_rows(batch.x, np.arange(k) % size) - centers)
                )
                moving = Moving(
                    xp.asarray(centers, copy=True),
                    (moving.mass / np.bincount(order, minlength=k).clip(1))[order],
                )
                offsets, remoteness = offsets[order], remoteness[order]
            sizes[:] = 0
    return replace(model, centers=centers, offsets=offsets)


def _bisected(rows: Rows, k: int, limits: Limits) -> Balanced:
    """Equal clusters, by halving the rows again and again across the longest axis of each part."""
    n = rows.n_present
    x = widen(rows.take(rows.present(np.arange(n))))
    xp, order, ends = namespace(x), np.arange(n), np.array([0, k])
    while True:
        starts, count = ends * n // k, len(ends) - 1
        owners = np.repeat(np.arange(count), np.diff(starts))
        parts, points = like(owners, x), take_rows(x, order)
        means = segment_sums(points, parts, count) / like(np.diff(starts)[:, None] * 1.0, x)
        if count == k:
            return Balanced(
                rows.as_centers(means), np.zeros(k), limits, owners[np.argsort(order)].astype(np.int32)
            )
        points = points - take_rows(means, parts)
        along = like(np.cos(order * 1.0), x)
        for _ in range(4):  # the power method
            axes = segment_sums(points * along[:, None], parts, count)
            scales = xp.max(xp.abs(axes), axis=1, keepdims=True)
            along = xp.sum(points * take_rows(axes / xp.where(scales > 0, scales, 1.0), parts), axis=1)
        order = order[np.lexsort((to_host(along), owners))]
        ends = np.union1d(ends, (ends[:-1] + ends[1:]) // 2)
