"""The progress bar of jobs whose length is hard to foresee."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._validation.parameters import check_choice
from .executor import Report

PATIENCE = 2.0  # seconds


@contextmanager
def waiting(verbose: bool | None, title: str) -> Iterator[Report | None]:
    """Yields what a `PairExecutor` reports to. With None, a bar appears once somebody is kept waiting."""
    check_choice("verbose", verbose, (None, False, True))
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if verbose is None else verbose):
        yield None
        return
    due, lock = time.monotonic() + (0 if verbose else PATIENCE), threading.Lock()
    bar: Any = None

    def report(stage: str, done: float, total: float) -> None:
        nonlocal bar
        if time.monotonic() < due:
            return
        from tqdm import tqdm

        with lock:
            if bar is None or bar.unit != f" {stage}":
                if bar is not None:
                    bar.close()
                bar = tqdm(desc=title, total=total, initial=done, unit=f" {stage}", miniters=0)
            bar.update(max(0, done - bar.n))

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()
