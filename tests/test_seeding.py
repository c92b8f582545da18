import numpy as np
import pytest

import xpcluster as xc
from xpcluster._centroid import seeding
from xpcluster._centroid.blends import random_blend
from xpcluster._kernels.space import Space
from xpcluster._rows.engines import choose_engine
from xpcluster._rows.rows import Rows
from xpcluster._statistics.sampling import coreset, training_sample
from xpcluster._xp import to_host

from . import reference
from .support import assert_close, assert_same_partition, groups


def rows_of(backend, X, weight=None, k=4):
    values = backend.array(X)
    weight = None if weight is None else backend.array(weight)
    return Rows(values, Space("float64"), choose_engine(values, backend.engine), weight, n_clusters=k)


def test_greedy_kmeans_plus_plus_matches_the_definition(backend):
    X, _ = groups(700, 6, spread=1)
    weight, k, trials = np.random.default_rng(1).uniform(0, 2, len(X)), 8, 4
    rng = np.random.default_rng(5)

    def draw(chances, count):
        return X[np.searchsorted(np.cumsum(chances), np.sort(1 - rng.random(count)) * chances.sum())]

    expected = list(draw(weight, 1))
    while len(expected) < k:
        candidates = draw(weight * reference.squared_distances(X, expected).min(axis=1), trials)
        expected.append(min(candidates, key=lambda each: reference.inertia(X, [*expected, each], weight)))
    centers = seeding.kmeans_plus_plus(rows_of(backend, X, weight), k, np.random.default_rng(5))
    np.testing.assert_array_equal(to_host(centers), expected)


def test_maximin_takes_the_farthest_row(backend):
    X, _ = groups(200, 6)
    centers = to_host(seeding.maximin(rows_of(backend, X), 5, np.random.default_rng(0)))
    for j in range(1, 5):
        np.testing.assert_array_equal(
            centers[j], X[reference.squared_distances(X, centers[:j]).min(axis=1).argmax()]
        )


def test_random_rows_differ_even_among_duplicates(backend):
    X = np.repeat(np.arange(5.0), [96, 1, 1, 1, 1])[:, None]
    centers = to_host(seeding.random_rows(rows_of(backend, X), 5, np.random.default_rng(0)))
    assert sorted(centers[:, 0]) == [0, 1, 2, 3, 4]


def test_uniform_fills_the_box_of_the_present_rows(backend):
    X = np.array([[0.0, 10.0], [1.0, 30.0], [99.0, -99.0]])
    centers = to_host(
        seeding.uniform(rows_of(backend, X, np.array([1.0, 1.0, 0.0])), 500, np.random.default_rng(0))
    )
    assert_close(
        np.quantile((centers - [0, 10]) / [1, 20], [0, 0.5, 1], axis=0).T,
        np.array([[0, 0.5, 1]] * 2),
        atol=0.07,
    )


def test_membership_start_matches_the_definition(backend):
    X, _ = groups(100)
    u = 1 - np.random.default_rng(0).random((100, 4))
    shares = (u / u.sum(axis=1, keepdims=True)) ** 1.5
    centers = random_blend(rows_of(backend, X), 4, np.random.default_rng(0), 1.5)
    assert_close(centers, shares.T @ X / shares.sum(axis=0)[:, None])


def test_a_coreset_stands_for_the_whole(backend):
    X, _ = groups(20_000, 2)
    X[:3] = 1e6  # wild rows must not take every draw
    sample = coreset(rows_of(backend, X), 2000, np.random.default_rng(0))
    values, weight = to_host(sample.values), to_host(sample.weight)
    assert 1500 < len(values) <= 2000
    assert weight.sum() == pytest.approx(len(X), rel=0.05)
    centers = [*X[3:7], X[0]]
    assert reference.inertia(values, centers, weight) == pytest.approx(reference.inertia(X, centers), rel=0.1)


@pytest.mark.parametrize("init", ["auto", "k-means++", "k-means||"])
def test_rare_groups_survive_sampling(init):
    X, truth = groups(300_000, 3, k=3)
    X[:5], X[5:13], truth[:5], truth[5:13] = X[:5] + 3000, X[5:13] - 2000, 3, 4
    for seed in range(3):
        assert_same_partition(xc.KMeans(5, init=init, random_state=seed).fit(X).labels_, truth)


def test_a_callable_gets_the_rows_and_gives_centres_in_their_units():
    X, truth = groups()

    def first_rows(values, k, random_state):
        assert isinstance(random_state, np.random.RandomState)
        return values[:k]

    np.testing.assert_array_equal(xc.KMeans(4, init=first_rows, scale="standard").fit(X + 100).labels_, truth)


def test_restarts_keep_the_best():
    X, _ = groups(400, 2, k=12)
    rng = np.random.default_rng(3)
    single = [xc.KMeans(12, init="random", n_init=1, random_state=rng).fit(X).inertia_ for _ in range(6)]
    assert xc.KMeans(12, init="random", n_init=6, random_state=3).fit(X).inertia_ == min(single) < max(single)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_training_sample_keeps_remote_groups_and_stands_for_the_whole(backend, weighted):
    X, _ = groups(20_000, 3)
    X[:5] += 900
    X[5:8] -= 600
    weight = np.random.default_rng(0).integers(1, 4, len(X)).astype(float) if weighted else None
    rows = rows_of(backend, X, weight)
    for seed in range(3):
        sample = training_sample(rows, 200, np.random.default_rng(seed))
        values = to_host(sample.values)
        assert len(values) == 200
        assert (values.min(axis=1) > 500).any()
        assert (values.max(axis=1) < -300).any()
        assert sample.mass / sample.fraction == pytest.approx(rows.mass, rel=0.1)


def test_a_training_sample_of_plain_groups_is_uniform(backend):
    sample = training_sample(rows_of(backend, groups(20_000)[0]), 2000, np.random.default_rng(0))
    assert (sample.shape[0], sample.weight, sample.fraction) == (2000, None, 0.1)
