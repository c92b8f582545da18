"""Finding the number of clusters: how often it is right, and how long it and the scores take."""

import time
from functools import partial

import numpy as np
import sklearn.cluster
import sklearn.metrics

import xpcluster as xc

from . import peers
from .datasets import FOLDER, overlapping, sipu
from .harness import OURS, compare, inertia, installed

SEPARATE = ["r15", "s1", "s2", "a1", "a2", "a3", "d31"]
HARDER = ["s3", "s4", "unbalance"]
GENERATED = [(5, 10), (10, 6), (20, 25), (30, 15)]  # features, groups
SEEDS = 10


def generated(d, k, seed):
    """Gaussians of 50 to 300 rows and deviations of 0.6 to 1.4, whose closest two centres are 8 apart."""
    rng = np.random.default_rng([d, k, seed])
    centers = rng.normal(size=(k, d))
    centers *= 8 / (np.linalg.norm(centers - centers[:, None], axis=2) + 99 * np.eye(k)).min()
    truth = np.repeat(np.arange(k), rng.integers(50, 301, k))
    return centers[truth] + rng.uniform(0.6, 1.4, (k, 1))[truth] * rng.normal(size=(len(truth), d))


def labelled_sets(names):
    """(title, one X for each seed, true k)"""
    for name in names if FOLDER else ():
        X, labels = sipu(name)
        yield name, [X] * SEEDS, int(labels.max()) + 1
    for d, k in GENERATED:
        yield f"{d}-D, {k} groups", [generated(d, k, seed) for seed in range(SEEDS)], k


def found():
    """The share of runs that end at the true k. Each seed has its own scale, from 1e-10 to 1e8."""
    finders = {
        "ISODATA": lambda X, k, seed: [xc.ISODATA(h, random_state=seed).fit(X).n_clusters_ for h in hints(k)],
        "FuzzyISODATA": lambda X, k, seed: [
            xc.FuzzyISODATA(h, random_state=seed).fit(X).n_clusters_ for h in hints(k)
        ],
        "select_k": lambda X, k, seed: [xc.select_k(xc.KMeans(random_state=seed), X, span(k)).best_k],
    }
    print(f"\n{'true k found, %':20}" + "".join(f"{name:>14}" for name in finders))
    for title, copies, k in labelled_sets(SEPARATE + HARDER):
        shares = [
            np.mean([np.equal(find(X * 100.0 ** (seed - 5), k, seed), k) for seed, X in enumerate(copies)])
            for find in finders.values()
        ]
        print(f"  {title:18}" + "".join(f"{100 * share:14.0f}" for share in shares), flush=True)


def hints(k):
    return round(0.6 * k), round(1.6 * k)


def span(k):
    return range(2, 2 * k + 1)


def selection():
    """`select_k` against a loop of scikit-learn's KMeans(n_init=10), both by Calinski-Harabasz."""

    def ours(X, ks):
        return xc.select_k(xc.KMeans(random_state=0), X, ks, "calinski_harabasz").best_k

    def loop(X, ks):
        fits = (sklearn.cluster.KMeans(k, n_init=10, random_state=0).fit(X) for k in ks)
        return ks[np.argmax([sklearn.metrics.calinski_harabasz_score(X, fit.labels_) for fit in fits])]

    print(f"\n{'k from 2 to twice':20}{'true k':>7}{'ours':>6}{'ms':>8}{'loop':>6}{'ms':>8}{'ratio':>7}")
    for title, (X, *_), k in labelled_sets(SEPARATE + HARDER):
        line, times = f"  {title:18}{k:7}", []
        for choose in (ours, loop):
            choose(X, range(2, 4))  # loads the code
            start = time.perf_counter()
            best = choose(X, span(k))
            times.append(time.perf_counter() - start)
            line += f"{best:6}{1e3 * times[-1]:8.0f}"
        print(f"{line}{times[1] / times[0]:7.1f}", flush=True)


def scene(n):
    """n pixels drawn from the Landsat scene, each band moved by up to 2 so that few repeat."""
    import rasterio

    with rasterio.open(FOLDER / "RGB.byte.tif") as source:
        bands = source.read().reshape(3, -1).T
    rng = np.random.default_rng(0)
    drawn = rng.choice(bands[bands.any(axis=1)], n)
    return np.clip(drawn + rng.integers(-2, 3, drawn.shape), 0, 255).astype(np.uint8)


def pixels():
    """A whole ISODATA fit against as many plain Lloyd iterations at its final k, from random rows."""
    cases = [("8 overlapping bands", overlapping(10**6, 8, 12), {})]
    if FOLDER and installed("rasterio"):
        X = scene(10**6)
        cases += [("Landsat", X, {}), ("Landsat", X, {"max_std": 12, "min_distance": 18, "min_size": 1000})]
    for title, X, options in cases:
        model = xc.ISODATA(10, random_state=0, **options).fit(X)
        k, steps, floats = model.n_clusters_, model.n_iter_, X.astype(np.float32)
        start = floats[np.random.default_rng(0).choice(len(X), k, replace=False)]
        contenders = {OURS: partial(model.fit, X)} | {
            name: partial(KMeans(k, init=start, n_init=1, max_iter=steps, tol=0).fit, floats)
            for name, KMeans in peers.kmeans_classes().items()
        }
        title = f"ISODATA(10), {options or 'defaults'}, {title}, 1000000 pixels: k={k}, {steps} iterations"
        compare(title, contenders, lambda fit, X=floats: inertia(X, fit.cluster_centers_))


def scores():
    for name, n, d, dtype in [
        ("silhouette_score", 30_000, 16, "f8"),
        ("silhouette_score", 30_000, 16, "f4"),
        ("silhouette_score", 8_000, 512, "f4"),
        ("silhouette_score", 1_000, 4, "f8"),
        ("calinski_harabasz_score", 1_000_000, 16, "f4"),
        ("davies_bouldin_score", 1_000_000, 16, "f4"),
    ]:
        X = overlapping(n, d, 10, dtype)
        labels = xc.KMeans(10, random_state=0).fit(X).labels_
        modules = {OURS: xc.metrics, "scikit-learn": sklearn.metrics}
        contenders = {key: partial(getattr(module, name), X, labels) for key, module in modules.items()}
        compare(f"{name}, {n} x {d} {X.dtype}", contenders, float)


def main(only=None):
    for part in (found, selection, pixels, scores):
        if not only or only in part.__name__:
            part()
