"""The other libraries, each behind a function that returns centres. Those not installed are left out."""

import time
from functools import partial

import numpy as np
import sklearn.cluster

from .harness import installed


def kmeans_classes():
    classes = {"scikit-learn": sklearn.cluster.KMeans}
    if installed("sklearnex"):
        from sklearnex.cluster import KMeans

        classes["scikit-learn-intelex"] = KMeans
    return classes


def faiss_kmeans(X, k, start=None, **options):
    """Train on float32, which is all that faiss takes, and label every row."""
    import faiss

    X = np.ascontiguousarray(X, np.float32)
    model = faiss.Kmeans(X.shape[1], k, min_points_per_centroid=1, **options)
    model.train(X, init_centroids=None if start is None else start.astype(np.float32))
    model.index.search(X, 1)
    return model.centroids


def e_means(X, k):
    from faiss.contrib.e_means import NumpyEmeans

    model = NumpyEmeans(X.shape[1], k)
    centers = model.train(X)[0]
    model.assign(X)
    return centers


def e_means_estimate(X, centers):
    """A floor under e-means' seconds on these rows: its five epochs and its labelling are six searches."""
    import faiss

    start = time.perf_counter()
    faiss.knn(X, centers, 1)
    return 6 * (time.perf_counter() - start)


def super_kmeans(X, k, **options):
    from superkmeans import SuperKMeans

    X = np.ascontiguousarray(X, np.float32)
    model = SuperKMeans(n_clusters=k, dimensionality=X.shape[1], **options)
    centers = model.train(X)
    model.assign_training_points(X, centers)
    return centers


def qg_kmeans(X, k):
    from rabitqlib import QGKMeans

    model = QGKMeans(X.shape[1], k, min_points_per_centroid=1)
    model.train(X)  # also labels the rows, approximately
    return model.centroids


def quick_modes(X, k):
    """The peers that give up quality for time. Neither is asked for exact labels."""
    modes = {}
    if installed("superkmeans"):
        for quantizer in ("f32", "sq8", "rabitq"):
            modes[f"SuperKMeans, {quantizer}"] = partial(
                super_kmeans, X, k, hierarchical=True, quantizer=quantizer
            )
    if installed("rabitqlib"):
        modes["QGKMeans"] = partial(qg_kmeans, X, k)
    return modes


def fuzzy_c_means(X, k, m, steps):
    from fcmeans import FCM

    model = FCM(n_clusters=k, m=m, max_iter=steps, error=1e-9, random_state=0)
    model.fit(X)
    return model


def scikit_fuzzy(X, k, m, steps):
    from skfuzzy.cluster import cmeans

    return cmeans(X.T, k, m, error=0, maxiter=steps, seed=0)[0]
