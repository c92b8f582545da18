"""`nearest_centers`, `from_centers`, and `transform` into an array."""

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

import xpcluster as xc
from xpcluster._xp import to_host

from .support import assert_close, both_floats, every_estimator, groups, make


def assert_ranked(table, distances, indices, rtol=1e-5):
    distances, indices = to_host(distances), to_host(indices)
    assert indices.dtype == np.int32
    assert_close(distances, np.sort(table, axis=1)[:, : indices.shape[1]], rtol)
    assert_close(distances, np.take_along_axis(table, indices, axis=1), rtol)
    assert np.all(np.diff(distances) >= 0)
    assert np.all(np.diff(np.sort(indices)) > 0)


@pytest.mark.parametrize("n", [1, 3, 30])
def test_ties_go_to_the_lowest_number(backend, n):
    points = np.random.default_rng(0).integers(3, size=(130, 5)).astype(np.float32) + 1000
    X, centers = points[:100], points[100:]
    model = xc.KMeans.from_centers(backend.array(centers), engine=backend.engine)
    distances, indices = model.nearest_centers(backend.array(X), n)
    assert type(distances) is type(indices) is type(backend.array(X))
    table = cdist(X, centers)
    assert_ranked(table, distances, indices)
    np.testing.assert_array_equal(to_host(indices), np.argsort(table, axis=1, kind="stable")[:, :n])


@both_floats
@pytest.mark.parametrize("n", [1, 8, 300])
def test_many_centres_of_many_features(dtype, n):
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(900, 70)) * rng.lognormal(size=(900, 1)) + 50).astype(dtype)
    X, centers = points[:601], points[570:]
    centers[5], centers[200, 0] = centers[300], 1e7
    model = xc.KMeans.from_centers(centers)
    distances, indices = model.nearest_centers(X, n)
    assert_ranked(cdist(X, centers), distances, indices, 1e-5 if dtype == np.float32 else 1e-12)
    np.testing.assert_array_equal(indices[:, 0], model.predict(X))


@every_estimator
def test_every_estimator_ranks_what_it_transforms(Estimator):
    X = groups()[0]
    model = make(Estimator, 4, scale="standard", nan_policy="omit", random_state=0).fit(X)
    X[0, 0] = np.nan
    distances, indices = model.nearest_centers(X, 2)
    assert np.isnan(distances[0]).all()
    assert indices[0].tolist() == [-1, -1]
    assert_ranked(model.transform(X[1:]), distances[1:], indices[1:])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_every_source_and_metric(metric, tmp_path):
    da = pytest.importorskip("dask.array")
    X = groups()[0]
    model = xc.KMeans.from_centers(X[:9] + 1, metric=metric)
    table = cdist(X, X[:9] + 1, metric)
    table = np.sqrt(2 * table) if metric == "cosine" else table
    np.save(tmp_path / "x.npy", X)
    sparse = [scipy.sparse.csr_array(X)] * (metric != "cityblock")
    for source in (np.load(tmp_path / "x.npy", mmap_mode="r"), da.from_array(X, chunks=(70, 3)), *sparse):
        assert_ranked(table, *model.nearest_centers(source, 3))


def test_results_go_into_given_arrays():
    X = groups()[0]
    model, table = xc.KMeans.from_centers(X[:9] + 1), cdist(X, X[:9] + 1)
    out = np.empty((300, 9), np.float32)
    assert model.transform(X, out=out) is out
    assert_close(out, table, 1e-6)
    pair = np.empty((300, 2)), np.empty((300, 2), np.int32)
    assert model.nearest_centers(X, 2, out=pair)[1] is pair[1]
    assert_ranked(table, *pair)
    with pytest.raises(TypeError, match="must hold floats"):
        model.nearest_centers(X, 2, out=pair[::-1])
    with pytest.raises(TypeError, match="pair of arrays"):
        model.nearest_centers(X, 2, out=pair[0])
    with pytest.raises(ValueError, match="more than the number of centres"):
        model.nearest_centers(X, 10)


@pytest.mark.parametrize(
    ("Estimator", "options"),
    [(xc.KMeans, {"metric": "correlation"}), (xc.FuzzyCMeans, {"m": 1.5, "noise": 2.5})],
)
def test_given_centres_act_as_fitted_ones(Estimator, options, tmp_path):
    X = groups()[0]
    fitted = Estimator(4, random_state=0, **options).fit(X)
    given = fitted.cluster_centers_.copy()
    model = Estimator.from_centers(given, **options)
    given[:] = 0
    xc.save(model, tmp_path / "model.npz")
    for each in (model, xc.load(tmp_path / "model.npz")):
        np.testing.assert_array_equal(each.predict(X), fitted.labels_)
        assert each.score(X) == pytest.approx(fitted.score(X))
    np.testing.assert_array_equal(model.partial_fit(X).labels_, model.predict(X))
    np.testing.assert_array_equal(model.fit(X).labels_, fitted.labels_)


@pytest.mark.parametrize(
    ("Estimator", "centers", "options", "message"),
    [
        (xc.KMeans, [[np.nan, 0]], {}, "centers has NaN"),
        (xc.KMeans, [[1, 0], [0, 0]], {"metric": "cosine"}, "Centre 1 has no direction"),
        (xc.KMeans, [[1, 0]], {"scale": "standard"}, "learnt from rows"),
        (xc.KMeans, [[1, 0]], {"n_clusters": 2}, "leave those out"),
        (xc.FuzzyCMeans, [[1, 0]], {}, "m='auto' is learnt"),
    ],
)
def test_unusable_centres_are_refused(Estimator, centers, options, message):
    with pytest.raises(ValueError, match=message):
        Estimator.from_centers(centers, **options)
