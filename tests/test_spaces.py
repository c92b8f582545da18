"""Scaling, metrics and weights."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import zscore

import xpcluster as xc
from xpcluster._xp import to_host

from . import reference
from .support import (
    DENSITIES,
    assert_close,
    both_floats,
    every_estimator,
    every_estimator_with_a_metric,
    groups,
    make,
    objective,
)


@pytest.mark.parametrize("scale", ["standard", "minmax", "whiten"])
def test_scale_is_a_fit_on_scaled_rows_reported_in_the_data_units(backend, scale):
    X = groups(spread=1)[0] @ [[1e3, 0, 0], [500, 1, 0], [0, 0.5, 1e-3]] + [1e6, 5, 0]
    weight = np.random.default_rng(0).uniform(0.5, 2, len(X))
    covariance = np.cov(X.T, aweights=weight, bias=True)
    matrix = {
        "standard": np.diag(np.diag(covariance) ** -0.5),
        "minmax": np.diag(1 / np.ptp(X, axis=0)),
        "whiten": np.linalg.inv(np.linalg.cholesky(covariance)).T,
    }[scale]
    expected = reference.lloyd(X @ matrix, X[:5] @ matrix, 3, weight)[-1]
    with_constant = np.c_[X, np.full(len(X), 0.1)]
    model = backend.fit(
        xc.KMeans(5, init=with_constant[:5], scale=scale, max_iter=3, tol=0), with_constant, weight
    )
    assert_close(model.cluster_centers_, np.c_[expected @ np.linalg.inv(matrix), np.full(5, 0.1)], atol=1e-8)
    assert model.inertia_ == pytest.approx(reference.inertia(X @ matrix, expected, weight), rel=1e-7)
    assert_close(backend.call(model.transform, with_constant), cdist(X @ matrix, expected), rtol=1e-6)


def test_log_scale_is_a_fit_on_standardised_logarithms_and_reports_geometric_means(backend):
    X = np.exp(groups(spread=2)[0]) * [1e-9, 1, 1e12]
    logs = np.log(X) / np.log(X).std(axis=0)
    expected = reference.lloyd(logs, logs[:5], 3)[-1]
    model = backend.fit(xc.KMeans(5, init=X[:5], scale="log", max_iter=3, tol=0), X)
    assert_close(model.cluster_centers_, np.exp(expected * np.log(X).std(axis=0)))
    assert model.inertia_ == pytest.approx(reference.inertia(logs, expected))
    assert_close(backend.call(model.transform, X), cdist(logs, expected), rtol=1e-6)


@pytest.mark.parametrize(
    ("column", "mapped"),
    [
        ([0, 2, 4, 200], [0, 1, 1 + np.log(2), 1 + np.log(100)]),
        ([-4, 0.1, 2, 400], [-1, 0.025, 0.5, 1 + np.log(100)]),
        ([-9, -3, 0, 6], [-9, -3, 0, 6]),
    ],
)
def test_log_scale_is_linear_over_zeros_and_negatives(backend, column, mapped):
    X, mapped = np.c_[column, np.zeros(4)], np.c_[mapped] / np.std(mapped)
    model = backend.fit(xc.KMeans(4, init=X, scale="log"), X)
    assert_close(model.cluster_centers_, X, atol=1e-12)
    assert_close(backend.call(model.transform, X), cdist(mapped, mapped), atol=1e-7)


def test_log_scale_labels_new_rows_of_any_size_and_sign():
    model = xc.KMeans(2, scale="log").fit(np.float32([[1], [2], [1000], [2000]]))
    assert model.predict([[0], [-1e300], [1e-300], [1e300]]).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("Estimator", [xc.KMeans, xc.FuzzyCMeans])
def test_scale_rows_is_a_fit_on_standardised_rows(backend, Estimator):
    X = groups(d=6, spread=1)[0] * np.random.default_rng(0).uniform(0.1, 50, (300, 1)) + 7
    standard = zscore(X, axis=1, ddof=1)
    expected = make(Estimator, 4, init=standard[:4], max_iter=20, random_state=0).fit(standard)
    model = backend.fit(make(Estimator, 4, init=X[:4], scale="rows", max_iter=20, random_state=0), X)
    assert_close(model.cluster_centers_, expected.cluster_centers_, atol=1e-8)
    assert objective(model) == pytest.approx(objective(expected))
    assert_close(backend.call(model.transform, X), expected.transform(standard), rtol=1e-6)


@pytest.mark.parametrize("scale", ["standard", "minmax", "whiten"])
def test_constant_features_scale_by_one(scale):
    model = xc.KMeans(1, scale=scale).fit([[-1.0, 0.3], [1.0, 0.3]] * 7)
    assert model.transform([[0.0, 5.3]]) == pytest.approx(5)


@both_floats
def test_whitening_ignores_a_repeated_feature(dtype):
    X, _ = groups(spread=1, dtype=dtype)
    repeated = np.c_[X, X[:, 0] * dtype(0.3) + X[:, 1]]
    fits = [xc.KMeans(4, init=each[:4], scale="whiten", tol=0).fit(each) for each in (X, repeated)]
    assert fits[1].inertia_ == pytest.approx(fits[0].inertia_, rel=1e-5)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_angular_metrics_match_the_reference(backend, metric):
    X = groups(d=6, spread=1)[0] * np.random.default_rng(0).uniform(0.1, 50, (300, 1))
    unit = X - X.mean(axis=1, keepdims=True) * (metric == "correlation")
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    expected = reference.lloyd(unit, unit[:5], 4, unit=True)[-1]
    model = backend.fit(xc.KMeans(5, init=X[:5], metric=metric, max_iter=4, tol=0), X)
    assert_close(model.cluster_centers_, expected, atol=1e-12)
    table = cdist(X, expected, metric)
    np.testing.assert_array_equal(to_host(model.labels_), table.argmin(axis=1))
    assert model.inertia_ == pytest.approx(2 * table.min(axis=1).sum())


@every_estimator_with_a_metric
@pytest.mark.parametrize(("metric", "value"), [("cosine", 0), ("correlation", 0.1)])
def test_rows_with_no_direction_are_left_out(backend, Estimator, metric, value):
    X, _ = groups(120, d=7)
    X[[3, 9]] = value
    with pytest.warns(UserWarning, match=f"2 .* rows have no {metric} distance"):
        model = backend.fit(make(Estimator, 4, init="k-means++", metric=metric, random_state=0), X)
    assert np.flatnonzero(to_host(model.labels_) < 0).tolist() == [3, 9]
    assert_close(np.linalg.norm(to_host(model.cluster_centers_), axis=1), np.ones(1).squeeze())
    with pytest.warns(UserWarning, match="label -1"):
        np.testing.assert_array_equal(backend.call(model.predict, X), to_host(model.labels_))


@pytest.mark.parametrize(
    "model",
    [xc.KMeans(6), xc.FuzzyCMeans(6, m=1.5), xc.ISODATA(6, min_size=40, max_std=0.35, min_distance=0.5)],
    ids=type,
)
def test_weights_equal_repeated_rows(backend, model):
    X, _ = groups(200, spread=3)
    counts = np.random.default_rng(0).integers(0, 5, len(X))
    model.set_params(init=X[:6] + 0.1, scale="standard")
    backend.fit(model, np.repeat(X, counts, axis=0))
    centers, expected = to_host(model.cluster_centers_), objective(model)
    backend.fit(model, X, counts)
    assert_close(model.cluster_centers_, centers, atol=1e-6)
    assert objective(model) == pytest.approx(expected)


@every_estimator
@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_the_unit_of_the_weights_does_not_matter(Estimator, factor):
    X, _ = groups(dtype=np.float32)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(X))
    plain, scaled = (Estimator(4, random_state=0).fit(X, sample_weight=weight * each) for each in (1, factor))
    np.testing.assert_array_equal(scaled.labels_, plain.labels_)
    assert objective(scaled) / (1 if Estimator in DENSITIES else factor) == pytest.approx(
        objective(plain), rel=1e-6
    )


@pytest.mark.parametrize("options", [{"scale": "standard"}, {"metric": "cosine"}, {"scale": "whiten"}])
def test_keeping_mapped_rows_changes_no_result(options, monkeypatch):
    from xpcluster._rows import rows

    X = groups(200_000, 16, spread=1)[0].astype(np.float32)
    X[-5, 3] = X[5, 3] = np.nan
    model = xc.KMeans(16, max_iter=5, nan_policy="omit", random_state=0, **options)
    everything = model.fit(X).labels_, model.cluster_centers_
    monkeypatch.setattr(rows, "_MAPPED_BYTES", 10**6)  # the later blocks are now mapped in every pass
    np.testing.assert_array_equal(model.fit(X).labels_, everything[0])
    np.testing.assert_allclose(model.cluster_centers_, everything[1], rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
