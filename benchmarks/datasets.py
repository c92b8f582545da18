"""Generated data, and the public sets in the folder that XPCLUSTER_DATA names."""

import gzip
import os
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ["XPCLUSTER_DATA"]) if os.environ.get("XPCLUSTER_DATA") else None


def overlapping(n, d, k, dtype="f4", seed=0, apart=4):
    """Unit Gaussians whose centres are typically 4 `apart`, so that every iteration has work to do."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(k, d)) * apart / np.sqrt(2 * d)
    X = rng.standard_normal((n, d), dtype=np.float32).astype(dtype, copy=False)
    X += centers.astype(dtype)[rng.integers(k, size=n)]
    return X


def sipu(name):
    labels = np.loadtxt(FOLDER / "sipu" / f"{name}.labels0.gz", dtype=int) - 1
    return np.loadtxt(FOLDER / "sipu" / f"{name}.data.gz"), labels


@cache
def real(name):
    large = FOLDER / "large"
    if name == "letter":
        return np.loadtxt(large / "letter-recognition.data", delimiter=",", usecols=range(1, 17))
    if name == "fashion":
        pixels = gzip.decompress((large / "fashion-t10k-images-idx3-ubyte.gz").read_bytes())
        return np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784).astype(np.float32)
    if name == "embeddings":
        return np.load(large / "wordllama-32000x256-f16.npz")["X"].astype(np.float32)
    if name == "kdd":
        with zipfile.ZipFile(large / "kdd99-intrusion.zip") as archive:
            return np.loadtxt(archive.open(archive.namelist()[0]), delimiter=",")
    return sipu(name)[0]


def cases(generated, public, only=None, apart=4):
    """(title, X, k) for each (n, d, k, dtype) of `generated`, and each (name, k) of `public`."""
    for n, d, k, dtype in generated:
        title = f"{n} x {d} {np.dtype(dtype)}, k={k}"
        if not only or only in title:
            yield title, overlapping(n, d, k, dtype, apart=apart), k
    for name, k in public if FOLDER else ():
        if not only or only in name:
            X = real(name)
            yield f"{name} {len(X)} x {X.shape[1]} {X.dtype}, k={k}", X, k
