"""partial_fit."""

import numpy as np
import pytest

import xpcluster as xc
from xpcluster._xp import to_host

from .support import assert_close, assert_nearest, assert_same_partition, groups, objective

both = pytest.mark.parametrize("Estimator", [xc.KMeans, xc.FuzzyCMeans])


def feed(model, X, size, weight=None, array=np.asarray):
    for start in range(0, len(X), size):
        span = slice(start, start + size)
        model.partial_fit(array(X[span]), sample_weight=None if weight is None else weight[span])
    return model


def test_centres_are_the_weighted_means_of_all_batches(backend):
    X, truth = groups(1000)
    weight = np.arange(len(X)) // 100 * 7 + np.arange(len(X)) % 3
    model = feed(xc.KMeans(4, random_state=0, engine=backend.engine), X, 90, weight, backend.array)
    labels = backend.call(model.predict, X)
    assert_same_partition(labels, truth)
    means = [np.average(X[labels == j], axis=0, weights=weight[labels == j]) for j in range(4)]
    assert_close(model.cluster_centers_, np.array(means))
    assert_close(model.cluster_weights_, np.bincount(labels, weight))
    assert to_host(model.labels_).tolist() == labels[990:].tolist()


@both
@pytest.mark.parametrize("options", [{}, {"scale": "standard"}, {"metric": "cosine"}])
def test_batches_come_close_to_one_fit(Estimator, options):
    X = groups(6000, 5, 6, spread=3, dtype=np.float32)[0]
    model, whole = (
        feed(Estimator(6, random_state=0, **options), X, 500),
        Estimator(6, random_state=0, **options),
    )
    assert xc.metrics.matched_accuracy(whole.fit_predict(X), model.predict(X)) > 0.99
    assert objective(model) == pytest.approx(-model.score(X[-500:]), rel=1e-5)


@both
def test_groups_that_arrive_late_get_centres(Estimator):
    X, truth = groups(4000, 4, 8)
    order = np.argsort(truth, kind="stable")
    model = Estimator(8, random_state=0, **({"m": 2} if Estimator is xc.FuzzyCMeans else {}))
    assert_same_partition(feed(model, X[order], 250).predict(X), truth)


def test_the_first_numbering_is_kept():
    model = xc.KMeans(2).partial_fit([[0.0, 10.0], [11.0, 0.0]])
    model.partial_fit([[0.0, 13.0]] * 5)
    assert model.cluster_centers_.tolist() == [[0, 12.5], [11, 0]]


def test_odd_batches():
    X = groups()[0]
    model = xc.KMeans(4, nan_policy="omit", random_state=0).fit(X)
    centers = model.cluster_centers_
    assert model.partial_fit(np.full((2, 3), np.nan)).labels_.tolist() == [-1, -1]
    assert np.array_equal(model.cluster_centers_, centers)
    model.partial_fit(X[:1].astype(np.float32))
    assert_nearest(X[:1], model.cluster_centers_, model.labels_)
    assert model.cluster_weights_.sum() == len(X) + 1
    with pytest.raises(ValueError, match="has 2 features"):
        model.partial_fit(X[:, :2])
    with pytest.raises(ValueError, match="Call fit to start again"):
        model.set_params(n_clusters=5).partial_fit(X)


@both
@pytest.mark.parametrize("size", [200, 500, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_a_sorted_batch_may_bring_several_groups(Estimator, size, seed):
    rng, truth = np.random.default_rng(seed), np.repeat(np.arange(8), 250)
    X = 25.0 * rng.permutation(np.indices((4, 4)).reshape(2, -1).T)[truth] + rng.normal(size=(2000, 2))
    assert_same_partition(feed(Estimator(8, random_state=seed), X, size).predict(X), truth)


@both
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_centres_part_after_a_constant_first_batch(Estimator):
    X, truth = groups(1000, 2, 4, seed=1)
    model = Estimator(5, random_state=0).partial_fit(np.full((100, 2), 500.0))
    assert_same_partition(feed(model, X, 100).predict(X), truth)


def test_steps_below_the_rounding_of_float32_add_up():
    model = xc.KMeans(1).partial_fit(np.full((1, 1), 1000, np.float32), sample_weight=[1e5])
    feed(model, np.full((200, 1), 1001, np.float32), 1)  # each step is a sixth of float32's spacing
    assert model.cluster_centers_[0, 0] == pytest.approx(1000 + 200 / 100_200, abs=4e-5)


def test_noise_rows_of_a_later_batch_get_no_cluster():
    X = groups(600)[0]
    X[-10:] *= 50
    model = xc.FuzzyCMeans(4, noise="auto", random_state=0).partial_fit(X[:-10]).partial_fit(X)
    assert np.array_equal(model.labels_, model.predict(X))
    assert np.all(model.labels_[-10:] == -1)
