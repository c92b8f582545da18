import numpy as np
import pytest
import sklearn.cluster
from sklearn.datasets import load_iris

import xpcluster as xc
from xpcluster._xp import to_host

from . import reference
from .support import assert_close, assert_nearest, both_floats, groups


@pytest.mark.parametrize(("d", "k"), [(2, 5), (9, 6), (140, 7)])
@pytest.mark.parametrize("weighted", [False, True])
def test_iterations_match_the_reference(backend, d, k, weighted):
    X, _ = groups(500, d, k=3, spread=0.5)
    weight = np.random.default_rng(1).uniform(0.1, 3, len(X)) if weighted else None
    model = backend.fit(xc.KMeans(k, init=X[:k], max_iter=5, tol=0), X, weight)
    path = reference.lloyd(X, X[:k], 5, weight)
    assert_close(model.cluster_centers_, path[-1], atol=1e-12)
    expected = [reference.inertia(X, centers, 1 if weight is None else weight) for centers in path]
    np.testing.assert_allclose(model.objective_history_, expected, rtol=1e-11)


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
def test_stops_where_scikit_learn_does(backend, tol):
    X, _ = groups(1000, 4, spread=1)
    ours = backend.fit(xc.KMeans(6, init=X[:6], tol=tol), X)
    theirs = sklearn.cluster.KMeans(6, init=X[:6], tol=tol).fit(X)
    assert ours.converged_
    assert ours.n_iter_ == theirs.n_iter_ == len(ours.objective_history_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-12)


def test_stop_on_objective_is_absolute():
    X, _ = groups(2000, 4, spread=1)
    model = xc.KMeans(8, init=X[:8], stop_on="objective", tol=20).fit(X, sample_weight=np.full(len(X), 4.0))
    falls = -np.diff(model.objective_history_)
    assert falls[-1] < 20 <= falls[:-1].min()


def test_stop_on_membership_counts_changed_labels():
    X, _ = groups(2000, 4, spread=1)
    model = xc.KMeans(8, init=X[:8], stop_on="membership", tol=0.02).fit(X)
    labels = [
        reference.squared_distances(X, c).argmin(axis=1) for c in [X[:8], *reference.lloyd(X, X[:8], 30)]
    ]
    changed = np.mean(np.diff(labels, axis=0) != 0, axis=1)
    assert model.n_iter_ == 1 + np.argmax(changed <= 0.02) > 2


def test_running_out_of_iterations_is_reported():
    X, _ = groups(2000, 4, spread=1)
    model = xc.KMeans(8, init=X[:8], max_iter=2).fit(X)
    assert (model.n_iter_, model.converged_) == (2, False)


def test_empty_clusters_move_to_the_farthest_rows(backend):
    X = np.array([[0.0], [1.0], [2.0], [10.0], [30.0]])
    model = backend.fit(xc.KMeans(3, init=[[500.0], [3.0], [600.0]], max_iter=1), X)
    assert_close(model.cluster_centers_, np.array([[30.0], [8.6], [0.0]]))


def test_published_iris_optimum():
    model = xc.KMeans(3, random_state=0).fit(load_iris().data)
    assert model.inertia_ == pytest.approx(78.85144, abs=1e-5)
    assert model.engine_ == "numba"


@both_floats
@pytest.mark.filterwarnings("ignore:Only .* did not converge")
@pytest.mark.parametrize("seed", range(12))
def test_skipped_work_never_changes_a_label(seed, dtype):
    """Margins, bounds and running sums, on ragged shapes with offsets, ties and heavy tails."""
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(300, 3000), rng.choice([1, 3, 7, 17, 50, 131]), rng.integers(2, 90)
    X = groups(n, d, k=9, spread=1, seed=seed)[0] * np.exp(rng.normal(size=(n, 1)) * (seed % 3))
    X = ((np.round(4 * X) if seed % 4 == 0 else X) + 1000 * (seed % 2)).astype(dtype)
    weight = np.exp(4 * rng.normal(size=n)) * (rng.random(n) < 0.9) if seed % 5 < 2 else np.ones(n)
    k = min(k, len(np.unique(X[weight > 0], axis=0)))
    for steps in (2, 3, 6, 40):
        model = xc.KMeans(k, init=X[:k], max_iter=steps, tol=0).fit(X, sample_weight=weight)
        assert_nearest(X, model.cluster_centers_, model.labels_)
        np.testing.assert_array_equal(model.predict(X), model.labels_)
        assert model.inertia_ == pytest.approx(reference.inertia(X, model.cluster_centers_, weight), rel=1e-6)


def test_a_wild_row_passing_through_leaves_no_trace(backend):
    X = np.concatenate([groups(200, 2, k=2)[0], [[1e15, 1e15]]])
    model = backend.fit(xc.KMeans(3, init=X[:3], tol=0), X)
    centers = to_host(model.cluster_centers_)
    assert_close(centers, reference.lloyd(X, centers, 1)[0], rtol=1e-11)
    assert model.inertia_ == pytest.approx(reference.inertia(X, centers), rel=1e-11)


@both_floats
def test_labels_among_many_centres(dtype):
    X = groups(6000, 24, k=40, spread=1, dtype=dtype)[0]
    model = xc.KMeans(601, init=X[:601], max_iter=6).fit(X)  # the screen ranks 256 at a time
    assert_nearest(X, model.cluster_centers_, model.labels_)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
