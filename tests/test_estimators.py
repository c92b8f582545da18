"""The estimators as part of scikit-learn's world: checks, pipelines, frames and parameters."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import xpcluster as xc
from xpcluster._rows.engines import usable_gpus

from .support import assert_same_partition, every_estimator, groups, objective

SPARSE_CHECKS = ("check_estimator_sparse_array", "check_estimator_sparse_matrix")
NO_CLASSIFIER = "the check takes whatever has predict_proba for a classifier, and fails on reading its tags"
RANDOM_START = "a random start differs between weighted and repeated rows; test_spaces.py checks a fixed one"


@parametrize_with_checks(
    [
        xc.KMeans(3),
        xc.FuzzyCMeans(3),
        xc.FuzzyCMeans(3, noise="auto", nan_policy="partial"),
        xc.ISODATA(3),
        xc.FuzzyISODATA(3),
        xc.GaussianMixture(3),
        xc.GathGeva(3),
    ],
    expected_failed_checks=lambda model: (
        {
            "check_sample_weight_equivalence_on_dense_data": RANDOM_START,
            "check_sample_weight_equivalence_on_sparse_data": RANDOM_START,
        }
        | (dict.fromkeys(SPARSE_CHECKS, NO_CLASSIFIER) if type(model) is xc.FuzzyCMeans else {})
    ),
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_checks(estimator, check):
    if check.func.__name__ == "check_clustering" and "max_clusters" in estimator.get_params():
        estimator = clone(estimator).set_params(max_clusters=3)  # the check takes n_clusters for a ceiling
    if check.func.__name__ == "check_clustering" and "n_components" in estimator.get_params():
        pytest.skip("the check sets n_clusters, which a mixture calls n_components")
    check(estimator)


@every_estimator
def test_pipeline_search_clone_and_pickle(Estimator):
    X, truth = groups()
    pipeline = make_pipeline(StandardScaler(), Estimator(random_state=0))
    parameter = f"{Estimator.__name__.lower()}__{Estimator._count_name}"
    search = GridSearchCV(pipeline, {parameter: [1, 4]}, cv=2).fit(X)
    assert search.best_params_ == {parameter: 4}
    assert_same_partition(search.predict(X), truth)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).transform(X), search.transform(X))
    np.testing.assert_array_equal(clone(search.best_estimator_).fit_predict(X), search.predict(X))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames(library):
    DataFrame = pytest.importorskip(library).DataFrame
    X, _ = groups()
    frame = DataFrame({"a": X[:, 0], "b": X[:, 1].round().astype(int), "c": X[:, 2] > 0})
    model = xc.KMeans(4, random_state=0).fit(frame)
    expected = xc.KMeans(4, random_state=0).fit(np.c_[X[:, 0], X[:, 1].round(), X[:, 2] > 0])
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert isinstance(model.predict(frame), np.ndarray)
    assert list(model.set_output(transform=library).transform(frame).columns) == [
        f"kmeans{j}" for j in range(4)
    ]
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[["b", "a", "c"]])
    with pytest.raises(ValueError, match=r"Missing: \['b'\]"):
        model.predict(frame[["a", "c"]])
    with pytest.warns(UserWarning, match="was fitted with feature names"):
        model.predict(X)
    with pytest.raises(ValueError, match="Column 'name' of X holds text"):
        model.fit(DataFrame({"a": [1.0] * 5, "name": list("vwxyz")}))
    with pytest.raises(ValueError, match="NaN at row 1, column 'b'"):
        model.fit(DataFrame({"a": [1.0] * 5, "b": [1, None, 2, 3, 4]}))
    assert not hasattr(model.fit(X), "feature_names_in_")


def test_nullable_pandas_columns():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(
        {"a": pandas.array([1, None, 9, 2], "Int64"), "b": pandas.array([0, 0, 1, None], "boolean")}
    )
    assert xc.KMeans(2, nan_policy="omit").fit(frame).labels_.tolist() == [0, -1, 1, -1]


@every_estimator
def test_the_progress_bar_shows_the_objective(capsys, Estimator):
    X, _ = groups(spread=2)
    Estimator(4, random_state=0).fit(X)
    assert capsys.readouterr() == ("", "")
    model = Estimator(4, random_state=0, verbose=True).fit(X)
    last = capsys.readouterr().err.split("\r")[-1]
    assert f"{model.n_iter_}/{model.n_iter_}" in last
    assert f"objective={objective(model):.8g}" in last


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("n_clusters", 0), ("n_clusters", 2.5), ("init", "membership"), ("init", None), ("n_init", 0)],
        *[("max_iter", 0), ("tol", -1), ("tol", np.nan), ("stop_on", "labels"), ("metric", "hamming")],
        *[
            ("scale", True),
            ("max_samples", 3),
            ("nan_policy", "drop"),
            ("device", "gpu"),
            ("engine", "numba"),
        ],
        *[
            ("min_clusters", 9),
            ("max_clusters", 7),
            ("max_std", "wide"),
            ("min_size", -1),
            ("random_state", -1),
        ],
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        xc.ISODATA(**{name: value}).fit(groups()[0])


@pytest.mark.parametrize(
    "state", [lambda: 1, lambda: np.random.default_rng(1), lambda: np.random.RandomState(1)]
)
def test_every_kind_of_random_state_repeats(state):
    X, _ = groups(spread=1)
    first, second = (xc.KMeans(9, init="random", n_init=1, random_state=state()).fit(X) for _ in range(2))
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)


def test_device_cpu_computes_on_the_host_and_returns_to_the_device(backend):
    X = backend.array(groups()[0])
    model = xc.KMeans(4, device="cpu", random_state=0).fit(X)
    assert model.engine_ == "numba"
    assert type(model.labels_) is type(model.predict(X)) is type(X)


def test_devices_without_a_gpu():
    if usable_gpus():
        pytest.skip("there is a GPU")
    assert xc.KMeans(2, device="auto").fit(groups()[0]).engine_ == "numba"
    with pytest.raises(RuntimeError, match="pip install"):
        xc.KMeans(2, device="cuda").fit(groups()[0])
