"""What work over pairs of points is given: an engine, threads, progress reports and memory."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property

import numpy as np
from array_api_compat import device

from .._kernels.array_api import merging
from .._kernels.pair_contract import PairEngine
from .._progress import Progress, announce
from .._rows.engines import engine_parameter
from .._rows.memory import require_memory
from .._rows.rows import Rows
from .._rows.threads import run_all, serial_blas, thread_count
from .._validation.parameters import check_choice
from .._xp import NOTHING, Array, namespace, on_device_of, widen, widest_float

# Work is counted in multiply-adds. A task is worth waking a thread for, and short enough for Ctrl-C.
_LEAST_WORK = 2**21
_MOST_WORK = 2**28
_SMALL_TABLE = 2**20  # values that the host always has room for


class PairExecutor:
    """Runs the passes of one job on the device of `home`. It is the `Executor` that they are lent."""

    def __init__(
        self, home: Array, engine: str, progress: Progress | None = None, most_threads: int | None = None
    ) -> None:
        self.home = home
        self.progress = progress
        self.most_threads = most_threads
        self.announces = True  # whether the job has yet to say how long it will take
        self.engine: PairEngine = merging.ENGINE
        if engine == "auto" and isinstance(home, np.ndarray):
            from .._kernels.cpu import pairs

            self.engine = pairs.ENGINE
        self.stage("", 0)

    @classmethod
    def beside(cls, rows: Rows, points: Array) -> "PairExecutor":
        """For `points` taken from `rows`, with fused passes only if the rows have them."""
        return cls(points, engine_parameter(rows.engine))

    def stage(self, unit: str, total: int, counted: bool = True) -> None:
        """Begin a stage of `total` steps. They are the items of each `run`, unless `advance` counts them."""
        self._unit = unit
        self._total = total
        self._counted = counted
        self._done = 0

    def advance(self, steps: int) -> None:
        self._done += steps
        if self.progress is not None and self._total:
            self.progress.show(min(self._done, self._total), self._total, f" {self._unit}")

    @cached_property
    def _n_threads(self) -> int:
        return min(thread_count(), self.most_threads or 2**31) if isinstance(self.home, np.ndarray) else 1

    def run(self, task: Callable[[int, int], None], count: int, work: float, grain: int = 4) -> None:
        """Call ``task(start, stop)`` over ``range(count)``, in spans that depend on shapes alone."""
        whole = count * work
        if whole < 2 * _LEAST_WORK and self.engine is not merging.ENGINE:
            task(0, count)
            self._done += count * self._counted
            return
        on_host = isinstance(self.home, np.ndarray)
        each = min(max(whole / 32, _LEAST_WORK), _MOST_WORK) if on_host else 64 * _MOST_WORK
        step = grain * math.ceil(each / work / grain)

        def span(start: int) -> None:
            stop = min(start + step, count)
            task(start, stop)
            self.advance((stop - start) * self._counted)

        passes = max(1, self._total / max(count, 1)) if self._counted else 1
        with serial_blas() if on_host and self.engine is merging.ENGINE else NOTHING:
            self.each(span, range(0, count, step), passes)

    def each(
        self, task: Callable[[int], None], items: Sequence[int], passes: float = 1, threaded: bool = True
    ) -> None:
        """Call `task` on each item, in any order. If so many such `passes` take minutes, say so first."""
        n_threads = self._n_threads if threaded else 1
        if self.announces and len(items) >= 64 * n_threads:
            self.announces = False
            middle = len(items) // 2  # which has the mean length in a triangle
            task(items[0])  # may compile
            began = time.thread_time()
            task(items[middle])
            seconds = (time.thread_time() - began) * len(items) * passes / n_threads
            announce(seconds, "Comparing all pairs of rows", "Half the rows take a quarter of the time.")
            items = [*items[1:middle], *items[middle + 1 :]]
        run_all(task, items, n_threads)

    def allocate(self, shape: tuple[int, ...], advice: str, copies: int = 1) -> Array:
        """An empty table. It is refused, with `advice`, unless memory can hold so many `copies` of it."""
        if isinstance(self.home, np.ndarray) and math.prod(shape) * copies < _SMALL_TABLE:
            return np.empty(shape)
        xp, dtype = namespace(self.home), widest_float(self.home)
        size = math.prod(shape) * xp.finfo(dtype).bits // 8 * copies
        require_memory(size if isinstance(self.home, np.ndarray) else 0, advice)
        try:
            if copies > 1 and not isinstance(self.home, np.ndarray):  # only trying shows what a device has
                xp.empty((copies, *shape), dtype=dtype, device=device(self.home))
            return xp.empty(shape, dtype=dtype, device=device(self.home))
        except (MemoryError, RuntimeError) as error:  # the latter is how PyTorch and JAX say it
            message = f"This needs {size / 1e9:,.1f} GB, which the device cannot spare. {advice}"
            raise MemoryError(message) from error


@contextmanager
def open_executor(
    x: Array, engine: str, verbose: bool | None, title: str, most_threads: int | None = None
) -> Iterator[PairExecutor]:
    """The executor of a user's job on the table `x`, with its device current and its progress bar."""
    check_choice("verbose", verbose, (None, False, True))
    with on_device_of(x), closing(Progress(verbose, title)) as progress:
        executor = PairExecutor(widen(x[:1, :1]), engine, progress, most_threads)
        executor.announces = verbose is not False
        yield executor
