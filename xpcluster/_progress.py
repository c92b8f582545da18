"""The progress bar, and the notice of a long wait."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

PATIENCE = 2.0  # seconds before a bar appears
LONG = 90.0  # seconds of work that are announced beforehand


def announce(seconds: float, job: str, advice: str) -> None:
    """Say that a job will take minutes, if it will. That is logged, so a script's log gets it too."""
    if seconds >= LONG:
        wait = f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"
        logging.getLogger("xpcluster").warning("%s will take about %s or more. %s", job, wait, advice)


class Progress:
    """The bar of one job, which any thread may move. Close it when the job ends.

    With ``verbose=None`` it appears once somebody at a terminal or a notebook is kept waiting.
    """

    def __init__(self, verbose: bool | None, title: str) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.title = title
        self.wanted = watched if verbose is None else bool(verbose)
        self._due = time.monotonic() + (0 if verbose else PATIENCE)
        self._lock = threading.Lock()
        self._bar: Any = None

    def show(self, done: float, total: float, unit: str = "it", note: str = "") -> None:
        """So many of the `total` steps are `done`. Steps of another `unit` get a new bar."""
        if not self.wanted or time.monotonic() < self._due:
            return
        from tqdm import tqdm

        with self._lock:
            if self._bar is None or self._bar.unit != unit:
                self.close()
                self._bar = tqdm(desc=self.title, total=total, initial=done, unit=unit, miniters=0)
            self._bar.total = total
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(max(0, done - self._bar.n))

    def complete(self) -> None:
        """The job needed no more steps than it has made."""
        if self._bar is not None:
            self._bar.total = self._bar.n

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def iterations(verbose: bool, title: str, max_iter: int, unit: float) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the working objective after each iteration; `unit` converts it."""
    done = 0
    with closing(Progress(bool(verbose), title)) as progress:

        def report(objective: float) -> None:
            nonlocal done
            done += 1
            if progress.wanted:
                progress.show(done, max(done, max_iter), note=f"objective={objective * unit:.8g}")

        yield report
        progress.complete()
