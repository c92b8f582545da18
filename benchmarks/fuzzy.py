"""Ten plain fuzzy iterations, and the passes that acceleration saves."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

import xpcluster as xc

from . import peers
from .datasets import cases
from .harness import OURS, compare, installed

STEPS = 10
JOBS = [
    (2.0, [(500_000, 4, 8, "f4"), (200_000, 8, 16, "f4"), (100_000, 16, 16, "f8")], [("birch1", 30)]),
    (1.5, [(500_000, 4, 8, "f4"), (200_000, 4, 8, "f8")], []),
    (1.1, [(20_000, 128, 32, "f4")], [("letter", 26), ("fashion", 10)]),
]
APART = 16  # nearer groups make centres coincide at these m, which is no job worth timing


def objective(X, m, centers):
    table = cdist(X, centers, "sqeuclidean")
    closeness = (table.min(axis=1, keepdims=True) / table) ** (1 / (m - 1))
    return np.sum((closeness / closeness.sum(axis=1, keepdims=True)) ** m * table)


def ours(X, start, m):
    model = xc.FuzzyCMeans(len(start), m=m, init=start, max_iter=STEPS, tol=0, accelerate=False)
    return model.fit(X).cluster_centers_


def main(only=None):
    for m, generated, public in JOBS:
        for title, X, k in cases(generated, public, only, APART):
            start = xc.KMeans(k, max_iter=1, random_state=0).fit(X).cluster_centers_
            contenders = {OURS: partial(ours, X, start, m)}
            if installed("fcmeans"):
                contenders["fuzzy-c-means"] = lambda X=X, k=k, m=m: (
                    peers.fuzzy_c_means(X, k, m, STEPS).centers
                )
            if installed("skfuzzy"):
                contenders["scikit-fuzzy"] = partial(peers.scikit_fuzzy, X, k, m, STEPS)
            compare(f"{title}, m={m}", contenders, partial(objective, X, m))

    print("\nPasses to converge from k-means++: plain, accelerated, and the ratio of their objectives")
    savings = []
    generated = [(20_000, d, k, dtype) for d, k in [(2, 5), (3, 16), (8, 8)] for dtype in ("f4", "f8")]
    for title, X, k in cases(
        generated, [("s1", 15), ("s4", 15), ("a3", 50), ("d31", 31), ("letter", 26)], only
    ):
        options = {"init": "k-means++", "random_state": 0, "max_iter": 5000}
        fast = xc.FuzzyCMeans(k, **options).fit(X)
        plain = xc.FuzzyCMeans(k, m=fast.m_, accelerate=False, **options).fit(X)
        savings.append(plain.n_iter_ / fast.n_iter_)
        ratio = fast.objective_ / plain.objective_
        print(f"  {title:40} m={fast.m_:<5}{plain.n_iter_:6}{fast.n_iter_:6}{ratio:12.7f}")
    if savings:
        print(f"  median saving: {np.median(savings):.1f}x")
