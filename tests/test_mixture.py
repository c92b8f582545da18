"""Gaussian mixtures, against scikit-learn's and SciPy's densities."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn import mixture
from sklearn.datasets import load_iris, load_wine

import xpcluster as xc
from xpcluster._kernels.contract import Norms, Products
from xpcluster._rows.engines import open_rows
from xpcluster._xp import to_host
from xpcluster.metrics import matched_accuracy

from .support import around, assert_close, assert_same_partition, both_floats, groups
from .test_gustafson_kessel import rails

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
    if hasattr(expected, "lower_bounds_"):  # from scikit-learn 1.7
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


@every_type
def test_it_stops_after_as_many_iterations_as_scikit_learn(kind):
    X, _ = tilted()
    options = start(X, 3, kind) | {"tol": 1e-4}
    expected = mixture.GaussianMixture(**options).fit(X)
    model = xc.GaussianMixture(accelerate=False, **options).fit(X)
    assert (model.n_iter_, model.converged_) == (expected.n_iter_, True)
    assert_close(model.means_, expected.means_)


@every_type
@unconverged
@pytest.mark.parametrize("d", [5, 40])
def test_float32_with_weights_is_float64_with_repeated_rows(backend, kind, d):
    X = (tilted(1500, d, spread=2 / d**0.5)[0] + 1000).astype(np.float32)
    weight = np.random.default_rng(0).integers(4, size=len(X))
    options = start(X, 3, kind) | {"means_init": X[:3].astype(float), "max_iter": 3, "tol": 0}
    repeated = np.repeat(X, weight, axis=0).astype(float)
    expected = mixture.GaussianMixture(**options).fit(repeated)
    model = backend.fit(xc.GaussianMixture(accelerate=False, **options), X, weight)
    for name in ("weights_", "means_", "covariances_"):
        assert to_host(getattr(model, name)).dtype == np.float32
        assert_close(getattr(model, name), getattr(expected, name), rtol=0, atol=2e-3)
    assert model.bic(backend.array(X), backend.array(weight)) == pytest.approx(
        expected.bic(repeated), rel=1e-5
    )


@every_type
def test_acceleration_reaches_the_same_likelihood_sooner(kind):
    X, _ = tilted(2000, spread=1)
    options = start(X, 3, kind) | {"tol": 1e-9, "reg_covar": "auto"}
    plain, fast = (xc.GaussianMixture(accelerate=each, **options).fit(X) for each in (False, True))
    assert fast.lower_bound_ == pytest.approx(plain.lower_bound_, abs=1e-6)
    assert fast.n_iter_ < plain.n_iter_ / 1.5
    assert np.all(np.diff(fast.lower_bounds_) >= 0)


@every_type
def test_the_default_fit_is_as_likely_as_ten_of_scikit_learn(backend, kind):
    X = load_wine().data
    best = mixture.GaussianMixture(3, covariance_type=kind, n_init=10, random_state=0).fit(X).score(X)
    model = backend.fit(xc.GaussianMixture(3, covariance_type=kind, random_state=0), X)
    assert model.lower_bound_ > best - 1e-4


@pytest.mark.parametrize("seed", range(5))
def test_the_default_start_finds_species_and_not_a_repeated_petal_width(seed):
    X, species = load_iris(return_X_y=True)
    assert matched_accuracy(species, xc.GaussianMixture(3, random_state=seed).fit(X).labels_) == 145 / 150


@pytest.mark.parametrize(("k", "n"), [(2, 600), (3, 900), (3, 9000)])
def test_the_default_start_finds_parallel_groups(k, n):
    X, truth = rails(k, n)
    assert matched_accuracy(truth, xc.GaussianMixture(k, random_state=0).fit(X).labels_) > 0.99


@pytest.mark.parametrize("Estimator", [xc.GaussianMixture, xc.GustafsonKessel])
def test_halves_of_long_even_groups_are_not_taken_for_well_parted(Estimator):
    rng, truth = np.random.default_rng(0), np.arange(600) % 2
    along = rng.uniform(0, 100, 600)
    X = np.c_[along, along / 2 + 3 * truth + rng.normal(0, 0.3, 600)]
    assert_same_partition(Estimator(2, random_state=0).fit(X).labels_, truth)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_the_floor_follows_the_unit_of_each_feature(kind):
    X, truth = groups(300, 3, 3)
    X[truth == 0] = X[0]
    units, options = np.array([1e-9, 1, 1e9]), {"covariance_type": kind, "n_components": 3}
    expected = xc.GaussianMixture(means_init=X[:3], **options).fit(X)
    model = xc.GaussianMixture(means_init=X[:3] * units, **options).fit(X * units)
    np.testing.assert_array_equal(model.labels_, truth)
    squares = units**2 if kind == "diag" else np.outer(units, units)
    assert_close(model.covariances_ / squares, expected.covariances_, rtol=1e-3, atol=1e-12)


def test_the_floor_does_not_blur_groups_that_lie_far_apart():
    X, truth = around([[x, y] for x in (-1e9, 1e9) for y in (0, 1)], 0.05)
    model = xc.GaussianMixture(4, random_state=0).fit(X)
    assert_close(model.covariances_[0], np.cov(X[truth == 0].T, ddof=0), atol=1e-6)


@both_floats
@pytest.mark.parametrize("reg_covar", ["auto", 1e-6])
@pytest.mark.parametrize("scale", [1, 1e6])
def test_features_that_repeat_each_other_or_are_constant(backend, dtype, reg_covar, scale):
    X, truth = groups(300, 2, 3)
    X = (np.c_[X, X, X.sum(axis=1), np.ones(300), truth] * scale).astype(dtype)
    model = backend.fit(xc.GaussianMixture(3, reg_covar=reg_covar, random_state=0), X)
    assert_same_partition(model.labels_, truth)
    assert np.isfinite(to_host(model.precisions_cholesky_)).all()


@every_type
def test_without_a_floor_a_singular_covariance_is_named(backend, kind):
    X = np.repeat([[0.0, 0.0], [1.0, 1.0]], 5, axis=0)
    with pytest.raises(ValueError, match=r"singular.*reg_covar='auto'"):
        backend.fit(xc.GaussianMixture(2, covariance_type=kind, reg_covar=0), X)
    assert_close(backend.fit(xc.GaussianMixture(2, covariance_type=kind), X).means_, X[[0, 5]])


@every_type
def test_a_component_without_rows_is_moved_onto_some(kind):
    X, _ = groups(300, 2, 3)
    model = xc.GaussianMixture(3, covariance_type=kind, means_init=np.r_[X[:2], [[1e6, 1e6]]]).fit(X)
    assert model.cluster_weights_.min() > 0.5
    assert np.abs(model.means_).max() < np.abs(X).max()


@pytest.mark.parametrize("height", [1, 5])
def test_rival_mixtures_step_as_each_would_alone(height):
    rng = np.random.default_rng(0)
    X, centers, penalties = rng.normal(size=(203, 5)), rng.normal(size=(6, 5)), rng.random(6)
    factors = 1 + rng.random((6, 1, 5)) if height == 1 else np.tril(rng.random((6, 5, 5)))

    def step(engine, members, n_sets):
        rows, norms = (
            open_rows(X, None, engine),
            (centers[members], factors[members], 1.0, penalties[members]),
        )
        return rows.reduce(rows.engine.elliptic_step(Norms(*norms, n_sets=n_sets)), Products.plus)

    alone = (step("array-api", members, 1) for members in (slice(0, 3), slice(3, 6)))
    for together, *parts in zip(step("auto", slice(6), 2), *alone, strict=True):
        assert_close(together, np.concatenate(parts), atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_float32_converges_where_components_have_fewer_rows_than_features(seed):
    rng, truth = np.random.default_rng(seed), np.arange(200) % 7
    X = (rng.normal(size=(200, 40)) + 3 * rng.normal(size=(7, 40))[truth]).astype(np.float32)
    model = xc.GaussianMixture(7, tol=1e-5, random_state=0).fit(X)
    assert model.n_iter_ < 100
    assert_same_partition(model.labels_, truth)


@unconverged
@pytest.mark.parametrize("scale", [None, "whiten", "log"])
def test_a_warm_start_goes_on_from_the_last_fit(scale):
    X, options = tilted()[0] + 20, {"init_params": "kmeans", "scale": scale, "random_state": 0}
    expected = xc.GaussianMixture(3, max_iter=2, **options).fit(X)
    model = xc.GaussianMixture(3, max_iter=1, warm_start=True, **options).fit(X).fit(X)
    assert_close(model.covariances_, expected.covariances_, rtol=1e-5, atol=1e-7)
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :2])


@every_type
@pytest.mark.parametrize("scale", [None, "standard"])
def test_samples_follow_the_model(backend, kind, scale):
    model = xc.GaussianMixture(3, covariance_type=kind, init_params="kmeans", scale=scale, random_state=0)
    X, labels = map(to_host, backend.fit(model, tilted(spread=9)[0] * [1, 2, 3]).sample(30_000))
    assert model.sample()[0].shape == (1, 3)
    assert_close(np.bincount(labels) / len(X), model.weights_, atol=0.01)
    covariance = to_host(model.covariances_)[... if kind == "tied" else 2]
    whitened = (X[labels == 2] - to_host(model.means_)[2]) @ np.linalg.cholesky(
        np.linalg.inv(covariance if covariance.ndim == 2 else covariance * np.eye(3))
    )
    assert_close(whitened.T @ whitened / len(whitened), np.eye(3), atol=0.06)


def test_rows_far_beyond_the_fitted_ones_have_posteriors(backend):
    model = backend.fit(xc.GaussianMixture(3, random_state=0), (tilted()[0] * 1e-9).astype(np.float32))
    with np.errstate(over="ignore"):
        posteriors = backend.call(model.predict_proba, np.array([[1, 0, 0], [1e12, 0, 0]], np.float32))
    assert_close(posteriors.sum(axis=1), np.ones(2), rtol=1e-6)


@every_type
def test_a_saved_mixture_is_whole(tmp_path, kind):
    X, _ = tilted()
    model = xc.GaussianMixture(**start(X, 3, kind), scale="rows" if kind == "full" else None).fit(X)
    xc.save(model, tmp_path / "model.npz")
    loaded = xc.load(tmp_path / "model.npz")
    for name in ("precisions_", "covariances_", "lower_bounds_", "means_init"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name))
    assert loaded.bic(X) == model.bic(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("n_components", 0), ("covariance_type", "round"), ("reg_covar", -1), ("reg_covar", np.inf)],
        *[("init_params", "maximin"), ("max_iter", -1), ("warm_start", "yes"), ("means_init", "random")],
        *[("weights_init", [1.0]), ("weights_init", [0.2, 0.2]), ("weights_init", [2, -1])],
        *[("means_init", [[0, 0, 0]]), ("precisions_init", np.eye(3))],
        *[("precisions_init", np.ones((2, 3, 3)) - np.eye(3)), ("precisions_init", [np.tri(3)] * 2)],
        ("precisions_init", np.full((2, 3, 3), np.nan)),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        xc.GaussianMixture(2).set_params(**{name: value}).fit(groups()[0])
