"""Every feature beside a peer, on shapes and data that no other suite uses, at three sizes."""

import time
import tracemalloc

import numpy as np

from . import centers, jobs, mixtures, others, processes

NOTICEABLE = 0.010  # seconds
MOST_GROWTH = 13  # of time and memory, for ten times the rows


def seconds(run, least=1):
    """The best of a few runs. One of over a second is made only the `least` number of times."""
    times = []
    while len(times) < least or (len(times) < 7 and sum(times) < (1.0 if len(times) == 1 else 0.25)):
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


def cases():
    for module in (centers, mixtures, jobs, others, processes):
        yield from module.cases()


def survey(case, quick):
    """For each size: our seconds, the peer's, and unless `quick` our megabytes."""
    results = []
    for n in [max(case.least, case.n // 50), case.n, 10 * case.n][: 3 - quick]:
        ours, peer = case.make(n)
        if not results and not quick:
            ours()
        megabytes = np.nan if quick else peak_megabytes(ours)
        results.append((seconds(ours, least=1 + quick), seconds(peer), megabytes))
        time.sleep(0.05)  # lets the peer's threads stop spinning
    return np.array(results)


def main(only=None, quick=False):
    sizes = ["small", "usual", "ten times that"][: 3 - quick]
    heading, memory = ("", "") if quick else (f"{'MB':>6}", "{:6.0f}")
    print(f"{'':66}{'usual':>8}" + f"{'ms':>9}{'ratio':>7}{heading}" * len(sizes))
    ratios, losses, growths = [], [], []
    for case in cases():
        if only and not any(part in case.title for part in only.split("|")):
            continue
        ours, theirs, megabytes = survey(case, quick).T
        cells = (
            f"{1e3 * a:9.1f}{b / a:7.1f}" + memory.format(c)
            for a, b, c in zip(ours, theirs, megabytes, strict=True)
        )
        print(f"{case.title:66}{case.n:8}" + "".join(cells), flush=True)
        if not case.fused:
            continue
        ratios.append(theirs / ours)
        if np.any(slower := (ours > theirs) & (ours > NOTICEABLE)):
            losses.append(f"{case.title}: {np.min((theirs / ours)[slower]):.2f}")
        if quick:
            continue
        growth = max(ours[2] / ours[1], megabytes[2] / max(megabytes[1], 1))
        if growth > MOST_GROWTH**case.power:
            growths.append(f"{case.title}: {growth:.0f}x")
    by_size = np.exp(np.log(ratios).mean(axis=0))
    print(
        f"\nGeometric mean of {len(ratios)} cases on the default engine: {np.exp(np.log(ratios).mean()):.2f}"
    )
    print("; ".join(f"{size} {ratio:.2f}" for size, ratio in zip(sizes, by_size, strict=True)))
    print("Slower than the peer, and over 10 ms:", *losses or ["none"], sep="\n  ")
    if not quick:
        print("Growing faster than the rows warrant:", *growths or ["none"], sep="\n  ")
