"""The default criterion for k, the verdict, and the choice of a table's scaling."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
import sklearn.metrics

import xpcluster as xc
from xpcluster._scores.groups import describe
from xpcluster._scores.scaling import auto_scale
from xpcluster._scores.separation import Separator
from xpcluster._validation.partitions import open_partition

from .support import around, assert_same_partition, groups


def by_select_k(X, **options):
    return xc.select_k(xc.KMeans(random_state=0), X, range(1, min(len(X), 12) + 1), **options).best_k


def by_isodata(X, **options):
    return xc.ISODATA(6, min_clusters=1, random_state=0).fit(X, **options).n_clusters_


either = pytest.mark.parametrize("find", [by_select_k, by_isodata])

SHAPES = {
    "Gaussian": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.uniform(-2, 2, size),
    "lognormal": lambda rng, size: rng.lognormal(0, 0.7, size),
    "heavy-tailed": lambda rng, size: rng.standard_t(3, size) * 0.7,
    "whole numbers": lambda rng, size: np.round(rng.normal(size=size)),
    "correlated": lambda rng, size: 0.7 * (rng.normal(size=size) + rng.normal(size=(size[0], 1))),
}


@either
@pytest.mark.parametrize("shape", SHAPES)
def test_groups_of_any_shape_are_counted(find, shape):
    rng = np.random.default_rng(0)
    for k in (1, 2, 4):
        X = 12 * np.eye(4)[rng.integers(k, size=500)] + SHAPES[shape](rng, (500, 4))
        assert find(X) == k


@pytest.mark.parametrize(("n", "d"), [(9000, 20), (60, 300), (400, 1)])
def test_cutting_one_cloud_opens_no_dips(n, d):
    assert by_select_k(np.random.default_rng(0).normal(size=(n, d))) == 1


@either
def test_answers_on_a_scale_are_no_groups_of_their_own(find):
    rng = np.random.default_rng(0)
    assert find(rng.integers(1, 6, (600, 2))) == 1
    typical = np.where(rng.random((300, 1)) < 0.5, 2, 4)
    assert find(np.clip(np.round(rng.normal(typical, 0.7, (300, 5))), 1, 5)) == 2


@either
def test_a_small_table_gets_no_cluster_for_each_row(find):
    assert find(20 * (np.arange(15) % 3)[:, None] + np.random.default_rng(0).normal(size=(15, 3))) == 3


@either
def test_groups_within_groups_are_all_found(find):
    assert find(around([[0, 0], [0, 9], [300, 0], [300, 9], [309, 0]], 1)[0]) == 5


@either
def test_groups_that_overlap_without_a_dip_are_not_one(find):
    rng = np.random.default_rng(0)
    assert find(rng.normal(size=(500, 6)) + rng.integers(2, size=(500, 1))) == 2


@pytest.mark.parametrize(("place", "expected"), [(45, 3), (1e30, 4)])
@either
def test_a_stray_row_is_a_cluster_only_if_it_would_spoil_a_group(find, place, expected):
    X = around([[0, 0], [10, 0], [0, 10]], 1, n_each=100)[0]
    X[0] = place
    assert find(X) == expected


@either
def test_a_small_far_group_in_many_rows(find):
    X = around([[0, 0], [10, 0]], 1, n_each=10_000)[0]
    X[:30] += 200 - X[:30].mean(axis=0)
    assert find(X) == 3


def test_weights_shape_the_density_but_are_no_evidence():
    X = np.random.default_rng(0).uniform(-8, 8, (2000, 2))
    weight = np.exp(-((np.abs(X[:, 0]) - 4) ** 2 + X[:, 1] ** 2) / 3)
    assert by_select_k(X, sample_weight=weight) == 2
    assert by_select_k(X[:200], sample_weight=np.full(200, 1e6)) == 1


def test_every_backend_scores_alike(backend):
    rng = np.random.default_rng(0)
    for X in (groups(150, 3, 3)[0], rng.lognormal(size=(150, 3))):
        estimator = xc.KMeans(random_state=0)
        expected = xc.select_k(estimator, X, range(1, 5)).scores["groups"]
        found = xc.select_k(estimator.set_params(engine=backend.engine), backend.array(X), range(1, 5))
        assert found.scores["groups"] == pytest.approx(expected, rel=1e-3)


def test_separation_matches_its_definition():
    X, truth = around([[0, 0, 0], [6, 0, 0], [0, 4, 0]], 1, n_each=2000)
    with open_partition(X, truth) as (rows, codes, k, _):
        found = Separator(rows).measure(describe(rows, codes, k), codes)
    distances = np.linalg.norm(X[:, None] - [X[truth == j].mean(axis=0) for j in range(3)], axis=2)
    own = distances[np.arange(len(X)), truth]
    other = np.where(truth[:, None] == np.arange(3), np.inf, distances).min(axis=1)
    assert found.silhouette == pytest.approx(np.mean((other - own) / np.maximum(other, own)))
    assert found.scatter == pytest.approx(np.mean(own**2))
    assert found.distances == pytest.approx([4, 6, 4], rel=0.04)
    assert found.dips[1] > found.dips[0] > 3


def test_memory_does_not_grow_as_k_squared():
    k, X = 3000, np.random.default_rng(0).random((6000, 2))
    estimator = xc.KMeans(init="random", n_init=1, tol=0.5, stop_on="membership", random_state=0)
    xc.select_k(estimator, X, [3, 4])
    tracemalloc.start()
    xc.select_k(estimator, X, [k - 1, k])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * k * k


def test_the_seed_does_not_sway_a_small_table():
    X = sklearn.datasets.load_digits().data[:400]
    first, second = (xc.select_k(xc.KMeans(random_state=seed), X, range(1, 15)) for seed in (0, 1))
    assert first.scores["groups"] == second.scores["groups"]


@pytest.mark.parametrize(("name", "k", "least"), [("wine", 3, 0.89), ("breast_cancer", 2, 0.65)])
def test_real_tables(name, k, least):
    X, classes = getattr(sklearn.datasets, f"load_{name}")(return_X_y=True)
    found = xc.select_k(xc.KMeans(scale=auto_scale(X).scale, random_state=0), X, range(1, 21))
    assert found.best_k == k
    assert sklearn.metrics.adjusted_rand_score(classes, found.best_estimator.labels_) > least


# The verdict


def test_a_verdict_on_clear_groups(backend):
    X, truth = around([[0, 0], [12, 0], [0, 12]], 1, n_each=40)
    estimator = xc.KMeans(init="maximin", engine=backend.engine, random_state=0)
    selection = xc.select_k(estimator, backend.array(X), range(1, 5))
    found = xc.verdict(selection, backend.array(X))
    assert (found.strength, found.n_apart, found.stability) == ("clear", 3, 1)
    assert str(found).startswith("Clear groups: all 3 clusters stand apart. They are stable")
    assert str(found).endswith(f"The runner-up is k={selection.runner_up}.")
    assert_same_partition(backend.call(selection.best_estimator.predict, X), truth)


@pytest.mark.parametrize(("k", "strength", "apart"), [(1, "weak", 0), (4, "weak", 2)])
def test_a_verdict_on_the_wrong_k_names_the_right_one(k, strength, apart):
    X = pd.DataFrame(around([[0, 0], [12, 0], [0, 12]], 1)[0] * [1, 1000], columns=["a", "b"])
    X.iloc[0, 0] = np.nan
    found = xc.verdict(xc.KMeans(k, scale="standard", nan_policy="omit", random_state=0).fit(X), X)
    assert (found.strength, found.n_apart, found.runner_up) == (strength, apart, 3)
    assert str(found).endswith("k=3 fits better.")


@pytest.mark.parametrize(
    "estimator", [xc.KMeans(1), xc.KMeans(3), xc.ISODATA(2), xc.GaussianMixture(2)], ids=repr
)
def test_a_verdict_on_one_group(estimator):
    X = np.random.default_rng(0).normal(size=(300, 3))
    found = xc.verdict(estimator.set_params(random_state=0).fit(X), X)
    assert (found.strength, found.best_k) == ("none", 1)
    assert not found.stability > 0.8
    assert str(found).startswith("No groups")


def test_a_verdict_sees_long_clusters_by_their_own_shape():
    rails = np.repeat([[0, 0], [2, 3], [4, 6]], 100, axis=0)
    X = rails + np.random.default_rng(0).normal(size=(300, 2)) * [5, 0.3]
    found = xc.verdict(xc.GustafsonKessel(3, random_state=0).fit(X), X)
    assert (found.strength, found.best_k) == ("clear", 3)


@pytest.mark.parametrize(
    "estimator", [xc.BalancedKMeans(3, min_size=40), xc.ISODATA(3, min_size=33)], ids=repr
)
def test_a_verdict_scales_limits_on_size_to_its_samples(estimator):
    X = around([[0, 0], [12, 0], [0, 12]], 1, n_each=40)[0]
    found = xc.verdict(estimator.set_params(random_state=0).fit(X), X)
    assert found.strength == "clear"
    assert found.stability > 0.85


def test_a_verdict_needs_centres():
    X = groups()[0]
    with pytest.raises(TypeError, match="has centres"):
        xc.verdict(xc.AgglomerativeClustering().fit(X), X)
    with pytest.raises(ValueError, match="not fitted"):
        xc.verdict(xc.KMeans(), X)


# Scaling


def test_the_scaling_that_a_table_needs():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(300, 4))
    gaps = np.where(rng.random(Z.shape) < 0.5, np.nan, 0) + np.array([0, 0, 0, np.inf])
    cases = [
        (Z, None),
        (Z[:, :1], None),
        (np.c_[Z, np.ones(300)], None),
        (sklearn.datasets.load_digits().data, None),
        (Z * [1, 1, 1, 1e-3], "standard"),
        (Z * [1e200, 1e197, 1e200, 1] + gaps, "standard"),
        (np.c_[Z[:, :2] > 2, 1e3 * (Z[:, 2] > 0)], "standard"),
        (np.exp(Z) * [1, 10, 100, 1000], "log"),
        (np.full((3, 2), np.nan), None),
    ]
    assert [auto_scale(X).scale for X, _ in cases] == [scale for _, scale in cases]
