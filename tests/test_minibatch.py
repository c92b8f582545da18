"""The default k-means fit."""

import json
import re
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.datasets import load_iris

import xpcluster as xc
from xpcluster._centroid import default_fit
from xpcluster._centroid.minibatch import Start
from xpcluster._centroid.running_means import RunningMeans
from xpcluster._kernels.cpu.nearest import NearestSearch
from xpcluster._kernels.csr import Csr
from xpcluster._kernels.space import Space
from xpcluster._rows.batches import Batches
from xpcluster._rows.engines import open_rows
from xpcluster._xp import like, to_host

from .reference import squared_distances
from .support import around, assert_close, assert_nearest, groups, sipu


def assert_one_centre_for_each_group(model, X, truth):
    means = np.array([X[truth == j].mean(axis=0) for j in range(truth.max() + 1)])
    table = squared_distances(means, model.cluster_centers_)
    assert len(set(table.argmin(axis=0))) == len(set(table.argmin(axis=1))) == len(means)


@pytest.mark.parametrize("seed", range(5))
def test_the_default_finds_every_group_of_a_grid(seed):
    X, truth = around(5 * np.indices((7, 7)).reshape(2, -1).T, 1.0, n_each=80)
    assert_one_centre_for_each_group(xc.KMeans(49, random_state=seed).fit(X), X, truth)


@pytest.mark.parametrize("name", ["s4", "a3", "unbalance", "d31"])
def test_the_default_finds_every_published_group(data, name):
    X, truth = sipu(data, name)
    for seed in range(3):
        assert_one_centre_for_each_group(xc.KMeans(int(truth.max()) + 1, random_state=seed).fit(X), X, truth)


def test_the_default_comes_near_the_proven_optima(data):
    sets = {"iris": load_iris().data, "ruspini": np.loadtxt(data / "reference" / "ruspini.txt")}
    gaps = [
        xc.KMeans(case["k"], random_state=seed).fit(sets[case["data"]]).inertia_ / case["sse"] - 1
        for case in json.loads((data / "reference" / "mssc_optima.json").read_text())
        for seed in range(5)
    ]
    assert -1e-4 < np.mean(gaps) < 0.002


def embeddings(n, d=96, seed=0):
    """Loose clusters of vectors whose lengths vary, as those of tokens do."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + rng.normal(size=(40, d))[rng.integers(40, size=n)]
    return (X * rng.lognormal(sigma=0.4, size=(n, 1))).astype(np.float32)


@pytest.fixture
def one_pass(monkeypatch):
    """Makes every fit count as large, so that it ends with one pass that only labels."""
    monkeypatch.setattr(default_fit, "_SMALL_WORK", 0)
    monkeypatch.setattr(default_fit, "_FULL_PRICE", 1)


@pytest.mark.parametrize(("k", "d"), [(80, 12), (300, 48)])
@pytest.mark.parametrize("seed", range(3))
def test_the_default_finds_every_well_parted_group(k, d, seed):
    X, truth = groups(30 * k, d, k, spread=30 / d**0.5, seed=seed, dtype=np.float32)
    by_group = np.argsort(truth, kind="stable")
    model = xc.KMeans(k, random_state=seed).fit(X[by_group])
    assert_one_centre_for_each_group(model, X, truth)


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"scale": "standard"}])
def test_one_pass_does_as_well_as_lloyd_from_kmeans_plus_plus(one_pass, options):
    X = embeddings(6000)
    weight = np.random.default_rng(1).integers(0, 4, len(X))
    model = xc.KMeans(520, random_state=0, **options).fit(X, sample_weight=weight)
    textbook = xc.KMeans(520, init="k-means++", random_state=0, **options).fit(X, sample_weight=weight)
    assert (model.n_iter_, model.converged_) == (1, True)
    assert model.inertia_ < 1.01 * textbook.inertia_
    assert np.array_equal(model.predict(X), model.labels_)
    assert_close(model.cluster_weights_, np.bincount(model.labels_, weight))
    assert model.inertia_ == pytest.approx(-model.score(X, sample_weight=weight), rel=1e-5)


def test_probing_runs_on_every_backend(backend, one_pass):
    if backend.name in ("triton", "cupy", "jax"):
        pytest.skip("too slow where kernels are interpreted or traced; tests/gpu has a smaller fit")
    X = embeddings(1500, 8)
    model = backend.fit(xc.KMeans(260, effort=0.5, random_state=0), X)
    assert_nearest(X, model.cluster_centers_, model.labels_)
    assert model.inertia_ < xc.KMeans(260, init="random", n_init=1, random_state=0).fit(X).inertia_


def test_effort_trades_time_for_quality(one_pass):
    X = embeddings(6000, 32)
    quick, usual, thorough = (xc.KMeans(300, effort=e, random_state=0).fit(X).inertia_ for e in (0.3, 1, 4))
    assert quick > usual > thorough
    with pytest.raises(ValueError, match=r"effort must be a number from 0\.1 to 100"):
        xc.KMeans(effort=0).fit(X)


def test_a_numeric_tol_and_a_small_fit_converge():
    X = embeddings(3000, 4).astype(float)
    for tol, slack in (0, 1e-12), ("auto", 0.05):
        model = xc.KMeans(20, tol=tol, random_state=0).fit(X)
        means = [X[model.labels_ == j].mean(axis=0) for j in range(20)]
        assert_close(model.cluster_centers_, np.array(means), atol=slack)


@pytest.mark.parametrize("ties", [False, True])
def test_empty_clusters_are_refilled_after_the_last_pass(one_pass, monkeypatch, ties):
    X = np.rint(embeddings(2000, 3)) if ties else embeddings(2000, 3)
    start = np.r_[X[:20], X[:5], np.full((5, 3), 1e3, np.float32)]

    def given(rows, k, rng, effort, report):
        report(1, 1)
        return Start(start)

    monkeypatch.setattr(default_fit, "search", given)
    model = xc.KMeans(30).fit(X)
    assert model.n_iter_ == 1
    assert np.array_equal(model.cluster_weights_, np.bincount(model.labels_))
    assert model.cluster_weights_.all()
    assert np.array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == pytest.approx(squared_distances(X, model.cluster_centers_).min(axis=1).sum())


@pytest.mark.parametrize("effort", [0.3, 1])
def test_a_small_remote_group_keeps_its_centre(effort):
    X = embeddings(200_000, 4)
    X[[5, 70_000, 199_999]] += 3000
    model = xc.KMeans(20, effort=effort, random_state=0).fit(X)
    assert model.cluster_weights_[model.labels_[5]] == 3


@pytest.mark.parametrize("init", ["auto", "k-means++", "random"])
def test_a_far_row_does_not_end_the_fit(init):
    X = groups(20_000, 8, 40, spread=2)[0]
    X[0] = 999_999
    loose, full = (xc.KMeans(21, init=init, n_init=1, tol=tol, random_state=0).fit(X) for tol in (1e-4, 0))
    assert loose.inertia_ < 1.001 * full.inertia_


def test_every_source_and_thread_count_gives_the_same_centres(one_pass, tmp_path):
    threadpoolctl, X = pytest.importorskip("threadpoolctl"), embeddings(8000)
    np.save(tmp_path / "X.npy", X)

    def centers(X):
        return xc.KMeans(300, random_state=0).fit(X).cluster_centers_

    with threadpoolctl.threadpool_limits(1):
        expected = centers(X)
    for source in X, np.asfortranarray(X), np.load(tmp_path / "X.npy", mmap_mode="r"):
        assert np.array_equal(centers(source), expected)
    chunks = pytest.importorskip("dask.array").from_array(X, chunks=(3000, -1))
    inertias = [squared_distances(X, each).min(axis=1).sum() for each in (centers(chunks), expected)]
    assert inertias[0] == pytest.approx(inertias[1], rel=1e-3)  # it fills empty clusters in another way


def test_sparse_rows_fit_as_well_as_dense_ones():
    X = embeddings(20_000, 60)
    X[np.abs(X) < 2] = 0
    dense, sparse = (
        xc.KMeans(100, random_state=0).fit(each).inertia_ for each in (X, scipy.sparse.csr_array(X))
    )
    assert sparse == pytest.approx(dense, rel=0.01)


def test_memory_does_not_grow_as_k_squared():
    X = embeddings(24_000, 4)
    xc.KMeans(300).fit(X[:900]).partial_fit(X[:900] + 9)  # loads the kernels
    tracemalloc.start()
    xc.KMeans(8192, random_state=0).fit(X).partial_fit(X[:2000] + 9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32 * 2**20  # one k-by-k table of bytes would be twice that


def test_the_bar_moves_through_the_whole_fit(monkeypatch, capsys):
    shares, advance = [], xc._progress.Reporter.advance
    monkeypatch.setattr(
        xc._progress.Reporter, "advance", lambda self, x: (shares.append(x), advance(self, x))
    )
    xc.KMeans(1000, verbose=True, random_state=0).fit(embeddings(20_000, 300))
    assert shares[0] < 0.1
    assert np.diff(shares).max() < 0.15
    assert shares[-1] == pytest.approx(1)
    assert re.search(r"KMeans: 100%", capsys.readouterr().err)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tree_of_centres_gives_the_labels_of_a_sweep(dtype):
    points = np.random.default_rng(0).integers(60, size=(12_000, 3)).astype(dtype)  # many ties and repeats
    search = NearestSearch(points[:9000])
    swept = search.labels(points[9000:])
    search._tree._sweeping = np.inf
    assert np.array_equal(search.labels(points[9000:]), swept)
    assert search._tree._pays


@pytest.mark.parametrize("seed", range(4))
def test_no_row_costs_more_than_a_centre_is_worth(seed):
    """In a heavy tail, the worst row's squared distance is below what merging some two clusters would add."""
    X = np.random.default_rng(seed).standard_cauchy((4000, 6))
    model = xc.KMeans(40, random_state=seed).fit(X)
    centers, sizes = model.cluster_centers_, model.cluster_weights_
    merging = squared_distances(centers, centers) * sizes * sizes[:, None] / (sizes + sizes[:, None])
    assert squared_distances(X, centers).min(axis=1).max() < 2 * merging[merging > 0].min()


@pytest.mark.parametrize("n", [500, 70_001])
def test_batches_hold_each_present_row_once_and_mix_sorted_ones(backend, n):
    rows = open_rows(backend.array(np.arange(2.0 * n)[:, None]), None, backend.engine)
    batches = Batches(rows.but(weight=like(np.arange(2.0 * n) % 2, rows.home)), n, np.random.default_rng(0))
    shuffled = batches[slice(0, n)].x[:, 0]
    assert np.array_equal(to_host(batches.unshuffled(shuffled)), np.arange(1, 2 * n, 2))
    assert np.histogram(to_host(shuffled)[:250], 5, (0, 2 * n))[0].min() > 30


@pytest.mark.parametrize("n", [300, 6000])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_wide_sparse_rows_find_their_topics_and_centres(n, metric):
    """Most columns are empty, and the centres outweigh the rows."""
    rng = np.random.default_rng(0)
    topics = rng.integers(5, size=n)
    words = 4000 * topics[:, None] + 3 * rng.integers(60, size=(n, 20))
    X = scipy.sparse.csr_array((np.ones(words.size), (np.arange(n).repeat(20), words.ravel())), (n, 20_000))
    model = xc.KMeans(5, metric=metric, random_state=0).fit(X)
    assert len(set(zip(topics, model.labels_, strict=True))) == len(set(model.labels_)) == 5
    if metric == "euclidean":
        means = np.array([X[model.labels_ == j].mean(axis=0) for j in range(5)])
        assert_close(model.cluster_centers_, means, atol=1e-12)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_search_knows_its_objective_on_the_sphere(sparse):
    X = embeddings(400, 30).astype(float)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    rows = open_rows(Csr.of_dense(X) if sparse else X, None, "auto").but(
        space=Space("float64", metric="cosine")
    )
    batches = Batches(rows, 400, np.random.default_rng(0))
    state, batch = RunningMeans(batches, np.random.default_rng(0)), batches[slice(0, 400)]
    state.refit(batch, None)
    state.grow(batch, 5)
    state.refit(batch, None)
    offsets = X - state.centers[batches.unshuffled(state.labels)]
    assert state.objective == pytest.approx(np.sum(offsets**2) / 400)


def test_clusters_of_two_rows_come_near_wards_partition():
    """Merging the closest pairs does well here, and moving all rows at once by Hartigan's rule badly."""
    X = groups(600, 48, 9)[0]
    ward = fcluster(linkage(X, "ward"), 300, "maxclust")
    least = sum(np.sum((X[ward == j] - X[ward == j].mean(axis=0)) ** 2) for j in set(ward))
    assert np.mean([xc.KMeans(300, random_state=seed).fit(X).inertia_ for seed in range(4)]) < 1.07 * least
