"""Time against inertia, for a few of our settings and each peer's default. Draws build/tradeoff.png."""

from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

import xpcluster as xc

from . import peers
from .datasets import FOLDER, real
from .harness import OURS, compare, inertia, installed

SETS = [("fashion", 64), ("embeddings", 512)]
SETTINGS = {
    "random, 3 steps": {"init": "random", "n_init": 1, "max_iter": 3},
    "random, 10 steps": {"init": "random", "n_init": 1, "max_iter": 10},
    "k-means++": {"init": "k-means++"},
    OURS: {},
}


def centers(Estimator, X, k, **options):
    return Estimator(k, random_state=0, **options).fit(X).cluster_centers_


def draw(ax, name, k):
    X = real(name)
    contenders = {title: partial(centers, xc.KMeans, X, k, **SETTINGS[title]) for title in reversed(SETTINGS)}
    contenders |= {title: partial(centers, each, X, k) for title, each in peers.kmeans_classes().items()}
    for title, run in {"faiss": peers.faiss_kmeans, "SuperKMeans": peers.super_kmeans}.items():
        if installed(title.lower()):
            contenders[title] = partial(run, X, k)
    results = compare(f"{name}, k={k}", contenders, partial(inertia, X))
    points = {
        title: (each.seconds, 100 * (each.objective / results[OURS].objective - 1))
        for title, each in results.items()
    }
    ax.plot(*zip(*map(points.get, SETTINGS), strict=True), "o-", label=OURS)
    for title, point in points.items():
        if title in SETTINGS:
            caption = "default" if title == OURS else title
            ax.annotate(caption, point, (6, 3), textcoords="offset points", size=8)
        else:
            ax.plot(*point, "s", label=title)
    ax.set(title=f"{name}, {len(X):,} x {X.shape[1]}, k={k}", xscale="log", xlabel="seconds")
    ax.set_ylabel("inertia above our default's, %")
    ax.margins(0.2, 0.1)


def main(only=None):
    if FOLDER is None:
        print("Skipped: XPCLUSTER_DATA is not set.")
        return
    figure = Figure((11, 4), layout="constrained")
    for ax, (name, k) in zip(figure.subplots(1, len(SETS)), SETS, strict=True):
        draw(ax, name, k)
    ax.legend()
    Path("build").mkdir(exist_ok=True)
    figure.savefig("build/tradeoff.png", dpi=85)
