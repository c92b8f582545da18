"""predict, transform and predict_proba, on large input and on one row."""

from functools import partial

import sklearn.cluster

import xpcluster as xc

from . import peers
from .datasets import cases
from .harness import OURS, compare, installed

GENERATED = [
    (2_000_000, 3, 16, "f4"),
    (500_000, 32, 64, "f8"),
    (200_000, 128, 256, "f4"),
    (30_000, 768, 512, "f4"),
]


def hundred_rows(method, X):
    for row in range(100):
        method(X[row : row + 1])


def both_sizes(title, methods, X):
    compare(title, {name: partial(method, X) for name, method in methods.items()})
    compare(
        f"{title}, 100 calls of one row",
        {name: partial(hundred_rows, method, X) for name, method in methods.items()},
    )


def main(only=None):
    for title, X, k in cases(GENERATED, [], only):
        classes = {OURS: xc.KMeans, "scikit-learn": sklearn.cluster.KMeans}
        models = {name: each(k, init=X[:k], max_iter=2).fit(X[: 20 * k]) for name, each in classes.items()}
        for method in ("predict", "transform"):
            both_sizes(
                f"{method}: {title}", {name: getattr(model, method) for name, model in models.items()}, X
            )
        if installed("fcmeans") and X.shape[1] <= 32:
            ours = xc.FuzzyCMeans(k, m=2, init=X[:k], max_iter=2).fit(X[: 20 * k])
            theirs = peers.fuzzy_c_means(X[: 20 * k], k, 2.0, 2)
            methods = {OURS: ours.predict_proba, "fuzzy-c-means": theirs.soft_predict}
            both_sizes(f"predict_proba: {title}, a fifth of the rows", methods, X[: len(X) // 5])
