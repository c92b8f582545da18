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
    if name == "bert":
        from huggingface_hub import hf_hub_download
        from safetensors import safe_open

        with safe_open(
            hf_hub_download("google-bert/bert-base-multilingual-cased", "model.safetensors"), "np"
        ) as file:
            return file.get_tensor("bert.embeddings.word_embeddings.weight")
    if name == "patches":
        return patches(8, 2, 1_020_000)
    if name == "kdd":
        with zipfile.ZipFile(large / "kdd99-intrusion.zip") as archive:
            return np.loadtxt(archive.open(archive.namelist()[0]), delimiter=",")
    return sipu(name)[0]


def patches(side, stride, count):
    """So many square patches of the Fashion images, in a random order."""
    windows = np.lib.stride_tricks.sliding_window_view(
        real("fashion").reshape(-1, 28, 28), (side, side), (1, 2)
    )
    windows = windows[:, ::stride, ::stride]
    chosen = np.random.default_rng(0).choice(np.prod(windows.shape[:3]), count, replace=False)
    return windows[np.unravel_index(chosen, windows.shape[:3])].reshape(count, -1)


def held_out(name):
    """A public set, shuffled: the rows to fit, and an eighth of them, or 20,000, that are kept back."""
    X = np.random.default_rng(1).permutation(real(name))
    kept = min(len(X) // 8, 20_000)
    return X[kept:], X[:kept]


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
