"""Every start on every source, with the estimator, dtype and options drawn from a seed."""

import numpy as np
import pytest
from scipy import sparse

from xpcluster._xp import to_host

from .support import ESTIMATORS, FIXED_K, assert_close, make, objective

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

STARTS = [*sorted({name for each in ESTIMATORS for name in each._starts}), "array", "function"]
DTYPES = ["u1", "i2", "i8", "f2", "f4", "f8", ">f4", "g"]
SPACES = [
    {},
    *({"scale": scale} for scale in ("standard", "minmax", "whiten", "log", "rows")),
    *({"metric": metric} for metric in ("cosine", "correlation", "cityblock")),
]


def as_memmap(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def as_hdf5(X, folder):
    file = pytest.importorskip("h5py").File(folder / "X.h5", "w")
    return file.create_dataset("X", data=X, chunks=(50, 2))


def as_sparse(X, folder):
    return sparse.csr_array(X.astype("f4") if X.dtype in ("f2", ">f4") else X)  # SciPy has neither


SOURCES = {
    "fortran": lambda X, folder: np.asfortranarray(X),
    "masked": lambda X, folder: np.ma.masked_invalid(X),
    "frame": lambda X, folder: pytest.importorskip("pandas").DataFrame(X),
    "memmap": as_memmap,
    "hdf5": as_hdf5,
    "dask": lambda X, folder: pytest.importorskip("dask.array").from_array(X, ((70, 0, 80), -1)),
    "sparse": as_sparse,
}


def draw(rng, choices):
    return choices[rng.integers(len(choices))]


def three_groups(rng, dtype):
    """Counts in groups that differ in every space, with zeros among them."""
    truth = np.arange(150) % 3
    centers = np.array([[90, 30, 0, 10, 40], [10, 90, 30, 0, 20], [30, 0, 10, 90, 70]])[truth]
    X = (centers * rng.uniform(0.9, 1.1, centers.shape) + (centers > 0) * rng.normal(size=(150, 5))).astype(
        dtype
    )
    if X.dtype.kind == "f" and rng.random() < 0.5:
        X[77, 1] = np.nan
    return X


def refusal(model, source):
    """The words with which this combination must be refused, if it must."""
    if source == "sparse" and not model.__sklearn_tags__().input_tags.sparse:
        return "does not take sparse input"
    if source == "sparse" and (model.scale in ("whiten", "rows") or model.metric.startswith(("ci", "cor"))):
        return "would make sparse X dense"
    if source == "dask" and model.metric == "cityblock" and not model.max_samples:
        return "max_samples"
    return None


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("seed", [0, *(pytest.param(each, marks=pytest.mark.slow) for each in range(1, 6))])
def test_a_source_gives_the_fit_of_a_plain_array_or_is_refused_by_name(start, source, seed, tmp_path):
    rng = np.random.default_rng([STARTS.index(start), list(SOURCES).index(source), seed])
    able = [each for each in ESTIMATORS if start in (*each._starts, "array")]
    able = able or [each for each in ESTIMATORS if "init" in each().get_params()]
    if source == "sparse" and rng.random() < 0.9:
        able = [each for each in able if each._takes_sparse] or able
    Estimator, X = draw(rng, able), three_groups(rng, draw(rng, DTYPES))
    metrics = Estimator._metrics if "metric" in Estimator().get_params() else ()
    spaces = [each for each in SPACES if each.get("metric") in (None, *metrics)]
    given = {"array": X[:3], "function": lambda values, k, random_state: X[:3]}
    options = draw(rng, spaces) | {
        "init": given.get(start, start),
        "max_samples": draw(rng, [None, None, 60, 1000]),
        **(FIXED_K if rng.random() < 0.5 else {}),
    }
    weight = draw(rng, [None, rng.integers(3, size=len(X)), rng.random(len(X))])
    model, expected = (
        make(Estimator, 3, m=1.5, n_init=1, max_iter=6, nan_policy="omit", random_state=seed, **options)
        for _ in range(2)
    )
    data = SOURCES[source](X, tmp_path)
    if words := refusal(model, source):
        with pytest.raises((TypeError, ValueError), match=words):
            model.fit(data, sample_weight=weight)
        return

    labels = to_host(model.fit(data, sample_weight=weight).labels_)
    np.testing.assert_array_equal(to_host(model.predict(data)), labels)
    np.testing.assert_array_equal(labels < 0, np.isnan(X).any(axis=1))
    assert np.isfinite(model.cluster_centers_).all()
    assert objective(model) == pytest.approx(-model.score(data, sample_weight=weight), rel=1e-4)

    expected.fit(X, sample_weight=weight)
    np.testing.assert_array_equal(labels, expected.labels_)
    assert_close(model.cluster_centers_, expected.cluster_centers_, 1e-3, 1e-2)
