"""The command line against the scripts it replaces, from process start to finished file.

    python -m benchmarks.commands [CASE ...] [--folder FOLDER] [--repeats N]

The inputs are generated, about 2.5 GB in all, and kept if a folder is given. Each run is a new process.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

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


def run(*arguments):
    """The seconds and the peak megabytes of a Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"Failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"some of {', '.join(CASES)}")
    parser.add_argument("--folder", type=Path, help="where to keep the inputs")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each, of which the fastest counts")
    parser.add_argument("--make", action="store_true", help="only make the inputs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, cases = options.folder or Path(scratch), options.cases or list(CASES)
        folder.mkdir(exist_ok=True)
        if options.make:
            for name in cases:
                if not (path := folder / f"{name}{CASES[name][0]}").exists():
                    CASES[name][1](path)
            return
        # In another process, since a child's peak memory starts from its parent's.
        run("-m", "benchmarks.commands", *cases, "--folder", folder, "--make")
        print(f"--help answers in {min(run('-m', 'xpcluster', '--help')[0] for _ in range(5)):.2f} s")
        print(f"{'case':14} {'ours, s':>8} {'MB':>5} {'script, s':>10} {'MB':>5} {'ratio':>6}")
        for name in cases:
            ending, _, k, script = CASES[name]
            data, out = folder / f"{name}{ending}", Path(scratch) / f"out{ending}"
            pairs = [
                (
                    run("-m", "xpcluster", "fit", data, "-k", k, "-o", out, "-q"),
                    run("-c", script, data, out, k),
                )
                for _ in range(options.repeats)
            ]
            (ours, our_peak), (theirs, their_peak) = map(min, zip(*pairs, strict=True))
            cells = f"{ours:8.2f} {our_peak:5.0f} {theirs:10.2f} {their_peak:5.0f} {theirs / ours:5.1f}x"
            print(f"{name:14} {cells}")


if __name__ == "__main__":
    main()
