"""Distances, trees, outliers, scores and pictures. The peer is SciPy or scikit-learn, unless named."""

import io
from functools import partial

import numpy as np
import scipy.cluster.hierarchy
import scipy.spatial.distance
import sklearn.cluster
import sklearn.metrics
import sklearn.neighbors
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

import xpcluster as xc

from . import inputs
from .centers import named
from .inputs import Case, blobs


def both(ours, theirs, name, *arguments, **options):
    return [partial(getattr(module, name), *arguments, **options) for module in (ours, theirs)]


def distances(name, metric, d, n, dtype="f8"):
    X = blobs(n, d, dtype)
    return both(
        xc.distance, scipy.spatial.distance, name, *([X] if name == "pdist" else [X, X[:300]]), metric
    )


def linkage(method, d, n, change=np.asarray, metric="euclidean"):
    return both(xc.hierarchy, scipy.cluster.hierarchy, "linkage", change(blobs(n, d, "f8")), method, metric)


def on_tree(name, arguments, n):
    Z = xc.hierarchy.linkage(blobs(n, 5), "ward").astype(float)
    return both(xc.hierarchy, scipy.cluster.hierarchy, name, Z, *arguments)


def agglomerative(d, n):
    X = blobs(n, d)
    return [partial(module.AgglomerativeClustering(7).fit, X) for module in (xc, sklearn.cluster)]


def outliers(d, n, change=np.asarray, novelty=False):
    X = change(blobs(n, d))
    models = (
        xc.LocalOutlierFactor(novelty=novelty),
        sklearn.neighbors.LocalOutlierFactor(novelty=novelty, n_jobs=-1),
    )
    return [
        partial(model.fit(X).score_samples, X + 0.1) if novelty else partial(model.fit, X) for model in models
    ]


def score(name, d, k, n, **options):
    X = blobs(n, d)
    return both(xc.metrics, sklearn.metrics, name, X, xc.KMeans(k, max_iter=1).fit_predict(X), **options)


def sparse_score(name, d, n):
    """Where scikit-learn takes no sparse rows, it gets them dense."""
    X = inputs.documents(n, d)
    labels, given = xc.KMeans(6, max_iter=1).fit_predict(X), X.copy if "silhouette" in name else X.toarray
    return partial(getattr(xc.metrics, name), X, labels), lambda: getattr(sklearn.metrics, name)(
        given(), labels
    )


def spanning_tree(d, n):
    from quitefastmst import mst_euclid

    X = blobs(n, d, "f8")
    return partial(xc.hierarchy.linkage, X, "single"), partial(mst_euclid, X)


def flat_clusters(n):
    return both(xc.hierarchy, scipy.cluster.hierarchy, "fclusterdata", blobs(n, 11, "f8"), 6, "maxclust")


def fuzzy_score(name, n):
    X = blobs(n, 5, "f8")
    model = xc.FuzzyCMeans(7, m=1.3, max_iter=2).fit(X)
    u, centers = model.predict_proba(X), model.cluster_centers_

    def xie_beni():
        table = scipy.spatial.distance.cdist(X, centers, "sqeuclidean")
        return np.sum(u**2 * table) / n / scipy.spatial.distance.pdist(centers, "sqeuclidean").min()

    def fuzzy_silhouette():
        top = np.sort(u, axis=1)
        return np.average(
            sklearn.metrics.silhouette_samples(X, u.argmax(axis=1)), weights=top[:, -1] - top[:, -2]
        )

    arguments, baseline = {
        "partition_coefficient": ([u], lambda: np.sum(u**2) / n),
        "partition_entropy": ([u], lambda: np.sum(entr(u)) / n),
        "xie_beni": ([X, u, centers], xie_beni),
        "fuzzy_silhouette": ([X, u], fuzzy_silhouette),
    }[name]
    return partial(getattr(xc.metrics, name), *arguments), baseline


def agreement(name, n):
    truth, labels = np.random.default_rng(0).integers(17, size=(2, n))

    def baseline():
        table = sklearn.metrics.cluster.contingency_matrix(truth, labels)
        return table.max(axis=0) if name == "purity" else table[linear_sum_assignment(table, maximize=True)]

    return partial(getattr(xc.metrics, name), truth, labels), baseline


def picture(name, n):
    from matplotlib.figure import Figure

    X = blobs(n, 5)
    model = xc.FuzzyCMeans(7, m=1.3, max_iter=2).fit(X)
    u, Z = model.predict_proba(X), xc.hierarchy.linkage(X[:5000], "ward").astype(float)
    found, isodata = xc.select_k(xc.KMeans(), X, range(2, 9)), xc.ISODATA(7).fit(X)
    drawings = {
        "objective": (partial(xc.plot.objective, model), lambda ax: ax.plot(model.objective_history_)),
        "scores": (
            partial(xc.plot.scores, found),
            lambda ax: ax.plot(found.k_values, found.scores["davies_bouldin"]),
        ),
        "events": (
            partial(xc.plot.events, isodata),
            lambda ax: ax.plot([e.n_clusters for e in isodata.events_]),
        ),
        "clusters": (
            partial(xc.plot.clusters, X, model.labels_),
            lambda ax: ax.scatter(*X.T[:2], c=model.labels_),
        ),
        "memberships": (partial(xc.plot.memberships, u), lambda ax: ax.plot(u)),
        "dendrogram": (
            partial(xc.plot.dendrogram, Z),
            partial(scipy.cluster.hierarchy.dendrogram, Z, 30, "lastp"),
        ),
    }

    def render(draw):
        figure = Figure()
        draw(ax=figure.add_subplot())
        figure.savefig(io.BytesIO(), format="raw")

    return [partial(render, draw) for draw in drawings[name]]


def cases():
    quadratic = partial(Case, least=30, power=2)
    for metric, d in [
        ("euclidean", 1),
        ("cosine", 100),
        ("cityblock", 17),
        ("mahalanobis", 5),
        ("euclidean", 1536),
    ]:
        yield quadratic(
            f"pdist, {metric}, d={d}", 150 if d > 100 else 500, partial(distances, "pdist", metric, d)
        )
        yield Case(
            f"cdist, {metric}, d={d}", 300 if d > 100 else 5000, partial(distances, "cdist", metric, d), 10
        )
    yield quadratic("pdist, jaccard, bool", 500, partial(distances, "pdist", "jaccard", 100, dtype="?"))
    for method in ("single", "complete", "average", "weighted", "centroid", "median", "ward"):
        for d in (5, 100):
            yield quadratic(f"linkage, {method}, d={d}", 500, partial(linkage, method, d))
    for change in (inputs.sorted_rows, inputs.duplicates, inputs.heavy_tails):
        for method in ("average", "ward"):
            yield quadratic(
                f"linkage, {method}, {named(change)}", 500, partial(linkage, method, 5, change=change)
            )
    yield quadratic("linkage, average, cosine", 500, partial(linkage, "average", 17, metric="cosine"))
    for d in (2, 4):
        yield Case(f"linkage, single, d={d} (quitefastmst)", 30_000, partial(spanning_tree, d))
    yield quadratic("fclusterdata", 1000, flat_clusters)
    yield Case("fcluster", 2000, partial(on_tree, "fcluster", (7, "maxclust")))
    yield Case("inconsistent", 2000, partial(on_tree, "inconsistent", ()))
    yield quadratic("cophenet", 500, partial(on_tree, "cophenet", ()))
    yield quadratic("AgglomerativeClustering, d=17", 500, partial(agglomerative, 17))
    for d, n in [(1, 10_000), (3, 10_000), (5, 5000), (17, 2000), (100, 1500), (1536, 500)]:
        yield quadratic(f"LocalOutlierFactor, d={d}", n, partial(outliers, d))
    for change in (inputs.duplicates, inputs.heavy_tails):
        yield quadratic(
            f"LocalOutlierFactor, {named(change)}", 2000, partial(outliers, 17, change=change), least=400
        )
    yield quadratic("LocalOutlierFactor.score_samples", 2000, partial(outliers, 17, novelty=True))

    for d, k in [(5, 2), (100, 7), (17, 1000)]:
        sizes = {"least": max(200, k + 100)}
        for name in ("silhouette_score", "silhouette_samples"):
            yield quadratic(f"{name}, d={d}, k={k}", 1200, partial(score, name, d, k), **sizes)
        for name in ("calinski_harabasz_score", "davies_bouldin_score"):
            yield Case(f"{name}, d={d}, k={k}", 30_000, partial(score, name, d, k), **sizes)
    yield quadratic(
        "silhouette_score, cosine", 1000, partial(score, "silhouette_score", 17, 7, metric="cosine")
    )
    yield quadratic("silhouette_score, sparse", 1200, partial(sparse_score, "silhouette_score", 30_000))
    for name in ("calinski_harabasz_score", "davies_bouldin_score"):
        yield Case(f"{name}, sparse", 3000, partial(sparse_score, name, 2000))
    for name in ("partition_coefficient", "partition_entropy", "xie_beni"):
        yield Case(f"{name} (NumPy)", 100_000, partial(fuzzy_score, name))
    yield quadratic(
        "fuzzy_silhouette (on silhouette_samples)", 1000, partial(fuzzy_score, "fuzzy_silhouette")
    )
    for name in ("matched_accuracy", "purity"):
        yield Case(f"{name} (on contingency_matrix)", 100_000, partial(agreement, name))
    for name in ("clusters", "memberships", "dendrogram", "objective", "scores", "events"):
        yield Case(f"plot.{name} (plain Matplotlib)", 10_000, partial(picture, name))
