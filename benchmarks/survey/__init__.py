"""Every feature beside a peer, on shapes and data that no other suite uses, at three sizes."""

import time
import tracemalloc

import numpy as np

from . import centers, others, processes

NOTICEABLE = 0.010  # seconds
MOST_GROWTH = 13  # of time and memory, for ten times the rows


def seconds(run):
    """The best of a few runs; a long one is made once."""
    times = []
    while len(times) < 7 and sum(times) < 0.25:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(run):
    """What NumPy, Numba and Python allocate at most, or a whole process's peak. This run also compiles."""
    tracemalloc.start()
    outcome = run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return getattr(outcome, "megabytes", peak / 2**20)


def survey(case):
    """For a small, the usual and ten times the usual size: our seconds, the peer's, and our megabytes."""
    results = []
    for n in (max(case.least, case.n // 50), case.n, 10 * case.n):
        ours, peer = case.make(n)
        if not results:
            ours(), peer()
        megabytes, our_time, their_time = peak_megabytes(ours), seconds(ours), seconds(peer)
        results.append((our_time, their_time, megabytes))
        time.sleep(0.05)  # lets the peer's threads stop spinning
    return np.array(results)


def main(only=None):
    print(f"{'':58}{'usual':>8}" + f"{'ms':>9}{'ratio':>7}{'MB':>6}" * 3)
    ratios, losses, growths = [], [], []
    for case in (*centers.cases(), *others.cases(), *processes.cases()):
        if only and not any(part in case.title for part in only.split("|")):
            continue
        ours, theirs, megabytes = survey(case).T
        cells = (
            f"{1e3 * a:9.1f}{b / a:7.1f}{c:6.0f}" for a, b, c in zip(ours, theirs, megabytes, strict=True)
        )
        print(f"{case.title:58}{case.n:8}" + "".join(cells), flush=True)
        if not case.fused:
            continue
        ratios.append(theirs / ours)
        if np.any(slower := (ours > theirs) & (ours > NOTICEABLE)):
            losses.append(f"{case.title}: {np.min((theirs / ours)[slower]):.2f}")
        growth = max(ours[2] / ours[1], megabytes[2] / max(megabytes[1], 1))
        if growth > MOST_GROWTH**case.power:
            growths.append(f"{case.title}: {growth:.0f}x")
    by_size = np.exp(np.log(ratios).mean(axis=0))
    print(f"\nGeometric mean of {len(ratios)} cases on the default engine: {by_size.prod() ** (1 / 3):.2f}")
    print("Small, usual and ten times that:", *by_size.round(2))
    print("Slower than the peer, and over 10 ms:", *losses or ["none"], sep="\n  ")
    print("Growing faster than the rows warrant:", *growths or ["none"], sep="\n  ")
