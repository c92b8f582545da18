import numpy as np
import pytest
from scipy import sparse

import xpcluster as xc
from xpcluster._xp import to_host

from . import reference_fuzzy as reference
from .support import assert_close, assert_same_partition, both_floats, groups

both_estimators = pytest.mark.parametrize("Estimator", [xc.KMeans, xc.FuzzyCMeans])


def with_holes(X, share=0.15):
    """Every row keeps its first two values."""
    missing = np.random.default_rng(2).random(X.shape) < share
    missing[:, :2] = False
    return np.where(missing, np.nan, X).astype(X.dtype)


def steps(Estimator, start, **options):
    return Estimator(len(start), init=start, max_iter=3, tol=0, nan_policy="partial", **options)


@both_floats
@pytest.mark.parametrize(("d", "share"), [(3, 0.3), (21, 0.03), (21, 0.5)])
def test_hard_iterations_match_the_reference(backend, d, share, dtype):
    whole, _ = groups(301, d, spread=0.7, dtype=dtype)
    X, weight = with_holes(whole, share), np.random.default_rng(1).uniform(0.1, 3, 301)
    model = backend.fit(steps(xc.KMeans, whole[:4]), X, weight)
    centers, tolerance = to_host(model.cluster_centers_), 2e-5 if dtype == np.float32 else 1e-10
    assert_close(centers, reference.lloyd(X, whole[:4], weight, 3), atol=tolerance)
    table = reference.partial_distances(X, centers)
    np.testing.assert_array_equal(to_host(model.labels_), table.argmin(axis=1))
    np.testing.assert_array_equal(backend.call(model.predict, X), table.argmin(axis=1))
    assert_close(backend.call(model.transform, X), np.sqrt(table), rtol=tolerance)
    assert model.inertia_ == pytest.approx(weight @ table.min(axis=1), rel=tolerance)
    assert_close(model.cluster_weights_, np.bincount(table.argmin(axis=1), weight), rtol=1e-6)


@both_floats
@pytest.mark.parametrize(("m", "d", "noise"), [(2, 3, np.inf), (1.3, 21, 8)])
def test_fuzzy_iterations_match_the_reference(backend, m, d, noise, dtype):
    whole, _ = groups(301, d, spread=2, dtype=dtype)
    X, start = with_holes(whole, 0.1), whole[:4] + dtype(0.5)
    weight = np.random.default_rng(1).uniform(0.1, 3, 301)
    model = backend.fit(steps(xc.FuzzyCMeans, start, m=m, noise=noise, accelerate=False), X, weight)
    centers, tolerance = to_host(model.cluster_centers_), 2e-5 if dtype == np.float32 else 1e-10
    assert_close(centers, reference.cmeans(X, start, m, noise, weight, 3), atol=tolerance)
    assert model.objective_ == pytest.approx(reference.objective(X, centers, m, noise, weight), rel=tolerance)
    expected = reference.memberships(reference.partial_distances(X, centers), m, noise)
    assert_close(backend.call(model.predict_proba, X), expected, rtol=tolerance)


@both_estimators
@pytest.mark.parametrize("init", ["auto", "k-means++", "k-means||", "maximin", "canopy", "hierarchical"])
def test_every_start_finds_the_groups(Estimator, init):
    X, truth = groups(400, 4)
    X = with_holes(X, 0.4)
    X[truth == 0, 3] = np.nan  # one group never has this feature
    model = Estimator(4, init=init, nan_policy="partial", random_state=0).fit(X)
    assert_same_partition(model.labels_, truth)
    assert np.isfinite(model.cluster_centers_).all()


@both_estimators
def test_complete_rows_give_the_same_bits(Estimator):
    X, _ = groups(spread=2)
    usual, partial = (Estimator(4, nan_policy=each, random_state=0).fit(X) for each in ("raise", "partial"))
    np.testing.assert_array_equal(partial.cluster_centers_, usual.cluster_centers_)


def standard_rows(X):
    return (X - np.nanmean(X, axis=1, keepdims=True)) / np.nanstd(X, axis=1, ddof=1, keepdims=True)


@pytest.mark.parametrize(
    ("scale", "by_hand"),
    [
        ("standard", lambda X: (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)),
        ("minmax", lambda X: (X - np.nanmin(X, axis=0)) / (np.nanmax(X, axis=0) - np.nanmin(X, axis=0))),
        ("rows", standard_rows),
    ],
)
def test_scales_use_the_values_that_are_there(backend, scale, by_hand):
    X = with_holes(groups(200, 6, spread=5)[0] + 1000)
    scaled = backend.fit(xc.KMeans(4, scale=scale, nan_policy="partial", random_state=0), X)
    labels = to_host(scaled.labels_)
    centers = reference.means(by_hand(X), np.eye(4)[labels])
    expected = np.sqrt(reference.partial_distances(by_hand(X), centers))
    assert_close(backend.call(scaled.transform, X), expected, rtol=1e-8)


def test_correlation_ignores_each_rows_level_and_size(backend):
    X, truth = groups(200, 8, spread=9)
    rng = np.random.default_rng(0)
    X = with_holes(X * rng.uniform(1, 99, (200, 1)) + rng.normal(0, 1e4, (200, 1)), 0.08)
    X[0] = [0.1, 0.1, 0.1, *[np.nan] * 5]
    with pytest.warns(UserWarning, match="1 constant row"):
        model = backend.fit(xc.KMeans(4, metric="correlation", nan_policy="partial", random_state=0), X)
    assert to_host(model.labels_)[0] == -1
    assert_same_partition(to_host(model.labels_)[1:], truth[1:])


@both_estimators
def test_infinity_is_missing_and_an_empty_row_is_omitted(backend, Estimator):
    X, truth = groups(100, 3)
    X[0], X[1, 0], X[2, 1] = np.nan, np.inf, -np.inf
    labels = to_host(backend.fit(Estimator(4, nan_policy="partial", random_state=0), X).labels_)
    assert labels[0] == -1
    assert_same_partition(labels[1:], truth[1:])


def test_an_empty_cluster_moves_to_an_incomplete_row():
    X = np.array([[0, 0], [0, 2], [50, np.nan]])
    model = xc.KMeans(2, init=[[0, 0], [-99, -99]], nan_policy="partial").fit(X)
    assert model.cluster_centers_.tolist() == [[0, 1], [50, 1]]


@both_estimators
def test_other_sources_agree(Estimator, tmp_path):
    dask = pytest.importorskip("dask.array")
    X = with_holes(groups(600, 5, spread=3)[0])
    np.save(tmp_path / "x.npy", X)
    expected, *others = (
        Estimator(4, scale="rows", nan_policy="partial", random_state=0).fit(each)
        for each in (X, np.load(tmp_path / "x.npy", mmap_mode="r"), dask.from_array(X, chunks=(250, 5)))
    )
    for model in others:
        assert_close(model.cluster_centers_, expected.cluster_centers_, atol=1e-4)
        np.testing.assert_array_equal(np.asarray(model.labels_), expected.labels_)


@both_estimators
@pytest.mark.parametrize("option", [{"scale": "rows"}, {"metric": "correlation"}])
def test_centred_rows_are_numbered_alike_whichever_values_are_missing(Estimator, option):
    rng, truth = np.random.default_rng(0), np.arange(400) % 4
    shapes = np.array([[-3, 0, 1, 2, 0], [-1, 3, 0, -2, 0], [1, -3, 2, 0, 0], [3, 0, -2, 0, -1]])
    X = shapes[truth] + rng.normal(0, 0.1, (400, 5))
    for _ in range(4):
        holed = np.where((rng.random(X.shape) < 0.02) & (np.arange(5) > 1), np.nan, X)
        model = Estimator(4, nan_policy="partial", random_state=0, **option).fit(holed)
        np.testing.assert_array_equal(model.labels_, truth)


@pytest.mark.parametrize("share", [0.002, 0.2])
def test_many_iterations_among_many_centres_match_the_reference(share):
    """Bounds, the screen and running sums all take part, and heavy rows make the scatter cancel."""
    rng = np.random.default_rng(0)
    whole = rng.random((3000, 3)) @ rng.normal(size=(3, 36))
    X, weight = with_holes(whole, share), rng.uniform(0.1, 3, 3000)
    weight[50:53] = 1e9
    model = xc.KMeans(40, init=whole[:40], max_iter=8, tol=0, nan_policy="partial")
    model.fit(X, sample_weight=weight)
    assert_close(model.cluster_centers_, reference.lloyd(X, whole[:40], weight, 8), atol=1e-9)
    table = reference.partial_distances(X, model.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, table.argmin(axis=1))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == pytest.approx(weight @ table.min(axis=1), rel=1e-9)
    assert model.score(X, sample_weight=weight) == pytest.approx(-model.inertia_, rel=1e-9)


@both_estimators
def test_batches_and_samples(Estimator):
    X, truth = groups(900, 4)
    X, model = with_holes(X), Estimator(4, nan_policy="partial", random_state=0)
    for batch in np.split(X, 3):
        model.partial_fit(batch)
    assert_same_partition(model.predict(X), truth)
    assert_same_partition(model.set_params(max_samples=200).fit(X).labels_, truth)


@both_estimators
@both_floats
def test_an_offset_or_a_huge_unit_changes_no_label(backend, Estimator, dtype):
    X, truth = groups(120, 5, dtype=dtype)
    for moved in (X + dtype(1e5), X * (np.finfo(dtype).max / 1e4)):
        model = backend.fit(Estimator(4, nan_policy="partial", random_state=0), with_holes(moved))
        assert_same_partition(model.labels_, truth)


@both_estimators
def test_blocks_threads_and_absent_rows_change_nothing(Estimator, monkeypatch):
    X = with_holes(groups(30_000, 12, k=8, spread=1.5)[0], 0.05)
    start, weight = np.nan_to_num(X[:8]), (np.arange(len(X)) % 7 > 0).astype(float)
    fits = []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        fits.append(
            steps(Estimator, start).fit(np.where(weight[:, None], X, X * int(threads)), sample_weight=weight)
        )
    np.testing.assert_array_equal(fits[0].cluster_centers_, fits[1].cluster_centers_)
    portable = steps(Estimator, start, engine="array-api").fit(X[weight > 0])
    assert_close(fits[0].cluster_centers_, portable.cluster_centers_, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "convert", "message"),
    [
        (xc.KMeans(2, scale="whiten"), np.asarray, "cannot be 'partial' with scale='whiten'"),
        (xc.KMeans(2, metric="manhattan"), np.asarray, "cannot be 'partial' with metric='manhattan'"),
        (xc.GustafsonKessel(2), np.asarray, "nan_policy must be one of 'raise', 'omit';"),
        (xc.KMeans(2), sparse.csr_array, "Sparse X stores NaN"),
        (xc.KMeans(2), lambda X: X * [1, np.nan, 1], "Column 1 of X has no values"),
    ],
)
def test_what_cannot_be_done_is_named(model, convert, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(nan_policy="partial").fit(convert(with_holes(groups(40)[0])))
