"""The other libraries, each behind a function that returns centres. Those not installed are left out."""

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


def super_kmeans(X, k):
    from superkmeans import SuperKMeans

    X = np.ascontiguousarray(X, np.float32)
    model = SuperKMeans(n_clusters=k, dimensionality=X.shape[1])
    centers = model.train(X)
    model.assign_training_points(X, centers)
    return centers


def fuzzy_c_means(X, k, m, steps):
    from fcmeans import FCM

    model = FCM(n_clusters=k, m=m, max_iter=steps, error=1e-9, random_state=0)
    model.fit(X)
    return model


def scikit_fuzzy(X, k, m, steps):
    from skfuzzy.cluster import cmeans

    return cmeans(X.T, k, m, error=0, maxiter=steps, seed=0)[0]
