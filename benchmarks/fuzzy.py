"""Fuzzy c-means: plain iterations, default fits of small tables, incomplete rows, and acceleration."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import datasets
from sklearn.preprocessing import scale

import xpcluster as xc
from xpcluster._centroid.cmeans import FuzzyMeans
from xpcluster._rows.engines import open_rows

from . import peers
from .datasets import cases, overlapping
from .harness import OURS, compare, installed, measure

STEPS = 10
JOBS = [
    (2.0, [(500_000, 4, 8, "f4"), (200_000, 8, 16, "f4"), (100_000, 16, 16, "f8")], [("birch1", 30)]),
    (1.5, [(500_000, 4, 8, "f4"), (200_000, 4, 8, "f8")], []),
    (1.1, [(20_000, 128, 32, "f4")], [("letter", 26), ("fashion", 10)]),
]
WIDTHS = [(2, 100_000), (8, 50_000), (20, 50_000), (64, 20_000), (128, 20_000), (256, 10_000), (1024, 4000)]
APART = 16  # nearer groups make centres coincide at these m, which is no job worth timing


def objective(X, m, centers):
    table = cdist(X, centers, "sqeuclidean")
    closeness = (table.min(axis=1, keepdims=True) / table) ** (1 / (m - 1))
    return np.sum((closeness / closeness.sum(axis=1, keepdims=True)) ** m * table)


def ours(X, start, m):
    model = xc.FuzzyCMeans(len(start), m=m, init=start, max_iter=STEPS, tol=0, accelerate=False)
    return model.fit(X).cluster_centers_


def seconds(run):
    return measure(run, budget=0.3).seconds


def widths():
    print("\nOne iteration: our ms, and fuzzy-c-means' time over ours")
    shapes = [(dtype, k, m) for dtype in ("f4", "f8") for k, m in [(8, 2.0), (32, 1.1)]]
    print(f"  {'d':>5}", *(f"{f'{np.dtype(dtype)} k={k} m={m}':>20}" for dtype, k, m in shapes))
    for d, n in WIDTHS:
        print(f"  {d:5}", *(f"{one_iteration(n, d, *shape):>20}" for shape in shapes), flush=True)


def one_iteration(n, d, dtype, k, m):
    """Each library's step by itself, since a fit also checks and labels the rows, and may stop early."""
    X = overlapping(n, d, k, dtype, apart=APART + 2 * d**0.5)
    rows = open_rows(X, None, "auto").but(n_clusters=k, pass_cost=xc.FuzzyCMeans._pass_cost)
    model = FuzzyMeans(xc.KMeans(k, max_iter=1, random_state=0).fit(X).cluster_centers_, m)
    peer = peers.fuzzy_c_means(X, k, m, 1)
    own = seconds(lambda: [model.step(rows) for _ in range(STEPS)]) / STEPS
    theirs = seconds(lambda: (peer._update_centers(X), peer._update_u(X)))
    return f"{1e3 * own:.2f} {theirs / own:6.1f}"


def small_tables():
    from fcmeans import FCM

    def five_fits(Estimator, X, **options):
        return seconds(lambda: [Estimator(random_state=seed, **options).fit(X) for seed in range(5)]) / 5

    print("\nDefault fits: our m and ms; fuzzy-c-means' time over ours at m=2 and, if lower, at our m")
    tables = {f"200 x {d}": (overlapping(200, d, 7, apart=10 + d**0.5), 7) for d in (5, 100)}
    for name, k in [("iris", 3), ("wine", 3), ("breast_cancer", 2), ("diabetes", 5), ("digits", 10)]:
        tables[name] = scale(getattr(datasets, f"load_{name}")().data), k
    for name, (X, k) in tables.items():
        m = xc.FuzzyCMeans(k, random_state=0).fit(X).m_
        own = five_fits(xc.FuzzyCMeans, X, n_clusters=k)
        ratios = (five_fits(FCM, X, n_clusters=k, m=each) / own for each in sorted({2.0, m}, reverse=True))
        print(f"  {name:16} k={k:<4} m={m:<6}{1e3 * own:8.1f}", *(f"{ratio:8.2f}" for ratio in ratios))


def incomplete_rows():
    print(f"\n{STEPS} iterations on 300,000 x 12 float32, k=8, by the share of empty cells: ms")
    whole = overlapping(300_000, 12, 8, apart=6)
    options = {
        "init": xc.KMeans(8, random_state=0).fit(whole[:400]).cluster_centers_,
        "max_iter": STEPS,
        "tol": 0,
    }
    for share, policy in [
        (0, "raise"),
        (0, "partial"),
        (0.001, "omit"),
        (0.001, "partial"),
        (0.05, "partial"),
    ]:
        X = np.where(np.random.default_rng(0).random(whole.shape) < share, np.nan, whole)
        hard = xc.KMeans(8, nan_policy=policy, **options)
        fuzzy = xc.FuzzyCMeans(8, m=1.5, accelerate=False, nan_policy=policy, **options)
        times = (
            f"{type(each).__name__} {1e3 * seconds(partial(each.fit, X)):6.1f}" for each in (hard, fuzzy)
        )
        print(f"  {share:6.1%} {policy:8}", *times)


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

    for name, section in {"widths": widths, "small": small_tables, "incomplete": incomplete_rows}.items():
        if only in (None, name) and (name == "incomplete" or installed("fcmeans")):
            section()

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
