"""The command line against the scripts that it replaces, from process start to finished file."""

import compileall
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import xpcluster

K = 8

# The peers get our sample size, our compression and a small GDAL cache, and write what we write.
SCENE_SCRIPT = """
import sys, numpy as np, rasterio
from rasterio.windows import Window
from sklearn.cluster import KMeans
with rasterio.Env(GDAL_CACHEMAX=64 * 2**20), rasterio.open(sys.argv[1]) as scene:
    step = max(1, round((scene.width * scene.height / 500_000) ** 0.5))
    sample = scene.read(out_shape=(scene.height // step, scene.width // step)).reshape(scene.count, -1).T
    model = KMeans(int(sys.argv[3]), random_state=0).fit(sample[(sample != 0).all(axis=1)].astype("float32"))
    profile = scene.profile | {"count": 1, "dtype": "uint8", "compress": "deflate", "zlevel": 1}
    windows = [window for _, window in scene.block_windows(1)] if profile["tiled"] else [
        Window(0, top, scene.width, min(32, scene.height - top)) for top in range(0, scene.height, 32)]
    with rasterio.open(sys.argv[2], "w", **profile) as out:
        for window in windows:
            bands = scene.read(window=window)
            pixels = np.ascontiguousarray(bands.reshape(scene.count, -1).T, dtype="float32")
            classes = model.predict(pixels).astype("uint8").reshape(bands.shape[1:]) + 1
            classes[(bands == 0).any(axis=0)] = 0
            out.write(classes, 1, window=window)
"""
TABLE_SCRIPT = """
import sys, pandas as pd
from sklearn.cluster import KMeans
table = pd.read_csv(sys.argv[1], engine="pyarrow")
table["cluster"] = KMeans(int(sys.argv[3]), random_state=0).fit_predict(table.select_dtypes("number"))
table.to_csv(sys.argv[2], index=False)
"""
VECTORS_SCRIPT = """
import sys, numpy as np
from sklearn.cluster import KMeans
np.save(sys.argv[2], KMeans(int(sys.argv[3]), random_state=0).fit_predict(np.load(sys.argv[1])))
"""


def make_scene(path, side=10_000, **options):
    """Six bands of noisy fields of 16 by 16 pixels, with a wedge of nodata as a satellite's swath leaves."""
    import rasterio
    from rasterio.windows import Window

    rng = np.random.default_rng(0)
    covers = rng.uniform(1000, 5000, (20, 6)).astype("float32")
    place = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6), "nodata": 0}
    with rasterio.open(path, "w", "GTiff", side, side, 6, dtype="uint16", **place, **options) as scene:
        for top in range(0, side, 512):
            rows = min(512, side - top)
            fields = rng.integers(20, size=(32, side // 16 + 1)).repeat(16, 0).repeat(16, 1)[:rows, :side]
            cube = (covers[fields] + 300 * rng.standard_normal((rows, side, 6), "float32")).clip(1)
            cube[np.arange(side) < np.arange(top, top + rows)[:, None] // 8] = 0
            scene.write(cube.astype("uint16").transpose(2, 0, 1), window=Window(0, top, side, rows))


def make_table(path, rows=1_000_000):
    """A name and ten measurements with four decimals."""
    import polars as pl

    rng = np.random.default_rng(0)
    X = rng.normal(50, 3, (20, 10))[rng.integers(20, size=rows)] + rng.normal(size=(rows, 10))
    table = pl.DataFrame(X.round(4), [f"x{j}" for j in range(10)])
    table.select(pl.format("item {}", pl.int_range(rows)).alias("name"), pl.all()).write_csv(path)


def make_vectors(path, rows=100_000, width=256):
    rng = np.random.default_rng(0)
    topics = rng.standard_normal((1000, width), "float32")
    np.save(path, topics[rng.integers(1000, size=rows)] + rng.standard_normal((rows, width), "float32"))


TILES = {"tiled": True, "blockxsize": 512, "blockysize": 512}
CASES = {  # the input's ending, how it is made, k, and the peer
    "scene": (".tif", partial(make_scene, **TILES), K, SCENE_SCRIPT),
    "scene-deflate": (".tif", partial(make_scene, **TILES, compress="deflate", zlevel=1), K, SCENE_SCRIPT),
    "scene-strips": (".tif", partial(make_scene, side=4000, interleave="band"), K, SCENE_SCRIPT),
    "table": (".csv", make_table, K, TABLE_SCRIPT),
    "table-small": (".csv", partial(make_table, rows=5000), K, TABLE_SCRIPT),
    "vectors": (".npy", make_vectors, 256, VECTORS_SCRIPT),
}


# A child's own count of its peak memory, unlike `getrusage`, does not start from its parent's. Linux only.
REPORT_PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"


class Process(NamedTuple):
    seconds: float
    megabytes: float


@cache
def as_installed():
    """Write our bytecode, as pip has the peers'. A checkout under PYTHONDONTWRITEBYTECODE has none."""
    compileall.compile_dir(Path(xpcluster.__file__).parent, quiet=2)


def script(code, *arguments):
    as_installed()
    start = time.perf_counter()
    line = [sys.executable, "-c", REPORT_PEAK + code, *map(str, arguments)]
    output = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    return Process(time.perf_counter() - start, float(output.split("VmHWM:")[1].split()[0]) / 1024)


def command(*arguments):
    return script("from xpcluster._cli.main import main; main()", *arguments)


def shards(count=8, rows=327_680, width=768, k=256):
    """8 GB of Parquet, file to file. The shards are links to one file of one row group, to spare the disk."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.parquet") for number in range(count)]
        make_vectors(Path(folder, "vectors.npy"), rows, width)
        vectors = pa.FixedSizeListArray.from_arrays(np.load(Path(folder, "vectors.npy")).ravel(), width)
        pq.write_table(
            pa.table({"id": np.arange(rows), "embedding": vectors}), paths[0], use_dictionary=False
        )
        for path in paths[1:]:
            path.hardlink_to(paths[0])
        seconds, peak = command("fit", *paths, "-k", k, "--distances", "-o", Path(folder, "out.parquet"))
        size = count * paths[0].stat().st_size / 1e9
    print(f"{size:.1f} GB of Parquet shards, k={k}: {seconds:.0f} s, {peak:.0f} MB")


def main(only=None):
    if only == "shards":  # it needs 11 GB of disk, so it runs only by name
        return shards()
    print(f"--help answers in {min(command('--help').seconds for _ in range(5)):.2f} s")
    print(f"{'best of three':14} {'ours, s':>8} {'MB':>5} {'script, s':>10} {'MB':>5} {'ratio':>6}")
    for name, (ending, make, k, code) in CASES.items():
        if only and only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            data, out = Path(folder, f"in{ending}"), Path(folder, f"out{ending}")
            make(data)
            pairs = [(command("fit", data, "-k", k, "-o", out), script(code, data, out, k)) for _ in range(3)]
        (ours, our_peak), (theirs, their_peak) = map(min, zip(*pairs, strict=True))
        print(
            f"{name:14} {ours:8.2f} {our_peak:5.0f} {theirs:10.2f} {their_peak:5.0f} {theirs / ours:5.1f}x",
            flush=True,
        )
