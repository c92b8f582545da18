"""Codebooks, balanced shards and the nearest few centres of real embeddings.

``python -m benchmarks.codebooks [JOB] [FILE.npy]`` runs one job, on other embeddings if a file is given.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import xpcluster as xc

from .datasets import FOLDER, real
from .harness import OURS, compare, installed


def error(X, centers, labels):
    """The sum of squares of one problem or many, in float64, for each contender's own labels."""
    own = np.take_along_axis(centers, labels[..., None].astype(int), axis=-2)
    return float(np.sum((X - own) ** 2, dtype=float))


def product_quantisation(X):
    for length in (16, 8, 4):
        parts = X.reshape(len(X), -1, length).transpose(1, 0, 2)

        def theirs(parts=parts):
            import faiss

            quantizer = faiss.ProductQuantizer(X.shape[1], len(parts), 8)
            quantizer.train(X)
            centers = faiss.vector_to_array(quantizer.centroids).reshape(len(parts), 256, -1)
            return centers, quantizer.compute_codes(X).T

        contenders = {OURS: lambda parts=parts: xc.batched_kmeans(parts, 256, random_state=0)}
        if installed("faiss"):
            contenders["faiss.ProductQuantizer"] = theirs
        title = f"{len(parts)} codebooks of 256 for {len(X)} x {length}, with codes"
        compare(title, contenders, lambda found, parts=parts: error(parts, *found[:2]))


def _ckmeans(problems):
    import ckwrap

    found = [ckwrap.ckmeans(values, 16) for values in problems[:, :, 0].astype(float)]
    return np.stack([each.centers for each in found])[:, :, None], np.stack([each.labels for each in found])


def one_feature(X):
    """ckwrap is serial, so it gets a process for each core. Their start is not counted."""
    problems = X.ravel()[: 2000 * 4096].reshape(2000, -1, 1)
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as pool:

        def theirs(problems=problems):
            parts = pool.map(_ckmeans, np.array_split(problems, 40))
            return [np.concatenate(each) for each in zip(*parts, strict=True)]

        contenders = {OURS: lambda: xc.batched_kmeans(problems, 16)}
        if installed("ckwrap"):
            theirs(problems[:40])
            contenders["ckwrap, on every core"] = theirs
        title = f"2000 problems of {problems.shape[1]} values, k=16"
        compare(title, contenders, lambda found: error(problems, *found[:2]))


def _race_balanced(X, k, name, theirs):
    def ours():
        model = xc.BalancedKMeans(k, random_state=0).fit(X)
        return model.cluster_centers_, model.labels_

    sizes = []

    def score(found):
        counts = np.bincount(found[1], minlength=k)
        sizes.append(f"{counts.min()} to {counts.max()}")
        return error(X, *found)

    compare(
        f"Balanced, {len(X)} x {X.shape[1]}, k={k}", {OURS: ours} | ({name: theirs} if theirs else {}), score
    )
    print("  sizes, in that order:", "; ".join(sizes))


def balanced(X):
    for k in (64, 512):

        def theirs(k=k):
            from faiss.contrib.e_means import NumpyEmeansBalanced

            model = NumpyEmeansBalanced(X.shape[1], k)
            model.train(X)
            return model.centroids, next(each for each in model.assign(X) if each.dtype.kind in "iu")

        _race_balanced(X, k, "NumpyEmeansBalanced", theirs if installed("faiss") else None)


def constrained(X):
    """On a part of the rows, since k-means-constrained is slow; and with one start, not its usual ten."""
    X, k = X[::4], 32

    def theirs():
        from k_means_constrained import KMeansConstrained

        model = KMeansConstrained(k, len(X) // k, -(-len(X) // k), n_init=1, random_state=0).fit(X)
        return model.cluster_centers_, model.labels_

    _race_balanced(X, k, "k-means-constrained", theirs if installed("k_means_constrained") else None)


def nearest(X):
    """The objective is the sum of the squared distances to the eight."""
    centers = xc.KMeans(4096, effort=0.3, random_state=0).fit(X).cluster_centers_
    contenders = {OURS: lambda: xc.KMeans.from_centers(centers).nearest_centers(X, 8)}
    if installed("faiss"):
        import faiss

        contenders["faiss.knn"] = lambda: faiss.knn(X, centers, 8)
    title = f"The nearest 8 of 4096 centres for {len(X)} x {X.shape[1]}"
    compare(title, contenders, lambda found: sum(error(X, centers, labels) for labels in found[1].T))


JOBS = [product_quantisation, one_feature, balanced, constrained, nearest]


def main(only=None, path=None):
    if path is None and FOLDER is None:
        return
    X = real("embeddings") if path is None else np.array(np.load(path, mmap_mode="r")[-32000:], np.float32)
    for job in JOBS:
        if not only or only in job.__name__:
            job(X)


if __name__ == "__main__":
    main(*sys.argv[1:])
