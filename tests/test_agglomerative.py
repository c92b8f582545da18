"""AgglomerativeClustering, and the hierarchical start."""

import itertools

import numpy as np
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn import cluster
from sklearn.utils.estimator_checks import check_estimator

import xpcluster as xc
from xpcluster._centroid.ward_start import ward_start
from xpcluster._pairwise.linkage import METHODS
from xpcluster._rows.engines import open_rows
from xpcluster._xp import to_host

from .pairwise import jax_on_its_default_engine  # noqa: F401
from .support import around, assert_close, assert_same_partition, groups

every_method = pytest.mark.parametrize("method", list(METHODS))


@pytest.mark.parametrize("method", ["ward", "single", "complete", "average"])
@pytest.mark.parametrize("cut", [{"n_clusters": 5}, {"n_clusters": None, "distance_threshold": 2.0}])
def test_scikit_learns_clusters(backend, method, cut):
    X = groups(40, spread=2)[0]
    ours = xc.AgglomerativeClustering(linkage=method, engine=backend.engine, **cut).fit(backend.array(X))
    theirs = cluster.AgglomerativeClustering(linkage=method, compute_distances=True, **cut).fit(X)
    assert ours.labels_.device == ours.children_.device == backend.array(X).device
    assert_same_partition(ours.labels_, theirs.labels_)
    assert_close(ours.distances_, theirs.distances_)
    assert np.array_equal(to_host(ours.children_), np.sort(theirs.children_))
    labels = to_host(ours.labels_)
    assert np.all(np.diff([X[labels == j].mean() for j in range(ours.n_clusters_)]) > 0)


@every_method
def test_the_cut_gives_exactly_k_clusters_despite_ties_and_inversions(method):
    X = np.round(groups(30, 2, spread=1)[0])
    for k in (1, 2, 7, 29, 30):
        assert len(set(xc.AgglomerativeClustering(k, linkage=method).fit_predict(X))) == k


def test_rows_that_are_left_out_get_minus_one():
    X, truth = groups(40)
    flawed = np.insert(X, [3, 7], np.nan, axis=0)
    with pytest.raises(ValueError, match="NaN at row 3"):
        xc.AgglomerativeClustering(4).fit(flawed)
    masked = np.ma.masked_equal(np.nan_to_num(flawed, nan=-9999), -9999)
    with pytest.warns(UserWarning, match="2 zero rows"):
        results = [
            xc.AgglomerativeClustering(4, metric="cosine", linkage="average").fit_predict(masked.filled(0))
        ]
    results += [xc.AgglomerativeClustering(4, nan_policy="omit").fit_predict(flawed)]
    for labels in [*results, xc.AgglomerativeClustering(4).fit_predict(masked)]:
        assert np.flatnonzero(labels == -1).tolist() == [3, 8]
        assert_same_partition(labels[labels >= 0], truth)


def test_precomputed_distances_and_bad_parameters():
    X, truth = groups(40)
    model = xc.AgglomerativeClustering(4, metric="precomputed", linkage="average")
    assert np.array_equal(model.fit_predict(squareform(pdist(X))), truth)
    with pytest.raises(ValueError, match="either n_clusters or distance_threshold"):
        xc.AgglomerativeClustering(4, distance_threshold=1).fit(X)
    with pytest.raises(ValueError, match="n_clusters=41 is more than"):
        xc.AgglomerativeClustering(41).fit(X)


def test_scikit_learns_other_keywords():
    X, truth = groups(40)
    keywords = {"memory": None, "compute_full_tree": True, "compute_distances": True, "connectivity": None}
    assert_same_partition(xc.AgglomerativeClustering(4, **keywords).fit_predict(X), truth)
    with pytest.raises(ValueError, match="connectivity must be None"):
        xc.AgglomerativeClustering(connectivity=np.eye(40)).fit(X)


@pytest.mark.parametrize(
    "metric", ["canberra", lambda u, v: np.abs(u - v).sum()], ids=["SciPy's", "function"]
)
def test_delegated_metrics_on_unsigned_rows(metric):
    X = np.random.default_rng(0).integers(1, 256, (30, 40), np.uint8)
    model = xc.AgglomerativeClustering(metric=metric, linkage="average").fit(X)
    assert_close(model.distances_, scipy_hierarchy.linkage(X, "average", metric)[:, 2])
    found = xc.LocalOutlierFactor(4, metric=metric).fit(X).kneighbors()[0]
    assert_close(found, np.sort(squareform(pdist(X.astype(float), metric)))[:, 1:5])


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("scale", [1e307, 1e-300])
def test_angles_at_extreme_scales(metric, scale):
    X = np.random.default_rng(0).uniform(-17, 17, (40, 4))
    model = xc.AgglomerativeClustering(4, metric=metric, linkage="average")
    assert np.array_equal(model.fit_predict(X * scale), model.fit_predict(X))
    scores = [xc.LocalOutlierFactor(5, metric=metric).fit(x).negative_outlier_factor_ for x in (X * scale, X)]
    assert_close(*scores)


def test_a_gpu_gets_host_rows_only_if_it_can_hold_them(cupy, monkeypatch):
    X, truth = groups(40)
    model = xc.AgglomerativeClustering(4, device="cuda").fit(X)
    assert isinstance(model.labels_, np.ndarray)
    assert_same_partition(model.labels_, truth)
    monkeypatch.setattr("xpcluster._rows.cuda.fits", lambda values: False)
    with pytest.raises(MemoryError, match="does not fit on the GPU"):
        model.fit(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_estimator_checks():
    check_estimator(xc.AgglomerativeClustering())


def test_the_start_is_wards_cut_and_weights_repeat_rows(backend):
    X = groups(60, spread=2)[0]
    weight = np.arange(len(X)) % 3
    repeated = np.repeat(X, weight, axis=0)
    labels = scipy_hierarchy.fcluster(scipy_hierarchy.linkage(repeated, "ward"), 4, "maxclust")
    rows = open_rows(backend.array(X), None, backend.engine)
    rows.weight = to_host(weight * 1.0) if isinstance(rows.home, np.ndarray) else backend.array(weight * 1.0)
    start = to_host(ward_start(rows, 4, np.random.default_rng(0)))
    assert_close(
        np.sort(start, axis=0), np.sort([repeated[labels == j + 1].mean(axis=0) for j in range(4)], axis=0)
    )


def test_the_start_finds_every_group_from_a_sample():
    centers = 10.0 * np.array(list(itertools.product(range(5), repeat=2)))
    X = around(centers, 1.0, 800, np.float32)[0]
    start = ward_start(open_rows(X, None, "auto"), 25, np.random.default_rng(0))
    assert sorted(np.round(start / 10).tolist()) == (centers / 10).tolist()
