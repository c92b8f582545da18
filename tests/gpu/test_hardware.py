"""What needs a real GPU: sizes at which programs race, streams, and huge arrays."""

import numpy as np
import pytest

import xpcluster as xc
from xpcluster._xp import to_host

from .. import reference
from ..support import assert_close, assert_nearest, assert_same_partition, groups, objective

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def rows(request, triton):
    """A count of rows. The simulator gets few, and so only rehearses these tests."""
    return lambda count: 70 if request.config.getoption("simulate_gpu") else count


@pytest.mark.parametrize("Estimator", [xc.KMeans, xc.FuzzyCMeans, xc.ISODATA])
@pytest.mark.parametrize(("d", "k", "dtype"), [(8, 32, "f4"), (100, 300, "f2"), (200, 70, "f8")])
def test_two_runs_give_the_same_bits_and_right_labels(cupy, rows, Estimator, d, k, dtype):
    n = rows(40_000_000 // (d + 32))
    X, k = groups(n, d, 9, spread=0.5, dtype=dtype)[0], min(k, n // 30)
    options = {xc.FuzzyCMeans: {"m": 1.1}, xc.ISODATA: {"max_std": 1.1}}.get(Estimator, {})
    model = Estimator(k, init="k-means++", max_iter=min(8, k), random_state=0, **options)
    runs = []
    for stream in (cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)):
        with stream:
            model.fit(cupy.asarray(X))
            centers, labels = to_host(model.cluster_centers_), to_host(model.labels_)
        runs.append((centers.tobytes(), labels.tobytes(), objective(model)))
    assert model.engine_ == "triton"
    assert runs[0] == runs[1]
    step = n // 2000 + 1
    assert_nearest(X[::step], centers, labels[::step])


@pytest.mark.parametrize(("d", "k"), [(6, 50), (96, 2000)])
def test_the_default_fit_repeats_and_is_as_good_as_the_cpus(cupy, rows, d, k):
    n = rows(200_000)
    X, k = groups(n, d, 9, spread=0.5, dtype="f4")[0], min(k, n // 30)
    first, second, on_cpu = (
        xc.KMeans(k, random_state=0, device=each).fit(X) for each in ("cuda", "cuda", "cpu")
    )
    assert first.engine_ == "triton"
    assert first.cluster_centers_.tobytes() == second.cluster_centers_.tobytes()
    assert first.inertia_ < 1.01 * on_cpu.inertia_


@pytest.mark.parametrize(("d", "k"), [(8, 32), (64, 500), (320, 1100)])
def test_a_long_fit_keeps_every_label_and_sum_right(cupy, rows, d, k):
    n = rows(200_000)
    X, k = groups(n, d, 9, spread=0.5, dtype="f4")[0], min(k, n // 30)
    x = cupy.asarray(X)
    model = xc.KMeans(k, init=X[:k], max_iter=min(40, k), tol=0).fit(x)
    assert model.engine_ == "triton"
    centers, labels = to_host(model.cluster_centers_), to_host(model.labels_)
    np.testing.assert_array_equal(to_host(model.predict(x)), labels)
    gaps = np.sum((X - centers[labels].astype(float)) ** 2, axis=1)
    assert model.inertia_ == pytest.approx(gaps.sum(), rel=1e-9)
    least = to_host(model.set_params(engine="array-api").transform(x).min(axis=1)).astype(float) ** 2
    assert np.all(gaps <= least * (1 + 1e-5))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_pytorch_tensors_are_ordered_with_their_stream(triton, dtype):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU")
    X, truth = groups(200_000, 32, dtype="f4")
    source, busy = torch.from_numpy(X).cuda(), torch.ones(8192, 8192, device="cuda")
    model = xc.KMeans(4, init=X[:4]).fit(source.to(getattr(torch, dtype)))  # compiles
    x = torch.zeros_like(source, dtype=getattr(torch, dtype))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(20):  # the rows are written long after the fit has been called
            busy @ busy
        labels = model.fit(x.copy_(source)).labels_
        same = torch.equal(model.predict(x), labels)
    assert (model.engine_, labels.device, same) == ("triton", x.device, True)
    assert_same_partition(labels, truth)


def test_streaming_gives_the_fit_of_resident_rows(monkeypatch, cupy, rows):
    from xpcluster._rows import cuda

    X, _ = groups(rows(2_000_000), 20, spread=0.5, dtype="f4")
    model = xc.KMeans(3, init=X[:3], max_iter=2, tol=0, device="cuda")
    centers, labels = model.fit(X).cluster_centers_, model.labels_
    monkeypatch.setattr(cuda, "fits", lambda values: False)
    monkeypatch.setattr(cuda, "_PINNED_BYTES", X.nbytes // 5)
    assert_close(model.fit(X).cluster_centers_, centers, 1e-6)
    np.testing.assert_array_equal(model.labels_, labels)


@pytest.mark.parametrize(("Estimator", "d"), [(xc.KMeans, 12), (xc.KMeans, 256), (xc.FuzzyCMeans, 256)])
def test_more_than_2_to_the_31_elements(cupy, rows, Estimator, d):
    n = rows(2**31 // d + 1000)
    if cupy.cuda.runtime.memGetInfo()[0] < n * (2 * d + 64):
        pytest.skip("the GPU has too little free memory")
    X = cupy.zeros((n, d), cupy.uint8)
    X[-50:] = 200
    ends = np.repeat([[0.0], [200.0]], d, axis=1)
    model = Estimator(2, init=ends + 1, max_iter=1, **({"m": 2} if Estimator is xc.FuzzyCMeans else {})).fit(
        X
    )
    assert int(model.labels_.sum()) == int(model.labels_[-50:].sum()) == 50
    centers = to_host(model.cluster_centers_)
    assert_close(centers, ends, atol=0.5)
    assert_close(model.transform(X)[-1], np.sqrt(reference.squared_distances(ends[1:], centers))[0], 1e-5)
    del X, model
    cupy.get_default_memory_pool().free_all_blocks()
