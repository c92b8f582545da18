import numpy as np
import pytest
from scipy import sparse

import xpcluster as xc
from xpcluster._xp import to_host

from . import reference_fuzzy as reference
from .profiles import profiles
from .support import around, assert_close, assert_same_partition, both_floats, groups


@both_floats
@pytest.mark.parametrize(("m", "d", "noise"), [(2, 3, 2.0), (1.3, 37, 9.0)])
def test_iterations_match_the_reference(backend, m, d, noise, dtype):
    X, _ = groups(301, d, spread=3, dtype=dtype)
    X[-20:] *= 3
    weight, start = np.random.default_rng(1).uniform(0.1, 3, len(X)), X[:4] + dtype(0.5)
    model = xc.FuzzyCMeans(4, m=m, noise=noise, init=start, max_iter=4, tol=0, accelerate=False)
    model = backend.fit(model, X, weight)
    centers, tolerance = to_host(model.cluster_centers_), 3e-5 if dtype == np.float32 else 1e-10
    assert_close(centers, reference.cmeans(X, start, m, noise, weight, 4), atol=tolerance)
    expected = reference.objective(X, centers, m, noise, weight)
    assert [model.objective_, model.objective_history_[-1]] == pytest.approx([expected] * 2, rel=tolerance)
    u = reference.memberships(reference.partial_distances(X, centers), m, noise)
    assert_close(backend.call(model.predict_proba, X), u, rtol=tolerance)
    labels = np.c_[1 - u.sum(axis=1), u].argmax(axis=1) - 1
    assert 20 <= np.sum(labels == -1) < 200
    np.testing.assert_array_equal(to_host(model.labels_), labels)
    np.testing.assert_array_equal(backend.call(model.predict, X), labels)


def test_sparse_rows_agree():
    X = np.maximum(groups(200, 6, spread=3)[0], 0)
    dense, other = (xc.FuzzyCMeans(4, m=2, noise=2.5, init=X[:4]).fit(x) for x in (X, sparse.csr_array(X)))
    assert other.objective_ == pytest.approx(dense.objective_)
    np.testing.assert_array_equal(other.labels_, dense.labels_)


@pytest.mark.parametrize("noise", ["auto", 5])
@pytest.mark.parametrize(("k", "reach"), [(3, 200), (3, 1e6), (20, 1e4)])
def test_outliers_get_no_centre_and_drag_none(noise, k, reach):
    places = 20.0 * np.array([(j % 5, j // 5, j % 2) for j in range(k)])
    X, truth = around(places, 1, n_each=100)
    outliers = np.random.default_rng(1).normal(size=(10 * k, 3)) * reach
    model = xc.FuzzyCMeans(k, noise=noise, random_state=0).fit(np.r_[X, outliers])
    assert np.all(model.labels_[len(X) :] == -1)
    kept = model.labels_[: len(X)] >= 0
    assert kept.mean() > 0.99
    assert_same_partition(model.labels_[: len(X)][kept], truth[kept])
    assert model.transform(places).min(axis=1).max() < 0.5


@pytest.mark.parametrize("d", [1, 2, 40])
def test_clean_groups_have_next_to_no_noise(d):
    X, _ = around(np.arange(3)[:, None] * np.full(d, 20), 1, n_each=500)
    assert np.mean(xc.FuzzyCMeans(3, noise="auto", random_state=0).fit(X).labels_ == -1) < 0.01


def test_rows_that_all_lie_on_centres_are_no_noise():
    model = xc.FuzzyCMeans(2, noise="auto").fit([[0.0], [0.0], [5.0], [5.0]])
    assert (model.labels_.tolist(), model.noise_) == ([0, 0, 1, 1], np.inf)


def test_a_distance_too_large_to_square_is_no_noise():
    X, _ = groups(spread=1, dtype=np.float32)
    far, plain = (xc.FuzzyCMeans(4, noise=each, random_state=0).fit(X) for each in (1e30, None))
    assert (far.noise_, far.objective_) == (np.inf, pytest.approx(plain.objective_))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_distance_is_in_the_units_of_transform(unit, tmp_path):
    X = np.r_[groups(100)[0], [[500.0] * 3]] * unit
    xc.save(xc.FuzzyCMeans(4, noise=2 * unit, random_state=0).fit(X), tmp_path / "model")
    model = xc.load(tmp_path / "model")
    assert model.noise_ == pytest.approx(2 * unit, abs=0)
    np.testing.assert_array_equal(model.predict(X) == -1, model.transform(X).min(axis=1) > 2 * unit)


@pytest.mark.parametrize("missing", [0, 0.05])
def test_flat_profiles_are_noise(missing):
    X = profiles()
    X[np.random.default_rng(1).random(X.shape) < missing] = np.nan
    model = xc.FuzzyCMeans(6, noise="auto", scale="rows", nan_policy="partial", random_state=0).fit(X)
    commonest = [np.bincount(shape + 1).argmax() - 1 for shape in model.labels_[:1200].reshape(6, 200)]
    assert sorted(commonest) == list(range(6))
    assert np.mean(model.labels_[:1200] == np.repeat(commonest, 200)) > 0.95
    assert np.mean(model.labels_[1200:] == -1) > 0.95


@pytest.mark.parametrize("noise", [0, -1, np.nan, "yes", True])
def test_bad_noise(noise):
    with pytest.raises(ValueError, match=r"^noise[ =]"):
        xc.FuzzyCMeans(2, noise=noise).fit(groups()[0])
