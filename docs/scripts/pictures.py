"""Draws the pictures of the manual into docs/images."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris, make_blobs

import xpcluster as xc

IMAGES = Path(__file__).parent.parent / "images"


def plots():
    iris = load_iris().data
    blobs, _ = make_blobs(4000, centers=9, center_box=(-25, 25), random_state=3)
    fuzzy = xc.FuzzyCMeans(3, init="membership", random_state=0).fit(iris)
    drawings = {
        "clusters": (iris, fuzzy.labels_, fuzzy.cluster_centers_),
        "memberships": (fuzzy.predict_proba(iris),),
        "objective": (fuzzy,),
        "scores": (xc.select_k(xc.KMeans(random_state=0), blobs, range(2, 19)),),
        "events": (xc.ISODATA(16, random_state=0).fit(blobs),),
        "dendrogram": (xc.hierarchy.linkage(iris, "ward"), 14),
    }
    figure, axes = plt.subplots(2, 3, figsize=(13, 7), layout="constrained")
    for ax, (name, arguments) in zip(axes.flat, drawings.items(), strict=True):
        getattr(xc.plot, name)(*arguments, ax=ax).set_title(name)
    return figure


def rails():
    rng = np.random.default_rng(0)
    along = rng.uniform(0, 30, 600)
    X = np.c_[along, along / 2 + 3 * (np.arange(600) % 2) + rng.normal(0, 0.3, 600)]
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    for ax, Estimator in zip(axes, (xc.FuzzyCMeans, xc.GustafsonKessel), strict=True):
        model = Estimator(2, random_state=0).fit(X)
        xc.plot.clusters(X, model.labels_, model.cluster_centers_, ax=ax).set_title(Estimator.__name__)
    return figure


if __name__ == "__main__":
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    for draw in (plots, rails):
        draw().savefig(IMAGES / f"{draw.__name__}.png", dpi=80)
