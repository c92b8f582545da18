"""Noise clusters and incomplete rows as plain float64 loops. Nothing here uses xpcluster."""

import numpy as np


def partial_distances(X, centers):
    """Squared, over the values that each row has, times d over their number."""
    X = np.asarray(X, float)
    table = np.empty((len(X), len(centers)))
    for i, row in enumerate(X):
        has = np.isfinite(row)
        table[i] = np.sum((row[has] - np.asarray(centers, float)[:, has]) ** 2, axis=1) * len(row) / has.sum()
    return table


def memberships(table, m, noise=np.inf):
    closeness = table ** (-1 / (m - 1))
    return closeness / (closeness.sum(axis=1, keepdims=True) + noise ** (-2 / (m - 1)))


def objective(X, centers, m, noise, weight):
    table = partial_distances(X, centers)
    u = memberships(table, m, noise)
    of_noise = 0 if noise == np.inf else noise**2 * (1 - u.sum(axis=1)) ** m
    return np.sum(weight * (np.sum(u**m * table, axis=1) + of_noise))


def means(X, shares):
    """Each coordinate over the rows that have it."""
    has = np.isfinite(X)
    return np.array(
        [[np.average(x[h], weights=s[h]) for x, h in zip(X.T, has.T, strict=True)] for s in shares.T]
    )


def cmeans(X, centers, m, noise, weight, steps):
    for _ in range(steps):
        centers = means(X, memberships(partial_distances(X, centers), m, noise) ** m * weight[:, None])
    return centers


def lloyd(X, centers, weight, steps):
    for _ in range(steps):
        labels = partial_distances(X, centers).argmin(axis=1)
        centers = means(X, np.eye(len(centers))[labels] * weight[:, None])
    return centers
