"""The progress bar, and the notice of a long wait."""

import logging
import sys
import threading
import time
from typing import Any, Self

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


class Reporter:
    """Shows one run of a fit: the share of any planned work that is done, and then each iteration."""

    def __init__(self, verbose: bool = False, title: str = "", max_iter: int = 0, unit: float = 1.0) -> None:
        self._progress = Progress(True, title) if verbose else None
        self._max_iter, self._unit = max_iter, unit
        self._n_iter = 0

    def __call__(self, objective: float) -> None:
        """An iteration has ended at this objective, in working units."""
        if self._progress:
            self._n_iter += 1
            note = f"objective={objective * self._unit:.8g}"
            self._progress.show(self._n_iter, max(self._n_iter, self._max_iter), note=note)

    def advance(self, share: float) -> None:
        if self._progress:
            self._progress.show(round(100 * min(share, 1)), 100, unit="%")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        if self._progress:
            if error is None:
                self._progress.complete()
            self._progress.close()
