"""Many problems in one call."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import xpcluster as xc
from xpcluster._xp import to_host

from .support import assert_close, assert_nearest, assert_same_partition, both_floats, groups


def problems(count=3, n=120, d=3, k=4, dtype=np.float64, spread=30.0):
    return np.stack([groups(n, d, k, spread, seed, dtype)[0] for seed in range(count)])


def run(backend, X, k, **options):
    arrays = {name: backend.array(value) for name, value in options.items() if isinstance(value, np.ndarray)}
    X = backend.array(X)
    found = xc.batched_kmeans(X, k, engine=backend.engine, random_state=0, **options | arrays)
    assert all(type(each) is type(X) for each in found)
    return found._make(map(to_host, found))


def assert_consistent(X, found, weight=1.0):
    for x, centers, labels in zip(X, found.centers, found.labels, strict=True):
        assert_nearest(x, centers, labels)
    own = np.take_along_axis(found.centers.astype(float), found.labels[:, :, None], axis=1)
    assert_close(found.inertia, np.sum(weight * np.sum((X - own) ** 2, axis=2), axis=1), rtol=1e-5)


@both_floats
def test_groups_are_found_at_an_offset(backend, dtype):
    X = problems(dtype=dtype) + dtype(1e4)
    found = run(backend, X, 4)
    assert (found.centers.dtype, found.labels.dtype) == (dtype, np.int32)
    assert_consistent(X, found)
    for labels in found.labels:
        assert_same_partition(labels, np.arange(120) % 4)
    assert np.all(np.diff(found.centers.sum(axis=2)) > 0)


def test_moves_find_every_one_of_many_groups(backend):
    X = problems(4, 240, 8, 40, spread=5.0)
    planted = 6 * X.reshape(4, 6, 40, 8).var(axis=1).sum(axis=(1, 2))
    assert np.all(run(backend, X, 40).inertia <= planted * (1 + 1e-9))


def test_mini_batches_agree_with_the_definition(backend):
    X, weight = problems(2, 2100, spread=1.0), np.random.default_rng(0).integers(3, size=(2, 2100)) * 1.0
    found = run(backend, X, 3, sample_weight=weight, effort=0.2, max_iter=2)
    assert_consistent(X, found, weight)
    fused = xc.batched_kmeans(X, 3, sample_weight=weight, effort=0.2, max_iter=2, random_state=0)
    assert_close(found.centers, fused.centers, rtol=1e-7)


def test_a_start_gives_lloyds_iteration(backend):
    X = problems(n=60, spread=1.5)
    found = run(backend, X, 4, init=X[:, :4].copy(), effort=100)
    for x, centers in zip(X, found.centers, strict=True):
        assert_close(centers, xc.KMeans(4, init=x[:4], tol=0).fit(x).cluster_centers_)


def test_empty_clusters_are_refilled_and_repeats_allowed(backend):
    X = problems(2, 40)
    X[1] = X[1, np.arange(40) % 2]
    found = run(backend, X, 4, init=np.repeat(X[:, :1], 4, axis=1))
    assert_consistent(X, found)
    assert [len(set(each)) for each in found.labels.tolist()] == [4, 2]


@pytest.mark.parametrize("engine", ["auto", "array-api"])
def test_a_problem_gets_what_it_would_get_alone(engine):
    X = problems(6, 2200, spread=1.0, dtype=np.float32)
    X[1] *= 1e30
    X[2] *= 1e-30
    together = xc.batched_kmeans(X, 5, engine=engine, random_state=0)
    assert_consistent(X, together)
    with threadpool_limits(1):
        for problem in range(4):
            alone = xc.batched_kmeans(X[problem, None], 5, engine=engine, random_state=0)
            for ours, its in zip(together, alone, strict=True):
                np.testing.assert_array_equal(ours[problem], its[0])


def test_padding_and_a_remote_row():
    X, weight = problems(2, 5000, k=3), np.ones((2, 5000))
    X[0, 77] = 1e5
    X[1, 10:], weight[1, 10:] = -1e5, 0
    found = xc.batched_kmeans(X, 4, sample_weight=weight, random_state=0)
    assert np.sum(found.labels[0] == found.labels[0, 77]) == 1
    assert found.inertia[0] < 3.2 * 5000
    assert np.abs(found.centers[1]).max() < 200
    assert len(set(found.labels[1, :10])) == 4


def test_a_strided_view_of_half_floats_is_left_alone():
    X = problems(1, 200, 12)[0].astype(np.float16)
    view, before = X.reshape(200, 3, 4).transpose(1, 0, 2), X.copy()
    found = xc.batched_kmeans(view, 4, random_state=0)
    assert found.centers.dtype == np.float32
    assert_consistent(view, found)
    np.testing.assert_array_equal(X, before)


def _with(value):
    X = np.ones((3, 9, 2), np.float32)
    X[2, 0, 0] = value
    return X


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones((9, 2)), {}, "n_problems, n_samples, n_features"),
        (np.ones((3, 1, 2)), {}, "more than the number of rows"),
        (_with(np.nan), {}, "Problem 2 has NaN"),
        (_with(1e38), {}, "Problem 2 has large values"),
        (_with(0), {"sample_weight": np.ones(3)}, "sample_weight must have the shape"),
        (_with(0), {"sample_weight": -np.ones(9)}, "negative"),
        (_with(0), {"sample_weight": np.eye(3, 9, -1)}, "Problem 0 has the weight zero"),
        (_with(0), {"init": np.ones((2, 2))}, "init must have the shape"),
        (_with(0), {"init": np.full((3, 2, 2), np.nan)}, "in init"),
        (_with(0), {"device": "gpu"}, "device must be"),
    ],
)
def test_bad_input_is_refused(X, options, message):
    with pytest.raises(ValueError, match=message):
        xc.batched_kmeans(X, 2, **options)
