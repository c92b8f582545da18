"""Fitted attributes agree with each other, are checked before use, and warnings name the caller's line."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.pipeline import make_pipeline

import xpcluster as xc
from xpcluster._xp import to_host

from .support import (
    ELLIPTIC,
    FIXED_K,
    assert_close,
    assert_same_partition,
    every_estimator,
    every_estimator_with_a_metric,
    groups,
    make,
)

X, TRUTH = groups(120)


@pytest.mark.parametrize("Estimator", [xc.KMeans, xc.ISODATA])
@pytest.mark.parametrize("options", [{}, {"scale": "standard"}, {"max_samples": 20}, {"max_iter": 1}])
def test_cluster_weights_are_those_of_the_labels_even_on_ties(backend, Estimator, options):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        grid, weight = rng.integers(4, size=(30, 2)).astype(float), rng.integers(1, 3, 30)
        model = make(Estimator, 5, init="random", n_init=1, random_state=seed, **FIXED_K, **options)
        model.set_params(**{"metric": "cityblock"} if Estimator is xc.KMeans and seed % 2 else {})
        backend.fit(model, grid, weight)
        expected = np.bincount(to_host(model.labels_), weight, len(model.cluster_weights_))
        assert_close(model.cluster_weights_, expected)


@every_estimator
def test_max_samples_keeps_a_small_remote_group(Estimator):
    rows, truth = groups(30_000, k=3)
    rows[:6] += 2000
    truth[:6] = 3
    model = make(Estimator, 4, max_samples=500, random_state=0, **FIXED_K).fit(rows)
    assert_same_partition(model.labels_, truth)
    assert_close(np.sort(model.cluster_weights_), np.sort(np.bincount(truth)), rtol=0.2)


@every_estimator
@pytest.mark.parametrize("max_samples", [None, 50])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_one_row_with_nearly_all_the_weight_has_a_centre(Estimator, max_samples):
    weight = np.r_[np.full(119, 1e-50), 1]
    model = Estimator(3, max_samples=max_samples, random_state=0).fit(X.astype("f4"), sample_weight=weight)
    assert np.isfinite(model.cluster_centers_).all()
    assert_close(model.cluster_centers_[model.labels_[-1]], X[-1], rtol=1e-5)


@every_estimator
@pytest.mark.parametrize(
    ("centers", "message"),
    [
        (X[:4, :2], r"shape \(4, 2\), but the rest of the model has 3 features"),
        (X[0], "must be 2-D"),
        (X[:0], "not empty"),
        (X[:4].tolist(), "must be an array"),
        (X[:4] * [1, np.nan, 1], "has NaN"),
        (X[:4] * [1, np.inf, 1], "infinity"),
        (X[:4] * 1e300, "too large"),
    ],
)
def test_assigned_centres_are_checked(backend, Estimator, centers, message):
    model = backend.fit(make(Estimator, 4, init=X[:4], m=2, max_iter=1, **FIXED_K), X)
    model.cluster_centers_ = backend.array(centers) if isinstance(centers, np.ndarray) else centers
    for name in {"predict", "transform", "score", "predict_proba"} & set(dir(model)):
        with pytest.raises(ValueError, match=f"cluster_centers_ .*{message}"):
            getattr(model, name)(backend.array(X))


@every_estimator
def test_more_centres_are_used_unless_other_arrays_go_with_them(Estimator):
    model = make(Estimator, 2, init=X[:2], **FIXED_K).fit(X)
    model.cluster_centers_ = np.asfortranarray(X[:4])
    if Estimator in ELLIPTIC:
        with pytest.raises(ValueError, match="the rest of the model has 2 clusters"):
            model.predict(X)
    else:
        np.testing.assert_array_equal(model.predict(X), TRUTH)


@pytest.mark.parametrize("Estimator", ELLIPTIC)
def test_shapes_that_memory_cannot_hold_are_refused_at_once(Estimator):
    with pytest.raises(MemoryError, match="tables of 1,000,000 by 1,000,000"):
        Estimator(2).fit(np.ones((3, 10**6), np.uint8))


def test_centres_alone_do_not_make_a_fitted_model():
    model = xc.KMeans(4)
    model.cluster_centers_ = X[:4]
    with pytest.raises(NotFittedError, match="Centres of your own"):
        model.predict(X)


@every_estimator
def test_a_fit_that_runs_out_of_iterations_warns(Estimator, recwarn):
    rows = groups(300, spread=2)[0]
    with pytest.warns(ConvergenceWarning, match="had not converged after max_iter=2 "):
        model = make(Estimator, 4, init=rows[::80], m=2, max_iter=2, **FIXED_K).fit(rows)
    assert not model.converged_
    assert model.set_params(max_iter=1000).fit(rows).converged_
    assert not recwarn


@every_estimator_with_a_metric
@pytest.mark.parametrize("method", ["fit", "fit_predict", "fit_transform", "pipeline"])
def test_warnings_point_at_the_callers_line(Estimator, method):
    model = make(Estimator, 4, init="maximin", metric="cosine", m=2, max_iter=1, **FIXED_K)
    call = make_pipeline(model).fit if method == "pipeline" else getattr(model, method)
    with pytest.warns(UserWarning, match=".") as caught:
        call(np.tile(np.r_[X[:2], [[0, 0, 0]]], (9, 1)))
    assert len(caught) >= 2  # of the zero rows, and of too few distinct ones
    assert {each.filename for each in caught} == {__file__}


def test_omitted_infinite_rows_raise_no_warning_of_numpy(backend):
    model = backend.fit(xc.KMeans(4, init=X[:4], metric="cosine", nan_policy="omit"), X)
    assert backend.call(model.predict, [[np.inf, 0, 0]]).tolist() == [-1]
