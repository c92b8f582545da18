"""A first run that needs no files and no extras."""

import time

import xpcluster as xc

from .._text import aligned


def demo() -> None:
    """Cluster Fisher's iris flowers with each method, and print how well the species are recovered."""
    from sklearn.datasets import load_iris

    X, species = load_iris(return_X_y=True)
    print("Iris: 150 flowers, 4 measurements, 3 species.\n")
    rows = []
    for estimator, k in ((xc.KMeans, 3), (xc.FuzzyCMeans, 3), (xc.ISODATA, 2)):
        model = estimator(k, random_state=0).fit(X)  # loads the kernels, so that the next fit is a fair time
        start = time.perf_counter()
        model.fit(X)
        seconds = time.perf_counter() - start
        rows.append(
            [
                estimator.__name__,
                str(len(model.cluster_centers_)),
                f"{-model.score(X):.4f}",
                str(model.n_iter_),
                f"{xc.metrics.matched_accuracy(species, model.labels_):.1%}",
                f"{1000 * seconds:.1f}",
                model.engine_,
            ]
        )
    header = ["method", "clusters", "objective", "iterations", "accuracy", "ms", "engine"]
    print(*aligned(header, rows), sep="\n")
