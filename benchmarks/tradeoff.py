"""Time against inertia, for four values of `effort` and for the peers. Draws build/tradeoff.png."""

from functools import partial
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator

from . import peers
from .datasets import FOLDER, held_out
from .embeddings import ours, quick_inertia
from .harness import OURS, compare, installed

SETS = [("embeddings", 2000), ("fashion", 200)]
EFFORTS = {OURS: 1, "0.3": 0.3, "2": 2, "4": 4}


def measure(name, k):
    """A title, and each contender's seconds and its inertia above our default's, in percent."""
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
    return f"{name}, {len(X):,} x {X.shape[1]}, k={k}", points


def draw(ax, points):
    curve = [points[title] for title in sorted(EFFORTS, key=EFFORTS.get)]
    ax.plot(*zip(*curve, strict=True), "o-", label=f"{OURS}, with its effort")
    for title, point in points.items():
        if title in EFFORTS:
            ax.annotate(EFFORTS[title], point, (-5, -5), textcoords="offset points", ha="right", va="top")
        else:
            ax.plot(*point, "s", label=title)
    ax.set(xscale="log", xlabel="seconds", ylabel="inertia above our default's, %")
    ax.set_yscale("asinh", linear_width=1)  # parts the close results, and keeps the far ones in view
    ax.yaxis.set_major_locator(FixedLocator([-10, -3, -1, 0, 1, 3, 10, 30, 100]))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    ax.margins(0.12)


def picture(panels):
    figure = Figure((11, 4), layout="constrained")
    for ax, (title, points) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        draw(ax, points)
        ax.set_title(title)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def main(only=None):
    if FOLDER is None:
        print("Skipped: XPCLUSTER_DATA is not set.")
        return
    figure = picture([measure(name, k) for name, k in SETS])
    Path("build").mkdir(exist_ok=True)
    figure.savefig("build/tradeoff.png", dpi=85)
