"""Twenty Lloyd iterations from one start, with every row labelled."""

from functools import partial

import numpy as np

import xpcluster as xc

from . import peers
from .datasets import cases
from .harness import OURS, compare, inertia, installed

GENERATED = [
    (2_000_000, 3, 16, "f4"),
    (1_000_000, 8, 32, "f4"),
    (500_000, 16, 64, "f4"),
    (500_000, 32, 64, "f8"),
    (200_000, 128, 256, "f4"),
    (50_000, 768, 512, "f4"),
]
PUBLIC = [("birch1", 100), ("letter", 26), ("fashion", 64), ("embeddings", 512), ("kdd", 100)]


def distinct_rows(X, k):
    rows = np.unique(X[np.random.default_rng(0).choice(len(X), min(len(X), 20 * k), replace=False)], axis=0)
    return np.random.default_rng(0).permutation(rows)[:k]


def fit(Estimator, X, start, **options):
    return Estimator(len(start), init=start, n_init=1, max_iter=20, tol=0, **options).fit(X).cluster_centers_


def main(only=None):
    for title, X, k in cases(GENERATED, PUBLIC, only):
        start, classes = distinct_rows(X, k), peers.kmeans_classes()
        contenders = {
            name: partial(fit, each, X, start) for name, each in {OURS: xc.KMeans, **classes}.items()
        }
        contenders["scikit-learn elkan"] = partial(fit, classes["scikit-learn"], X, start, algorithm="elkan")
        if installed("faiss"):
            contenders["faiss"] = partial(
                peers.faiss_kmeans, X, k, start, niter=20, max_points_per_centroid=len(X)
            )
        compare(title, contenders, partial(inertia, X))
