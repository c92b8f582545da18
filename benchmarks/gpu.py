"""K-means and fuzzy c-means on a GPU, beside the peers that are installed and plain CuPy loops.

Every contender gets rows that are on the GPU already. A default fit includes labelling every row, and so does
ours of many problems. The other jobs are a fixed number of steps, from one start if the contender takes one.
"""

import argparse
import json
import math
import re
import sys
import time
import traceback
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import datasets
from .harness import OURS, installed

# (method, data, shape, k, dtypes)
CASES = [
    ("default", "WordLlama", (32_000, 256), 2000, "f2"),
    ("default", "patches", (1_500_000, 256), 4096, "f4"),
    ("default", "patches", (2_800_000, 144), 32_768, "f2"),
    ("default", "generated", (1_000_000, 128), 4096, "f4"),
    ("default", "generated", (4_000_000, 768), 16_384, "f2"),
    ("default", "generated", (10_000_000, 96), 65_536, "f4"),
    ("k-means", "patches", (1_500_000, 256), 1024, "f4 f2"),
    ("k-means", "generated", (1_000_000, 128), 1024, "f4 f2"),
    ("k-means", "generated", (1_000_000, 768), 4096, "f4 f2"),
    ("k-means", "generated", (50_000_000, 8), 32, "f4"),
    ("fuzzy", "generated", (10_000_000, 8), 16, "f4"),
    ("fuzzy", "generated", (1_000_000, 128), 64, "f4"),
    ("batched", "WordLlama", (16, 32_000, 16), 256, "f2"),
    ("batched", "generated", (8, 131_072, 128), 1024, "f2"),
]
PLAIN = "plain CuPy"
STEPS = {"default": 0, "k-means": 50, "fuzzy": 10, "batched": 25}


class Job(NamedTuple):
    title: str
    method: str
    X: Any
    start: Any


def make_rows(data, shape, k):
    """In float32. The card makes them itself, since the host would take a minute."""
    import cupy

    n, d = math.prod(shape[:-1]), shape[-1]
    if data == "WordLlama":  # each of many problems has some of the features
        return cupy.asarray(datasets.real("embeddings").reshape(shape[-2], -1, d).swapaxes(0, 1).copy())
    if data == "patches":
        side, images = math.isqrt(d), cupy.asarray(datasets.real("fashion").ravel() / 255)
        pixels = np.arange(images.size).reshape(-1, 28, 28)
        corners = np.random.default_rng(0).choice(pixels[:, : 29 - side, : 29 - side].ravel(), n, False)
        return images[cupy.asarray(corners)[:, None] + cupy.asarray(pixels[0, :side, :side].ravel())]
    rng = cupy.random.default_rng(0)  # as `datasets.overlapping`
    X = (rng.standard_normal((k, d), dtype="f4") * (4 / math.sqrt(2 * d)))[rng.integers(0, k, n)]
    X += rng.standard_normal((n, d), dtype="f4")
    return X


def make_jobs(rehearsal, only=""):
    import cupy

    rehearsed = set()
    for method, data, shape, k, dtypes in CASES:
        if data != "generated" and (rehearsal or not datasets.FOLDER):
            continue
        if rehearsal:
            if method in rehearsed:
                continue
            rehearsed.add(method)
            shape, k = (*(2,) * (len(shape) - 2), 40, shape[-1] // 4), 3
        for dtype in dtypes.split():
            title = f"{method}, {data} {' x '.join(map(str, shape))} {np.dtype(dtype)}, k={k}"
            if re.search(only, title):
                X = make_rows(data, shape, k).reshape(shape).astype(dtype, copy=False)
                cupy.get_default_memory_pool().free_all_blocks()  # the peers have a pool of their own
                yield Job(title, method, X, X[..., :k, :].copy())


def ours(job, steps):
    import xpcluster as xc

    if job.method == "batched":
        return xc.batched_kmeans(job.X, job.start.shape[1], random_state=0).centers, 1

    class Fuzzy(xc.FuzzyCMeans):
        def _warn_about(self, *solution):
            """Centres fall together on these rows, and the search for a better m is no part of a step."""

    Estimator = partial(Fuzzy, m=2, accelerate=False) if job.method == "fuzzy" else xc.KMeans
    options = {} if job.method == "default" else {"init": job.start, "max_iter": steps, "tol": 0}
    model = Estimator(len(job.start), random_state=0, **options).fit(job.X)
    if model.engine_ != "triton":
        raise RuntimeError(f"the engine was {model.engine_}")
    return model.cluster_centers_, model.n_iter_


def plain_cupy(job, steps):
    """What a CuPy user would write: a float32 product for distances, in chunks of a gigabyte."""
    import cupy

    X, centers = job.X.astype("f4", copy=False), job.start.astype("f4")
    chunk = 2**28 // len(centers)
    for _ in range(steps):
        sums, mass = cupy.zeros_like(centers), cupy.zeros(len(centers), "f4")
        for first in range(0, len(X), chunk):
            x = X[first : first + chunk]
            table = (centers * centers).sum(axis=1)[:, None] - (2 * centers) @ x.T
            if job.method == "k-means":
                labels = table.argmin(axis=0)
                cupy.add.at(sums, labels, x)
                cupy.add.at(mass, labels, 1)
            else:
                closeness = 1 / cupy.maximum(table + (x * x) @ cupy.ones(x.shape[1], "f4"), 1e-12)
                shares = (closeness / closeness.sum(axis=0)) ** 2
                sums += shares @ x
                mass += shares.sum(axis=1)
        centers = cupy.where(mass[:, None] > 0, sums / mass[:, None], centers)
    return centers, steps


def _tensors(job):
    import torch

    return torch.from_dlpack(job.X), torch.from_dlpack(job.start).clone()


def e_means(job, steps):
    from faiss.contrib.e_means import Emeans

    x, start = _tensors(job)
    model = Emeans(x.shape[1], len(start), assignment_backend="triton" if x.is_cuda else "native")
    centers = model.train(x)[0]
    model.assign(x)  # the labels from training are not exact
    return centers, model.nepochs


def flash_kmeans(job, steps):
    from flash_kmeans import batch_kmeans_Euclid

    x, start = _tensors(job)
    x, start = (each.reshape(-1, *each.shape[-2:]) for each in (x, start))
    _, centers, steps = batch_kmeans_Euclid(x, start.shape[1], steps, tol=0, init_centroids=start)
    return centers.reshape(job.start.shape), steps


def flashlib(job, steps):
    from flashlib import flash_kmeans

    x, start = _tensors(job)
    start = start.reshape(-1, *start.shape[-2:])
    return flash_kmeans(x, start.shape[1], max_iters=steps, tol=0, init_centroids=start)[1:]


def fastkmeans(job, steps):
    """Its inner loop, as its public class would copy the rows from the host in every step.

    It draws its own start, and computes in float16.
    """
    from fastkmeans.kmeans import _kmeans_torch_double_chunked as train

    x, start = _tensors(job)
    options = {"tol": -1, "chunk_size_data": 2**20, "max_points_per_centroid": None, "use_triton": x.is_cuda}
    return train(x, (x**2).sum(dim=1), len(start), x.device, max_iters=steps, **options)[0], steps


def cuml(job, steps):
    from cuml.cluster import KMeans

    model = KMeans(
        n_clusters=len(job.start), init=job.start.astype("f4"), n_init=1, max_iter=steps, tol=1e-30
    )
    return model.fit(job.X.astype("f4", copy=False)).cluster_centers_, model.n_iter_


def contests(jobs):
    """Ours first and the slowest peers last, so that a broken context or a time limit costs the least."""
    yield from ((OURS, ours, job) for job in jobs)
    for name, module, peer, methods in [
        ("e-means", "faiss", e_means, ["default"]),
        ("flash-kmeans", "flash_kmeans", flash_kmeans, ["k-means", "batched"]),
        ("flashlib", "flashlib", flashlib, ["k-means", "batched"]),
        ("cuML", "cuml", cuml, ["k-means"]),
        (PLAIN, "cupy", plain_cupy, ["fuzzy", "k-means"]),
        ("fastkmeans", "fastkmeans", fastkmeans, ["k-means"]),
    ]:
        if installed(module) and (name in (PLAIN, "cuML") or installed("torch")):
            suited = (job for job in jobs if name != PLAIN or job.X.dtype == np.float32)
            yield from ((name, peer, job) for job in suited if job.method in methods)


def best_time(run, most):
    """The least time of up to `most` runs in one second, each waited for; and the last result."""
    import cupy

    times = []
    while len(times) < most and sum(times) < 1:
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        result = run()
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return min(times), result


def inertia(X, centers):
    """The k-means objective of up to a million of the rows, by one formula for every contender."""
    if X.ndim == 3:
        return sum(inertia(X[problem], centers[problem]) for problem in range(len(X)))
    X, total = X[:: -(-len(X) // 10**6)], 0.0
    chunk = 2**28 // len(centers)
    for first in range(0, len(X), chunk):
        x = X[first : first + chunk].astype("f4")
        labels = ((centers * centers).sum(axis=1)[:, None] - (2 * centers) @ x.T).argmin(axis=0)
        total += float(((x - centers[labels]) ** 2).sum(dtype="f8"))
    return total


def contest(fit, job, rehearsal):
    import cupy

    fit(job, 2)  # compiles and tunes
    seconds, (centers, steps) = best_time(
        partial(fit, job, 2 if rehearsal else STEPS[job.method]), 1 if rehearsal else 5
    )
    if not isinstance(centers, cupy.ndarray):
        centers = cupy.asarray(centers.float().cpu().numpy())
    objective = inertia(job.X, centers.astype("f4"))
    cupy.get_default_memory_pool().free_all_blocks()
    return {"seconds": seconds, "steps": int(steps), "objective": objective}


def bandwidth(rehearsal):
    """GB/s of a copy, and of reading rows and writing labels at d=8, k=8: in one pass, and by `predict`."""
    import cupy

    import xpcluster as xc
    from xpcluster._rows.engines import choose_engine

    X = make_rows("generated", (80 if rehearsal else 50_000_000, 8), 8)
    copy, model = cupy.empty_like(X), xc.KMeans(8, init=X[:8], max_iter=1).fit(X[:40])
    label, labelled = choose_engine(X, "auto").labels(model.cluster_centers_).run, X.nbytes + 4 * len(X)
    runs = {
        "copy": (partial(cupy.copyto, copy, X), 2 * X.nbytes),
        "pass": (partial(label, X), labelled),
        "predict": (partial(model.predict, X), labelled),
    }
    for run, _ in runs.values():
        run()
    return {
        name: size / best_time(run, 1 if rehearsal else 20)[0] / 1e9 for name, (run, size) in runs.items()
    }


def show(report):
    print(f"\n{report['device']}\n  {'':14}{'ms':>10}{'steps':>7}{'objective':>13}{'ratio':>8}{'a step':>8}")
    for title, results in report["jobs"].items():
        print(title)
        base = results[OURS]
        for name, result in results.items():
            if "error" in result:
                print(f"  {name:14}failed: {result['error'][:70]}")
                continue
            seconds, steps, ratio = (
                result["seconds"],
                result["steps"],
                result["seconds"] / base.get("seconds", np.nan),
            )
            each = ratio * base.get("steps", np.nan) / steps
            print(
                f"  {name:14}{1e3 * seconds:10.1f}{steps:7}{result['objective']:13.6g}{ratio:8.2f}{each:8.2f}"
            )
    for name, rate in (rates := report.get("GB/s at d=8, k=8", {})).items():
        print(f"{name:8}{rate:8.0f} GB/s{rate / rates['copy']:6.0%}")
    if not report["complete"]:
        print("The run was cut short.")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("gpu.json"), help="rewritten after each result")
    parser.add_argument("--rehearse", action="store_true", help="tiny rows on a simulated GPU")
    parser.add_argument("--only", default="", help="only the jobs whose title matches this pattern")
    options = parser.parse_args()
    if rehearsal := options.rehearse:
        from tests.gpu import simulator

        simulator.install()
    import cupy

    warnings.filterwarnings("ignore", "Only .* clusters|.* had not converged")
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    report = {"device": name, "complete": False, "jobs": {}}
    try:
        jobs = list(make_jobs(rehearsal, options.only))
        for name, fit, job in contests(jobs):
            if name != OURS and "GB/s at d=8, k=8" not in report:
                report["GB/s at d=8, k=8"] = bandwidth(rehearsal)
            try:
                result = contest(fit, job, rehearsal)
            except Exception as error:  # peers do fail on some shapes
                if name == OURS:
                    traceback.print_exc()
                result = {"error": " ".join(f"{type(error).__name__}: {error}".split())}
            report["jobs"].setdefault(job.title, {})[name] = result
            options.json.write_text(json.dumps(report, indent=1))
        report["complete"] = True
    finally:  # a time limit, which interrupts, still gets its table
        options.json.write_text(json.dumps(report, indent=1))
        show(report)
    own = [results[name] for results in report["jobs"].values() for name in (OURS, PLAIN) if name in results]
    sys.exit(any("error" in result for result in own))


if __name__ == "__main__":
    main()
