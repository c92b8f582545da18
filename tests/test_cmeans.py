import json
import re

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

import xpcluster as xc
from xpcluster._xp import to_host

from . import reference
from .profiles import profiles
from .support import around, assert_close, both_floats, groups, white_wine


@both_floats
@pytest.mark.parametrize(("m", "d"), [(2, 3), (1.3, 6), (3.5, 21), (1.1, 37)])
def test_iterations_match_the_reference(backend, m, d, dtype):
    X, _ = groups(301, d, spread=3, dtype=dtype)
    weight, start = np.random.default_rng(1).uniform(0.1, 3, len(X)), X[:4] + dtype(0.5)
    model = backend.fit(xc.FuzzyCMeans(4, m=m, init=start, max_iter=4, tol=0, accelerate=False), X, weight)
    path, tolerance = reference.cmeans(X, start, m, 4, weight), 2e-5 if dtype == np.float32 else 1e-10
    assert_close(model.cluster_centers_, path[-1], atol=tolerance)
    expected = [reference.fuzzy_objective(X, centers, m, weight) for centers in path]
    np.testing.assert_allclose(model.objective_history_, expected, rtol=tolerance)
    expected = reference.memberships(X, to_host(model.cluster_centers_), m)
    tolerance *= max(1, 0.3 / (m - 1))  # the power multiplies the rounding of the distances
    assert_close(backend.call(model.predict_proba, X), expected, rtol=tolerance)


@pytest.mark.parametrize(
    "options", [{}, {"init": "membership", "stop_on": "objective", "tol": 1e-5, "accelerate": False}]
)
def test_published_white_wine_objective(data, options):
    model = xc.FuzzyCMeans(5, random_state=0, **options).fit(white_wine(data))
    assert model.objective_ == pytest.approx(967084.9866, abs=2e-3)
    assert (model.engine_, model.m_, model.converged_) == ("numba", 2, True)


def test_published_iris_values(backend):
    X = load_iris().data
    model = backend.fit(xc.FuzzyCMeans(3, init="k-means++", random_state=0), X)
    u = backend.call(model.predict_proba, X)
    assert model.objective_ == pytest.approx(60.50571, abs=1e-5)
    assert np.sum(u**2) / 150 == pytest.approx(0.7833975, abs=2e-6)
    assert -np.sum(u * np.log(u)) / 150 == pytest.approx(0.3954916, abs=2e-6)


def test_iris_at_another_m_matches_ppclust_and_e1071():
    model = xc.FuzzyCMeans(3, m=1.5, random_state=0).fit(load_iris().data)
    assert model.objective_ == pytest.approx(74.38218419, abs=1e-6)
    assert_close(model.cluster_centers_[:, 0], np.array([5.00600927, 5.88871915, 6.82728849]), atol=1e-4)


def test_iris_centres_match_r(data):
    expected = json.loads((data / "reference" / "ppclust_iris_fcm.json").read_text())
    model = xc.FuzzyCMeans(3, random_state=0).fit(load_iris().data)
    assert_close(model.cluster_centers_, np.array(expected["centers"]), atol=1e-4)
    assert np.bincount(model.labels_).tolist() == expected["sizes"]


@both_floats
@pytest.mark.parametrize(("m", "scale"), [(1.01, 1e-3), (1.01, 1), (1.01, 1e3), (10, 1), (40, 1)])
def test_extreme_m(backend, m, scale, dtype):
    X = groups(120, 5, dtype=dtype)[0] * dtype(scale)
    model = backend.fit(xc.FuzzyCMeans(4, m=m, init=X[:4] * 1.01, max_iter=5), X)
    centers, u = to_host(model.cluster_centers_), backend.call(model.predict_proba, X)
    assert_close(u, reference.memberships(X, centers, m), atol=1e-4)
    assert_close(u.sum(axis=1), np.ones(len(X)), rtol=1e-6)
    np.testing.assert_array_equal(backend.call(model.predict_proba, centers), np.eye(4))


def test_a_row_on_equal_centres_is_shared(backend):
    with pytest.warns(ConvergenceWarning, match="too few distinct rows"):
        model = backend.fit(xc.FuzzyCMeans(3, init=[[0.0], [0.0], [4.0]]), [[0.0], [0.0], [4.0]])
    np.testing.assert_array_equal(backend.call(model.predict_proba, [[0.0]]), [[0.5, 0.5, 0]])


@both_floats
@pytest.mark.parametrize("options", [{}, {"m": 2, "accelerate": False}, {"m": 2, "tol": 1e-4}])
def test_a_membership_start_is_not_mistaken_for_convergence(options, dtype):
    X, _ = groups(200_000, 4, dtype=dtype)
    converged = xc.FuzzyCMeans(4, m=2, init=X[:4], tol=0, max_iter=30).fit(X).objective_
    model = xc.FuzzyCMeans(4, init="membership", random_state=0, **options).fit(X)
    assert model.objective_ == pytest.approx(converged, rel=options.get("tol", 1e-6))


def test_stop_on_membership(backend):
    X, _ = groups(200, 2, spread=2)
    model = backend.fit(
        xc.FuzzyCMeans(3, m=2, init=X[:3], stop_on="membership", tol=1e-3, accelerate=False), X
    )
    u = [reference.memberships(X, c, 2) for c in [X[:3], *reference.cmeans(X, X[:3], 2, 60)]]
    assert model.n_iter_ == 1 + np.argmax(np.abs(np.diff(u, axis=0)).max(axis=(1, 2)) <= 1e-3)


@both_floats
def test_acceleration_halves_the_passes(dtype):
    savings = []
    for seed in range(9):
        X, _ = groups(1000, 2 + seed % 3, k=6, spread=2, seed=seed, dtype=dtype)
        fast, plain = (xc.FuzzyCMeans(6, m=2, init=X[:6], accelerate=each).fit(X) for each in (True, False))
        assert fast.objective_ == pytest.approx(plain.objective_, rel=1e-6)
        assert fast.objective_history_[-1] == pytest.approx(fast.objective_, rel=1e-6)
        savings.append(plain.n_iter_ / fast.n_iter_)
    assert np.median(savings) >= 2


@both_floats
def test_acceleration_leaves_a_saddle_and_does_not_seek_it(dtype):
    """The start is near the cut along the longer axis, which the rows' symmetry makes a fixed point."""
    quarter = np.random.default_rng(0).normal(size=(400, 2)) * [1.1, 1]
    X = np.concatenate([quarter * [a, b] for a in (1, -1) for b in (1, -1)]).astype(dtype)
    start = np.array([[0.02, 1], [-0.02, -1]])
    fast, plain = (xc.FuzzyCMeans(2, m=1.5, init=start, accelerate=each).fit(X) for each in (True, False))
    assert fast.objective_ == pytest.approx(plain.objective_, rel=1e-6)
    assert fast.n_iter_ < plain.n_iter_ / 2


def least_column_gap(model, X):
    """How different the two most alike membership columns are."""
    u = model.predict_proba(X)
    return min(np.abs(u[:, a] - u[:, b]).max() for a in range(u.shape[1]) for b in range(a))


@pytest.mark.parametrize("name", ["digits", "wine"])
def test_auto_m_keeps_centres_distinct(request, name):
    if name == "digits":
        X, options = load_digits().data, {"n_clusters": 10, "random_state": 0}
    else:
        X, options = (
            white_wine(request.getfixturevalue("data")),
            {"n_clusters": 5, "scale": "standard", "random_state": 0},
        )
    model = xc.FuzzyCMeans(**options).fit(X)
    assert 1 < model.m_ < 2
    further = xc.FuzzyCMeans(
        **options, m=model.m_, init=model.cluster_centers_, tol=0, max_iter=500, accelerate=False
    )
    assert least_column_gap(further.fit(X), X) > 0.05

    with pytest.warns(ConvergenceWarning, match=r"coincide at m=2.0. Use m=1\.") as caught:
        obeyed = xc.FuzzyCMeans(**options, m=2).fit(X)
    assert obeyed.m_ == 2
    assert least_column_gap(obeyed, X) < 0.01
    advised = float(re.search(r"Use m=(\S+)", str(caught[0].message))[1])
    assert least_column_gap(xc.FuzzyCMeans(**options, m=advised).fit(X), X) > 0.05


@pytest.mark.parametrize(("name", "k"), [("wine", 3), ("cancer", 8)])
def test_auto_m_gives_no_twins(request, name, k):
    """At m=1.7 two centres of each stay apart, though their memberships correlate by over 0.9."""
    X = white_wine(request.getfixturevalue("data")) if name == "wine" else load_breast_cancer().data
    u = xc.FuzzyCMeans(k, scale="standard", random_state=0).fit(X).predict_proba(X)
    assert np.max(np.corrcoef(u.T) - np.eye(k)) < 0.9


def test_the_default_start_finds_the_fuzzy_optimum_and_not_the_hard_one():
    """K-means spends a centre on the scattered rows, and joins the two groups that are nearest."""
    X, options = profiles(), {"n_clusters": 6, "scale": "rows"}
    best = xc.FuzzyCMeans(**options, m=1.5, init=X[:1200:200]).fit(X).objective_
    hard = xc.KMeans(**options, n_init=3, random_state=0).fit(X).cluster_centers_
    assert xc.FuzzyCMeans(**options, m=1.5, init=hard).fit(X).objective_ > best * 1.001
    for seed in range(3):
        assert xc.FuzzyCMeans(**options, m=1.5, random_state=seed).fit(X).objective_ == pytest.approx(best)


def test_restarts_differ_and_the_first_is_the_single_run():
    X = np.random.default_rng(0).random((300, 3))
    one, several = (
        np.array([xc.FuzzyCMeans(16, m=1.1, n_init=n, random_state=s).fit(X).objective_ for s in range(3)])
        for n in (1, 4)
    )
    assert np.all(several <= one)
    assert np.any(several < one * 0.999)


def test_a_membership_matrix_gives_the_start(backend):
    X, _ = groups(90, 3, spread=3)
    u, weight = np.random.default_rng(0).dirichlet(np.ones(4), 90), np.arange(90.0)
    shares = u**1.5 * weight[:, None]
    u[0] = np.nan  # as `predict_proba` gives for an omitted row
    model = backend.fit(xc.FuzzyCMeans(4, m=1.5, init=u, max_iter=1), X, weight)
    expected = reference.cmeans(X, shares.T @ X / shares.sum(axis=0)[:, None], 1.5, 1, weight)[0]
    assert_close(model.cluster_centers_, expected)


@pytest.mark.parametrize(
    ("init", "message"),
    [
        (np.full((2, 30), 0.5), r"\(30, 2\) for memberships; got \(2, 30\). Transpose"),
        (np.full((30, 2), 7), "from 0 to 1; row 0, column 0 has 7"),
        (np.tile([1, 0], (30, 1)), "no row any membership of cluster 1"),
    ],
)
def test_bad_membership_matrices(init, message):
    with pytest.raises(ValueError, match=message):
        xc.FuzzyCMeans(2, init=init).fit(groups(30)[0])


@both_floats
def test_long_rows_keep_their_digits_beside_a_remote_cluster(dtype):
    X, _ = around(np.outer([0, 1, 1e4], np.ones(45)), 0.01, n_each=70, dtype=dtype)
    model = xc.FuzzyCMeans(3, m=2, init=X[:3], max_iter=2, tol=0, accelerate=False).fit(X)
    assert_close(model.cluster_centers_, reference.cmeans(X, X[:3], 2, 2)[-1], *[np.finfo(dtype).eps * 4] * 2)


@pytest.mark.parametrize("m", [1, 0.5, -2, np.nan, np.inf, "two", 1e4])
def test_bad_m(m):
    with pytest.raises(ValueError, match=r"^m[ =]"):
        xc.FuzzyCMeans(2, m=m).fit(groups()[0])
