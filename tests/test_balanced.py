"""K-means within size limits."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import xpcluster as xc
from xpcluster._centroid import balanced
from xpcluster._rows.host import transport
from xpcluster._xp import to_host

from .support import assert_close, groups


def least_cost(table, least, most):
    """By matching rows to seats. The first `least` seats of each cluster come with a prize."""
    prize = table.sum() + 1
    seats = np.concatenate(
        [np.repeat(table - prize, least, axis=1), np.repeat(table, most - least, axis=1)], 1
    )
    return seats[linear_sum_assignment(seats)].sum() + prize * least * table.shape[1]


def unequal(sizes, apart=30.0, d=2, dtype=np.float64):
    rng = np.random.default_rng(0)
    places = np.repeat(apart * rng.normal(size=(len(sizes), d)), sizes, axis=0)
    return (places + rng.normal(size=places.shape)).astype(dtype)


def sizes_of(model):
    labels = to_host(model.labels_)
    return np.bincount(labels[labels >= 0], minlength=model.n_clusters)


def test_the_flow_is_optimal_from_any_offsets():
    rng = np.random.default_rng(0)
    for trial in range(150):
        k = int(rng.integers(1, 7))
        n = int(rng.integers(k, 60))
        limits = int(rng.integers(n // k + 1)), int(rng.integers(-(-n // k), n + 1))
        table = rng.integers(4, size=(n, k)) * 1.0 if trial % 2 else rng.random((n, k)) * rng.random(k)
        candidates = np.tile(np.arange(k, dtype=np.int32), (n, 1))
        labels, offsets = transport(candidates, table, rng.normal(size=k) * (trial % 3), limits)
        sizes = np.bincount(labels, minlength=k)
        assert limits[0] <= sizes.min()
        assert sizes.max() <= limits[1]
        assert table[np.arange(n), labels].sum() == pytest.approx(least_cost(table, *limits), abs=1e-7)
        assert_close((table - offsets)[np.arange(n), labels], np.min(table - offsets, axis=1), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "limits"), [({}, (25, 26)), ({"min_size": 15, "max_size": 40}, (15, 40))]
)
def test_labels_are_the_best_within_the_limits(backend, options, limits):
    X = unequal([70, 20, 8, 4], apart=5)
    model = backend.fit(xc.BalancedKMeans(4, random_state=0, **options), X)
    labels, centers = to_host(model.labels_), to_host(model.cluster_centers_)
    assert limits[0] <= sizes_of(model).min()
    assert sizes_of(model).max() <= limits[1]
    table = cdist(X, centers, "sqeuclidean")
    assert model.inertia_ == pytest.approx(table[np.arange(len(X)), labels].sum())
    assert model.inertia_ == pytest.approx(least_cost(table, *limits))
    assert_close(centers, np.stack([X[labels == j].mean(axis=0) for j in range(4)]), atol=0.2)
    assert np.all(np.diff(centers.sum(axis=1)) > 0)
    np.testing.assert_array_equal(backend.call(model.predict, X), labels)
    np.testing.assert_array_equal(np.argmin(table - to_host(model.offsets_), axis=1), labels)
    assert -model.score(backend.array(X)) == pytest.approx(model.inertia_)


def test_mini_batches_on_every_backend(backend):
    X = unequal([400, 200], apart=1, dtype=np.float32)
    assert sizes_of(backend.fit(xc.BalancedKMeans(3, effort=0.2, random_state=0), X)).tolist() == [200] * 3


@pytest.mark.parametrize("apart", [3.0, 1e4])
def test_few_candidates_reach_across_groups(apart, monkeypatch):
    monkeypatch.setattr(balanced, "_FREE_TABLE", 0)
    X = unequal([2400, 400, 200, 200], apart, dtype=np.float32)
    for init in ("auto", X[-16:]):
        model = xc.BalancedKMeans(16, init=init, random_state=0).fit(X)
        assert set(sizes_of(model)) == {200}
        assert np.all(np.diff(model.objective_history_) <= 1e-5 * model.inertia_)
        assert model.inertia_ < 1.8 * len(X)  # no cluster needs to span two groups


def test_predict_agrees_where_many_rows_crowd_the_middle(monkeypatch):
    monkeypatch.setattr(balanced, "_FREE_TABLE", 0)
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(3000, 40)) * rng.random((3000, 1)) ** 2).astype(np.float32)
    model = xc.BalancedKMeans(60, random_state=0).fit(X)
    assert set(sizes_of(model)) == {50}
    assert np.mean(model.predict(X) != model.labels_) < 0.02


def test_a_wild_row_spoils_only_its_own_cluster():
    X = np.random.default_rng(0).random((1000, 2), np.float32)
    X[0] = 1e7
    model = xc.BalancedKMeans(10, random_state=0).fit(X)
    others = model.labels_ != model.labels_[0]
    assert set(sizes_of(model)) == {100}
    assert np.mean((X - model.cluster_centers_[model.labels_])[others] ** 2) < 0.01


def test_equal_rows_are_shared_out():
    assert sizes_of(xc.BalancedKMeans(7).fit(np.ones((700, 3)))).tolist() == [100] * 7


def test_loose_limits_change_nothing():
    X = unequal([150, 100, 50])
    model = xc.BalancedKMeans(3, min_size=10, random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(xc.KMeans(3, random_state=0).fit(X).inertia_)
    assert not model.offsets_.any()


def test_absent_rows_take_no_room():
    X, weight = unequal([90, 30], apart=3), np.arange(120) % 3 * 1.0
    X[1] = np.nan
    model = xc.BalancedKMeans(2, nan_policy="omit", tol=0, random_state=0).fit(X, sample_weight=weight)
    assert np.flatnonzero(model.labels_ < 0).tolist() == [1]
    weight[1] = X[1] = 0
    assert sorted(np.bincount(model.labels_[weight > 0])) == [39, 40]
    assert_close(model.cluster_centers_[0], np.average(X, 0, weight * (model.labels_ == 0)))
    assert model.cluster_weights_.sum() == weight.sum()


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"scale": "standard"}])
def test_sources_threads_and_files(options, tmp_path):
    da = pytest.importorskip("dask.array")
    X = groups(600, spread=2.0)[0]
    np.save(tmp_path / "x.npy", X)
    model = xc.BalancedKMeans(5, effort=0.3, random_state=0, **options)
    expected = model.fit(X).labels_
    with threadpool_limits(1):
        np.testing.assert_array_equal(model.fit(np.load(tmp_path / "x.npy", mmap_mode="r")).labels_, expected)
    xc.save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(xc.load(tmp_path / "model.npz").predict(X), expected)
    if not options:
        assert sizes_of(model.fit(da.from_array(X, chunks=(250, 3)))).tolist() == [120] * 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_size": 76}, "min_size=76 cannot be met"),
        ({"max_size": 74}, "max_size=74 cannot be met"),
        ({"min_size": 80, "max_size": 70}, "max_size must be an integer of at least 80"),
        ({"min_size": 0.5}, "min_size must be an integer"),
    ],
)
def test_impossible_limits_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        xc.BalancedKMeans(4, **options).fit(groups()[0])
