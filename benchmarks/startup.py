"""A fresh process: the first fit after installing, which compiles, and the later ones."""

import os
import subprocess
import sys
import tempfile
import time

from .commands import as_installed

FIT = (
    "import numpy as np; from {} import {} as Model; Model({}).fit(np.random.default_rng(0).random({}, 'f4'))"
)


def seconds(code, cache):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "NUMBA_CACHE_DIR": cache}, check=True)
    return time.perf_counter() - start


def main(only=None):
    as_installed()
    for name, k, shape in [
        ("KMeans", 3, (150, 4)),
        ("KMeans", 32, (20_000, 64)),
        ("FuzzyCMeans", 3, (150, 4)),
        ("ISODATA", 3, (150, 4)),
    ]:
        if not only or only in name:
            code = FIT.format("xpcluster", name, k, shape)
            with tempfile.TemporaryDirectory() as cache:
                first, later = seconds(code, cache), min(seconds(code, cache) for _ in range(2))
                theirs = min(
                    seconds(FIT.format("sklearn.cluster", "KMeans", k, shape), cache) for _ in range(2)
                )
            times = f"first {first:5.1f} s, later {later:4.2f} s; scikit-learn {theirs:4.2f} s"
            print(f"  {name:12}{shape!s:12} {times}")
