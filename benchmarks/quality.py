"""How good the default fit is: true groups found over 20 seeds, and the gap to proven optima."""

import json
import time

import numpy as np
import sklearn.cluster
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_iris

import xpcluster as xc

from .datasets import FOLDER, sipu

SETS = ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "d31", "birch1", "birch2"]
SEEDS = 20
CONTENDERS = {
    "xpcluster": lambda k, seed: xc.KMeans(k, random_state=seed),
    "scikit-learn": lambda k, seed: sklearn.cluster.KMeans(k, random_state=seed),
    "n_init=10": lambda k, seed: sklearn.cluster.KMeans(k, n_init=10, random_state=seed),
}


def finds_every_group(centers, true_centers):
    """Whether nearest neighbours pair the two sets one to one, both ways (a centroid index of 0)."""
    table = cdist(centers, true_centers)
    return len(set(table.argmin(axis=0))) == len(set(table.argmin(axis=1))) == len(centers)


def true_groups(names):
    print(f"\n{'found %, mean ms':18}" + "".join(f"{name:>18}" for name in CONTENDERS))
    for name in names:
        X, labels = sipu(name)
        truth = np.array([X[labels == j].mean(axis=0) for j in range(labels.max() + 1)])
        line = f"  {name:16}"
        for contender, make in CONTENDERS.items():
            seeds = 2 if contender == "n_init=10" and len(X) > 10_000 else SEEDS  # seconds a fit
            make(len(truth), 0).set_params(max_iter=2).fit(X)
            start = time.perf_counter()
            fits = [make(len(truth), seed).fit(X) for seed in range(seeds)]
            milliseconds = 1e3 * (time.perf_counter() - start) / seeds
            found = 100 * np.mean([finds_every_group(fit.cluster_centers_, truth) for fit in fits])
            line += f"{found:9.0f}{milliseconds:9.1f}"
        print(line, flush=True)


def parted_groups():
    """Unit Gaussians of 30 rows on average, the nearest two of which lie 10 deviations apart."""
    print("\nEvery well-parted Gaussian group found, of 10 runs, each on fresh data")
    for k, d in (50, 8), (50, 64), (80, 12), (200, 32), (400, 16), (1000, 8), (1000, 64):
        found = 0
        for seed in range(10):
            rng = np.random.default_rng(seed)
            truth = rng.normal(size=(k, d))
            truth *= 10 / pdist(truth).min()
            X = (truth[rng.integers(k, size=30 * k)] + rng.normal(size=(30 * k, d))).astype(np.float32)
            found += finds_every_group(xc.KMeans(k, random_state=seed).fit(X).cluster_centers_, truth)
        print(f"  {k} groups in {d} dimensions: {found}", flush=True)


def optima():
    sets = {"iris": load_iris().data, "ruspini": np.loadtxt(FOLDER / "reference" / "ruspini.txt")}
    known = json.loads((FOLDER / "reference" / "mssc_optima.json").read_text())
    print("\nMean gap to the least sums of squares, iris and Ruspini, k=2..10")
    for name, make in CONTENDERS.items():
        start = time.perf_counter()
        gaps = [
            make(case["k"], seed).fit(sets[case["data"]]).inertia_ / case["sse"] - 1
            for case in known
            for seed in range(SEEDS)
        ]
        print(
            f"  {name:16}{np.mean(gaps):9.2%}{1e3 * (time.perf_counter() - start) / len(gaps):9.1f} ms",
            flush=True,
        )


def main(only=None):
    if FOLDER is None:
        print("Skipped: XPCLUSTER_DATA is not set.")
        return
    true_groups([name for name in SETS if not only or only in name])
    if not only or only in "parted":
        parted_groups()
    if not only or only in "optima":
        optima()
