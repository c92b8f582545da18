"""A first run that needs no files and no extras."""

import time

import numpy as np


def demo() -> None:
    """Cluster Fisher's iris flowers with each method, and print how well the species are recovered."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.datasets import load_iris
    from sklearn.metrics.cluster import contingency_matrix

    from .. import ISODATA, FuzzyCMeans, KMeans

    X, species = load_iris(return_X_y=True)
    print("Iris: 150 flowers, 4 measurements, 3 species. The first run compiles for some seconds.\n")
    print(f"{'method':12} {'clusters':>8} {'objective':>10} iterations {'accuracy':>9} {'ms':>6}  engine")
    for model in (KMeans(3, random_state=0), FuzzyCMeans(3, random_state=0), ISODATA(2, random_state=0)):
        model.fit(X)  # loads the kernels, so that the second fit times the method
        start = time.perf_counter()
        model.fit(X)
        milliseconds = 1000 * (time.perf_counter() - start)
        counts = contingency_matrix(species, model.labels_)
        accuracy = np.sum(counts[linear_sum_assignment(counts, maximize=True)]) / len(X)
        print(
            f"{type(model).__name__:12} {len(model.cluster_centers_):8} {-model.score(X):10.4f} "
            f"{model.n_iter_:10} {accuracy:9.1%} {milliseconds:6.1f}  {model.engine_}"
        )
