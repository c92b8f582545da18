"""Sparse input, against the same rows made dense."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import xpcluster as xc

from .support import assert_close, assert_nearest, assert_same_partition, both_floats, objective

both = pytest.mark.parametrize("Estimator", [xc.KMeans, xc.FuzzyCMeans])


def topics(n=600, d=80, k=4, dtype=np.float64):
    rng, truth = np.random.default_rng(0), np.arange(n) % k
    chances = np.where(np.arange(d) % k == truth[:, None], 0.6, 0.03)
    return ((rng.random((n, d)) < chances) * rng.integers(1, 4, (n, d))).astype(dtype), truth


@both
@both_floats
@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, *({"scale": each} for each in ("standard", "minmax", "log"))]
)
def test_iterations_match_those_on_dense_rows(Estimator, dtype, options):
    X = topics(dtype=dtype)[0]
    X[7, 3], weight = np.nan, np.arange(len(X)) % 3
    options = options | {"init": X[:4], "max_iter": 5, "tol": 0, "nan_policy": "omit"}
    options |= {"m": 1.2, "accelerate": False} if Estimator is xc.FuzzyCMeans else {}
    model, dense = (
        Estimator(4, **options).fit(data, sample_weight=weight) for data in (sparse.csr_array(X), X)
    )
    tolerance = 1e-4 if dtype == np.float32 else 1e-10
    assert_close(model.cluster_centers_, dense.cluster_centers_, tolerance, tolerance)
    assert model.cluster_centers_.dtype == dtype
    assert model.labels_.tolist() == dense.labels_.tolist()
    assert objective(model) == pytest.approx(objective(dense), rel=tolerance)
    for fitted in (model, dense):
        assert_close(fitted.transform(sparse.csr_array(X)), fitted.transform(X), tolerance)


@both
@pytest.mark.parametrize("init", ["auto", "k-means||", "random", "uniform", "hierarchical", "canopy"])
def test_every_start_finds_the_topics(Estimator, init):
    X, truth = topics(9000, dtype=np.int64)
    model = Estimator(4, init=init, n_init=2, random_state=0).fit(sparse.csr_matrix(X))
    assert xc.metrics.matched_accuracy(truth, model.labels_) > 0.99


def test_every_format_and_repeated_entries_give_one_result():
    X = topics()[0]
    halves = sparse.csr_array(X / 2)
    repeated = sparse.csr_array((halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr), X.shape)
    expected = xc.KMeans(4, random_state=0).fit(X).inertia_
    for data in (sparse.coo_array(X), sparse.csc_matrix(X), sparse.lil_array(X), repeated):
        assert xc.KMeans(4, random_state=0).fit(data).inertia_ == pytest.approx(expected)
    assert repeated.nnz == 2 * halves.nnz


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 5e6), (np.float64, 1.7e12), (np.float32, 1e25)])
def test_labels_are_right_beside_a_column_at_a_large_offset(dtype, offset):
    X, truth = topics(dtype=dtype)
    X[:, 0] = offset
    model = xc.KMeans(4, random_state=0).fit(sparse.csr_array(X))
    assert_nearest(X, model.cluster_centers_, model.labels_)
    assert_same_partition(model.labels_, truth)


@pytest.mark.parametrize("weighted", [False, True])
def test_standardising_keeps_its_digits(weighted):
    X, rng = topics()[0], np.random.default_rng(0)
    X[:, 0], X[:, 1] = 0.1, 1.7e9 + rng.normal(size=len(X))
    weight = rng.random(len(X)) if weighted else None
    model = xc.KMeans(4, init=X[:4], scale="standard").fit(sparse.csr_array(X), sample_weight=weight)
    deviations = np.sqrt(np.cov(X[:, 1:] - X[0, 1:], aweights=weight, bias=True, rowvar=False).diagonal())
    assert_close(model._space.factor, 1 / np.r_[1, deviations])


def test_cosine_takes_rows_of_any_size():
    X, truth = topics()
    X[4:8] *= [[1e-160], [1e-170], [1e-200], [1e-300]]
    model = xc.KMeans(4, init=X[:4], metric="cosine").fit(sparse.csr_array(X * 1e-5))
    assert model.labels_.tolist() == truth.tolist()
    assert model.predict(sparse.csr_array(X * 1e250)).tolist() == truth.tolist()


def test_rows_are_never_made_dense():
    X = sparse.random_array((30_000, 20_000), density=5e-4, format="csr", rng=0)
    model = xc.KMeans(3, max_iter=2, random_state=0).fit(X[:500])
    tracemalloc.start()
    model.fit(X).partial_fit(X).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # dense, they would take 4.8 GB


def test_what_sparse_rows_cannot_do_is_named():
    X = sparse.csr_array(topics()[0])
    for options in (
        {"metric": "correlation"},
        {"metric": "cityblock"},
        *({"scale": each} for each in ("whiten", "rows")),
    ):
        with pytest.raises(ValueError, match="would make sparse X dense"):
            xc.KMeans(4, **options).fit(X)
    with pytest.raises(TypeError, match="KMeans and FuzzyCMeans do"):
        xc.ISODATA(4).fit(X)
    X.data[X.indptr[9]] = np.inf
    with pytest.raises(ValueError, match=f"infinity at row 9, column {X.indices[X.indptr[9]]}"):
        xc.KMeans(4).fit(X)


@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo"])
@pytest.mark.parametrize("change", [1, -1, 10**6])
def test_indices_beyond_the_shape_are_refused(form, change):
    X = sparse.csr_array(topics()[0]).asformat(form)
    model = xc.KMeans(4, init="random", n_init=1).fit(X)
    (X.row if form == "coo" else X.indices)[:] += change
    for method in (model.fit, model.predict):
        with pytest.raises(ValueError, match=r"indices of sparse X do not suit its shape \(600, 80\)"):
            method(X)


def test_row_pointers_that_fall_are_refused():
    X = sparse.csr_array(topics()[0])
    X.indptr[5] = 10**6
    with pytest.raises(ValueError, match="indices of sparse X"):
        xc.KMeans(4).fit(X)


def test_empty_documents_have_no_cosine_distance():
    X = topics()[0]
    X[[0, 599]] = 0
    with pytest.warns(UserWarning, match="2 zero rows"):
        labels = xc.KMeans(4, metric="cosine").fit_predict(sparse.csr_array(X))
    assert np.flatnonzero(labels < 0).tolist() == [0, 599]
