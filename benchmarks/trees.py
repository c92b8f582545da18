"""pdist, linkage and the local outlier factor."""

from functools import partial

import numpy as np
import scipy.cluster.hierarchy
import scipy.spatial.distance
import sklearn.neighbors

import xpcluster as xc
from xpcluster._pairwise.linkage import METHODS
from xpcluster._validation.metrics import METRICS

from .datasets import FOLDER, overlapping, real
from .harness import OURS, compare, installed


def tables(shapes, public=()):
    """(title, X): float64 groups of each shape, and the first rows of each public set."""
    for n, d in shapes:
        yield f"{n} x {d}", partial(overlapping, n, d, 16, "f8")
    for name, n in public if FOLDER else ():
        yield f"{name}, {n} rows", lambda name=name, n=n: real(name)[:n].astype(float)


def distances(X, metric):
    X = {"hamming": np.round(X), "jaccard": X > 0}.get(metric, X)
    options = {"p": 3} if metric == "minkowski" else {}
    modules = {OURS: xc.distance, "scipy": scipy.spatial.distance}
    return {name: partial(each.pdist, X, metric, **options) for name, each in modules.items()}, np.sum


def trees(X, method, condensed=False):
    y = scipy.spatial.distance.pdist(X) if condensed else X
    functions = {OURS: xc.hierarchy.linkage}
    if installed("fastcluster"):
        import fastcluster

        functions["fastcluster"] = fastcluster.linkage
        if not (condensed or METHODS[method].needs_table):
            functions["fastcluster, vector"] = fastcluster.linkage_vector
    else:
        functions["scipy"] = scipy.cluster.hierarchy.linkage
    return {name: partial(each, y, method) for name, each in functions.items()}, lambda Z: Z[:, 2].sum()


def spanning_trees(X):
    """The peer stops at the sorted edges, where linkage also numbers the merges."""
    runs = {OURS: lambda: xc.hierarchy.linkage(X)[:, 2]}
    if installed("quitefastmst"):
        import quitefastmst

        runs["quitefastmst"] = lambda: quitefastmst.mst_euclid(X)[0]
    return runs, np.sum


def outliers(X):
    models = {OURS: xc.LocalOutlierFactor()}
    for algorithm in ["brute"] * (len(X) <= 50_000) + ["kd_tree"] * (X.shape[1] <= 8):
        models[f"scikit-learn, {algorithm}"] = sklearn.neighbors.LocalOutlierFactor(
            algorithm=algorithm, n_jobs=-1
        )
    if installed("sklearnex"):
        from sklearnex.neighbors import LocalOutlierFactor

        algorithm = "kd_tree" if X.shape[1] <= 8 else "brute"
        models[f"intelex, {algorithm}"] = LocalOutlierFactor(algorithm=algorithm, n_jobs=-1)
    runs = {name: partial(model.fit, X) for name, model in models.items()}
    return runs, lambda model: -np.median(model.negative_outlier_factor_)


def jobs():
    """(title, a maker of X, a maker of the contenders and their scorer from X)."""
    for shape, make in tables([(4000, 16), (100, 8), (6000, 3), (1000, 512)]):
        for metric in [name for name, info in METRICS.items() if not info.from_scipy] + ["canberra"]:
            yield f"pdist {shape}, {metric}", make, partial(distances, metric=metric)
    for shape, make in tables(
        [(10_000, 16), (5000, 13), (500, 100), (200, 8), (10_000, 2), (3000, 256)], [("letter", 10_000)]
    ):
        for method in METHODS:
            yield f"linkage {shape}, {method}", make, partial(trees, method=method)
    for shape, make in tables([(10_000, 16)]):
        for method in METHODS:
            yield f"condensed {shape}, {method}", make, partial(trees, method=method, condensed=True)
    for shape, make in tables(
        [(1_000_000, 2), (2_000_000, 3), (300_000, 5), (50_000, 8)], [("letter", 20_000)]
    ):
        yield f"single linkage {shape}", make, spanning_trees
    shapes = [(30_000, 12), (30_000, 64), (200_000, 3), (500, 8), (500, 1536), (50_000, 6)]
    for shape, make in tables(shapes, [("letter", 20_000), ("fashion", 10_000)]):
        yield f"LOF {shape}", make, outliers


def main(only=None):
    for title, make, contenders in jobs():
        if not only or only in title:
            compare(title, *contenders(make()))
