"""The default fit, as the mean of three seeds."""

from functools import partial

import numpy as np

import xpcluster as xc

from . import peers
from .datasets import cases
from .harness import OURS, compare, inertia

GENERATED = [(1_000_000, 8, 32, "f4"), (100_000, 128, 128, "f4")]
PUBLIC = [("birch1", 100), ("letter", 26), ("fashion", 64), ("embeddings", 512), ("kdd", 100)]


def three_seeds(Estimator, X, k):
    return [Estimator(k, random_state=seed).fit(X).cluster_centers_ for seed in range(3)]


def main(only=None):
    ratios = []
    for title, X, k in cases(GENERATED, PUBLIC, only):
        classes = {OURS: xc.KMeans, **peers.kmeans_classes()}
        contenders = {name: partial(three_seeds, each, X, k) for name, each in classes.items()}
        results = compare(
            f"{title} (three fits)", contenders, lambda fits, X=X: np.mean([inertia(X, c) for c in fits])
        )
        ours = results.pop(OURS).seconds
        ratios.append(min(result.seconds for result in results.values()) / ours)
    print(f"\nGeometric mean against the faster peer: {np.exp(np.mean(np.log(ratios))):.2f}")
