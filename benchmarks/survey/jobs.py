"""Jobs built on k-means: codebooks, shards, lookups, images and documents."""

from functools import partial

import numpy as np
import sklearn.cluster
from scipy.ndimage import uniform_filter
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors

import xpcluster as xc

from ..harness import installed
from .inputs import Case, blobs, documents


def codebooks(count, d, k, n):
    X = blobs(count * n, d).reshape(count, n, d)
    theirs = sklearn.cluster.KMeans(k, random_state=0)
    return partial(xc.batched_kmeans, X, k, random_state=0), lambda: [theirs.fit(each) for each in X]


def balanced(d, k, n):
    from k_means_constrained import KMeansConstrained

    X = blobs(n, d)
    theirs = KMeansConstrained(k, n // k, -(-n // k), n_init=1, random_state=0)
    return partial(xc.BalancedKMeans(k, random_state=0).fit, X), partial(theirs.fit, X)


def lookups(d, k, count, n):
    centers, X = np.split(blobs(k + n, d), [k])
    ours, theirs = xc.KMeans.from_centers(centers), NearestNeighbors(n_jobs=-1).fit(centers)
    return partial(ours.nearest_centers, X, count), partial(theirs.kneighbors, X, count)


def patches(n, axes, channels):
    """About n noisy pixels, in squares or cubes of five colours."""
    rng, side = np.random.default_rng(1), round(n ** (1 / axes))
    classes = rng.integers(5, size=[side // 8 + 1] * axes)[np.ix_(*[np.arange(side) // 8] * axes)]
    colors = rng.uniform(50, 200, (5, channels))[classes]
    return rng.normal(colors, 12).clip(0, 255).astype("u1")


def image(axes, channels, smooth, n):
    """The baseline fits to a sample, and smooths by a vote in each window."""
    pixels = patches(n, axes, channels)

    def theirs():
        X = pixels.reshape(-1, channels).astype("f4")
        labels = sklearn.cluster.KMeans(5, random_state=0).fit(X[:: 1 + n // 500_000]).predict(X)
        labels = labels.reshape(pixels.shape[:-1])
        if smooth:
            return np.argmax([uniform_filter(labels == j, 2 * smooth + 1, "f4") for j in range(5)], axis=0)
        return labels

    return partial(xc.segment, xc.KMeans(5, random_state=0), pixels, smooth=smooth), theirs


def topics(n):
    X = documents(n, 30_000)
    return [partial(each(6, random_state=0).fit, X) for each in (xc.KMeans, sklearn.cluster.KMeans)]


def unknown_topics(n):
    X, k_values = documents(n, 3000), range(2, 9)

    def loop():
        return [
            silhouette_score(X, sklearn.cluster.KMeans(k, random_state=0).fit_predict(X)) for k in k_values
        ]

    return partial(xc.select_k, xc.KMeans(random_state=0), X, k_values), loop


def cases():
    for count, d, k, n in [(24, 6, 64, 1500), (100, 1, 8, 400), (3, 48, 10, 5000)]:
        title = f"batched_kmeans, {count} problems, d={d}, k={k} (a loop)"
        yield Case(title, n, partial(codebooks, count, d, k), 2 * k)
    for d, k, n in [(3, 6, 2000), (48, 24, 1000)] if installed("k_means_constrained") else []:
        yield Case(f"BalancedKMeans, d={d}, k={k} (k-means-constrained)", n, partial(balanced, d, k))
    for d, k, count, n in [(3, 50, 2, 50_000), (48, 700, 5, 10_000), (384, 3000, 20, 1000)]:
        title = f"nearest_centers, {count} of {k}, d={d} (NearestNeighbors)"
        yield Case(title, n, partial(lookups, d, k, count), 1)
    for name, axes, channels, smooth in [("image", 2, 3, 0), ("image", 2, 7, 2), ("volume", 3, 1, 1)]:
        title = f"segment, {name}, {channels} channels, smooth={smooth}"
        yield Case(title, 300_000, partial(image, axes, channels, smooth))
    yield Case("KMeans, default fit, documents", 10_000, topics)
    yield Case("select_k, documents (a loop over k)", 1000, unknown_topics, power=2)
