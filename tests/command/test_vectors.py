"""Vectors as they are stored give the result of one plain array."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import xpcluster as xc
from xpcluster._cli.vectors import columns
from xpcluster._rows.shards import Shard, Shards

from .conftest import GROUPS, X

# Whole numbers below 256 are exact in every type that is tried.
VECTORS = (np.random.default_rng(1).integers(9, size=(60, 5)) + 40 * GROUPS[:, None]).astype("float32")
MEANS = np.array([VECTORS[j == GROUPS].mean(axis=0) for j in range(3)])
DISTANCES = np.linalg.norm(VECTORS - MEANS[GROUPS], axis=1)
IDS = [f"doc {i}" for i in range(60)]
PARTS = [slice(0, 7), slice(7, 7), slice(7, 60)]
FLOATS = pa.list_(pa.float32())


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(columns, "_BATCH_ROWS", 2)


def table(vectors=None, kind=FLOATS):
    vectors = pa.array(vectors or VECTORS.tolist(), pa.list_(pa.float32())).cast(kind)
    return pa.table({"id": IDS, "tokens": np.arange(60) * 997 % 500, "embedding": vectors})


def save_safetensors(path, **arrays):
    header, content = {"__metadata__": {"format": "pt"}}, b""
    for name, (kind, values) in arrays.items():
        span = [len(content), len(content) + values.nbytes]
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": span}
        content += values.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + content)


@pytest.mark.parametrize("kind", [FLOATS, pa.list_(pa.float32(), 5), pa.large_list(pa.int16())], ids=str)
def test_parquet_shards_keep_their_ids(command, kind):
    for number, part in enumerate(PARTS):
        pq.write_table(table(kind=kind)[part], f"{number}.parquet")
    summary = command("fit 0.parquet 1.parquet 2.parquet -k 3 --distances -o out.parquet --save model.npz")
    np.testing.assert_allclose(summary["centers"], MEANS, rtol=1e-6)
    out = pd.read_parquet("out.parquet")
    assert list(out) == ["id", "tokens", "cluster", "distance"]
    assert (out["id"].tolist(), out["cluster"].tolist()) == (IDS, GROUPS.tolist())
    np.testing.assert_allclose(out["distance"], DISTANCES, rtol=1e-5)
    command("predict model.npz 2.parquet 0.parquet -o out.csv")
    assert pd.read_csv("out.csv").set_index("id")["cluster"][IDS].tolist() == GROUPS.tolist()
    assert xc.load("model.npz").predict(VECTORS).tolist() == GROUPS.tolist()


@pytest.mark.parametrize("write", [pl.DataFrame.write_ipc, pl.DataFrame.write_ipc_stream])
def test_arrow_files(command, write):
    write(
        pl.DataFrame(table()).with_columns(kind=pl.Series(GROUPS).cast(str).cast(pl.Categorical)), "a.arrow"
    )
    assert command("fit a.arrow -k 3 --label kind -o out.csv")["accuracy"] == 1
    assert pd.read_csv("out.csv")["id"].tolist() == IDS


def test_array_shards_give_the_result_of_one_file(command):
    np.save("all.npy", VECTORS)
    np.save("0.npy", np.asfortranarray(VECTORS[PARTS[0]], "float16"))
    np.save("1.npy", VECTORS[PARTS[1]])
    np.savez_compressed("2.npz", VECTORS[PARTS[2]])
    whole = command("fit all.npy -k 7 --columns 1,3-5 -o whole.npy")
    assert command("fit 0.npy 1.npy 2.npz -k 7 --columns 1,3-5 -o parts.npy")["centers"] == whole["centers"]
    np.testing.assert_array_equal(np.load("parts.npy"), np.load("whole.npy"))


def test_shards_are_read_by_slices_and_by_rows(tmp_path):
    rng, shards = np.random.default_rng(0), []
    for number, part in enumerate(np.split(VECTORS, [1, 20, 21])):
        (tmp_path / str(number)).write_bytes(b"abc" + part.tobytes())
        shards.append(Shard(tmp_path / str(number), 3, part.dtype, part.shape))
    joined = Shards(shards, [4, 0])
    for _ in range(30):
        for rows in (slice(*np.sort(rng.integers(70, size=2))), rng.integers(60, size=rng.integers(9))):
            np.testing.assert_array_equal(joined[rows], VECTORS[rows][:, [4, 0]])
    (tmp_path / "3").write_bytes(b"abcd")
    with pytest.raises(OSError, match="3 has been truncated"):
        joined[:]


def test_named_arrays(command):
    np.savez("a.npz", ids=np.array(IDS, "S"), vectors=VECTORS, kinds=GROUPS.astype(">i2"))
    assert command("fit a.npz -k 3 --label kinds -o out.csv")["accuracy"] == 1
    assert pd.read_csv("out.csv").to_dict("list") == {"ids": IDS, "kinds": [*GROUPS], "cluster": [*GROUPS]}
    halves = (VECTORS.view("uint32") >> 16).astype("<u2")
    save_safetensors("a.safetensors", other=("F64", X), short=("BF16", halves), plain=("F32", VECTORS))
    assert "short (60, 5), plain (60, 5). Name the one" in command.error("fit a.safetensors")
    for name in ("short", "plain"):
        command(f"fit a.safetensors --array {name} -k 3 -o out.npy --distances")
        np.testing.assert_allclose(np.load("out.distances.npy"), DISTANCES, rtol=1e-5)


def test_null_vectors_are_omitted_and_counted(command):
    vectors = VECTORS.tolist()
    vectors[:3] = None, [], None
    vectors[30][2] = None
    pq.write_table(table(vectors), "a.parquet")
    summary = command("fit a.parquet -k 3 -o out.csv --distances")
    assert (summary["omitted"], summary["first_omitted"]) == (4, [0, 1, 2, 30])
    expected = np.where(np.isin(range(60), [0, 1, 2, 30]), -1, GROUPS)
    out = pd.read_csv("out.csv")
    assert out["cluster"].tolist() == expected.tolist()
    assert out["distance"].isna().tolist() == (expected < 0).tolist()


def test_options_and_models_choose_among_the_columns(command):
    pq.write_table(table().append_column("other", [[[0.5, j] for j in range(60)]]), "a.parquet")
    assert "'embedding', 'other'. Name one with --columns" in command.error("fit a.parquet")
    assert command("fit a.parquet -k 2 --columns other")["features"] == ["other[0]", "other[1]"]
    assert "'other' holds list" in command.error("fit a.parquet -k 3 --columns Embedding -o out.csv")
    command("fit a.parquet -k 3 --exclude other,tokens -o out.csv")
    assert pd.read_csv("out.csv").to_dict("list") == {"id": IDS, "cluster": GROUPS.tolist()}
    command("fit a.parquet -k 2 --columns tokens --save model.npz")
    assert command("predict model.npz a.parquet")["features"] == ["tokens"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            "good.parquet ragged.parquet",
            "ragged.parquet has a vector of 4 values in row 41, after vectors of 5",
        ),
        ("good.parquet narrow.parquet", "narrow.parquet has a vector of 4 values in row 0"),
        ("good.parquet bare.parquet", "Only one of good.parquet and bare.parquet has the column 'id'"),
        ("good.npy narrow.npy", "narrow.npy has vectors of 4 values, and good.npy of 5"),
        ("good.npy data.csv", "different kinds of data"),
        ("model.npz", "is a saved model"),
        ("sparse.npz", "holds a sparse matrix"),
        ("cut.h5", "is a .h5 file, which this command does not read"),
        ("null.parquet", "has no vectors"),
        ("cut.parquet", "cut.parquet is damaged"),
        ("cut.npy", "cut.npy is incomplete"),
        ("cut.npz", "cut.npz is incomplete"),
        ("cut.safetensors", "cut.safetensors is incomplete"),
    ],
)
def test_an_error_names_the_file(command, files, message):
    vectors = VECTORS.tolist()
    vectors[41].pop()
    tables = {"good": table(), "cut": table(), "ragged": table(vectors), "null": table([None] * 60)}
    tables |= {"narrow": table(VECTORS[:, 1:].tolist()), "bare": table().drop_columns("id")}
    for name, each in tables.items():
        pq.write_table(each, f"{name}.parquet")
    for name, each in {"good": VECTORS, "cut": VECTORS, "narrow": VECTORS[:, 1:]}.items():
        np.save(f"{name}.npy", each)
    np.savez("cut.npz", VECTORS)
    sparse.save_npz("sparse.npz", sparse.csr_array(VECTORS))
    xc.save(xc.KMeans(1).fit(VECTORS), "model.npz")
    Path("cut.h5").touch()
    save_safetensors("cut.safetensors", x=("F32", VECTORS))
    for path in Path().glob("cut.*"):
        path.write_bytes(path.read_bytes()[:-9])
    assert message in command.error(f"fit {files} -k 3")


@pytest.mark.parametrize("start", ["start.npy", "start.csv", "start.npz"])
def test_a_fit_starts_from_the_centres_in_a_file(command, start):
    names, centers = ["width", "price", "change"], X[[2, 0, 1]]
    frame = pd.DataFrame(centers, columns=names)[names[::-1]]
    np.save("start.npy", centers)
    frame.to_csv("start.csv", index=False)
    xc.save(xc.KMeans(3, init=frame).fit(frame), "start.npz")
    command(f"fit data.csv --init {start} -o out.npy")
    assert np.load("out.npy").tolist() == ((GROUPS + 1) % 3).tolist()
    assert "holds 3 centres of 3 values" in command.error(f"fit data.csv --init {start} -k 4")
    assert "never overwritten" in command.error("fit data.csv --init start.npy -o start.npy")
