"""Ten Lloyd iterations by the portable engine, which any array library can run, beside scikit-learn."""

from functools import partial

import numpy as np
import sklearn.cluster

import xpcluster as xc

from .datasets import cases
from .harness import OURS, compare, inertia, installed
from .lloyd import distinct_rows

GENERATED = [
    (1_000_000, 6, 8, "f4"),
    (500_000, 6, 64, "f4"),
    (100_000, 128, 256, "f4"),
    (20_000, 768, 256, "f4"),
]
PUBLIC = [("fashion", 64), ("embeddings", 512)]


def fit(Estimator, X, start, **options):
    model = Estimator(len(start), init=start, n_init=1, max_iter=10, tol=0, **options)
    return np.asarray(model.fit(X).cluster_centers_)


def main(only=None):
    for title, X, k in cases(GENERATED, PUBLIC, only):
        start = distinct_rows(X, k)
        contenders = {
            OURS: partial(fit, xc.KMeans, X, start, engine="array-api"),
            "scikit-learn": partial(fit, sklearn.cluster.KMeans, X, start),
        }
        if installed("torch"):
            import torch

            contenders[f"{OURS} on PyTorch"] = partial(
                fit, xc.KMeans, torch.from_numpy(X), start, engine="array-api"
            )
        compare(title, contenders, partial(inertia, X))
