"""Times contenders on one job and prints them side by side."""

import contextlib
import gc
import importlib.util
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

OURS = "xpcluster"


class Result(NamedTuple):
    seconds: float
    objective: float
    megabytes: float


def installed(module):
    return importlib.util.find_spec(module) is not None


def inertia(X, centers):
    """The k-means objective in float64, by one formula for every contender."""
    origin = X.mean(axis=0, dtype=float)
    centers, total = np.asarray(centers, float) - origin, 0.0
    for start in range(0, len(X), 4096):
        x = X[start : start + 4096] - origin
        labels = np.argmin(np.sum(centers**2, axis=1) - 2 * x @ centers.T, axis=1)
        total += np.sum((x - centers[labels]) ** 2)
    return total


def _resident(field):
    with contextlib.suppress(OSError):
        return float(Path("/proc/self/status").read_text().split(field)[1].split()[0]) / 1024
    return np.nan


def measure(run, scorer=None, budget=1.0):
    """The best time of up to five runs, and the rise in peak resident memory (on Linux) in the first.

    A run of under two seconds is always repeated, so that loading code is not counted.
    """
    gc.collect()
    time.sleep(0.2)  # lets the previous contender's threads stop spinning
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    before, times = _resident("VmRSS:"), []
    while not times or (len(times) < 5 and sum(times) < (2.0 if len(times) == 1 else budget)):
        start = time.perf_counter()
        outcome = run()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            megabytes = _resident("VmHWM:") - before
    return Result(min(times), scorer(outcome) if scorer else np.nan, megabytes)


def compare(title, contenders, scorer=None):
    """Measure each contender, ours first, and print each one's time as a multiple of ours."""
    contenders[OURS]()  # compiles
    print(f"\n{title}\n  {'':24}{'ms':>10}{'objective':>16}{'MB':>7}{'ratio':>8}", flush=True)
    results = {}
    for name, run in contenders.items():
        result = results[name] = measure(run, scorer)
        ratio = result.seconds / results[OURS].seconds
        objective = f"{result.objective:.7g}" if scorer else ""
        print(
            f"  {name:24}{1e3 * result.seconds:10.2f}{objective:>16}{result.megabytes:7.0f}{ratio:8.2f}",
            flush=True,
        )
    return results
