import itertools
import json
import tracemalloc

import numpy as np
import pytest
import sklearn.metrics
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from threadpoolctl import threadpool_limits

import xpcluster as xc
from xpcluster import metrics
from xpcluster._xp import to_host

from . import reference
from .support import around, assert_close, both_floats, groups

SHARED = ["silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"]


@pytest.fixture
def on(backend, monkeypatch):
    """Calls a score with arrays of the backend, and on its engine."""
    from xpcluster._validation import partitions

    opener = partitions.open_rows
    monkeypatch.setattr(partitions, "open_rows", lambda x, device, _: opener(x, device, backend.engine))
    return lambda score, *arrays, **options: score(*(backend.array(np.asarray(a)) for a in arrays), **options)


@both_floats
@pytest.mark.parametrize(("n", "d", "k"), [(5, 1, 2), (203, 3, 7), (1300, 6, 3), (90, 150, 70)])
def test_scores_equal_scikit_learn(on, n, d, k, dtype):
    X, truth = groups(n, d, k, spread=1.5, dtype=dtype)
    labels, tolerance = 7 * truth - 9, 1e-9 if dtype == np.float64 else 1e-5
    for name in SHARED:
        expected, score = getattr(sklearn.metrics, name)(X.astype(float), labels), getattr(metrics, name)
        assert type(found := on(score, X, labels)) is float
        assert found == pytest.approx(expected, rel=max(tolerance, 1e-7))
    samples = to_host(on(metrics.silhouette_samples, X, labels))
    assert samples.dtype == dtype
    assert_close(samples, sklearn.metrics.silhouette_samples(X.astype(float), labels), atol=tolerance)


@pytest.mark.parametrize(
    "metric", ["manhattan", "sqeuclidean", "cosine", "correlation", "chebyshev", "seuclidean"]
)
def test_silhouette_metrics(on, metric):
    X, truth = groups(150, 5, spread=1)
    expected = sklearn.metrics.silhouette_samples(X, truth, metric=metric)
    assert_close(on(metrics.silhouette_samples, X, truth, metric=metric), expected, atol=1e-10)


def test_other_metrics_go_to_scikit_learn(strict):
    X, truth = groups(90, spread=1)
    labels = np.where(np.arange(90) < 80, truth, -1)
    expected = sklearn.metrics.silhouette_samples(X[:80], truth[:80], metric="minkowski", p=3)
    table = sklearn.metrics.pairwise_distances(X, metric="minkowski", p=3)
    assert_close(metrics.silhouette_samples(X, labels, metric="minkowski", p=3)[:80], expected)
    assert metrics.silhouette_score(table, labels, metric="precomputed") == pytest.approx(expected.mean())
    assert metrics.silhouette_score(sparse.csr_array(table), labels, metric="precomputed") == pytest.approx(
        expected.mean()
    )
    with pytest.raises(ValueError, match="needs X on the host"):
        metrics.silhouette_score(strict.asarray(X), truth, metric="nan_euclidean")


@pytest.mark.parametrize(
    "metric", ["canberra", lambda u, v: np.abs(u - v).max()], ids=["SciPy's", "function"]
)
def test_delegated_metrics_on_unsigned_rows(metric):
    X, labels = np.random.default_rng(0).integers(1, 256, (40, 3), np.uint8), np.arange(40) % 3
    table = cdist(X.astype(float), X.astype(float), metric)
    expected = sklearn.metrics.silhouette_samples(table, labels, metric="precomputed")
    assert_close(metrics.silhouette_samples(X, labels, metric=metric), expected, atol=1e-7)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("scale", [1e300, 1e-300])
def test_angles_at_extreme_scales(metric, scale):
    X, truth = groups(60, 5, spread=1)
    expected = sklearn.metrics.silhouette_samples(X, truth, metric=metric)
    assert_close(metrics.silhouette_samples(X * scale, truth, metric=metric), expected, atol=1e-10)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_sparse_rows_score_as_dense_ones(offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.2)
    X[:, 0] = 1 + rng.random(200) + offset
    X[7], labels = X[8], rng.integers(-1, 4, 200)
    given, u = sparse.csr_array(X), rng.dirichlet(np.ones(3), 200)
    for metric in ["euclidean", "manhattan", "sqeuclidean"] + ["cosine"] * (not offset):
        expected = metrics.silhouette_samples(X, labels, metric=metric)
        assert_close(metrics.silhouette_samples(given, labels, metric=metric), expected, atol=1e-7)
    for score, arguments in [
        *((getattr(metrics, name), (labels,)) for name in SHARED),
        (metrics.fuzzy_silhouette, (u,)),
        (metrics.xie_beni, (u, X[:3])),
    ]:
        assert score(given.tocsc(), *arguments) == pytest.approx(score(X, *arguments), rel=1e-6)
    for metric in ("correlation", "chebyshev"):
        with pytest.raises(ValueError, match="sparse X"):
            metrics.silhouette_score(given, labels, metric=metric)


def test_label_minus_one_is_left_out(on):
    X, truth = groups(120, spread=2)
    places = [0, 17, 120]
    padded, labels = np.insert(X, places, np.nan, axis=0), np.insert(truth, places, -1)
    for name in SHARED:
        score = getattr(metrics, name)
        assert on(score, padded, labels) == pytest.approx(score(X, truth))
    expected = np.insert(metrics.silhouette_samples(X, truth), places, np.nan)
    assert_close(on(metrics.silhouette_samples, padded, labels), expected, atol=1e-10)


def test_frames_names_and_masks():
    pandas = pytest.importorskip("pandas")
    X, truth = groups(120, spread=2)
    names, kept = np.array(["w", "x", "y", "z"])[truth], truth > 0
    masked = np.ma.array(X, mask=np.broadcast_to(~kept[:, None], X.shape))
    for name in SHARED:
        score, expected = getattr(metrics, name), getattr(sklearn.metrics, name)
        for labels in (
            names,
            pandas.Series(names),
            pandas.Categorical(names),
            truth * 0.5,
            truth.astype("u1"),
        ):
            assert score(pandas.DataFrame(X), labels) == pytest.approx(expected(X, truth))
        assert score(masked, truth) == pytest.approx(expected(X[kept], truth[kept]))
        assert score(X, np.ma.array(truth, mask=~kept)) == pytest.approx(expected(X[kept], truth[kept]))


@pytest.mark.parametrize(
    ("offset", "scale", "dtype"),
    [(5.4e6, 1, "f4"), (1.7e12, 1, "f8"), (0, 2.0**63, "f4"), (0, 2.0**-90, "f4"), (0, 2.0**-700, "f8")],
)
def test_offset_and_scale_change_nothing(on, offset, scale, dtype):
    X, truth = groups(120, 6, spread=2)
    X = X.round()
    for name in SHARED:
        found = on(getattr(metrics, name), (X * scale + offset).astype(dtype), truth)
        assert found == pytest.approx(getattr(sklearn.metrics, name)(X, truth), rel=1e-4)


def test_equal_rows_score_as_in_scikit_learn():
    for X in (np.ones((9, 2)), np.arange(9.0)[:, None] % 3):
        for name in SHARED:
            labels = np.arange(9) % 3
            assert getattr(metrics, name)(X, labels) == getattr(sklearn.metrics, name)(X, labels)


def test_a_sample_keeps_every_cluster_at_its_true_weight():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    labels = (np.arange(20_000) < 10).astype(int)
    X[:10] = X[:10] / 100 + 3
    exact = metrics.silhouette_score(X, labels)
    found = [metrics.silhouette_score(X, labels, sample_size=300, random_state=seed) for seed in range(20)]
    assert len(set(found)) == 20
    assert np.mean(found) == pytest.approx(exact, abs=0.01)
    assert np.isfinite(metrics.silhouette_score(X, labels, sample_size=1))


def test_samples_ignore_the_backend(on):
    X, truth = groups(400, spread=1)
    options = {"sample_size": 60, "random_state": 3}
    expected = metrics.silhouette_score(X, truth, **options)
    assert on(metrics.silhouette_score, X, truth, **options) == pytest.approx(expected)


@pytest.mark.parametrize("k", [4, 6000])
def test_the_silhouette_needs_little_memory_and_ignores_threads(k):
    X, truth = groups(12_000, 2, k, dtype=np.float32)
    expected = metrics.silhouette_samples(X, truth)
    tracemalloc.start()
    try:
        with threadpool_limits(1):
            np.testing.assert_array_equal(metrics.silhouette_samples(X, truth), expected)
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("m", [1.5, 2])
def test_fuzzy_scores_follow_their_definitions(on, m):
    X, _ = groups(150, spread=2)
    centers = np.r_[X[:1], X[1:3] + 0.5]
    u = reference.memberships(X, centers, m)
    apart = min(np.sum((a - b) ** 2) for a, b in itertools.combinations(centers, 2))
    lead = np.diff(np.sort(u)[:, -2:])[:, 0] ** 1.5
    fuzzy = np.average(sklearn.metrics.silhouette_samples(X, u.argmax(axis=1)), weights=lead)
    objective, entropy = reference.fuzzy_objective(X, centers, m), -np.sum(u[1:] * np.log(u[1:]))
    padded, blank = (np.insert(each, 5, np.nan, axis=0) for each in (X, u))
    assert on(metrics.partition_coefficient, blank) == pytest.approx(np.sum(u * u) / 150)
    assert on(metrics.partition_entropy, blank) == pytest.approx(entropy / 150)
    assert on(metrics.xie_beni, padded, blank, centers, m=m) == pytest.approx(objective / 150 / apart)
    assert on(metrics.fuzzy_silhouette, padded, blank, alpha=1.5) == pytest.approx(fuzzy)
    assert on(metrics.xie_beni, X, u, centers[[0, 0, 1]]) == np.inf


def test_fuzzy_scores_equal_ppclust(data):
    published, X = json.loads((data / "reference" / "ppclust_iris_fcm.json").read_text()), load_iris().data
    u = xc.FuzzyCMeans(3, m=2, tol=1e-16, random_state=0).fit(X).predict_proba(X)
    assert metrics.partition_coefficient(u) == pytest.approx(published["partition_coefficient"], abs=1e-7)
    assert metrics.partition_entropy(u) == pytest.approx(published["partition_entropy"], abs=1e-7)
    centers = np.array(published["centers"])
    expected = published["objective"] / 150 / np.sum((centers[1] - centers[2]) ** 2)
    assert metrics.xie_beni(X, u, centers) == pytest.approx(expected, rel=1e-6)


def test_accuracy_and_purity_against_a_dense_table(on):
    rng = np.random.default_rng(0)
    for n, k, count in [(1, 1, 1), (9, 5, 5), (12, 7, 3), (12, 3, 7), (300, 6, 6)]:
        classes, labels = rng.integers(-1, count, n), np.r_[0, rng.integers(-1, k, n - 1)]
        table = sklearn.metrics.cluster.contingency_matrix(classes[labels >= 0], labels[labels >= 0])
        matched = table[linear_sum_assignment(table, maximize=True)].sum()
        assert on(metrics.matched_accuracy, classes, labels) == matched / table.sum()
        assert on(metrics.purity, classes, labels) == table.max(axis=0).sum() / table.sum()


X, TRUTH = around([[0, 0], [5, 5]], 1, n_each=3)
U = np.full((6, 2), 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.silhouette_score(X, [0] * 6), "Number of labels is 1"),
        (lambda: metrics.davies_bouldin_score(X, range(6)), "Number of labels is 6"),
        (lambda: metrics.calinski_harabasz_score(X, [-1] * 6), "Number of labels is 0"),
        (lambda: metrics.silhouette_score(X, TRUTH[:5]), "each of the 6 rows; got 5"),
        (lambda: metrics.silhouette_score(X, U), "labels must be 1-D"),
        (lambda: metrics.silhouette_score(X, [*"abab", None, "a"]), "missing values"),
        (lambda: metrics.silhouette_score(X, [0, 1, 0, 1, np.nan, 0]), "missing values"),
        (lambda: metrics.silhouette_score(X * np.nan, TRUTH), "row 0, column 0.*values, or give"),
        (lambda: metrics.silhouette_score(X, TRUTH, sample_size=0), "sample_size"),
        (lambda: metrics.silhouette_score(X, TRUTH, metric="nearest"), "metric"),
        (lambda: metrics.partition_coefficient(U.T), "memberships.T"),
        (lambda: metrics.partition_entropy(U * np.nan), "nothing to score"),
        (lambda: metrics.xie_beni(X, U, X[:3]), r"centers must have shape .* \(2, 2\)"),
        (lambda: metrics.fuzzy_silhouette(X[:5], U), "memberships must have one entry"),
        (lambda: metrics.purity(TRUTH, [-1] * 6), "nothing to score"),
        (lambda: metrics.matched_accuracy(TRUTH, [0]), "labels_pred must have one entry"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
