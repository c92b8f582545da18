"""Whole fits on the Triton engine, its guard against faulty kernels, and host rows on a GPU."""

import inspect
import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16

import xpcluster as xc
from xpcluster._kernels.contract import Step
from xpcluster._kernels.membership_rule import MembershipRule
from xpcluster._xp import to_host

from .. import reference
from ..support import assert_close, assert_nearest, assert_same_partition, groups
from .simulator import cupy_model, watch_launches


@pytest.fixture
def probe(monkeypatch, triton):
    """A guard that has yet to check a kernel. The simulator otherwise skips the checks, which are slow."""
    from xpcluster._kernels import cuda

    monkeypatch.setattr(cuda.probe, "check", inspect.unwrap(cuda.probe.check))
    monkeypatch.setattr(cuda._guard(0), "failed", set())
    monkeypatch.setattr(cuda._guard(0), "proven", set())
    return cuda.probe


@pytest.fixture
def streamed(monkeypatch, cupy):
    """Host rows do not fit on the GPU, and travel 64 at a time if they have 3 float32 features."""
    from xpcluster._rows import cuda

    monkeypatch.setattr(cuda, "fits", lambda values: False)
    monkeypatch.setattr(cuda, "_PINNED_BYTES", 64 * 12)


@pytest.mark.usefixtures("triton")
@pytest.mark.parametrize(("d", "dtype"), [(3, "f8"), (18, bfloat16)])
class TestWholeFits:
    def test_kmeans(self, cupy, d, dtype):
        X = groups(120, d, spread=0.6, dtype=dtype)[0]
        model = xc.KMeans(4, init=X[:4], max_iter=3, tol=0).fit(cupy.asarray(X))
        assert model.engine_ == "triton"
        assert_close(model.cluster_centers_, reference.lloyd(X.astype(float), X[:4], 3)[-1], atol=1e-6)
        assert_nearest(X, model.cluster_centers_, model.labels_)
        assert model.inertia_ == pytest.approx(reference.inertia(X, to_host(model.cluster_centers_)))

    def test_fuzzy_cmeans(self, cupy, d, dtype):
        X = groups(120, d, spread=1, dtype=dtype)[0]
        model = xc.FuzzyCMeans(4, m=1.4, init=X[:4], max_iter=3, accelerate=False).fit(cupy.asarray(X))
        centers = reference.cmeans(X.astype(float), X[:4], 1.4, 3)[-1]
        assert model.engine_ == "triton"
        assert_close(model.cluster_centers_, centers, atol=1e-5)
        assert_close(model.predict_proba(cupy.asarray(X)), reference.memberships(X, centers, 1.4), atol=1e-5)

    def test_isodata(self, cupy, d, dtype):
        X, truth = groups(90, d, k=3, dtype=dtype)
        model = xc.ISODATA(4, init=X[[0, 3, 6, 9]], max_std=3, min_distance=4).fit(cupy.asarray(X))
        assert model.engine_ == "triton"
        assert_same_partition(model.labels_, truth)
        means = np.stack([X[truth == j].mean(axis=0, dtype=float) for j in range(3)])
        assert_close(to_host(model.cluster_centers_)[to_host(model.labels_)], means[truth], 1e-6)


def test_defaults_find_what_the_cpu_finds(cupy, triton):
    X, _ = groups(60, 2, k=2, dtype="f4")
    expected, model = (xc.FuzzyCMeans(2, random_state=0).fit(each) for each in (X, cupy.asarray(X)))
    np.testing.assert_array_equal(to_host(model.labels_), expected.labels_)
    assert_close(model.cluster_centers_, expected.cluster_centers_, 1e-4)


@pytest.mark.parametrize(
    "model",
    [
        xc.KMeans(3, init="k-means++"),
        xc.FuzzyCMeans(3, m=1.3, init="k-means++"),
        xc.ISODATA(3, init="k-means++", max_std=50, min_distance=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_one_small_transfer_an_iteration(cupy, card, model):
    X, counts = cupy.asarray(np.random.default_rng(0).random((200, 4), np.float32)), []
    for steps in (3, 5):
        cupy_model.downloads.clear()
        assert model.set_params(max_iter=steps, tol=1e-30, random_state=0).fit(X).n_iter_ == steps
        assert max(cupy_model.downloads) <= 5 * 3 + 2
        counts.append(len(cupy_model.downloads))
    assert counts[1] - counts[0] == 2


def test_seeding_never_waits_for_the_device(cupy, card):
    X, counts = cupy.asarray(groups(60, 2, dtype="f4")[0]), []
    for k in (2, 6):
        cupy_model.downloads.clear()
        xc.KMeans(k, init="k-means++", max_iter=1, tol=0, random_state=0).fit(X)
        counts.append(len(cupy_model.downloads))
    assert counts[0] == counts[1]


def test_sound_kernels_pass_their_probes(cupy, probe):
    X = cupy.asarray(groups(40, 3, dtype="f4")[0])
    model = xc.FuzzyCMeans(2, m=1.5, init="k-means++", metric="cosine", max_iter=1).fit(X)
    model.transform(X), model.predict_proba(X)
    assert model.engine_ == xc.KMeans(2, init=X[:2], max_iter=1).fit(X).engine_ == "triton"


@pytest.mark.parametrize(("d", "dtype", "options"), [(4, "u1", {}), (330, "f2", {"metric": "cosine"})])
def test_every_kernel_of_a_fit_is_one_that_a_probe_ran(monkeypatch, cupy, card, probe, d, dtype, options):
    probed = set()

    def check(engine, case):
        with watch_launches(run=False) as seen:
            probe.run(engine, case)
        probed.update(seen)

    monkeypatch.setattr(probe, "check", check)
    X = cupy.asarray(np.abs(groups(12, d, k=2)[0]).astype(dtype))
    options |= {"n_clusters": 2, "init": "k-means++", "max_iter": 1, "random_state": 0}
    with watch_launches() as used:
        xc.ISODATA(**options, max_std=900).fit(X).transform(X)
        xc.FuzzyCMeans(**options, m=1.5).fit(X, sample_weight=np.arange(12)).predict_proba(X)
    assert len(set(used)) > 10
    assert set(used) <= probed


@pytest.mark.parametrize("fault", ["compile", "result"])
def test_a_faulty_kernel_warns_once_and_costs_only_its_own_pass(monkeypatch, cupy, probe, fault):
    from xpcluster._kernels.cuda import hard, launch

    def load(variant, device_number, sound=launch._load):
        if variant.kernel is not hard.follow:
            return sound(variant, device_number)
        raise RuntimeError("ptxas failed")

    if fault == "compile":
        monkeypatch.setattr(launch, "_load", load)
    else:
        monkeypatch.setattr(hard, "accumulate_moves", lambda *arguments: None)
    X, truth = groups(40, 2, dtype="f4")
    model = xc.KMeans(4, init=X[:4])
    with pytest.warns(RuntimeWarning, match="ptxas failed" if fault == "compile" else "differ") as caught:
        model.fit(cupy.asarray(X))
    assert len(caught) == 1
    assert_same_partition(model.labels_, truth)
    with watch_launches() as used:
        assert model.fit(cupy.asarray(X)).engine_ == "triton"
    assert {"conclude", "follow"} & {variant.kernel.__name__ for variant in used} == {"conclude"}


def test_without_one_working_kernel_the_engine_is_the_portable_one(monkeypatch, cupy, probe):
    from xpcluster._kernels.cuda import launch

    monkeypatch.setattr(launch, "_load", None)
    X, truth = groups(40, 2, dtype="f4")
    with pytest.warns(RuntimeWarning, match="failed its check"):
        model = xc.KMeans(4, init=X[:4]).fit(cupy.asarray(X))
    assert model.engine_ == "array-api"
    assert_same_partition(model.labels_, truth)


@pytest.mark.parametrize("d", [3, 17])
def test_only_rows_that_are_searched_are_mapped_again(monkeypatch, cupy, card, d):
    """The first rows are kept mapped. Those that a pass skips stay poison, so it cannot have read them."""
    from xpcluster._kernels.cuda import hard

    monkeypatch.setattr("xpcluster._rows.rows._MAPPED_BYTES", 0)
    unmapped, accumulate = [], hard.accumulate_moves

    def note(pairs, *rest):
        unmapped.append((pairs.n, int(np.isnan(to_host(pairs.x)).any(axis=1).sum())))
        accumulate(pairs, *rest)

    monkeypatch.setattr(hard, "accumulate_moves", note)
    X = groups(80, d, k=2, spread=3, dtype="f4")[0]
    model = xc.KMeans(3, init=X[:3], metric="cosine", max_iter=3, tol=0)
    centers = model.fit(X).cluster_centers_
    assert_close(model.fit(cupy.asarray(X)).cluster_centers_, centers, 1e-5, 1e-6)
    assert unmapped[:3] == [(20, 0), (60, 0), (20, 0)]
    assert 0 < unmapped[3][1] < 60


@pytest.mark.parametrize("obstacle", ["Triton is not installed", "compute capability 8.0"])
def test_the_portable_passes_run_where_triton_cannot(monkeypatch, capsys, cupy, card, obstacle):
    if "Triton" in obstacle:
        monkeypatch.setitem(sys.modules, "triton", None)
    else:
        card.capability = "75"
    X, truth = groups(40)
    model = xc.KMeans(4, init=X[:4]).fit(cupy.asarray(X))
    assert model.engine_ == "array-api"
    assert_same_partition(model.labels_, truth)
    xc.show_backends()
    assert obstacle in capsys.readouterr().out


def test_passes_travel_to_other_processes_without_their_kernels(cupy, triton):
    from xpcluster._kernels import cuda

    cloudpickle = pytest.importorskip("cloudpickle")
    engine, centers = cuda.engine(0), cupy.asarray(groups(3, 20)[0])
    passes = [getattr(engine, name)(centers) for name in ("labels", "nearest", "distances")]
    passes += [engine.hard_step(centers, Step()), engine.fuzzy_step(centers, MembershipRule(2), Step())]
    sent = cloudpickle.dumps((engine, engine.memberships(centers, MembershipRule(2)), passes, engine.prepare))
    assert b"triton.runtime" not in sent
    arrived, memberships, *_ = cloudpickle.loads(sent)
    assert arrived is engine
    assert_close(memberships.run(centers)[0], np.eye(3))


@pytest.mark.parametrize("device", ["cuda", "cuda:0"])
def test_host_rows_give_host_results(triton, device):
    X = np.asfortranarray(groups(40)[0]).astype(">f4")
    model = xc.KMeans(4, init=X[:4], device=device).fit(X)
    assert model.engine_ == "triton"
    assert type(model.labels_) is type(model.cluster_centers_) is type(model.transform(X)) is np.ndarray
    assert_nearest(X, model.cluster_centers_, model.predict(X))


@pytest.mark.parametrize("engine", ["auto", "array-api"])
@pytest.mark.parametrize("Estimator", [xc.KMeans, xc.FuzzyCMeans])
def test_a_streamed_memory_map_gives_the_fit_of_the_cpu(tmp_path, streamed, Estimator, engine):
    X, _ = groups(150, 3, k=2, spread=2, dtype="f4")
    X[70, 1] = np.nan
    np.save(tmp_path / "rows.npy", X)
    mapped, weight = np.load(tmp_path / "rows.npy", mmap_mode="r"), np.arange(150) % 4
    model = Estimator(2, init="k-means++", max_iter=2, scale="standard", nan_policy="omit", random_state=0)
    if Estimator is xc.FuzzyCMeans:
        model.set_params(m=2)
    centers, labels = model.fit(X, sample_weight=weight).cluster_centers_, model.labels_
    model.set_params(device="cuda", engine=engine).fit(mapped, sample_weight=weight)
    assert_close(model.cluster_centers_, centers, 1e-5, 1e-6)
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.predict(mapped), labels)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_a_streamed_store_is_labelled_into_another(tmp_path, streamed, metric):
    h5py, X = pytest.importorskip("h5py"), groups(150, 3, spread=2, dtype="f4")[0]
    model = xc.KMeans(4, init="random", n_init=1, max_iter=2, metric=metric, random_state=0)
    labels = model.fit(X).labels_
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        stored, out = file.create_dataset("X", data=X, chunks=(25, 3)), file.create_dataset("y", (150,), "i4")
        model.set_params(device="cuda").fit(stored).predict(stored, out=out)
        np.testing.assert_array_equal(out, labels)
    np.testing.assert_array_equal(model.labels_, labels)


def test_free_memory_decides_where_rows_stay_and_how_they_are_cut(card):
    from xpcluster._rows.cuda import CudaRows, StreamedRows
    from xpcluster._rows.engines import open_rows

    X, sizes = np.zeros((2**18, 8), np.float32), {}
    for card.free_bytes in (2**33, 2**24):
        rows = open_rows(X, "cuda", "auto")
        sizes[type(rows)] = max(len(tile.x) for tile in rows.blocks[0].tiles(16))
    assert sizes[CudaRows] == len(X) > 4 * sizes[StreamedRows]
