"""Generated data and assertions that several test files share."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.special import logsumexp

import xpcluster as xc
from xpcluster._xp import to_host

from . import reference

# Every centre-based estimator. One that joins this list is held to the promises and the hard inputs.
ESTIMATORS = [
    xc.KMeans,
    xc.FuzzyCMeans,
    xc.ISODATA,
    xc.FuzzyISODATA,
    xc.GustafsonKessel,
    xc.GaussianMixture,
    xc.GathGeva,
]

RESHAPING = (xc.ISODATA, xc.FuzzyISODATA)  # their number of clusters may differ from `n_clusters`
DENSITIES = (xc.GaussianMixture, xc.GathGeva)  # they label by posterior probability
ELLIPTIC = (xc.GustafsonKessel, *DENSITIES)  # they keep a d-by-d table for each cluster

FIXED_K = {"max_std": np.inf, "min_distance": 0}  # thresholds at which ISODATA neither splits nor merges

every_estimator = pytest.mark.parametrize("Estimator", ESTIMATORS)
every_estimator_with_a_metric = pytest.mark.parametrize(
    "Estimator", [each for each in ESTIMATORS if "metric" in each().get_params()]
)
both_floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def make(Estimator, k, **options):
    """An estimator with those of the `options` that it has. A mixture takes `init` under its own names."""
    model = Estimator(k)
    if isinstance(init := options.get("init"), str):
        options["init_params"] = init if init in Estimator._starts else "k-means++"
    else:
        options["means_init"] = init
    return model.set_params(**{name: options[name] for name in options.keys() & model.get_params()})


def groups(n=300, d=3, k=4, spread=30.0, seed=0, dtype=np.float64):
    """Unit Gaussians around k random centres, and each row's group."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n) % k
    return (spread * rng.normal(size=(k, d))[truth] + rng.normal(size=(n, d))).astype(dtype), truth


def around(centers, deviation, n_each=200, dtype=np.float64):
    """Gaussians around the given centres, and each row's group."""
    truth = np.arange(n_each * len(centers)) % len(centers)
    points = np.asarray(centers, float)[truth]
    return (points + deviation * np.random.default_rng(0).normal(size=points.shape)).astype(dtype), truth


def sipu(data, name):
    """A benchmark set and its labels, from 0."""
    labels = np.loadtxt(data / "sipu" / f"{name}.labels0.gz", dtype=int) - 1
    return np.loadtxt(data / "sipu" / f"{name}.data.gz"), labels


def white_wine(data):
    return np.loadtxt(data / "winequality-white.csv", delimiter=";", skiprows=1)[:, :11]


def objective(model):
    return model.objective_ if hasattr(model, "objective_") else model.inertia_


def assert_same_partition(labels, truth):
    labels, truth = to_host(labels).tolist(), to_host(truth).tolist()
    assert len(set(zip(labels, truth, strict=True))) == len(set(labels)) == len(set(truth))


def squared_distances(model, X, unit=1.0):
    """From each row to each of an unscaled model's clusters, by a plain loop, with both divided by `unit`."""
    X, centers = np.asarray(X, float) / unit, to_host(model.cluster_centers_).astype(float) / unit
    if not isinstance(model, ELLIPTIC):
        return reference.squared_distances(X, centers)
    norms = _factors(model) * unit if isinstance(model, DENSITIES) else to_host(model._norms)
    return np.stack(
        [np.sum(((X - c) @ norm) ** 2, axis=1) for c, norm in zip(centers, norms, strict=True)], 1
    )


def _factors(model):
    """Triangular roots of the precisions, in the data's units."""
    return to_host(model._factors).astype(float) * model._space.unit


def _costs(model, X):
    """What a row's label minimises: the squared distance, or twice minus the log of the weighted density."""
    table = squared_distances(model, X)
    if not isinstance(model, DENSITIES):
        return table
    logs = np.linalg.slogdet(_factors(model))[1] + np.log(to_host(model.weights_).astype(float))
    return table - 2 * logs + model.n_features_in_ * np.log(2 * np.pi)


def expected_objective(model, X):
    """What an unscaled model's objective must be on X."""
    table = _costs(model, X)
    if isinstance(model, DENSITIES):
        softness = getattr(model, "m_", 2) - 1  # at 1, this is the negative log-likelihood
        return -softness * np.mean(logsumexp(-table / 2 / softness, axis=1))
    if not hasattr(model, "m_"):
        return table.min(axis=1).sum()
    return np.sum(reference.memberships_of(table, model.m_) ** model.m_ * table)


def assert_right_labels(model, X, labels=None):
    """The right-labels promise, for `labels_` unless others are given."""
    labels = model.labels_ if labels is None else labels
    _assert_least(_costs(model, X), labels, to_host(model.cluster_centers_).dtype)


def assert_nearest(X, centers, labels):
    """The right-labels promise, for plain centres."""
    centers = to_host(centers)
    _assert_least(reference.squared_distances(X, centers), labels, centers.dtype)


def _assert_least(table, labels, dtype):
    tolerance = 1e-5 if dtype == np.float32 else 1e-12
    least = table.min(axis=1)
    assert np.all(table[np.arange(len(table)), to_host(labels)] <= least + tolerance * np.abs(least))


def assert_close(actual, expected, rtol=1e-9, atol=0.0):
    np.testing.assert_allclose(to_host(actual), to_host(expected), rtol=rtol, atol=atol)


def run_python(code, **options):
    """Run code in a fresh interpreter and return what it prints."""
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
