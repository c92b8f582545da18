"""Which device a job runs on, and other libraries' arrays on a GPU."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import xpcluster as xc
from xpcluster._rows import gpus
from xpcluster._rows.engines import open_rows

from ..support import assert_same_partition, groups
from .simulator import cupy_model, watch_launches
from .simulator.foreign import Tensor


@pytest.fixture
def eager(monkeypatch, card):
    """Any job would repay a GPU."""
    monkeypatch.setattr(gpus, "_THREAD_RATE", 1e-3)


@pytest.mark.parametrize(
    ("dtype", "own", "device"),
    [(bfloat16, 0, None), ("f4", 1, "auto"), ("f4", 1, "cuda"), ("f4", 1, "cuda:0")],
)
def test_another_library_keeps_its_arrays_on_its_own_gpu(card, dtype, own, device):
    X, truth = groups(40, 3, k=2, dtype=dtype)
    x = Tensor(X, own)
    cupy_model.downloads.clear()
    model = xc.KMeans(2, init=X[:2], device=device).fit(x, sample_weight=Tensor(np.ones(40), own))
    results = model.labels_, model.cluster_centers_, model.predict(x), model.transform(x)
    assert model.engine_ == "triton"
    assert {(type(each), each.device) for each in results} == {(Tensor, own)}
    assert max(cupy_model.downloads) <= 3 * 2 + 2
    assert_same_partition(model.labels_.memory, truth)
    np.testing.assert_array_equal(results[2].memory, model.labels_.memory)
    swept = open_rows(x, device, "auto").values
    assert (swept.device.id, swept.host is X) == ((0, False) if device == "cuda:0" else (own, True))


def test_the_hard_step_reads_bfloat16_as_it_is_stored(cupy, card):
    X = groups(40, 16, spread=0.5, dtype=bfloat16)[0]
    with watch_launches() as used:
        xc.KMeans(2, init=X[:2], max_iter=2, tol=0, device="cuda").fit(X)
    assert "*bf16:16" in {each.types[0].x for each in used if each.kernel.__name__ == "screen_rows"}


@pytest.mark.parametrize(
    ("n", "d", "k", "passes", "free", "pays"),
    [
        (1_000_000, 128, 4096, 10, 2**33, True),
        (10_000, 32, 8, 10, 2**33, False),  # over before a GPU has started
        (10**9, 8, 8, 1, 2**40, False),  # over before the rows have arrived
        (10**8, 128, 64, 10, 2**40, True),
        (10**8, 128, 64, 10, 2**33, False),  # the same, if they must travel in every pass
    ],
)
def test_auto_weighs_the_job(monkeypatch, card, n, d, k, passes, free, pays):
    monkeypatch.setattr(gpus, "thread_count", lambda: 8)
    card.free_bytes = free
    assert gpus.gpu_pays(np.broadcast_to(np.float32(0), (n, d)), k, passes) is pays


def test_auto_takes_a_gpu_only_for_its_fused_kernels(card, eager):
    X = groups(20, 2, k=2, dtype="f4")[0]
    options = {"n_clusters": 2, "init": X[:2], "max_iter": 1, "device": "auto"}
    model = xc.KMeans(**options).fit(X)
    assert (model.engine_, type(model.labels_)) == ("triton", np.ndarray)
    assert xc.KMeans(**options, metric="cityblock").fit(X).engine_ == "numba"
    card.capability = "75"
    gpus.triton_obstacle.cache_clear()
    assert model.fit(X).engine_ == "numba"


def test_a_driver_without_the_toolkit(monkeypatch, capsys, cupy, eager):
    def multiply(*arguments):
        raise ImportError("libcublas.so.12: cannot open shared object file")

    monkeypatch.setattr(cupy.ndarray, "__matmul__", multiply)
    X = groups(20, 2, k=2, dtype="f4")[0]
    with pytest.warns(RuntimeWarning, match=r"libcublas.*\[ctk\]"):
        assert xc.KMeans(2, init=X[:2], device="auto").fit(X).engine_ == "numba"
    with pytest.raises(RuntimeError, match=r"libcublas.*\[ctk\]"):
        xc.KMeans(2, device="cuda").fit(X)
    xc.show_backends()
    assert "unusable" in capsys.readouterr().out


def test_a_gpu_that_is_not_there(cupy):
    with pytest.raises(RuntimeError, match="device='cuda:99' needs"):
        xc.KMeans(2, device="cuda:99").fit(groups()[0])
