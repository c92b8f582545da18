"""Gaussian mixtures, against scikit-learn's and SciPy's densities."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn import mixture

import xpcluster as xc
from xpcluster._xp import to_host

from .support import assert_close

every_type = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def tilted(n=400, d=3, k=3, spread=1.5, seed=0):
    """Groups that each have a random covariance, and each row's group."""
    rng, truth = np.random.default_rng(seed), np.arange(n) % k
    shapes = (np.eye(d) + rng.normal(size=(k, d, d)) / 2 / d**0.5)[truth]
    return spread * rng.normal(size=(k, d))[truth] + (rng.normal(size=(n, 1, d)) @ shapes)[:, 0], truth


def start(X, k, kind):
    d = X.shape[1]
    shapes = {"full": np.stack([np.eye(d) + 0.1] * k), "tied": np.eye(d) + 0.1, "diag": np.ones((k, d))}
    return {
        "n_components": k,
        "covariance_type": kind,
        "weights_init": np.arange(1, k + 1) / (k * (k + 1) / 2),
        "means_init": X[:k] * 0.9,
        "precisions_init": shapes.get(kind, np.ones(k)) / 2,
        "reg_covar": 1e-3,
    }


def log_densities(X, model):
    """The weighted log density of each component, from the attributes alone."""
    covariances = to_host(model.covariances_).astype(float)
    if model.covariance_type == "tied":
        covariances = [covariances] * model.n_components
    parts = zip(to_host(model.weights_), to_host(model.means_).astype(float), covariances, strict=True)
    return np.stack([np.log(p) + multivariate_normal(v, F).logpdf(X) for p, v, F in parts], axis=1)


@every_type
@unconverged
@pytest.mark.parametrize(("d", "k"), [(1, 2), (3, 3), (10, 5), (37, 2)])
def test_iterations_and_results_are_those_of_scikit_learn(backend, kind, d, k):
    X, _ = tilted(601, d, k, spread=2 / d**0.5)
    options = start(X, k, kind) | {"max_iter": 4, "tol": 0}
    expected = mixture.GaussianMixture(**options).fit(X)
    model = backend.fit(xc.GaussianMixture(accelerate=False, **options), X)
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"):
        assert_close(getattr(model, name), getattr(expected, name), atol=1e-10)
    assert_close(np.array(model.lower_bounds_[:-1]), np.array(expected.lower_bounds_[1:]))
    np.testing.assert_array_equal(to_host(model.labels_), expected.predict(X))
    for name in ("predict", "predict_proba", "score_samples"):
        assert_close(backend.call(getattr(model, name), X), getattr(expected, name)(X), atol=1e-12)
    for name in ("score", "bic", "aic"):
        assert getattr(model, name)(backend.array(X)) == pytest.approx(getattr(expected, name)(X))
    assert model.lower_bound_ == pytest.approx(expected.score(X))


@every_type
@pytest.mark.parametrize("scale", [None, "standard", "minmax", "whiten"])
def test_attributes_and_densities_are_in_the_units_of_the_data(kind, scale):
    X = tilted()[0] * [1, 30, 0.1] + 50
    model = xc.GaussianMixture(3, covariance_type=kind, scale=scale, random_state=0).fit(X)
    assert_close(model.score_samples(X), logsumexp(log_densities(X, model), axis=1))
    parts = {f"{name}_init": getattr(model, f"{name}_") for name in ("weights", "means", "precisions")}
    again = xc.GaussianMixture(3, covariance_type=kind, scale=scale, max_iter=0, **parts).fit(X)
    assert_close(again.covariances_, model.covariances_, atol=1e-9)
    assert again.n_iter_ == 0
