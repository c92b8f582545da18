"""Generated data and assertions that several test files share."""

import subprocess
import sys

import numpy as np
import pytest

import xpcluster as xc
from xpcluster._xp import to_host

from .reference import squared_distances

every_estimator = pytest.mark.parametrize("Estimator", [xc.KMeans, xc.FuzzyCMeans, xc.ISODATA])
every_source_estimator = pytest.mark.parametrize(
    "Estimator", [xc.KMeans, xc.FuzzyCMeans, xc.ISODATA, xc.FuzzyISODATA]
)
both_floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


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


def assert_nearest(X, centers, labels):
    """The right-labels promise, at the tolerance of the centres' dtype."""
    centers, labels = to_host(centers), to_host(labels)
    table = squared_distances(X, centers)
    tolerance = 1e-5 if centers.dtype == np.float32 else 1e-12
    assert np.all(table[np.arange(len(X)), labels] <= table.min(axis=1) * (1 + tolerance))


def assert_close(actual, expected, rtol=1e-9, atol=0.0):
    np.testing.assert_allclose(to_host(actual), to_host(expected), rtol=rtol, atol=atol)


def run_python(code, **options):
    """Run code in a fresh interpreter and return what it prints."""
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
