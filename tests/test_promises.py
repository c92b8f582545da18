"""The seven promises of docs/promises.md."""

import tracemalloc
from contextlib import nullcontext

import array_api_compat
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import xpcluster as xc
from xpcluster._kernels import cpu
from xpcluster._rows import blocks, rows, threads
from xpcluster._xp import namespace, to_host

from .support import (
    ELLIPTIC,
    ESTIMATORS,
    FIXED_K,
    around,
    assert_close,
    assert_right_labels,
    both_floats,
    every_estimator,
    expected_objective,
    groups,
    make,
    objective,
    squared_distances,
)

STARTS = ["auto", "k-means++", "k-means||", "random", "uniform", "maximin"]


@every_estimator
def test_1_results_are_of_the_kind_given(backend, Estimator):
    original, _ = groups(120, dtype=np.float32)
    X = backend.array(original.copy())
    model = make(Estimator, 4, init="k-means++", engine=backend.engine, random_state=0).fit(X)
    methods = [
        getattr(model, name) for name in ("predict", "transform", "predict_proba") if hasattr(model, name)
    ]
    for result in (model.cluster_centers_, model.labels_, *(method(X) for method in methods)):
        assert type(result) is type(X)
        assert array_api_compat.device(result) == array_api_compat.device(X)
        assert result.dtype in (X.dtype, namespace(X).int32)
    assert {type(value) for value in (objective(model), model.score(X), *model.objective_history_)} == {float}
    assert model.engine_ == (backend.name if backend.name in ("numba", "triton") else "array-api")
    np.testing.assert_array_equal(to_host(X), original)
    on_host = model.predict(original)
    assert isinstance(on_host, np.ndarray)
    np.testing.assert_array_equal(on_host, to_host(model.labels_))


@every_estimator
@pytest.mark.parametrize(
    ("given", "computed"),
    [
        ("f2", "f4"),
        ("u1", "f4"),
        ("i2", "f4"),
        ("?", "f4"),
        ("i4", "f8"),
        ("i8", "f8"),
        ("f4", "f4"),
        ("f8", "f8"),
    ],
)
def test_1_dtypes(backend, Estimator, given, computed):
    X = (np.abs(groups(100, 5)[0]) // 8).astype(given)
    model = backend.fit(make(Estimator, 2, init=np.unique(X, axis=0)[[0, -1]], max_iter=2, **FIXED_K), X)
    assert to_host(model.cluster_centers_).dtype == computed
    assert_right_labels(model, X)


@every_estimator
@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_1_host_arrays_of_other_libraries_use_the_fused_engine(Estimator, library):
    X = pytest.importorskip(library).asarray(groups(dtype=np.float32)[0])
    model = make(Estimator, 4, init="maximin", random_state=0).fit(X)
    assert model.engine_ == "numba"
    assert type(model.labels_) is type(model.transform(X)) is type(X)


@every_estimator
@both_floats
@pytest.mark.parametrize("d", [3, 140])
def test_2_labels_are_nearest_and_the_objective_is_theirs(backend, Estimator, d, dtype):
    X = groups(400, min(d, 20) if Estimator in ELLIPTIC else d, spread=1, dtype=dtype)[0] + dtype(1000)
    model = backend.fit(make(Estimator, 4, init="k-means++", max_samples=150, max_iter=3, random_state=0), X)
    assert_right_labels(model, X)
    np.testing.assert_array_equal(backend.call(model.predict, X), to_host(model.labels_))
    assert objective(model) == pytest.approx(expected_objective(model, X), rel=1e-5)
    assert objective(model) == pytest.approx(-model.score(backend.array(X)), rel=1e-6)
    assert_close(backend.call(model.transform, X), np.sqrt(squared_distances(model, X)), rtol=1e-5)


@every_estimator
@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.filterwarnings("ignore:Some clusters have shrunk")
def test_2_the_history_holds_each_iterations_objective_which_never_rises(Estimator, accelerate):
    X, _ = groups(300, 2, k=6, spread=2)
    options = {"init": X[:6], "m": 2, "accelerate": accelerate, **FIXED_K}
    fits = [make(Estimator, 6, max_iter=steps, **options).fit(X) for steps in range(1, 13)]
    true = np.array([expected_objective(model, X) for model in fits])
    if Estimator is not xc.GathGeva:  # whose steps seek a fixed point, and minimise nothing
        assert np.all(np.diff(true) <= 1e-12 * true[0])
        assert true[-1] < 0.995 * true[0]
    history = fits[-1].objective_history_
    assert_close(np.array(history), true[: len(history)])


@every_estimator
@pytest.mark.parametrize("d", [2, 9, 150])
def test_2_ties_go_to_the_lowest_index(backend, Estimator, d):
    d = min(d, 12) if Estimator in ELLIPTIC else d
    centers = np.unique(np.random.default_rng(0).integers(2, size=(30, d)), axis=0)[::-1] * 2.0
    X = np.random.default_rng(1).integers(3, size=(300, d)).astype(float)
    model = backend.fit(make(Estimator, len(centers), init=centers, m=2, **FIXED_K), centers)
    if Estimator in ELLIPTIC:  # fitted shapes are round, and fitted centres whole, only within rounding
        model._norms = model._factors = np.tile(np.eye(d), (len(centers), 1, 1))
        model.cluster_centers_ = centers
    np.testing.assert_array_equal(backend.call(model.predict, X), squared_distances(model, X).argmin(axis=1))


@every_estimator
@pytest.mark.parametrize(
    ("engine", "d", "scale"), [("auto", 8, None), ("auto", 64, "whiten"), ("array-api", 8, None)]
)
def test_3_any_thread_count_gives_the_same_bits(monkeypatch, Estimator, engine, d, scale):
    n, k = (30_000, 30) if Estimator in (xc.KMeans, xc.FuzzyCMeans) else (12_000, 6)
    X = np.random.default_rng(0).random((n, d), np.float32)
    options = {"init": "k-means++", "m": 1.1, "max_iter": 4, "scale": scale, "engine": engine}
    model = make(Estimator, k, random_state=0, **options)
    monkeypatch.setattr(blocks, "_BLOCK_WORK", 2**16)
    fits = []
    for count in (1, 2, 5):
        monkeypatch.setattr(rows, "thread_count", lambda count=count: count)
        with threadpool_limits(min(count, 2)):
            model.fit(X)
        fits.append((model.cluster_centers_.tobytes(), model.labels_.tobytes(), model.objective_history_))
    assert fits[0] == fits[1] == fits[2]


def test_3_thread_limits_are_honoured(monkeypatch):
    with threadpool_limits(1):
        assert threads.thread_count() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads.thread_count() == 1


@pytest.mark.parametrize(
    ("Estimator", "init"),
    [*((xc.KMeans, init) for init in STARTS), *((each, "auto") for each in ESTIMATORS[1:])],
)
def test_3_draws_ignore_the_backend_and_the_blocks(monkeypatch, backend, Estimator, init):
    X, _ = groups(4200, 5, spread=1)
    options = {"init": init, "m": 1.5, "n_init": 1, "max_iter": 1, "random_state": 7}
    expected = make(Estimator, 5, **options).fit(X).cluster_centers_
    monkeypatch.setattr(blocks, "_BLOCK_WORK", 1)
    monkeypatch.setattr(blocks, "_TILE_WORK", 70_000)
    atol = 1e-5 if Estimator is xc.FuzzyCMeans else 1e-9  # its start extrapolates, which magnifies rounding
    assert_close(backend.fit(make(Estimator, 5, **options), X).cluster_centers_, expected, atol=atol)


@every_estimator
def test_4_numbering_follows_the_sum_of_coordinates(backend, Estimator):
    X, truth = around([[0, 0], [30, -10], [-10, 50], [40, 40]], 1, n_each=30)
    for seed in range(2):
        model = backend.fit(make(Estimator, 4, init="maximin", random_state=seed), X)
        np.testing.assert_array_equal(to_host(model.labels_), truth)


@every_estimator
@both_floats
def test_4_equal_sums_are_numbered_by_successive_coordinates(Estimator, dtype):
    X, truth = around([[0, 1, 9], [0, 8, 2], [3, 3, 4], [8, 1, 1]], 0.1, n_each=50)
    X[truth < 2, 0] = 0
    for seed in range(3):
        proportions = np.random.default_rng(seed).permutation(len(X))
        model = make(Estimator, 4, init="maximin", random_state=seed, **FIXED_K).fit(
            (X / X.sum(axis=1, keepdims=True)).astype(dtype)[proportions]
        )
        np.testing.assert_array_equal(model.labels_, truth[proportions])


@pytest.mark.parametrize(
    "model",
    [
        *(xc.KMeans(5, init=init, n_init=1) for init in STARTS),
        xc.KMeans(5, init=np.arange(15.0).reshape(5, 3) * 40),
        xc.KMeans(5, init=lambda X, k, random_state: X[-k:, :]),
        xc.KMeans(5, init="k-means++", scale="minmax", max_samples=100),
        xc.KMeans(5, init="k-means++", scale="whiten"),
        xc.FuzzyCMeans(4, init="membership", stop_on="membership", tol=1e-4),
        xc.KMeans(5, init="k-means++", scale="log"),
        *(Estimator(3) for Estimator in ESTIMATORS[1:]),
    ],
    ids=lambda model: f"{type(model).__name__}-{model.init if isinstance(model.init, str) else 'given'}",
)
def test_5_rows_of_weight_zero_are_absent(backend, model):
    X, _ = groups(200, spread=3)
    places = np.arange(20) * 10 + 10
    padded, weight = np.insert(X, places, 1e4, axis=0), np.insert(np.ones(200), places, 0)
    without = backend.fit(model.set_params(random_state=0), X)
    centers, n_iter = to_host(without.cluster_centers_), without.n_iter_
    backend.fit(model, padded, weight)
    assert_close(model.cluster_centers_, centers, atol=1e-7)
    assert model.n_iter_ == n_iter
    assert to_host(model.labels_).min() >= 0


@pytest.mark.parametrize(
    ("model", "shape", "dtype"),
    [
        (xc.KMeans(300, init="k-means++"), (300_000, 160), "f2"),
        (xc.KMeans(16, init="k-means++", metric="cosine", scale="standard"), (6_000_000, 6), "u1"),
        (xc.KMeans(400, init="random", n_init=1, engine="array-api"), (100_000, 8), "f4"),
        (xc.FuzzyCMeans(200, m=2, init="membership"), (200_000, 2), "f8"),
        (xc.KMeans(2, init="random", n_init=1, max_samples=449_999), (450_000, 160), "f4"),
        (xc.ISODATA(10, max_std=20), (3_000_000, 16), "f4"),
        *(
            (make(Estimator, 50, init="random", n_init=1, m=1.1, **FIXED_K), (600_000, 2), "f8")
            for Estimator in ESTIMATORS[3:]
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_6_memory_is_bounded(model, shape, dtype):
    X = np.random.default_rng(0).integers(1, 200, shape, dtype="u1").astype(dtype)
    weight = np.arange(len(X)) % 50
    model.set_params(max_iter=3, random_state=0).fit(X[:9000], sample_weight=weight[:9000])  # compiles
    tracemalloc.start()
    try:
        model.fit(X, sample_weight=weight)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2 + 32 * len(X) + 128e6


@every_estimator
def test_7_a_failing_kernel_is_not_hidden(monkeypatch, Estimator):
    def broken(*arguments):
        raise RuntimeError("no kernel")

    monkeypatch.setattr(
        cpu, "ENGINE", cpu.ENGINE._replace(hard_step=broken, fuzzy_step=broken, nearest=broken)
    )
    with pytest.raises(RuntimeError, match="no kernel"):
        Estimator(2).fit(groups()[0])


@every_estimator
def test_7_precision_never_drops_silently(strict, Estimator):
    X, truth = around([[0] * 6, [9] * 6], 1, n_each=40, dtype=np.float32)
    narrow = strict.asarray(X, device=strict.Device("no_float64"))
    model = make(Estimator, 2, init="maximin", random_state=0)
    with (
        pytest.warns(UserWarning, match="needs float64") if Estimator is xc.GustafsonKessel else nullcontext()
    ):
        np.testing.assert_array_equal(to_host(model.fit(narrow).labels_), truth)
    model.fit(X.astype(float))
    with pytest.warns(UserWarning, match="needs float64"):
        np.testing.assert_array_equal(to_host(model.predict(narrow)), truth)


@every_estimator
def test_7_only_small_summaries_reach_the_host_one_an_iteration(monkeypatch, strict, Estimator):
    sizes = []
    Array = type(strict.asarray(0))
    for name in ("__dlpack__", "__bool__", "__float__", "__int__", "__index__"):

        def counted(self, *arguments, _original=getattr(Array, name), **options):  # noqa: B008
            sizes.append(self.size)
            return _original(self, *arguments, **options)

        monkeypatch.setattr(Array, name, counted)

    X = strict.asarray(groups(3000, 12, spread=0.7)[0], device=strict.Device("device1"))
    options = {"init": X[:6, :] + 0.1, "m": 1.2, "max_std": 50, "min_distance": 0, "tol": 1e-30}
    counts = []
    for steps in (4, 10):
        sizes.clear()
        model = make(Estimator, 6, max_iter=steps, **options).fit(X)
        assert model.n_iter_ == steps
        assert max(sizes) <= 6 * 6 + 2
        counts.append(len(sizes))
    assert counts[1] - counts[0] == 6
