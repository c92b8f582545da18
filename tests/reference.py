"""Each method as a plain float64 loop over direct differences. Nothing here uses xpcluster."""

import itertools

import numpy as np


def squared_distances(X, centers):
    X = np.asarray(X, float)
    return np.stack([np.sum((X - center) ** 2, axis=1) for center in np.asarray(centers, float)], axis=1)


def memberships(X, centers, m):
    return memberships_of(squared_distances(X, centers), m)


def memberships_of(table, m):
    result = np.empty_like(table)
    for i, row in enumerate(table):
        if row.min() == 0:
            result[i] = (row == 0) / np.sum(row == 0)
        else:
            with np.errstate(over="ignore"):
                result[i] = 1 / np.sum((row[:, None] / row) ** (1 / (m - 1)), axis=1)
    return result


def inertia(X, centers, weight=1.0):
    return np.sum(weight * squared_distances(X, centers).min(axis=1))


def fuzzy_objective(X, centers, m, weight=1.0):
    return np.sum(weight * np.sum(memberships(X, centers, m) ** m * squared_distances(X, centers), axis=1))


def lloyd(X, centers, steps, weight=None, unit=False):
    """The centres after each step. No cluster may empty."""
    weight, path = np.ones(len(X)) if weight is None else weight, []
    for _ in range(steps):
        labels = squared_distances(X, centers).argmin(axis=1)
        centers = np.array([np.average(X[labels == j], 0, weight[labels == j]) for j in range(len(centers))])
        path.append(centers := centers / np.linalg.norm(centers, axis=1, keepdims=True) if unit else centers)
    return path


def cmeans(X, centers, m, steps, weight=None):
    """The centres after each step."""
    path = []
    for _ in range(steps):
        shares = memberships(X, centers, m) ** m * (1 if weight is None else weight[:, None])
        path.append(centers := shares.T @ X / shares.sum(axis=0)[:, None])
    return path


def isodata(X, centers, steps, min_size, max_std, min_distance, max_merges):
    """The final centres and the (iteration, kind) of each change, with no limits on k."""
    hint, log = len(centers), []
    for step in range(1, steps + 1):
        sizes = np.bincount(squared_distances(X, centers).argmin(axis=1), minlength=len(centers))
        log += [(step, "drop")] * int(np.sum(sizes < min_size))
        centers = centers[sizes >= min_size]
        labels, k = squared_distances(X, centers).argmin(axis=1), len(centers)
        groups = [X[labels == j] for j in range(k)]
        sizes, centers = np.array([len(g) for g in groups]), np.array([g.mean(axis=0) for g in groups])
        if step == steps:
            break
        spreads = np.array([np.sqrt(g.var(axis=0).sum()) for g in groups])
        result = []
        if k <= hint / 2 or (step % 2 == 1 and k < 2 * hint):
            for j, group in enumerate(groups):
                deviations = group.std(axis=0)
                large = spreads[j] > np.average(spreads, weights=sizes) and sizes[j] > 2 * (min_size + 1)
                if deviations.max() > max_std and (k <= hint / 2 or large):
                    offset = np.eye(X.shape[1])[deviations.argmax()] * deviations.max() / 2
                    result += [centers[j] - offset, centers[j] + offset]
                    log.append((step, "split"))
                else:
                    result.append(centers[j])
        if len(result) <= k:
            result, used = [], set()
            pairs = [
                (np.linalg.norm(centers[a] - centers[b]), a, b)
                for a, b in itertools.combinations(range(k), 2)
            ]
            for distance, a, b in sorted(pairs):
                if distance < min_distance and len(result) < max_merges and not used & {a, b}:
                    used |= {a, b}
                    result.append(np.average(centers[[a, b]], axis=0, weights=sizes[[a, b]]))
                    log.append((step, "merge"))
            result += [centers[j] for j in range(k) if j not in used]
        centers = np.array(result)
    return centers, log
