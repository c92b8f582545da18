"""pdist and cdist against SciPy and plain differences."""

import numpy as np
import pytest
from scipy.spatial import distance as scipy_distance

from xpcluster import _progress, distance
from xpcluster._rows import memory
from xpcluster._validation.metrics import METRICS, canonical_name
from xpcluster._xp import namespace, to_host
from xpcluster.distance import cdist, pdist

from .pairwise import jax_on_its_default_engine  # noqa: F401
from .support import assert_close, run_python

FROM_SCIPY = [name for name, info in METRICS.items() if info.from_scipy]
every_metric = pytest.mark.parametrize("metric", [name for name in METRICS if name not in FROM_SCIPY])


def table(n, d, metric="euclidean", seed=0):
    X = np.random.default_rng(seed).normal(size=(n, d))
    return np.round(X) if metric in ("hamming", "jaccard") else X


def on(backend, function, *tables, **options):
    arrays = [backend.array(each) for each in tables]
    result = function(*arrays, engine=backend.engine, **options)
    assert namespace(result) is namespace(arrays[0])
    assert result.device == arrays[0].device
    return to_host(result)


@every_metric
@pytest.mark.parametrize(("n", "d"), [(7, 3), (43, 19)])
def test_every_metric_gives_scipys_values(backend, metric, n, d):
    X, Y = table(n, d, metric), table(n + 6, d, metric, seed=1)
    options = {"metric": metric} | ({"p": 3} if metric == "minkowski" else {})
    assert_close(on(backend, pdist, X, **options), scipy_distance.pdist(X, **options), 1e-10, 1e-15)
    assert_close(on(backend, cdist, X, Y, **options), scipy_distance.cdist(X, Y, **options), 1e-10, 1e-15)


@every_metric
def test_weights_variances_and_inverse_covariances(backend, metric):
    X, rng = table(21, 5, metric), np.random.default_rng(1)
    root = rng.normal(size=(5, 5))
    values = {"w": np.array([0.5, 0, 2, 1, 3]), "p": 1.5, "V": 1 + rng.random(5), "VI": root @ root.T}
    options = {"metric": metric} | {key: values[key] for key in METRICS[metric].keywords}
    assert_close(on(backend, pdist, X, **options), scipy_distance.pdist(X, **options), 1e-10, 1e-15)


@pytest.mark.parametrize("p", [0.5, 1, 2, 7, np.inf])
def test_minkowski_powers(backend, p):
    X, options = np.repeat(table(6, 4), 2, axis=0), {"metric": "minkowski", "p": p}
    assert_close(on(backend, pdist, X, **options), scipy_distance.pdist(X, **options), 1e-12)


def test_a_high_power_does_not_overflow(backend):
    X = np.array([[0, 0], [1e5, 1e5], [1e-5, 0]])
    expected = np.array([1e5 * 2**0.005, 1e-5, 1e5 * 2**0.005])
    assert_close(on(backend, pdist, X, metric="minkowski", p=200), expected)


def test_a_callable_gets_rows_and_keywords(backend):
    def metric(u, v, times):
        return times * namespace(u).max(u - v)

    X = table(5, 3)
    assert_close(on(backend, pdist, X, metric=metric, times=2), scipy_distance.pdist(X, metric, times=2))
    expected = scipy_distance.cdist(X, X[:2], metric, times=2)
    assert_close(on(backend, cdist, X, X[:2], metric=metric, times=2), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint64])
def test_a_callable_sees_no_integer_wrap(backend, dtype):
    def metric(u, v):
        return namespace(u).sum((u - v) ** 2)

    X = np.array([[1, 2], [4, 106]], dtype)
    assert on(backend, pdist, X, metric=metric).tolist() == [9 + 104**2]
    assert on(backend, cdist, X[:1], X, metric=metric).tolist() == [[0, 9 + 104**2]]


def test_a_callable_compares_text_and_booleans():
    words = [["a"], ["abc"], ["abcdef"]]
    assert pdist(words, lambda u, v: len(v[0]) - len(u[0])).tolist() == [2, 5, 3]
    assert cdist(words[:1], words, lambda u, v: len(v[0]) - len(u[0])).tolist() == [[0, 2, 5]]
    assert pdist([[True, False], [False, True]], scipy_distance.cityblock).tolist() == [2]
    assert pdist([[True, False], [False, True]], lambda u, v: sum(u ^ v)).tolist() == [2]


@pytest.mark.parametrize("metric", FROM_SCIPY)
def test_scipys_other_metrics(metric):
    X = np.abs(table(500, 12))
    X = X if metric in ("braycurtis", "canberra", "jensenshannon") else X > 0.3
    options = {key: np.arange(1.0, 13) for key in METRICS[metric].keywords}
    assert_close(pdist(X, metric, **options), scipy_distance.pdist(X, metric, **options))
    assert_close(cdist(X[:9], X, metric), scipy_distance.cdist(X[:9], X, metric))


def test_every_alias_of_scipys_means_the_same():
    for alias, info in scipy_distance._METRIC_ALIAS.items():
        assert canonical_name(alias.upper()) == info.canonical_name or alias in (
            "kulczynski1",
            "sokalmichener",
        )


def test_scipys_other_names_take_any_backend(backend):
    condensed = backend.array(np.array([1.0, 2, 3]))
    square = distance.squareform(condensed)
    assert square.device == condensed.device
    assert to_host(square).tolist() == [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
    assert distance.euclidean([0, 3], [4, 0]) == 5
    assert not hasattr(distance, "square_form")


def test_rows_on_a_device_are_not_handed_to_scipy(strict):
    with pytest.raises(ValueError, match="needs X on the host"):
        pdist(strict.asarray(table(4, 2)), "canberra", engine="array-api")


def test_a_job_of_minutes_says_so_before_it_starts(monkeypatch, caplog):
    X, unannounced = table(80, 2), []

    def metric(u, v):
        unannounced.append(not caplog.records)
        return 1.0

    pdist(X, metric)
    monkeypatch.setattr(_progress, "LONG", 0)
    pdist(X, metric, verbose=False)
    assert not caplog.records
    unannounced.clear()
    pdist(X, metric)
    assert len(caplog.records) == 1
    assert "all pairs of rows will take about" in caplog.text
    assert sum(unannounced) < 2 * len(X)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_angles_ignore_each_rows_own_scale(backend, metric):
    X = table(6, 4)
    scales = 10.0 ** np.array([307, -300, 0, 160, -170, 20])
    assert_close(on(backend, pdist, X * scales[:, None], metric=metric), scipy_distance.pdist(X, metric))


@pytest.mark.parametrize("engine", ["auto", "array-api"])
def test_shapes_at_the_edges_of_tiles_and_tasks(engine):
    for n, d in [(1, 1), (2, 1), (8, 2), (9, 4097), (65, 130), (257, 3), (1100, 5)]:
        X = table(n, d)
        assert_close(pdist(X, engine=engine), scipy_distance.pdist(X), 1e-10)
        assert_close(cdist(X[:5], X, engine=engine), scipy_distance.cdist(X[:5], X), 1e-10)
        assert_close(cdist(X, X[:5], engine=engine), scipy_distance.cdist(X, X[:5]), 1e-10)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "mahalanobis", "cityblock", "correlation"])
@pytest.mark.parametrize("d", [3, 20])
def test_an_offset_costs_no_digits(backend, metric, d):
    X = table(40, d) + 1e9
    assert_close(on(backend, pdist, X, metric=metric), scipy_distance.pdist(X - 1e9, metric), 1e-9, 1e-14)


def test_groups_far_apart_keep_their_small_distances(backend):
    X = table(40, 32) * 0.05
    X[:, 0] += np.repeat([-1e9, 1e9], 20)
    assert_close(on(backend, pdist, X), scipy_distance.pdist(X), 1e-10)


def test_small_angles_do_not_cancel(backend):
    X = np.array([[1, 0], [1, 1e-9]])
    assert_close(on(backend, pdist, X, metric="cosine"), np.array([5e-19]))


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_extreme_scales(backend, scale):
    X = table(12, 3)
    for metric, degree in [
        ("euclidean", 1),
        ("cityblock", 1),
        ("mahalanobis", 0),
        ("seuclidean", 0),
        ("cosine", 0),
    ]:
        assert_close(
            on(backend, pdist, X * scale, metric=metric), scipy_distance.pdist(X, metric) * scale**degree
        )


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.float32])
def test_any_dtype_is_measured_in_float64(backend, dtype):
    X = np.random.default_rng(0).integers(0, 256, (9, 4)).astype(dtype)
    assert_close(on(backend, pdist, X), scipy_distance.pdist(X.astype(float)), 1e-14)


def test_layouts_frames_and_lists():
    X = table(30, 8)
    X.setflags(write=False)
    frame = pytest.importorskip("pandas").DataFrame(X)
    for given in (X, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X.tolist(), frame):
        assert np.array_equal(pdist(given), pdist(X))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_constant_feature_adds_nothing(metric):
    X = table(20, 3)
    assert_close(pdist(np.c_[X, np.full(20, 0.1)], metric), scipy_distance.pdist(X, metric))


def test_out_is_filled_and_returned(tmp_path):
    X = table(10, 3)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", float, (45,))
    assert pdist(X, out=out) is out
    assert_close(np.load(tmp_path / "out.npy"), scipy_distance.pdist(X))
    for wrong in (np.empty(44), np.empty(45, np.float32), np.empty(90)[::2]):
        with pytest.raises(ValueError, match=r"out must be .* shape \(45,\)"):
            pdist(X, out=wrong)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: pdist(X, "euclidian"), "metric must be one of 'euclidean'"),
        (lambda X: pdist(X, "cosine", p=3), "takes w, not 'p'"),
        (lambda X: pdist(X, "minkowski", p=0), "greater than 0"),
        (lambda X: pdist(X, w=[1, 2]), r"w must have shape \(3,\)"),
        (lambda X: pdist(X, w=[1, -2, 1]), "negative"),
        (lambda X: pdist(X, "seuclidean", V=[1, 0, 1]), "positive"),
        (lambda X: pdist(X, "mahalanobis", VI=np.diag([1, -1, 1])), "semidefinite"),
        (lambda X: pdist(X[:3], "mahalanobis"), "more than 3 rows"),
        (lambda X: pdist(X[0]), "must be 2-D"),
        (lambda X: pdist(X * 1e200, "sqeuclidean"), "too large"),
        (lambda X: pdist(np.r_[X, [[0, np.nan, 0]]]), "NaN at row 6, column 1"),
        (lambda X: pdist(np.ma.masked_equal(X, X[2, 1])), "masked value in row 2"),
        (lambda X: pdist(np.r_[X, [[0, 0, 0]]], "cosine"), "Row 6 of X is zero"),
        (lambda X: cdist(X, [[0.1, 0.1, 0.1]], "correlation"), "Row 0 of XB is constant"),
        (lambda X: cdist(X, [[0, 0, np.inf]]), "XB has infinity at row 0, column 2"),
        (lambda X: cdist(X, X[:, :2]), "same features; got 3 and 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(table(6, 3))


def test_a_result_beyond_memory_is_refused_with_its_size():
    X = np.zeros((4_000_000, 1))
    with pytest.raises(MemoryError, match=r"needs 64,000.0 GB .* 'single' or 'ward'"):
        pdist(X)
    with pytest.raises(MemoryError, match=r"needs 128,000.0 GB"):
        cdist(X, X)
    assert 2**26 < memory.free_memory() < 2**46


def test_a_containers_limit_counts_less_what_it_holds(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text("900000000\n")
    (tmp_path / "memory.stat").write_text("anon 800000000\nfile 5\nanon_thp 7\n")
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    with pytest.raises(MemoryError, match=r"needs 0.4 GB of memory, and 0.1 GB is available"):
        pdist(np.zeros((10_000, 1)))


def test_progress_is_shown_when_asked_for(capsys):
    pdist(table(1500, 8))
    assert capsys.readouterr().err == ""
    pdist(table(1500, 8), verbose=True)
    assert "1499/1499" in capsys.readouterr().err


def test_scikit_learn_is_not_imported():
    run_python("import sys, xpcluster.distance, xpcluster.hierarchy; assert 'sklearn' not in sys.modules")
