import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
import sklearn.metrics

import xpcluster as xc
from xpcluster import metrics
from xpcluster._xp import to_host

from .support import around, assert_close, assert_same_partition, groups, sipu

HARD = ["silhouette", "calinski_harabasz", "davies_bouldin"]
FUZZY = ["xie_beni", "partition_coefficient", "partition_entropy", "fuzzy_silhouette"]
X, TRUTH = around([[0, 0], [12, 0], [0, 12], [12, 12]], 1, n_each=40)


def best_score(selection, name):
    return selection.scores[name][selection.k_values.index(selection.best_k)]


def test_the_scores_are_those_of_the_best_estimator(backend):
    estimator = xc.FuzzyCMeans(m=1.8, engine=backend.engine, random_state=0)
    selection = xc.select_k(estimator, backend.array(X), [5, 1, 4, 2, 4], also=HARD + FUZZY)
    model = selection.best_estimator
    labels, u = to_host(model.labels_), backend.call(model.predict_proba, X)
    assert (selection.best_k, selection.k_values) == (4, [1, 2, 4, 5])
    assert model.get_params() == {**estimator.get_params(), "n_clusters": 4}
    assert not hasattr(estimator, "labels_")
    assert type(model.labels_) is type(backend.array(X))
    assert_same_partition(labels, TRUTH)
    expected = {name: getattr(sklearn.metrics, f"{name}_score")(X, labels) for name in HARD} | {
        "xie_beni": metrics.xie_beni(X, u, to_host(model.cluster_centers_), m=1.8),
        "partition_coefficient": metrics.partition_coefficient(u),
        "partition_entropy": metrics.partition_entropy(u),
        "fuzzy_silhouette": metrics.fuzzy_silhouette(X, u),
        "objective": model.objective_,
    }
    assert {name: best_score(selection, name) for name in expected} == pytest.approx(expected)
    assert all(np.isnan(selection.scores[name][0]) for name in HARD + FUZZY)


@pytest.mark.parametrize(
    ("Estimator", "criterion"),
    [(xc.FuzzyCMeans, name) for name in ["groups", "gap", "merit", *HARD, *FUZZY]]
    + [(xc.GustafsonKessel, name) for name in ["auto", "xie_beni", "fuzzy_silhouette"]],
)
def test_every_criterion_finds_clear_groups(Estimator, criterion):
    assert xc.select_k(Estimator(random_state=0), X, range(1, 7), criterion).best_k == 4


def test_fuzzy_criteria_compare_at_one_m():
    selection = xc.select_k(xc.FuzzyCMeans(random_state=0), groups(900, 20, 3, 3)[0], range(2, 8), "xie_beni")
    assert set(selection.scores["m"]) == {selection.best_estimator.m_} != {2}
    assert (selection.best_k, selection.best_estimator.m) == (3, "auto")


def test_fuzzy_twins_are_never_chosen():
    rows = groups(600, 20, 3, 3)[0]
    selection = xc.select_k(xc.FuzzyCMeans(m=2, random_state=0), rows, range(2, 8), "partition_entropy")
    assert np.isnan(selection.scores["partition_entropy"][2:]).all()
    assert len(set(xc.select_k(xc.FuzzyCMeans(random_state=0), rows, range(2, 8)).scores["m"])) == 1
    with pytest.raises(ValueError, match="clusters coincide"):
        xc.select_k(xc.FuzzyCMeans(m=2, random_state=0), rows, range(5, 8))


def test_noise_is_no_group():
    rng = np.random.default_rng(0)
    rows = np.r_[groups(400, 10, 4, 6)[0], rng.uniform(-20, 20, (120, 10))]
    selection = xc.select_k(xc.FuzzyCMeans(noise="auto", random_state=0), rows, range(1, 8), also=HARD)
    labels = selection.best_estimator.labels_
    assert selection.best_k == 4
    expected = sklearn.metrics.silhouette_score(rows[labels >= 0], labels[labels >= 0])
    assert best_score(selection, "silhouette") == pytest.approx(expected)


@pytest.mark.parametrize("Estimator", [xc.KMeans, xc.FuzzyCMeans])
def test_incomplete_rows(Estimator):
    rows = groups(400, 8, 4, 6)[0]
    rows[np.random.default_rng(0).random(rows.shape) < 0.15] = np.nan
    selection = xc.select_k(Estimator(nan_policy="partial", random_state=0), rows, range(1, 8))
    assert selection.best_k == 4
    assert xc.verdict(selection, rows).strength == "clear"


def test_sparse_rows():
    rng = np.random.default_rng(0)
    topics = rng.integers(3, size=240)
    counts = rng.poisson(rng.random((3, 400))[topics] ** 20).astype(float)
    estimator = xc.KMeans(metric="cosine", random_state=0)
    selection = xc.select_k(
        estimator, scipy.sparse.csr_array(counts), range(1, 6), also=["silhouette", "merit"]
    )
    assert_same_partition(selection.best_estimator.labels_, topics)
    expected = sklearn.metrics.silhouette_score(counts, topics, metric="cosine")
    assert best_score(selection, "silhouette") == pytest.approx(expected)
    assert np.argmax(selection.scores["merit"]) == 2


def test_a_tree_is_scored_by_its_own_metric():
    tree = xc.AgglomerativeClustering(metric="chebyshev", linkage="average")
    selection = xc.select_k(tree, X, range(1, 7), also="silhouette")
    expected = sklearn.metrics.silhouette_score(X, TRUTH, metric="chebyshev")
    assert best_score(selection, "silhouette") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("Estimator", "criterion"),
    [(xc.GaussianMixture, "bic"), (xc.GustafsonKessel, "merit"), (xc.GathGeva, "merit")],
)
def test_ellipsoids_that_cross_are_counted_as_gaussians(Estimator, criterion):
    rows = np.random.default_rng(0).normal(size=(300, 2)) * np.repeat([[5, 0.3], [0.3, 5]], 150, axis=0)
    selection = xc.select_k(Estimator(random_state=0), rows, range(1, 4))
    assert (selection.best_k, selection.criterion) == (2, criterion)


def test_a_mixtures_criteria_are_its_own():
    weight = np.arange(len(X)) % 3 + 1.0
    estimator = xc.GaussianMixture(covariance_type="diag", scale="standard", random_state=0)
    selection = xc.select_k(estimator, X, range(1, 7), sample_weight=weight)
    model = selection.best_estimator
    assert selection.best_k == model.n_components
    assert best_score(selection, "bic") == pytest.approx(model.bic(X, weight))
    assert best_score(selection, "aic") == pytest.approx(model.aic(X, weight))


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
def test_components_of_a_few_rows_do_not_win(covariance_type):
    rows = np.random.default_rng(0).normal(size=(60, 3)) + 9 * (np.arange(60) % 3)[:, None]
    estimator = xc.GaussianMixture(covariance_type=covariance_type, random_state=0)
    assert xc.select_k(estimator, rows, range(1, 21)).best_k == 3
    assert xc.select_k(estimator, rows, [19, 20]).best_k == 19


def test_the_gap_of_one_cluster_matches_its_definition():
    """Uniform rows between the ends of a line have a variance of a twelfth of its length squared."""
    rows = np.random.default_rng(0).normal(size=(2000, 1)) * [3, 4]
    selection = xc.select_k(xc.KMeans(random_state=0), rows, range(1, 4), "gap")
    expected = np.log(np.sum(np.ptp(rows, axis=0) ** 2) / 12 / rows.var(axis=0).sum())
    assert selection.scores["gap"][0] == pytest.approx(expected, abs=0.03)
    assert selection.best_k == 1


def test_the_best_of_a_long_range_is_kept():
    rows, truth = groups(600, 4, 12, 9)
    for criterion in ("groups", "davies_bouldin"):
        selection = xc.select_k(xc.KMeans(random_state=0), rows, range(1, 31), criterion)
        assert selection.best_estimator.inertia_ == pytest.approx(best_score(selection, "objective"))
    assert_same_partition(
        xc.select_k(xc.KMeans(random_state=0), rows, range(1, 31)).best_estimator.labels_, truth
    )


def test_scores_follow_the_scale_and_metric():
    rows = groups(200, 6, spread=3)[0] * [1, 2, 3, 4, 5, 600]
    standard = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    for metric in xc.KMeans._metrics:
        estimator = xc.KMeans(scale="standard", metric=metric, random_state=0)
        selection = xc.select_k(estimator, rows, range(2, 7), "silhouette")
        expected = sklearn.metrics.silhouette_score(standard, selection.best_estimator.labels_, metric=metric)
        assert best_score(selection, "silhouette") == pytest.approx(expected)


def test_absent_rows_change_no_score():
    padded, weight = np.r_[[[np.nan, 0], [1e3, 1e3]], X], np.r_[1, 0, np.ones(len(X))]
    estimator = xc.KMeans(nan_policy="omit", random_state=0)
    expected = xc.select_k(estimator, X, range(2, 6), also=HARD)
    found = xc.select_k(estimator, padded, range(2, 6), also=HARD, sample_weight=weight)
    assert_close(np.array([*found.scores.values()]), np.array([*expected.scores.values()]))
    assert found.best_estimator.labels_[:2].tolist() == [-1, 3]


def test_other_estimators_are_fitted_afresh():
    selection = xc.select_k(sklearn.cluster.AgglomerativeClustering(), X, range(1, 7), "silhouette")
    assert best_score(selection, "silhouette") == pytest.approx(sklearn.metrics.silhouette_score(X, TRUTH))
    assert selection.best_estimator.n_clusters == 4


@pytest.mark.parametrize(
    ("k_values", "criterion", "best", "advice"),
    [
        (range(2, 7), "groups", 4, None),
        (range(2, 5), "groups", 4, "larger"),
        (range(5, 8), "merit", 5, "Fewer"),
        ([1, 4, 5], "groups", 4, None),
        ([1, 4, 5], "silhouette", 4, "Fewer"),
    ],
)
def test_the_table_marks_the_best_and_the_edge(k_values, criterion, best, advice):
    selection = xc.select_k(xc.KMeans(random_state=0), X, k_values, criterion)
    header, *lines = str(selection).splitlines()
    assert header.split()[:2] == ["k", criterion]
    assert [int(line.split()[0]) for line in lines[: len(k_values)]] == list(k_values)
    assert [int(line.split()[0]) for line in lines if line.endswith("<- best")] == [best]
    assert selection.at_edge == ("edge of the range" in lines[-1]) == (advice is not None)
    assert (advice or "Best k") in lines[-1]


@pytest.mark.parametrize(
    ("rows", "k"),
    [
        (groups(900, 2, 1)[0], 1),
        (around([[0], [10], [20]], 1)[0], 3),
        (np.tile(X[:3], (9, 1)), 3),
        *((groups(100 * k, d, k, spread, seed=d)[0], k) for d, k, spread in [(5, 10, 5), (30, 20, 1)]),
    ],
)
def test_the_default_finds_generated_groups(rows, k):
    for k_values in (range(1, 2 * k + 3), [k, 2 * k + 9]):
        assert xc.select_k(xc.KMeans(random_state=0), rows, k_values).best_k == k


@pytest.mark.parametrize("name", ["r15", "s1", "s2", "s3", "s4", "a1", "a2", "a3", "d31", "unbalance"])
def test_the_true_k_of_the_public_sets(data, name):
    rows, truth = sipu(data, name)
    k = truth.max() + 1
    for seed, criterion in enumerate(["groups", "merit"]):
        assert xc.select_k(xc.KMeans(random_state=seed), rows, range(1, 2 * k), criterion).best_k == k


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((xc.ISODATA(), X, [2]), "choose that number themselves"),
        ((xc.KMeans, X, [2]), "must be an instance"),
        ((xc.KMeans(), X, 5), r"such as range\(2, 21\); got 5"),
        ((xc.KMeans(), X, []), "k_values must list"),
        ((xc.KMeans(), X, [0, 2]), "Each of k_values must be an integer"),
        ((xc.KMeans(), X, [2, 161]), "more than the number of rows"),
        ((xc.KMeans(), X, [2], "xie_beni"), "For KMeans, criterion must be one of"),
        ((xc.KMeans(), X, [2], "bic"), "For KMeans, criterion must be one of"),
        ((xc.KMeans(), X, [1], "silhouette"), "undefined"),
        ((xc.KMeans(), scipy.sparse.csr_array(X), [2], "gap"), "For sparse X"),
        ((xc.AgglomerativeClustering(metric="precomputed"), X, [2]), "precomputed"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        xc.select_k(*arguments)


@pytest.mark.parametrize("source", ["dask", "disk"])
def test_rows_that_are_not_in_memory(source, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2)) + 12 * rng.integers(3, size=(900, 1))
    np.save(tmp_path / "X.npy", X)
    rows = np.load(tmp_path / "X.npy", mmap_mode="r")
    rows = pytest.importorskip("dask.array").from_array(X, (400, 2)) if source == "dask" else rows
    assert xc.select_k(xc.KMeans(random_state=0), rows, range(2, 6)).best_k == 3
    lazy, eager = (xc.GustafsonKessel(3, random_state=0).fit(each) for each in (rows, X))
    np.testing.assert_array_equal(np.asarray(lazy.predict(rows)), eager.labels_)
