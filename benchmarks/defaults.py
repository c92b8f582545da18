"""The default fit, as the mean of three seeds; and the time to reach what faiss and SuperKMeans reach."""

import time
from functools import partial

import numpy as np

import xpcluster as xc

from . import peers
from .datasets import cases
from .harness import OURS, compare, inertia, installed, measure

GENERATED = [(1_000_000, 8, 32, "f4"), (100_000, 128, 128, "f4")]
PUBLIC = [("birch1", 100), ("letter", 26), ("fashion", 64), ("embeddings", 512), ("kdd", 100)]


def three_seeds(Estimator, X, k):
    return [Estimator(k, random_state=seed).fit(X).cluster_centers_ for seed in range(3)]


def quickest_to(X, k, target):
    """The quickest settings with which xpcluster labels every row at an inertia of `target` or less."""
    best = np.inf, None
    for init in ("random", "k-means++", "auto"):
        for rows_each in sorted({min(each, len(X) // k + 1) for each in (64, 256, 1024)}):
            for max_iter in (2, 4, 6, 9, 13, 18, 25, 50):
                options = {"init": init, "max_samples": rows_each * k, "max_iter": max_iter}
                model, start = xc.KMeans(k, n_init=1, random_state=0, **options), time.perf_counter()
                reached, seconds = model.fit(X).inertia_ <= target, time.perf_counter() - start
                if reached and seconds < best[0]:
                    best = seconds, options
                if reached or seconds > best[0] or model.converged_:
                    break
    return best[1]


def race(X, k):
    rivals = {"faiss": partial(peers.faiss_kmeans, X, k)} if installed("faiss") else {}
    if installed("superkmeans") and X.shape[1] >= 128:  # it is made for embeddings
        rivals["SuperKMeans"] = partial(peers.super_kmeans, X, k)
    for name, run in rivals.items():
        theirs = measure(run, partial(inertia, X))
        line = f"  {name}'s default: {1e3 * theirs.seconds:.0f} ms to {theirs.objective:.6g}; "
        if options := quickest_to(X, k, theirs.objective):
            ours = measure(partial(xc.KMeans(k, n_init=1, random_state=0, **options).fit, X)).seconds
            print(
                f"{line}ours {1e3 * ours:.0f} ms, ratio {theirs.seconds / ours:.2f}, with {options}",
                flush=True,
            )
        else:
            print(f"{line}not reached")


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
        race(X, k)
    print(f"\nGeometric mean against the faster peer: {np.exp(np.mean(np.log(ratios))):.2f}")
