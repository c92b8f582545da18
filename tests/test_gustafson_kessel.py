import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import xpcluster as xc
from xpcluster._xp import to_host
from xpcluster.metrics import matched_accuracy

from .support import assert_close, assert_same_partition, groups


def rails(k=2, n=600, length=10.0, gap=3.0, d=2, seed=0):
    """Long parallel groups, turned to a random direction."""
    rng, truth = np.random.default_rng(seed), np.arange(n) % k
    X = rng.normal(size=(n, d)) * np.r_[length, [0.3] * (d - 1)]
    X[:, 1] += gap * truth
    return X @ np.linalg.qr(rng.normal(size=(d, d)))[0], truth


def squared_distances(X, centers, covariances):
    return np.stack(
        [
            np.linalg.det(F) ** (1 / len(F)) * np.sum((X - v) @ np.linalg.inv(F) * (X - v), axis=1)
            for v, F in zip(centers, covariances, strict=True)
        ],
        axis=1,
    )


def memberships(table, m):
    return 1 / np.sum((table[:, :, None] / table[:, None, :]) ** (1 / (m - 1)), axis=2)


@pytest.mark.parametrize(("d", "m"), [(1, 2), (3, 2), (6, 1.4), (9, 1.7), (2, 2.5), (70, 1.2)])
def test_steps_and_results_follow_the_definition(backend, d, m):
    X, _ = groups(700, d, 3, spread=1.5 / d**0.5)
    weight = np.random.default_rng(0).integers(4, size=len(X)) * 1.5
    centers, covariances = X[:3] * 0.9, [np.eye(d)] * 3
    model = xc.GustafsonKessel(3, m=m, init=centers, max_iter=3, accelerate=False)
    backend.fit(model, X, weight)
    for _ in range(3):
        shares = memberships(squared_distances(X, centers, covariances), m) ** m * weight[:, None]
        centers = shares.T @ X / shares.sum(axis=0)[:, None]
        covariances = [np.atleast_2d(np.cov(X.T, aweights=share, ddof=0)) for share in shares.T]
    table = squared_distances(X, centers, covariances)
    assert_close(model.cluster_centers_, centers, atol=1e-9)
    assert_close(squared_distances(X, centers, to_host(model.covariances_)), table, rtol=1e-7)
    assert_close(backend.call(model.transform, X), np.sqrt(table), rtol=1e-7)
    assert_close(backend.call(model.predict_proba, X), memberships(table, m), atol=1e-8)
    np.testing.assert_array_equal(to_host(model.labels_), table.argmin(axis=1))
    np.testing.assert_array_equal(backend.call(model.predict, X), table.argmin(axis=1))
    objective = np.sum(weight[:, None] * memberships(table, m) ** m * table)
    assert model.objective_ == pytest.approx(objective) == model.objective_history_[-1]
    assert -model.score(backend.array(X), sample_weight=backend.array(weight)) == pytest.approx(objective)


def test_separates_parallel_groups_that_fuzzy_cmeans_cuts_across(backend):
    X, truth = rails()
    assert matched_accuracy(truth, xc.FuzzyCMeans(2, random_state=0).fit(X).labels_) < 0.6
    assert_same_partition(backend.fit(xc.GustafsonKessel(2, random_state=0), X).labels_, truth)


@pytest.mark.parametrize(("k", "d", "length"), [(2, 2, 300), (3, 2, 10), (5, 2, 20), (2, 5, 10), (3, 4, 10)])
def test_the_default_start_finds_parallel_groups(k, d, length):
    for seed in range(5):
        X, truth = rails(k, 300 * k, length, d=d, seed=seed)
        assert matched_accuracy(truth, xc.GustafsonKessel(k, random_state=seed).fit(X).labels_) > 0.99


def test_crossing_groups_may_share_a_centre():
    X, truth = np.random.default_rng(0).normal(size=(500, 2)) * [10, 0.1], np.arange(1000) // 500
    model = xc.GustafsonKessel(2, random_state=0).fit(np.r_[X, X[:, ::-1]])
    assert model.m_ == 2
    assert matched_accuracy(truth, model.labels_) > 0.97


def test_a_constant_feature_changes_nothing(backend):
    X, _ = rails()
    expected = xc.GustafsonKessel(2, random_state=0).fit(X)
    model = backend.fit(xc.GustafsonKessel(2, random_state=0), np.insert(X, 1, 0.1, axis=1))
    np.testing.assert_array_equal(to_host(model.labels_), expected.labels_)
    assert model.objective_ == pytest.approx(expected.objective_)
    assert not to_host(model.covariances_)[:, 1].any()


@pytest.mark.parametrize(
    "change",
    [
        lambda X, truth: np.c_[X, X.sum(axis=1)],
        lambda X, truth: np.c_[X, truth],
        lambda X, truth: X * [1e-8, 1e8],
        lambda X, truth: (X + 1e5).astype(np.float32),
    ],
)
def test_flat_and_badly_scaled_features(change):
    X, truth = rails()
    assert_same_partition(xc.GustafsonKessel(2, random_state=0).fit(change(X, truth)).labels_, truth)


def test_the_condition_number_is_bounded():
    X = np.random.default_rng(0).normal(size=(200, 1)) * [1, 1]
    model = xc.GustafsonKessel(2, max_condition=50, random_state=0).fit(X)
    assert_close(np.linalg.cond(model.covariances_), np.full(2, 50))
    with pytest.raises(ValueError, match="max_condition"):
        model.set_params(max_condition=0.5).fit(X)


@pytest.mark.parametrize("scale", [None, "standard", "whiten"])
@pytest.mark.parametrize("stop_on", ["centers", "objective", "membership"])
def test_iris_converges_to_one_fixed_point(scale, stop_on):
    X, species = load_iris(return_X_y=True)
    model = xc.GustafsonKessel(3, scale=scale, stop_on=stop_on, random_state=0).fit(X)
    assert model.converged_
    assert matched_accuracy(species, model.labels_) == 0.9
    for share, covariance in zip(model.predict_proba(X).T ** 2, model.covariances_, strict=True):
        assert_close(covariance, np.cov(X.T, aweights=share, ddof=0), atol=1e-4)


def test_acceleration_reaches_the_same_objective_sooner():
    X = load_iris().data
    plain, fast = (xc.GustafsonKessel(3, init=X[::50], accelerate=a).fit(X) for a in (False, True))
    assert fast.objective_ == pytest.approx(plain.objective_, rel=1e-6)
    assert fast.n_iter_ < plain.n_iter_ / 1.5


def test_coinciding_clusters_lower_m_or_warn():
    X = np.random.default_rng(0).normal(size=(1500, 12))
    assert xc.GustafsonKessel(3, random_state=0).fit(X).m_ < 2
    with pytest.warns(ConvergenceWarning, match="coincide at m=2"):
        xc.GustafsonKessel(3, m=2, random_state=0).fit(X)


def test_steps_that_vanish_faster_and_faster_end_on_the_repeated_rows():
    X = np.repeat([[0.0, 0.0], [200.0, 200.0]], [1950, 50], axis=0)
    for offset in np.geomspace(1e-3, 30, 40):
        model = xc.GustafsonKessel(2, init=X[[0, -1]] + offset, tol=0, max_iter=12, random_state=0).fit(X)
        assert_close(model.cluster_centers_, X[[0, -1]], atol=1e-9)
