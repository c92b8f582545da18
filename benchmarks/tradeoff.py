"""Time against inertia, for four values of `effort` and for the peers. Draws build/tradeoff.png."""

from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from . import peers
from .datasets import FOLDER, held_out
from .embeddings import ours, quick_inertia
from .harness import OURS, compare, installed

SETS = [("embeddings", 2000), ("fashion", 200)]
EFFORTS = {OURS: 1, "0.3": 0.3, "2": 2, "4": 4}


def draw(ax, name, k):
    X = held_out(name)[0]
    contenders = {title: partial(ours, X, k, effort=effort) for title, effort in EFFORTS.items()}
    contenders |= peers.quick_modes(X, k)
    if installed("faiss"):
        contenders |= {"e-means": partial(peers.e_means, X, k), "faiss": partial(peers.faiss_kmeans, X, k)}
    results = compare(f"{name}, k={k}", contenders, partial(quick_inertia, X))
    points = {
        title: (each.seconds, 100 * (each.objective / results[OURS].objective - 1))
        for title, each in results.items()
    }
    ax.plot(*zip(*map(points.get, sorted(EFFORTS, key=EFFORTS.get)), strict=True), "o-", label=OURS)
    for title, point in points.items():
        if title in EFFORTS:
            ax.annotate(f"effort={EFFORTS[title]}", point, (6, 3), textcoords="offset points", size=8)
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
