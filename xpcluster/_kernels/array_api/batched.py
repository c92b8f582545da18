"""The passes over many problems, in Array API code. These are the definitions."""

import math

import numpy as np

from ..._xp import Array, has_float64, like, namespace, spans, to_host, true_first, widen
from ..batched_contract import Assigned, BatchedPasses, Problems
from .intervals import interval_means, search_rows


def assign(problems: Problems, centers: Array, rows: np.ndarray | None) -> Assigned:
    """Give these rows of every problem, or all, to their nearest centres, the lowest on a tie; and sum."""
    xp, (count, k, d) = namespace(centers), centers.shape
    x, weight = problems
    if rows is not None:
        x, weight = (None if each is None else xp.take(each, like(rows, x), axis=1) for each in problems)
    numbers, sums, found = like(np.arange(k), x)[:, None], 0.0, []
    # Tiles follow one problem's shape alone, so that its sums round alike in any company.
    for tile in spans(0, x.shape[1], max(16, 2**20 // (k + d))):
        parts = []
        for some in spans(0, count, max(1, _room(x) // ((tile.stop - tile.start) * (k + d)))):
            piece, own = x[some, tile, :], centers[some, ...]
            labels = _nearest(piece, own)
            offsets = widen(piece) - widen(rows_at(own, labels))
            squared = xp.sum(offsets * offsets, axis=2, keepdims=True)
            shares = widen(labels[:, None, :] == numbers)
            if weight is not None:
                shares = shares * weight[some, None, tile]
            terms = xp.concat([xp.ones_like(squared), squared, offsets], axis=2)
            parts.append((xp.astype(labels, xp.int32), xp.astype(squared[..., 0], x.dtype), shares @ terms))
        labels, squared, more = (xp.concat(each) for each in zip(*parts, strict=True))
        found.append((labels, squared))
        sums = sums + more
    labels, squared = (xp.concat(each, axis=1) for each in zip(*found, strict=True))
    return Assigned(labels, squared, sums[..., 0], sums[..., 2:], sums[..., 1])  # type: ignore[index]


def _room(x: Array) -> int:
    """The values of one temporary table. A device needs large ones to hide the cost of its launches."""
    return 2**20 if isinstance(x, np.ndarray) else 2**25


def _nearest(x: Array, centers: Array) -> Array:
    """By a float64 product, and by differences for the rows that its rounding leaves in doubt."""
    xp, (count, n, d), k = namespace(x), x.shape, centers.shape[1]
    if d <= 2 or not has_float64(x):
        return xp.argmin(sum((x[:, :, f, None] - centers[:, None, :, f]) ** 2 for f in range(d)), axis=2)
    origin = widen(centers[:, k // 2, None, :])
    rows, points = widen(x) - origin, widen(centers) - origin
    norms = xp.sum(points * points, axis=2)[:, None, :]
    table = norms - 2 * (rows @ xp.matrix_transpose(points))
    error = (d + 8) * 2.0**-50 * (norms + xp.sum(rows * rows, axis=2, keepdims=True))
    rivals = xp.count_nonzero(table - error <= xp.min(table + error, axis=2, keepdims=True), axis=2)
    labels, doubtful = xp.argmin(table, axis=2), xp.reshape(rivals > 1, (-1,))
    if not (n_doubtful := int(to_host(xp.count_nonzero(doubtful)))):
        return labels
    again, flat, later = true_first(doubtful, n_doubtful), xp.reshape(x, (count * n, 1, d)), []
    for span in spans(0, n_doubtful, max(1, _room(x) // (k * d))):
        offsets = xp.take(flat, again[span], axis=0) - xp.take(centers, again[span] // n, axis=0)
        later.append(xp.argmin(xp.sum(offsets * offsets, axis=2), axis=1))
    ranks = xp.clip(xp.cumulative_sum(xp.astype(doubtful, labels.dtype)) - 1, min=0)
    return xp.where(rivals > 1, xp.reshape(xp.take(xp.concat(later), ranks), (count, n)), labels)


def rows_at(x: Array, indices: Array) -> Array:
    """The rows of each problem of `x` that its own row of `indices` names."""
    xp, (count, n, d) = namespace(x), x.shape
    flat = xp.reshape(indices + like(np.arange(count) * n, indices)[:, None], (math.prod(indices.shape),))
    return xp.reshape(xp.take(xp.reshape(x, (count * n, d)), flat, axis=0), (*indices.shape, d))


def pick(scores: Array, quantiles: np.ndarray) -> Array:
    """For each problem, the rows at ascending `quantiles`, each in (0, 1], of the running sum of scores."""
    running = namespace(scores).cumulative_sum(widen(scores), axis=1)
    return search_rows(running, like(quantiles, running) * running[:, -1:])


def seed(problems: Problems, quantiles: np.ndarray) -> Array:
    """Greedy k-means++: centre j is the best row among ``quantiles[j]`` of weight times squared distance.

    The best is that which saves the other rows most: in a sample, its own saving would favour outliers. The
    first is drawn by weight alone, at ``quantiles[0, 0]``.
    """
    xp, x = namespace(problems.x), problems.x
    weight = xp.ones_like(widen(x[:, :, 0])) if problems.weight is None else problems.weight

    def squared_to(points: Array) -> Array:
        each = (x - points[:, j, None, :] for j in range(points.shape[1]))
        return xp.stack([xp.sum(offsets * offsets, axis=2) for offsets in each], axis=1)

    centers = [rows_at(x, pick(weight, quantiles[0, :1]))]
    closest = squared_to(centers[0])
    for draws in quantiles[1:]:
        scores = weight * widen(closest[:, 0, :])
        drawn = pick(scores, draws)
        candidates = rows_at(x, drawn)
        trials = xp.minimum(squared_to(candidates), closest)
        costs = xp.sum(widen(trials) * weight[:, None, :], axis=2) + xp.take_along_axis(scores, drawn, axis=1)
        best = xp.argmin(costs, axis=1, keepdims=True)
        centers.append(rows_at(candidates, best))
        closest = rows_at(trials, best)
    return xp.concat(centers, axis=1)


PASSES = BatchedPasses(assign, pick, seed, interval_means)
