"""K-means and fuzzy c-means on a GPU, beside the peers that are installed and plain CuPy loops.

Every contender gets rows that are on the GPU already. A default fit includes labelling every row. The other
jobs are a fixed number of steps, from the same start if the contender takes one.
"""

import argparse
import json
import sys
import time
import traceback
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .datasets import overlapping
from .harness import OURS, installed

# (n, d, k, dtypes)
DEFAULT = [(1_000_000, 128, 4096, "f4"), (10_000_000, 96, 65_536, "f4")]
HARD = [(1_000_000, 128, 1024, "f4 f2"), (1_000_000, 768, 4096, "f4 f2"), (50_000_000, 8, 32, "f4 f2")]
FUZZY = [(10_000_000, 8, 16, "f4"), (1_000_000, 128, 64, "f4")]
STEPS = {"default": 0, "k-means": 50, "fuzzy": 10}


class Job(NamedTuple):
    title: str
    method: str
    X: Any
    start: Any


def make_jobs(rehearsal):
    import cupy

    for method, shapes in (("default", DEFAULT), ("k-means", HARD), ("fuzzy", FUZZY)):
        for n, d, k, dtypes in [(40, shapes[0][1] // 4, 3, shapes[0][3])] if rehearsal else shapes:
            rows = cupy.asarray(overlapping(n, d, k))
            for dtype in dtypes.split():
                X, title = rows.astype(dtype, copy=False), f"{method} {n} x {d} {np.dtype(dtype)}, k={k}"
                yield Job(title, method, X, X[:k].copy())


def ours(job, steps):
    import xpcluster as xc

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
    _, centers, steps = batch_kmeans_Euclid(x[None], len(start), steps, tol=0, init_centroids=start[None])
    return centers[0], steps


def flashlib(job, steps):
    from flashlib import flash_kmeans

    x, start = _tensors(job)
    return flash_kmeans(x, len(start), max_iters=steps, tol=0, init_centroids=start[None])[1:]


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
    """Ours first and the peers last, so that a peer that breaks the GPU's context costs the least."""
    stepped = [job for job in jobs if job.method != "default"]
    yield from ((OURS, ours, job) for job in jobs)
    yield from (("plain CuPy", plain_cupy, job) for job in stepped if job.X.dtype == np.float32)
    if installed("faiss") and installed("torch"):
        yield from (("e-means", e_means, job) for job in jobs if job.method == "default")
    for peer in (flash_kmeans, flashlib, cuml, fastkmeans):
        if installed(peer.__name__):
            yield from ((peer.__name__, peer, job) for job in jobs if job.method == "k-means")


def best_time(run, most):
    """The least time of up to `most` runs in two seconds, each waited for; and the last result."""
    import cupy

    times = []
    while len(times) < most and sum(times) < 2:
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        result = run()
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return min(times), result


def inertia(X, centers):
    """The k-means objective of up to a million of the rows, by one formula for every contender."""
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

    X = cupy.tile(
        cupy.asarray(overlapping(40 if rehearsal else 1_000_000, 8, 8)), (2 if rehearsal else 50, 1)
    )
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
    options = parser.parse_args()
    if rehearsal := options.rehearse:
        from tests.gpu import simulator

        simulator.install()
    import cupy

    warnings.filterwarnings("ignore", "Only .* clusters|.* had not converged")
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    report = {"device": name, "complete": False, "jobs": {}}
    try:
        jobs = list(make_jobs(rehearsal))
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
    own = [
        results[name]
        for results in report["jobs"].values()
        for name in (OURS, "plain CuPy")
        if name in results
    ]
    sys.exit(any("error" in result for result in own))


if __name__ == "__main__":
    main()
