"""Whole processes: the commands beside the scripts that they replace, and a cold fit. Also saved models."""

import math
import tempfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import sklearn.cluster

import xpcluster as xc

from ..commands import SCENE_SCRIPT, VECTORS_SCRIPT, command, make_scene, script
from .inputs import Case, blobs, polars_frame

SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)

READ = "import sys, pandas as pd; table = pd.read_csv(sys.argv[1], engine='pyarrow')\n"
WRITE = "\ntable.to_csv(sys.argv[2], index=False)"
SCRIPTS = {
    "fit": "from sklearn.cluster import KMeans; table['cluster'] = KMeans(7).fit_predict(table)" + WRITE,
    "predict": "import joblib; table['cluster'] = joblib.load(sys.argv[3]).predict(table.values)" + WRITE,
    "tree": "from scipy.cluster.hierarchy import *\n"
    "table['cluster'] = fcluster(linkage(table, 'ward'), 7, 'maxclust')" + WRITE,
    "fit --method gmm": "from sklearn.mixture import GaussianMixture\n"
    "table['cluster'] = GaussianMixture(7).fit_predict(table)" + WRITE,
    "compare": """
from sklearn import cluster, metrics
for seed in range(5):
    labels = cluster.KMeans(7, random_state=seed).fit_predict(table)
    metrics.silhouette_score(table, labels, sample_size=10_000)
    metrics.calinski_harabasz_score(table, labels), metrics.davies_bouldin_score(table, labels)
""",
}
PARQUET = """
import sys, pyarrow as pa, pyarrow.parquet as pq
from sklearn import cluster, preprocessing
table = pq.read_table(sys.argv[1])
X = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
labels = cluster.KMeans(40).fit_predict(preprocessing.normalize(X))
pq.write_table(table.append_column("cluster", pa.array(labels)), sys.argv[2])
"""
SHARDS = """
import sys, numpy as np
from sklearn.cluster import KMeans
X = np.concatenate([np.load(path) for path in sys.argv[2:]], dtype="f4")
np.save(sys.argv[1], KMeans(40).fit_predict(X))
"""
COLD = "import sys, numpy; from {} import KMeans; KMeans(7, random_state=0).fit(numpy.load(sys.argv[1]))"


def on_table(name, n):
    X, data, out = blobs(n, 17, "f8"), FOLDER / "in.csv", FOLDER / "out.csv"
    polars_frame(X).write_csv(data, float_precision=3)
    xc.save(xc.KMeans(7).fit(X[:200]), FOLDER / "model.npz")
    joblib.dump(sklearn.cluster.KMeans(7).fit(X[:200]), FOLDER / "model.joblib")
    arguments = {
        "fit": [data, "-k", 7, "-o", out],
        "fit --method gmm": [data, "-k", 7, "-o", out],
        "predict": [FOLDER / "model.npz", data, "-o", out],
        "tree": [data, "--method", "ward", "-k", 7, "-o", out],
        "compare": [data, "-k", 7, "--method", "kmeans"],
    }[name]
    theirs = partial(script, READ + SCRIPTS[name], data, out, FOLDER / "model.joblib")
    return partial(command, *name.split(), *arguments), theirs


def on_array(cold, n):
    data, out = FOLDER / "in.npy", FOLDER / "out.npy"
    np.save(data, blobs(n, 100))
    if cold:
        return [partial(script, COLD.format(module), data) for module in ("xpcluster", "sklearn.cluster")]
    return partial(command, "fit", data, "-k", 7, "-o", out), partial(script, VECTORS_SCRIPT, data, out, 7)


def on_parquet(n):
    import polars as pl

    data, out = FOLDER / "in.parquet", FOLDER / "out.parquet"
    pl.DataFrame({"id": np.arange(n), "vector": blobs(n, 192, groups=40)}).write_parquet(data)
    ours = partial(command, "fit", data, "-k", 40, "--metric", "cosine", "-o", out)
    return ours, partial(script, PARQUET, data, out)


def on_shards(n):
    shards, out = [FOLDER / f"shard-{number}.npy" for number in range(4)], FOLDER / "out.npy"
    for path, X in zip(shards, np.array_split(blobs(n, 192, "f2", groups=40), 4), strict=True):
        np.save(path, X)
    return partial(command, "fit", *shards, "-k", 40, "-o", out), partial(script, SHARDS, out, *shards)


def on_scene(n):
    data, out = FOLDER / "in.tif", FOLDER / "out.tif"
    make_scene(data, math.isqrt(n))
    return partial(command, "fit", data, "-k", 6, "-o", out), partial(script, SCENE_SCRIPT, data, out, 6)


def round_trip(n):
    X, path = blobs(n, 5), FOLDER / "model"
    ours, theirs = (each(7, init=X[:7], max_iter=1).fit(X) for each in (xc.KMeans, sklearn.cluster.KMeans))
    return lambda: (xc.save(ours, path), xc.load(path)), lambda: (
        joblib.dump(theirs, path),
        joblib.load(path),
    )


def cases():
    yield Case("save and load (joblib)", 100_000, round_trip)
    yield Case("a cold process", 50_000, partial(on_array, True))
    yield Case("xpcluster fit, .npy (a script)", 50_000, partial(on_array, False))
    yield Case("xpcluster fit, vectors in .parquet (a script)", 20_000, on_parquet)
    yield Case("xpcluster fit, shards of float16 (a script)", 20_000, on_shards)
    yield Case("xpcluster fit, .tif (a script)", 2_000_000, on_scene)
    for name, n, power in [
        ("fit --method gmm", 5000, 1),
        ("fit", 30_000, 1),
        ("predict", 30_000, 1),
        ("tree", 1500, 2),
        ("compare", 3000, 2),
    ]:
        yield Case(f"xpcluster {name}, .csv (a script)", n, partial(on_table, name), power=power)
