"""KMeans under the cityblock metric."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import xpcluster as xc
from xpcluster._xp import to_host

from .support import assert_close, assert_same_partition, groups


@pytest.mark.parametrize(("d", "weighted"), [(1, False), (3, True), (20, False)])
def test_iterations_match_a_plain_loop(backend, d, weighted):
    X = groups(400, d, 5, spread=1)[0]
    weight = np.arange(len(X)) % 4 if weighted else None
    repeated, centers = X if weight is None else X.repeat(weight, axis=0), X[:5]
    for _ in range(4):
        labels = cdist(repeated, centers, "cityblock").argmin(axis=1)
        centers = np.array([np.median(repeated[labels == j], axis=0) for j in range(5)])
    model = backend.fit(xc.KMeans(5, metric="cityblock", init=X[:5], max_iter=4, tol=0), X, weight)
    table = cdist(X, centers, "cityblock")
    assert_close(model.cluster_centers_, centers)
    assert to_host(model.labels_).tolist() == table.argmin(axis=1).tolist()
    assert_close(backend.call(model.transform, X), table, atol=1e-12)
    assert model.inertia_ == pytest.approx(cdist(repeated, centers, "cityblock").min(axis=1).sum())


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_defaults_find_the_groups_at_any_scale(backend, unit):
    X, truth = groups(600, 4, 6)
    model = backend.fit(xc.KMeans(6, metric="cityblock", random_state=0), X * unit)
    assert_same_partition(model.labels_, truth)
    expected = sum(np.abs(X[truth == j] - np.median(X[truth == j], axis=0)).sum() for j in range(6))
    assert model.inertia_ / unit == pytest.approx(expected)


def test_many_rows_are_sorted_a_few_features_at_a_time():
    X = groups(300_000, 30, 3, dtype=np.float32)[0]
    model = xc.KMeans(3, metric="cityblock", scale="standard", random_state=0).fit(X)
    expected = np.array([np.median(X[model.labels_ == j], axis=0) for j in range(3)])
    assert_close(model.cluster_centers_, expected, atol=1e-4)


def test_manhattan_is_cityblock():
    X = np.random.default_rng(0).exponential(size=(41, 3))
    model = xc.KMeans(1, metric="manhattan").fit(X)
    np.testing.assert_array_equal(model.cluster_centers_[0], np.median(X, axis=0))
    assert model.metric == "manhattan"
    with pytest.raises(ValueError, match="medians"):
        model.partial_fit(X)
