"""The default fit on real vectors against e-means, and the quick one against the quickest peers."""

import time
import tracemalloc
from functools import partial

import numpy as np

import xpcluster as xc

from . import peers
from .datasets import FOLDER, held_out, overlapping
from .harness import OURS, compare, installed, measure

CASES = [
    ("embeddings", 200), ("fashion", 200), ("bert", 200),
    ("embeddings", 2000), ("bert", 2000),
    ("embeddings", 4096), ("bert", 4096), ("patches", 4096),
]  # fmt: skip
QUICK_CASES = [("embeddings", 2000), ("bert", 4096)]
QUICK = 0.3
FALLING = np.float32(0.7) ** np.arange(16, dtype=np.float32)  # deviations, as of principal components


def ours(X, k, **options):
    return xc.KMeans(k, random_state=0, **options).fit(X).cluster_centers_


def against_e_means(name, k):
    X, new = held_out(name)
    centers = {}

    def run(title, fit):
        centers[title] = fit(X, k)

    contenders = {OURS: partial(run, OURS, ours), "e-means": partial(run, "e-means", peers.e_means)}
    results = compare(f"{name}, {len(X)} x {X.shape[1]}, k={k}", contenders)
    fitted, unseen = (np.divide(*(quick_inertia(A, c) for c in centers.values())) - 1 for A in (X, new))
    model = xc.KMeans.from_centers(centers[OURS])
    passes = results[OURS].seconds / measure(partial(model.predict, X)).seconds
    print(f"  our inertia: {fitted:+.2%} fitted, {unseen:+.2%} held out; {passes:.1f} labelling passes")


def quick_inertia(X, centers):
    """By our exact search, since a float64 product would take minutes here."""
    return -xc.KMeans.from_centers(np.asarray(centers, np.float32)).score(X)


def against_quick_peers(name, k):
    X = held_out(name)[0]
    contenders = {OURS: partial(ours, X, k, effort=QUICK)} | peers.quick_modes(X, k)
    compare(f"effort={QUICK}: {name}, k={k}", contenders, partial(quick_inertia, X))


def many_centres(X, k, peer_rows=None):
    """One fit and its memory. The time of e-means is scaled up from labelling and updating on a few rows."""
    tracemalloc.start()
    start = time.perf_counter()
    model = xc.KMeans(k, random_state=0).fit(X)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    part = X[: 2**34 // (k * X.shape[1])]
    labelling = measure(partial(model.predict, part)).seconds * len(X) / len(part)
    print(
        f"\n{len(X)} x {X.shape[1]}, k={k}: {seconds:.1f} s, {seconds / labelling:.1f} passes, {peak:.0f} MB"
    )
    if peer_rows:
        theirs = peers.e_means_estimate(X[:peer_rows], model.cluster_centers_) * len(X) / peer_rows
        print(f"  e-means, estimated from {peer_rows} rows: {theirs:.0f} s, ratio {theirs / seconds:.1f}")


def main(only=None):
    if FOLDER is None or not installed("faiss"):
        print("Skipped: needs XPCLUSTER_DATA and faiss.")
        return
    jobs = {f"default {name} {k}": partial(against_e_means, name, k) for name, k in CASES}
    jobs |= {f"quick {name} {k}": partial(against_quick_peers, name, k) for name, k in QUICK_CASES}
    jobs["65536"] = lambda: many_centres(held_out("patches")[0], 65_536, peer_rows=32_768)
    jobs["million"] = lambda: many_centres(overlapping(4_000_000, 16, 4096) * FALLING, 1_000_000)
    for title, job in jobs.items():
        if not only or only in title:
            job()
