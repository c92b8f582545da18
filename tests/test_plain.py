"""The estimators without scikit-learn, which the command fits, beside the public ones."""

import inspect
import pickle

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.metrics import adjusted_rand_score

import xpcluster as xc
from xpcluster._estimators.plain import HOMES, clone, plain_type
from xpcluster._scores.members import adjusted_rand_index

X = np.random.default_rng(0).normal(size=(90, 2)) + 9 * (np.arange(90) % 3)[:, None]


@pytest.mark.parametrize("name", HOMES)
def test_a_public_estimator_is_the_plain_one_and_scikit_learns(name):
    Public, Plain = getattr(xc, name), plain_type(name)
    public, plain = Public(3, random_state=0).fit(X), clone(Plain(3, random_state=0)).fit(X)
    assert [isinstance(each, BaseEstimator) for each in (public, plain)] == [True, False]
    assert Public.get_params is BaseEstimator.get_params
    assert Public.set_params is BaseEstimator.set_params
    assert (Public.__doc__, inspect.signature(Public)) == (Plain.__doc__, inspect.signature(Plain))
    assert list(plain.get_params().items()) == list(public.get_params().items())
    np.testing.assert_array_equal(plain.cluster_centers_, public.cluster_centers_)
    assert type(pickle.loads(pickle.dumps(public))) is Public


def test_users_get_only_public_estimators_back(tmp_path):
    xc.save(plain_type("KMeans")(3).fit(X), tmp_path / "model.npz")
    assert type(xc.load(tmp_path / "model.npz")) is xc.KMeans
    assert type(xc.select_k(xc.KMeans(), X, range(2, 5)).best_estimator) is xc.KMeans


def test_a_users_subclass_keeps_its_own_docstring_and_methods():
    class Doubling(xc.KMeans):
        """Mine."""

        def transform(self, X):
            return 2 * super().transform(X)

    model = clone(Doubling(3, random_state=0)).set_output(transform="pandas")
    table = model.fit_transform(X)
    assert (Doubling.__doc__, list(table)) == ("Mine.", ["doubling0", "doubling1", "doubling2"])
    np.testing.assert_array_equal(table, 2 * xc.KMeans(3, random_state=0).fit_transform(X))


@pytest.mark.parametrize(
    ("n", "k", "other_k"), [(1, 1, 1), (9, 1, 1), (9, 1, 4), (5, 99, 99), (100_000, 2, 3)]
)
def test_the_adjusted_rand_index_is_scikit_learns(n, k, other_k):
    rng = np.random.default_rng(0)
    first = rng.integers(-1, k - 1, n, np.int32)
    second = np.where(rng.random(n) < 0.5, first, rng.integers(-1, other_k - 1, n))
    assert adjusted_rand_index(first, second) == pytest.approx(adjusted_rand_score(first, second))
