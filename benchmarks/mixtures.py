"""Gaussian mixtures beside scikit-learn's: ten plain iterations from one start, and default fits."""

import gzip
import warnings
from functools import partial

import numpy as np
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import xpcluster as xc

from .datasets import FOLDER, cases
from .harness import OURS, compare

STEPS = 10
ITERATIONS = [
    ("full", [(50_000, 2, 8, "f8"), (50_000, 4, 8, "f4"), (20_000, 8, 8, "f8")], []),
    ("full", [(20_000, 16, 8, "f8"), (20_000, 16, 8, "f4"), (5000, 128, 8, "f4")], [("letter", 10)]),
    ("full", [(200_000, 8, 8, "f8"), (100_000, 16, 8, "f8")], []),
    ("tied", [(20_000, 8, 8, "f8")], []),
    ("diag", [(10_000, 384, 16, "f4"), (10_000, 384, 16, "f8"), (10_000, 384, 64, "f4")], [("fashion", 10)]),
    ("diag", [(50_000, 384, 16, "f4")], [("embeddings", 32)]),
    ("spherical", [(50_000, 8, 8, "f8")], []),
]
FITS = [
    ("full", [(50_000, 4, 6, "f4")], [("s2", 15), ("a1", 20), ("letter", 10)]),
    ("diag", [], [("letter", 26)]),
]
TABLES = {"iris": 3, "wine": 3, "crabs": 4, "breast_cancer": 2, "vehicle": 4, "wine_colour": 6, "yeast": 10}
# Where a feature is constant within a component, the floor decides the likelihood. So all get the same one.
FLOOR = 1e-6


def contest(title, X, ours, theirs):
    """scikit-learn's small matrix products are often faster on one thread, so it runs both ways."""

    def alone():
        with threadpool_limits(1):
            return theirs.fit(X)

    contenders = {OURS: partial(ours.fit, X), "scikit-learn": partial(theirs.fit, X)}
    compare(title, contenders | {"scikit-learn, 1 thread": alone}, lambda model: -model.score(X))


def iterations(only=None):
    for kind, generated, public in ITERATIONS:
        for title, X, k in cases(generated, public, only):
            # In float32 scikit-learn's variances of pixels turn negative under a lower floor.
            options = {"n_components": k, "covariance_type": kind, "reg_covar": 0.1, "random_state": 0}
            start = xc.GaussianMixture(init_params="k-means++", max_iter=0, **options).fit(X.astype(float))
            options |= {
                "weights_init": start.weights_.astype(X.dtype),
                "means_init": start.means_.astype(X.dtype),
                "precisions_init": start.precisions_.astype(X.dtype),
                "max_iter": STEPS,
                "tol": 0,
            }
            ours, theirs = xc.GaussianMixture(accelerate=False, **options), mixture.GaussianMixture(**options)
            contest(f"{title}, {kind}, {STEPS} iterations", X, ours, theirs)


def tables(only):
    for name, k in TABLES.items() if FOLDER else ():
        if not only or only in name:
            with gzip.open(FOLDER / "tables" / f"{name}.csv.gz", "rt") as file:
                X = np.loadtxt(file, delimiter=",", usecols=range(file.readline().count(",")))
            yield f"{name} {len(X)} x {X.shape[1]}, k={k}", X, k


def default_fits(only=None):
    for kind, sets in [("full", tables(only)), *((kind, cases(*sets, only)) for kind, *sets in FITS)]:
        for title, X, k in sets:
            options = {"n_components": k, "covariance_type": kind, "reg_covar": FLOOR, "random_state": 0}
            ours, theirs = xc.GaussianMixture(**options), mixture.GaussianMixture(**options)
            contest(f"{title}, {kind}, default fit", X, ours, theirs)
            with threadpool_limits(1):
                best = theirs.set_params(n_init=10).fit(X)
            print(f"  {'scikit-learn, n_init=10':34}{-best.score(X):16.7g}")


def main(only=None):
    print("The objective is the mean negative log-likelihood.")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        iterations(only)
        default_fits(only)
