"""Rows on disk, in batches, sparse, and on a Dask cluster of two worker processes."""

import ast
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy
import sklearn.cluster
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

import xpcluster as xc

from .datasets import cases, overlapping
from .defaults import three_seeds
from .harness import OURS, compare, inertia, installed


def fit(Estimator, X, k, **options):
    return Estimator(n_clusters=k, random_state=0, **options).fit(X)


def on_disk():
    import h5py
    import zarr

    for title, X, k in cases([(2_000_000, 16, 32, "f4"), (400_000, 256, 64, "f2")], []):
        with tempfile.TemporaryDirectory() as name, h5py.File((folder := Path(name)) / "X.h5", "w") as file:
            np.save(folder / "X.npy", X)
            sources = {
                OURS: X,
                "from a memory map": np.load(folder / "X.npy", mmap_mode="r"),
                "from HDF5": file.create_dataset("X", data=X),
                "from compressed Zarr": zarr.create_array(folder / "X.zarr", data=X),
            }
            runs = {name: partial(fit, xc.KMeans, each, k, max_iter=10) for name, each in sources.items()}
            compare(f"In memory and on disk, ten iterations: {title}", runs, lambda model: model.inertia_)


def in_batches(Estimator, X, k, size):
    model = Estimator(k, random_state=0)
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size])
    return model.cluster_centers_


def batches():
    generated = [(1_000_000, 8, 32, "f4"), (200_000, 128, 128, "f4")]
    for title, X, k in cases(generated, [("birch1", 100), ("fashion", 64), ("kdd", 100)]):
        X = np.random.default_rng(0).permutation(X)
        classes = {OURS: xc.KMeans, "MiniBatchKMeans": sklearn.cluster.MiniBatchKMeans}
        for size in (1024, 10_000)[: 1 + (len(X) > 50_000)]:
            runs = {name: partial(in_batches, each, X, k, size) for name, each in classes.items()}
            compare(f"partial_fit in batches of {size}: {title}", runs, partial(inertia, X))


def documents(n, d, length, k):
    """TF-IDF of Zipf-distributed words, a third of them in an order that is the topic's own."""
    rng = np.random.default_rng(0)
    words = np.minimum(np.exp(rng.random((n, length)) * np.log(d / 20)) * 20 - 20, d - 1).astype(np.int32)
    words[:, ::3] = (words[:, ::3] + rng.integers(d, size=k)[rng.integers(k, size=(n, 1))]) % d
    counts = sparse.csr_matrix((np.ones(words.size), words.ravel(), np.arange(n + 1) * length), (n, d))
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts)


def text():
    X, classes = (
        documents(100_000, 50_000, 108, 50),
        {OURS: xc.KMeans, "scikit-learn": sklearn.cluster.KMeans},
    )
    title = f"sparse {X.shape[0]} x {X.shape[1]}, {X.nnz // X.shape[0]} values a row, k=50"
    for work, options in {
        "Ten iterations": {"init": X[:50].toarray(), "max_iter": 10, "tol": 0},
        "Default fit": {},
    }.items():
        runs = {name: partial(fit, each, X, 50, **options) for name, each in classes.items()}
        compare(f"{work}: {title}", runs, lambda model: model.inertia_)


def docstrings():
    """Real text: the longer docstrings of scikit-learn and SciPy, shuffled."""
    files = sorted(path for each in (sklearn, scipy) for path in Path(each.__file__).parent.rglob("*.py"))
    nodes = (
        node for path in files if "tests" not in path.parts for node in ast.walk(ast.parse(path.read_bytes()))
    )
    texts = [
        ast.get_docstring(node) or "" for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)
    ]
    texts = np.random.default_rng(0).permutation(
        np.array([text for text in texts if len(text) > 200], object)
    )
    for n, k in [(300, 5), (1000, 8), (len(texts), 10), (len(texts), 50)]:
        X = TfidfVectorizer(stop_words="english").fit_transform(texts[:n])
        classes = {OURS: xc.KMeans, "scikit-learn": sklearn.cluster.KMeans}
        runs = {name: partial(three_seeds, each, X, k) for name, each in classes.items()}
        title = f"Three default fits of docstrings, {n} x {X.shape[1]}, k={k}"
        compare(title, runs, lambda fits, X=X: -np.mean([xc.KMeans.from_centers(c).score(X) for c in fits]))


def cluster():
    import dask.array as da
    import distributed

    classes = {OURS: xc.KMeans}
    if installed("dask_ml"):
        from dask_ml.cluster import KMeans

        classes["dask-ml"] = KMeans
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as local, distributed.Client(local):
        for n, d, k in [(1_000_000, 8, 16), (200_000, 64, 32)]:
            X = overlapping(n, d, k)
            chunks = da.from_array(X, (n // 8, d)).persist()

            def run(Estimator, chunks=chunks, k=k):
                model = fit(Estimator, chunks, k, max_iter=30)
                model.labels_.compute()
                return model.cluster_centers_

            runs = {name: partial(run, each) for name, each in classes.items()}
            compare(f"Dask, at most 30 iterations: {n} x {d} float32, k={k}", runs, partial(inertia, X))


def main(only=None):
    for part in (on_disk, batches, text, docstrings, cluster):
        if not only or only in part.__name__:
            part()
