"""With one feature, k-means is solved exactly."""

import numpy as np
import pytest
import scipy.sparse

import xpcluster as xc
from xpcluster._centroid import one_feature
from xpcluster._xp import to_host


def optimum(x, k, weight=None):
    """The least inertia, by trying every last interval of the sorted values."""
    weight = np.ones(len(x)) if weight is None else weight
    order = np.argsort(x)
    order = order[weight[order] > 0]
    x, weight, n = x[order].astype(float), weight[order], len(order)
    scatter = np.full((n + 1, n + 1), np.inf)
    np.fill_diagonal(scatter, 0)
    for start in range(n):
        mass, first, second = (np.cumsum(weight[start:] * (x[start:] - x[start]) ** p) for p in range(3))
        scatter[start, start + 1 :] = second - first**2 / mass
    costs = scatter[0]
    for _ in range(k - 1):
        costs = np.min(costs[:, None] + scatter, axis=0)
    return costs[-1]


def awkward(n, seed=0):
    """Problems with ties, repeats, heavy tails, an offset, a wild value and groups that lie far apart."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=n)
    kinds = [
        noise,
        np.arange(n),
        rng.integers(9, size=n),
        np.zeros(n),
        rng.standard_cauchy(n),
        noise + 1e9,
        np.append(noise[1:], -1e15),
        noise + 1e9 * rng.integers(2, size=n),
    ]
    return np.array(kinds, float)


@pytest.mark.parametrize("weighted", [False, True])
def test_every_k_is_optimal(weighted):
    X = awkward(48)
    weight = np.random.default_rng(1).integers(4, size=X.shape) ** 4.0 if weighted else np.ones(X.shape)
    for k in range(1, 49):
        found = xc.batched_kmeans(X[:, :, None], k, sample_weight=weight if weighted else None)
        expected = [optimum(x, k, w) for x, w in zip(X, weight, strict=True)]
        np.testing.assert_allclose(found.inertia, expected, rtol=1e-7, atol=1e-9, err_msg=f"k={k}")


def test_many_problems_on_every_backend(backend):
    X = awkward(15)
    weight = np.random.default_rng(1).integers(4, size=X.shape) * 1.0
    found = xc.batched_kmeans(
        backend.array(X[:, :, None]), 4, sample_weight=backend.array(weight), engine=backend.engine
    )
    expected = [optimum(x, 4, w) for x, w in zip(X, weight, strict=True)]
    np.testing.assert_allclose(to_host(found.inertia), expected, rtol=1e-7, atol=1e-9)
    assert np.all(np.diff(to_host(found.centers), axis=1) >= 0)


def test_the_default_fit_is_optimal(backend):
    rng = np.random.default_rng(0)
    x, weight = rng.lognormal(size=300), rng.integers(3, size=300) * 1.0
    model = backend.fit(xc.KMeans(23), x[:, None], weight)
    assert model.inertia_ == pytest.approx(optimum(x, 23, weight), rel=1e-9)


def test_the_default_fit_is_optimal_from_every_source(tmp_path):
    da = pytest.importorskip("dask.array")
    X = np.random.default_rng(0).poisson(30, size=(300, 1)) * 1.0
    np.save(tmp_path / "x.npy", X)
    stored = np.load(tmp_path / "x.npy", mmap_mode="r")
    for source in (stored, da.from_array(X, chunks=70), scipy.sparse.csr_array(X)):
        assert xc.KMeans(9).fit(source).inertia_ == pytest.approx(optimum(X[:, 0], 9), rel=1e-9)


@pytest.mark.parametrize("kind", range(8))
def test_very_many_values_come_near_the_optimum(kind, monkeypatch):
    monkeypatch.setattr(one_feature, "_EXACT_ROWS", 0)
    monkeypatch.setattr(one_feature, "_LEAST_BINS", 0)
    X = awkward(150_000)[kind, :, None]
    weight = np.random.default_rng(2).integers(3, size=len(X)) ** 8.0 if kind % 2 else None
    k = 1 if kind == 3 else 7
    best = xc.batched_kmeans(X[None], k, sample_weight=weight).inertia[0]
    assert xc.KMeans(k, max_iter=1, tol=1.0).fit(X, sample_weight=weight).inertia_ <= best * (1 + 1e-4)


def test_bins_on_every_backend(backend, monkeypatch):
    monkeypatch.setattr(one_feature, "_EXACT_ROWS", 0)
    monkeypatch.setattr(one_feature, "_LEAST_BINS", 0)
    X = np.random.default_rng(0).lognormal(size=(2000, 1))
    best = xc.batched_kmeans(X[None], 3).inertia[0]
    assert backend.fit(xc.KMeans(3), X).inertia_ == pytest.approx(best, rel=1e-4)
