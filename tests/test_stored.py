"""Memory maps, Zarr arrays and HDF5 datasets."""

import os
import sys

import numpy as np
import pytest

import xpcluster as xc
from xpcluster._rows import stored

from .support import assert_close, every_estimator, groups, objective, run_python

zarr = pytest.importorskip("zarr")


@pytest.fixture(autouse=True)
def small_slabs(monkeypatch):
    monkeypatch.setattr(stored, "_SLAB_BYTES", 2**16)


def on_disk(kind, X, folder, chunks=None, mode="r"):
    chunks = chunks or (min(len(X), 3001), *X.shape[1:])
    if kind == "memmap":
        np.save(folder / "X.npy", X)
        return np.load(folder / "X.npy", mmap_mode=mode)
    if kind == "zarr":
        return zarr.create_array(folder / "X.zarr", data=X, chunks=chunks)
    h5py = pytest.importorskip("h5py")
    with h5py.File(folder / "X.h5", "w") as file:
        file.create_dataset("X", data=X, chunks=chunks)
    return h5py.File(folder / "X.h5", mode)["X"]


every_store = pytest.mark.parametrize("kind", ["memmap", "zarr", "hdf5"])


@every_estimator
@pytest.mark.parametrize(
    ("kind", "chunks"), [("memmap", None), ("zarr", (7001, 2)), ("hdf5", (999, 4)), ("hdf5", (20_000, 1))]
)
def test_one_seed_gives_the_fit_in_memory(Estimator, kind, chunks, tmp_path):
    X = groups(20_000, 4, 5, spread=6, dtype=np.float32)[0]
    expected = Estimator(5, random_state=3).fit(X)
    model = Estimator(5, random_state=3).fit(on_disk(kind, X, tmp_path, chunks))
    assert_close(model.cluster_centers_, expected.cluster_centers_, 1e-4, 1e-5)
    assert type(model.labels_) is np.ndarray
    assert np.mean(model.labels_ != expected.labels_) < 1e-3
    assert objective(model) == pytest.approx(objective(expected), rel=1e-5)


@every_store
@pytest.mark.parametrize("options", [{"scale": "standard"}, {"metric": "cosine"}, {"metric": "cityblock"}])
def test_weights_omitted_rows_and_spaces(kind, options, tmp_path):
    X = groups(9000, 3, 4, dtype=np.float16)[0]
    X[[5, 8000], 1] = np.nan
    weight = np.random.default_rng(0).integers(3, size=len(X))
    expected, model = (
        xc.KMeans(4, nan_policy="omit", random_state=0, **options).fit(data, sample_weight=weight)
        for data in (X, on_disk(kind, X, tmp_path))
    )
    assert_close(model.cluster_centers_, expected.cluster_centers_, 1e-5)
    assert model.labels_.tolist() == expected.labels_.tolist()
    assert model.labels_[8000] == -1


def test_a_fit_reads_the_rows_once_an_iteration_and_four_times_more(tmp_path, monkeypatch):
    X, read = groups(100_000, 4, 5, dtype=np.float32)[0], []
    original = stored.Stored.__getitem__
    monkeypatch.setattr(stored.Stored, "__getitem__", lambda *a: read.append(rows := original(*a)) or rows)
    source = on_disk("hdf5", X, tmp_path)
    model = xc.KMeans(5, random_state=0).fit(source)
    assert sum(map(len, read)) <= (model.n_iter_ + 5.2) * len(X)
    read.clear()
    model.predict(source)
    assert sum(map(len, read)) == len(X)


@every_store
def test_results_go_to_out(kind, tmp_path, monkeypatch):
    X = groups(9000, 3, 4, dtype=np.float32)[0]
    model = xc.FuzzyCMeans(4, m=2, random_state=0).fit(X)
    for name, method in {"labels": model.predict, "shares": model.predict_proba}.items():
        (folder := tmp_path / name).mkdir()
        out = on_disk(kind, np.zeros_like(expected := method(X)), folder, mode="r+")
        (folder := folder / "source").mkdir()
        assert method(on_disk(kind, X, folder), out=out) is out
        assert np.array_equal(out[:], expected)


def test_out_on_every_backend(backend):
    X = groups()[0]
    model = backend.fit(xc.KMeans(4, random_state=0), X)
    out = model.predict(backend.array(X), out=np.empty(len(X), np.int64))
    assert out.tolist() == backend.call(model.predict, X).tolist()


@pytest.mark.parametrize(
    ("out", "message"),
    [(np.empty(299, int), r"shape \(300,\)"), (np.empty(300, np.uint8), "int32"), ([0] * 300, "an array")],
)
def test_an_unfit_out_is_refused(out, message):
    X = groups()[0]
    with pytest.raises((ValueError, TypeError), match=message):
        xc.KMeans(4).fit(X).predict(X, out=out)


def test_a_bad_row_is_named_by_its_place_in_the_file(tmp_path):
    X = groups(9000, 3, 4)[0]
    model = xc.KMeans(4).fit(X)
    X[8765, 2] = np.inf
    source = on_disk("hdf5", X, tmp_path)
    for run in (model.fit, model.predict, lambda X: model.predict(X, out=np.empty(len(X), int))):
        with pytest.raises(ValueError, match="infinity at row 8765, column 2"):
            run(source)


@every_store
def test_a_truncated_file_is_named_and_the_model_kept(kind, tmp_path):
    X = groups(9000, 3, 4)[0]
    model = xc.KMeans(4, random_state=0).fit(X)
    before = dict(vars(model))
    source = on_disk(kind, X + 1, tmp_path)
    file = max((path for path in tmp_path.rglob("*") if path.is_file()), key=os.path.getsize)
    os.truncate(file, file.stat().st_size // 2)
    for method in (model.fit, model.partial_fit, model.predict):
        with pytest.raises(OSError, match="could not be read" + ("" if kind == "zarr" else ".*truncated")):
            method(source)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_an_out_that_cannot_be_written_is_refused_before_it_is_touched(tmp_path):
    X = groups(9000)[0]
    model = xc.KMeans(4).fit(X)
    with pytest.raises(ValueError, match="read-only"):
        model.predict(X, out=on_disk("memmap", model.labels_, tmp_path))
    out = on_disk("memmap", model.labels_, tmp_path, mode="r+")
    os.truncate(out.filename, 4096)
    with pytest.raises(OSError, match="truncated"):
        model.predict(X, out=out)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA caps allocations only on Linux")
def test_a_4_gb_file_is_fitted_and_labelled_in_1_gb(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float16, (2**23, 256))
    piece, truth = groups(2**16, 256, 16, spread=1, dtype=np.float16)
    for start in range(0, len(X), len(piece)):
        X[start : start + len(piece)] = piece
    del X
    run_python(
        """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
import numpy as np, xpcluster as xc
X = np.load("X.npy", mmap_mode="r")
model = xc.KMeans(16, random_state=0).fit(X)
out = model.predict(X, out=np.lib.format.open_memmap("labels.npy", "w+", np.int32, (len(X),)))
assert np.array_equal(out, model.labels_)
""",
        cwd=tmp_path,
        env={**os.environ, "OMP_NUM_THREADS": "2"},
    )
    labels = np.load(tmp_path / "labels.npy").reshape(-1, len(truth))
    (tmp_path / "X.npy").unlink()
    assert np.all(labels == labels[0])
    assert len(set(zip(labels[0], truth, strict=True))) == len(set(labels[0])) == 16
