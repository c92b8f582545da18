"""Dask arrays, on the threaded scheduler and on a cluster of worker processes."""

import os
import pickle
import signal
import threading

import numpy as np
import pytest

import xpcluster as xc
from xpcluster._estimators import base
from xpcluster._rows import threads

from .support import assert_close, every_estimator, groups, objective

dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")

UNEVEN = ((3, 0, 9000, 1, 10_996, 0), (3, 1))


def assert_same_fit(model, expected):
    assert_close(model.cluster_centers_, expected.cluster_centers_, 1e-4, 1e-5)
    assert type(model.cluster_centers_) is np.ndarray
    assert isinstance(model.labels_, da.Array)
    assert np.mean(model.labels_.compute() != expected.labels_) < 1e-3
    assert objective(model) == pytest.approx(objective(expected), rel=1e-5)
    assert_close(model.cluster_weights_, expected.cluster_weights_, 1e-3)


@every_estimator
@pytest.mark.parametrize("chunks", [(2100, 4), UNEVEN])
def test_one_seed_gives_the_fit_in_memory(Estimator, chunks):
    X = groups(20_000, 4, 5, spread=6, dtype=np.float32)[0]
    assert_same_fit(*(Estimator(5, random_state=3).fit(data) for data in (da.from_array(X, chunks), X)))


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"init": init, "n_init": 1}
            for init in ("random", "uniform", "maximin", "k-means||", "hierarchical")
        ),
        {"init": np.full((4, 4), 1e3) + np.arange(4)[:, None]},  # clusters fall empty
        {"scale": "whiten", "stop_on": "membership", "tol": 0.01},
        {"scale": "minmax", "metric": "correlation"},
        {"metric": "cityblock", "max_samples": 500},
        {"engine": "array-api", "tol": 0},
    ],
)
def test_options_with_weights_and_omitted_rows(options):
    X = groups(20_000, 4, 4, spread=6)[0]
    X[[1, 15_000], 1] = np.nan
    weight = np.random.default_rng(0).integers(3, size=len(X))
    model, expected = (
        xc.KMeans(4, nan_policy="omit", random_state=0, **options).fit(data, sample_weight=weight)
        for data in (da.from_array(X, UNEVEN), X)
    )
    assert_same_fit(model, expected)
    assert model.n_iter_ == expected.n_iter_


def test_unknown_lengths_lazy_weights_and_masks():
    X = groups(3000, 3, 4)[0]
    masked = np.ma.masked_greater(X, np.quantile(X, 0.999))
    kept, weight = X[:, 0] % 1 < 0.7, X[:, 1] % 1
    lazy = da.ma.masked_array(da.from_array(X, 700), masked.mask)[da.from_array(kept, 700)]
    model = xc.KMeans(4, random_state=0).fit(lazy, sample_weight=da.from_array(weight[kept], 333))
    expected = xc.KMeans(4, random_state=0).fit(masked[kept], sample_weight=weight[kept])
    assert_same_fit(model, expected)
    assert np.isnan(lazy.shape[0])
    assert model.predict(lazy).compute().tolist() == expected.labels_.tolist()
    assert -1 in expected.labels_


def test_a_dask_frame_keeps_its_names():
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame(groups()[0], columns=["a", "b", "c"])
    model = xc.KMeans(4, random_state=0).fit(dd.from_pandas(frame, 3))
    assert_same_fit(model, xc.KMeans(4, random_state=0).fit(frame))
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("kind", ["nullable", "parquet", "parquet as an array"])
def test_nulls_in_integer_columns_are_missing_values(kind, tmp_path):
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame(groups()[0].round(), columns=["a", "b", "c"]).astype("Int64")
    frame.iloc[250, 1] = pd.NA
    lazy = dd.from_pandas(frame, 3)
    if kind != "nullable":
        pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
        for part in range(3):  # without pandas' notes, so that the columns read as plain int64
            table = pa.Table.from_pandas(frame[100 * part : 100 * part + 100], preserve_index=False)
            pq.write_table(table.replace_schema_metadata(), tmp_path / f"{part}.parquet")
        lazy = dd.read_parquet(tmp_path)
        lazy = lazy if kind == "parquet" else lazy.to_dask_array()
    model, expected = (xc.KMeans(4, init="maximin", nan_policy="omit").fit(each) for each in (lazy, frame))
    assert_same_fit(model, expected)
    assert model.predict(lazy).compute().tolist() == expected.labels_.tolist()
    with pytest.raises(ValueError, match="NaN at row 250"):
        xc.KMeans(4).fit(lazy)


def test_results_and_errors_line_up_with_the_partitions_of_a_frame():
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame(groups(400)[0], columns=["a", "b", "c"])
    lazy = dd.from_pandas(frame, 4).map_partitions(lambda part: part[part.index // 100 != 1])
    model = xc.KMeans(4, random_state=0).fit(lazy)
    labelled = lazy.assign(fitted=model.labels_, predicted=model.predict(lazy)).compute()
    expected = model.predict(labelled[["a", "b", "c"]]).tolist()
    assert labelled["fitted"].tolist() == labelled["predicted"].tolist() == expected
    frame.iloc[250, 1] = np.nan
    with pytest.raises(ValueError, match=r"partition 2, .* NaN at row 50, column 'b'"):
        model.predict(dd.from_pandas(frame, 4)).compute()


def test_a_pickle_leaves_out_the_lazy_labels_and_so_the_rows():
    X = groups(3000)[0]
    model = xc.KMeans(4, random_state=0).fit(da.from_array(X, 1000))
    pickled = pickle.dumps(model)
    assert len(pickled) < X.nbytes / 10
    np.testing.assert_array_equal(pickle.loads(pickled).predict(X), model.labels_.compute())


def test_a_start_on_as_many_rows_as_clusters():
    assert xc.KMeans(9, init="hierarchical").fit(da.from_array(groups(9)[0], 5)).inertia_ == 0


def test_predictions_are_lazy_and_outlast_a_refit():
    X, reads = groups(20_000, 4, 4, dtype=np.float32)[0], []
    lazy = da.from_array(X, UNEVEN).map_blocks(lambda chunk: reads.append(1) or chunk, meta=X[:0])
    model = xc.FuzzyCMeans(4, m=2, random_state=0).fit(X[:500])
    methods = model.predict, model.transform, model.predict_proba
    pending, expected = [method(lazy) for method in methods], [method(X) for method in methods]
    assert not reads
    model.set_params(m=1.2).fit(X[:500] + 5)
    for result, values in zip(pending, expected, strict=True):
        assert (result.shape, result.dtype) == (values.shape, values.dtype)
        assert np.array_equal(result.compute(), values)
    assert model.score(lazy) == pytest.approx(model.score(X))


def test_bad_input_names_the_cause():
    X = groups()[0]
    model = xc.KMeans(4).fit(X)
    with pytest.raises(ValueError, match="max_samples"):
        xc.KMeans(4, metric="cityblock").fit(da.from_array(X))
    with pytest.raises(ValueError, match="swept where they are"):
        xc.KMeans(4, device="cuda").fit(da.from_array(X))
    X[250, 1] = np.nan
    for run in (model.fit, lambda X: model.predict(X).compute()):
        with pytest.raises(ValueError, match="NaN at row 250, column 1"):
            run(da.from_array(X, 100))


def test_tasks_start_no_threads_and_any_count_gives_the_same_bits(monkeypatch):
    X = da.from_array(groups(120_000, 16, 32, spread=1, dtype=np.float32)[0], (60_000, 16))
    submit, callers = threads._shared.pool.submit, set()
    monkeypatch.setattr(
        threads._shared.pool, "submit", lambda job: callers.add(threading.current_thread()) or submit(job)
    )
    fits = []
    for count in (1, 3):
        with dask.config.set(num_workers=count):
            fits.append(xc.KMeans(32, init="random", n_init=1, max_iter=3, random_state=0).fit(X))
    assert fits[0].cluster_centers_.tobytes() == fits[1].cluster_centers_.tobytes()
    assert not callers


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


def make_rows(n):
    """Made on the workers, which can therefore make them again."""
    return da.random.default_rng(0).normal(size=(n, 8), chunks=(n // 6, 8)).persist()


def after_each_iteration(monkeypatch, action):

    monkeypatch.setattr(base.Reporter, "__call__", lambda self, objective: action())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_killing_a_worker_changes_nothing(client, monkeypatch):
    X, iterations = make_rows(60_000), []
    for model in (
        xc.KMeans(6, max_iter=8, random_state=0),
        xc.FuzzyCMeans(3, m=1.1, max_iter=8, random_state=0),
    ):
        monkeypatch.undo()
        centers, labels = model.fit(X).cluster_centers_, model.labels_.compute()
        client.wait_for_workers(2)
        victim = min(client.run(os.getpid).values())
        iterations.clear()

        def kill(victim=victim):
            iterations.append(1)
            if len(iterations) == 3:
                threading.Timer(0.01, os.kill, (victim, signal.SIGKILL)).start()

        after_each_iteration(monkeypatch, kill)
        assert model.fit(X).cluster_centers_.tobytes() == centers.tobytes()
        assert np.array_equal(model.labels_.compute(), labels)
        assert victim not in client.run(os.getpid).values()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_the_traffic_of_an_iteration_does_not_grow_with_the_rows(client, monkeypatch):
    psutil = pytest.importorskip("psutil")

    def received():
        """The bytes that have arrived on the loopback sockets of the calling process."""
        import socket
        import struct

        total = 0
        for connection in psutil.Process().net_connections("tcp"):
            if connection.status == "ESTABLISHED":
                with socket.fromfd(connection.fd, connection.family, socket.SOCK_STREAM) as copy:
                    total += struct.unpack_from(
                        "Q", copy.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 136), 128
                    )[0]
        return total

    traffic = []
    for n in (60_000, 6_000_000):
        marks = []
        after_each_iteration(
            monkeypatch, lambda marks=marks: marks.append(received() + sum(client.run(received).values()))
        )
        xc.KMeans(6, max_iter=8, tol=0, random_state=0).fit(make_rows(n), sample_weight=da.arange(n) % 3)
        traffic.append(np.median(np.diff(marks)))
    assert 1000 < traffic[1] < 1.5 * traffic[0]
