"""The local outlier factor against R, scikit-learn and the definition; and its exact neighbours."""

import json
import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import xpcluster as xc
from xpcluster._kernels.cpu import neighbors as searches
from xpcluster._pairwise import outliers
from xpcluster._xp import to_host

from .pairwise import jax_on_its_default_engine  # noqa: F401
from .support import assert_close, groups, sipu


def factors(backend, X, k=20, **options):
    given = backend.array(np.asarray(X))
    model = xc.LocalOutlierFactor(k, engine=backend.engine, **options).fit(given)
    assert model.negative_outlier_factor_.device == given.device
    return -to_host(model.negative_outlier_factor_)


def by_definition(X, k):
    D = cdist(X, X)
    radii = np.sort(cdist(X, np.unique(X, axis=0)), axis=1)[:, k]
    near = (radii[:, None] >= D) & ~np.eye(len(X), dtype=bool)
    density = 1 / np.mean(np.maximum(D, radii), axis=1, where=near)
    return near @ density / near.sum(axis=1) / density


def with_an_outlier(n_duplicates=0):
    return np.r_[np.random.default_rng(0).normal(size=(300, 2)), np.zeros((n_duplicates, 2)), [[12, 12]]]


def test_rs_scores(backend, data):
    for case in json.loads((data / "reference" / "r_lof_cases.json").read_text()):
        assert_close(factors(backend, np.array(case["X"], float), case["k"]), np.array(case["lof"]), 0, 1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"p": 3}, {"metric": "manhattan"}, {"metric": "cosine"}, {"contamination": 0.1}], ids=str
)
def test_scikit_learns_scores_and_labels(backend, options):
    X, new = np.split(groups(150, 5, spread=2)[0], [120])
    new[::5] *= 3
    ours = xc.LocalOutlierFactor(7, novelty=True, engine=backend.engine, **options).fit(backend.array(X))
    theirs = neighbors.LocalOutlierFactor(7, novelty=True, **options).fit(X)
    assert_close(ours.negative_outlier_factor_, theirs.negative_outlier_factor_, 1e-7)
    assert_close(backend.call(ours.decision_function, new), theirs.decision_function(new), 0, 1e-6)
    assert np.array_equal(backend.call(ours.predict, new), theirs.predict(new))
    for found, expected in [
        (ours.kneighbors(), theirs.kneighbors()),
        (ours.kneighbors(new, 3), theirs.kneighbors(new, 3)),
    ]:
        assert_close(found[0], expected[0])
        assert np.array_equal(to_host(found[1]), expected[1])
    assert ours.effective_metric_ == theirs.effective_metric_.replace("manhattan", "cityblock")
    for mode in ("connectivity", "distance"):
        assert_close(*(each.kneighbors_graph(new, mode=mode).toarray() for each in (ours, theirs)))
    labels = backend.call(ours.set_params(novelty=False).fit_predict, X)
    assert np.array_equal(labels, theirs.set_params(novelty=False).fit_predict(X))


def hard_for_the_grid(kind, n, d):
    X = np.random.default_rng(0).normal(size=(n, d))
    if kind == "wild rows":
        X[::97] *= 1e6
    elif kind == "far groups":
        X[:, 0] += 3e3 * (np.arange(n) % 40)
    elif kind == "two scales":
        X[: n // 2] *= 1e-7
    return X + 1e8 * (kind == "offset")


@pytest.mark.parametrize("kind", ["plain", "offset", "wild rows", "far groups", "two scales"])
@pytest.mark.parametrize(("n", "d"), [(1203, 5), (1100, 67), (1000, 130), (9000, 1), (2001, 3)])
def test_every_route_finds_the_exact_neighbours(kind, n, d):
    X = hard_for_the_grid(kind, n, d)
    distances, rows = xc.LocalOutlierFactor(9).fit(X).kneighbors()
    some = slice(None, None, n // 1000)
    assert_close(distances[some], np.sort(np.partition(cdist(X[some], X), 10)[:, :10])[:, 1:], 1e-12)
    assert_close(distances, np.linalg.norm(X[:, None] - X[rows], axis=2), 1e-12)


@pytest.mark.parametrize("filled", [1, 12])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
def test_a_tree_serves_wide_rows_that_fill_few_dimensions(monkeypatch, filled, metric):
    rng, swept, in_sweeps = np.random.default_rng(0), [], searches._in_sweeps
    monkeypatch.setattr(searches, "_in_sweeps", lambda *a: swept.append(a) or in_sweeps(*a))
    X = rng.normal(size=(6000, filled)) @ rng.normal(size=(filled, 12))
    model = xc.LocalOutlierFactor(4, metric=metric).fit(X)
    assert bool(swept) == (filled == 12 and metric != "chebyshev")  # boxes bound that one tightly
    assert_close(model.kneighbors(X[:300])[0], np.sort(cdist(X[:300], X, metric))[:, :4])


@pytest.mark.parametrize(("d", "k"), [(2, 1), (2, 128), (2, 300), (30, 129)])
def test_any_count_of_neighbours_of_scattered_new_rows(d, k):
    rng = np.random.default_rng(0)
    X, new, w = rng.normal(size=(1100, d)), rng.standard_cauchy((300, d)), rng.uniform(0.1, 9, d)
    distances, rows = xc.LocalOutlierFactor(metric_params={"w": w}).fit(X).kneighbors(new, k)
    table = cdist(new, X, w=w)
    assert_close(distances, np.sort(table)[:, :k])
    assert_close(distances, np.take_along_axis(table, rows, axis=1))


def test_ties_and_duplicates_in_a_tree():
    X = np.random.default_rng(0).integers(0, 60, (1600, 2)).astype(float)
    assert_close(-xc.LocalOutlierFactor(5).fit(X).negative_outlier_factor_, by_definition(X, 5))


@pytest.mark.parametrize("d", [1, 2, 4, 18])
def test_ties_and_duplicates_follow_the_definition(backend, d):
    X = np.random.default_rng(d).integers(0, 2 + 24 // d**2, (90, d)).astype(float)
    assert_close(factors(backend, X, 5), by_definition(X, 5))
    assert_close(factors(backend, X / 10 + 3, 5), by_definition(X, 5))
    assert_close(factors(backend, cdist(X, X), 5, metric="precomputed"), by_definition(X, 5))


def test_neighbourhoods_too_large_to_keep_are_searched_again(monkeypatch):
    X = np.r_[np.eye(60), np.random.default_rng(0).integers(0, 2, (40, 60))]
    monkeypatch.setattr(outliers, "_KEPT", 0)
    monkeypatch.setattr(outliers, "_BATCH", 200)
    assert_close(-xc.LocalOutlierFactor(3).fit(X).negative_outlier_factor_, by_definition(X, 3))


def test_duplicates_at_the_mode_do_not_hide_the_outlier(backend):
    scores = factors(backend, with_an_outlier(25))
    assert np.argmax(scores) == 325
    assert np.sort(scores)[-2] < 4


def test_rows_in_proportion_are_duplicates_under_cosine():
    X = np.r_[with_an_outlier()[:300], np.arange(1, 31)[:, None] * [3, 7]]
    assert xc.LocalOutlierFactor(metric="cosine").fit(X).negative_outlier_factor_.min() > -3


@pytest.mark.parametrize(("offset", "scale"), [(1e8, 1), (0, 1e-12), (0, 1e-250), (0, 1e250)])
def test_offsets_and_scales_change_no_score(backend, offset, scale):
    X = with_an_outlier() + offset - offset
    assert_close(factors(backend, X * scale + offset), by_definition(X, 20))


def test_few_distinct_rows():
    with pytest.warns(UserWarning, match="more than the 1 distinct rows"):
        model = xc.LocalOutlierFactor(novelty=True).fit(np.ones((30, 2)))
    assert model.negative_outlier_factor_.tolist() == [-1] * 30
    assert model.predict([[1, 1], [1, 2]]).tolist() == [1, -1]
    X = np.repeat([[0.0], [1], [5]], 10, axis=0)
    with pytest.warns(UserWarning, match="more than the 3 distinct rows"):
        assert_close(-xc.LocalOutlierFactor().fit(X).negative_outlier_factor_, by_definition(X, 2))


def test_precomputed_and_callable_metrics_score_new_rows():
    X, new = np.split(groups(40, spread=1)[0], [30])
    expected = neighbors.LocalOutlierFactor(4, novelty=True).fit(X).score_samples(new)
    given = xc.LocalOutlierFactor(4, metric="precomputed", novelty=True).fit(cdist(X, X))
    called = xc.LocalOutlierFactor(4, metric=lambda u, v: np.linalg.norm(u - v), novelty=True).fit(X)
    assert_close(given.score_samples(cdist(new, X)), expected, 1e-7)
    assert_close(called.score_samples(new), expected, 1e-7)
    assert np.array_equal(given.kneighbors()[1], called.kneighbors()[1])


def test_omitted_rows_are_no_inliers_and_no_neighbours():
    X = with_an_outlier()
    flawed, model = np.insert(X, 5, np.nan, axis=0), xc.LocalOutlierFactor(nan_policy="omit")
    with pytest.raises(ValueError, match="NaN at row 5"):
        xc.LocalOutlierFactor().fit(flawed)
    assert model.fit_predict(flawed)[5] == -1
    assert_close(-model.negative_outlier_factor_, np.insert(by_definition(X, 20), 5, np.nan))
    rows = model.kneighbors(return_distance=False)
    assert np.all(rows[5] == -1)
    assert not np.any(rows == 5)
    assert model.set_params(novelty=True).predict([[np.nan, 0]]).tolist() == [-1]


def test_a_fitted_model_is_free_of_x_and_can_be_pickled():
    X = with_an_outlier()
    model = xc.LocalOutlierFactor(novelty=True).fit(X)
    before = model.score_samples([[1, 1], [9, 0]])
    X[:] = 0
    assert np.array_equal(pickle.loads(pickle.dumps(model)).score_samples([[1, 1], [9, 0]]), before)
    assert not hasattr(model, "fit_predict")
    assert not hasattr(xc.LocalOutlierFactor(), "predict")
    with pytest.raises(ValueError, match="too large"):
        model.predict([[1e300, 0]])


def test_the_thread_count_changes_no_bit():
    X = np.round(groups(3000, 8, spread=1)[0], 1)
    with threadpool_limits(1):
        alone = xc.LocalOutlierFactor().fit(X).negative_outlier_factor_
    assert np.array_equal(xc.LocalOutlierFactor().fit(X).negative_outlier_factor_, alone)


@pytest.mark.parametrize(
    "bad", [{"n_neighbors": 0}, {"contamination": 0.7}, {"p": -1}, {"n_jobs": 0}], ids=str
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        xc.LocalOutlierFactor(**bad).fit(with_an_outlier())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore:n_neighbors=20 is more")
@pytest.mark.parametrize("novelty", [False, True])
def test_scikit_learns_estimator_checks(novelty):
    check_estimator(xc.LocalOutlierFactor(novelty=novelty))


@pytest.mark.parametrize("seed", range(3))
def test_k_means_recovers_s1_once_far_outliers_are_removed(data, seed):
    X, truth = sipu(data, "s1")
    rng = np.random.default_rng(seed)
    angles, radii = rng.uniform(0, 2 * np.pi, 50), rng.uniform(2e6, 1e7, 50)
    spoiled = np.r_[X, X.mean(axis=0) + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]]
    means = np.array([X[truth == j].mean(axis=0) for j in range(15)])

    def found(weight):
        centers = xc.KMeans(15, random_state=seed).fit(spoiled, sample_weight=weight).cluster_centers_
        return np.count_nonzero(cdist(means, centers).min(axis=1) < 15_000)

    assert found(None) < 15
    assert found(xc.LocalOutlierFactor(60).fit_predict(spoiled) == 1) == 15
