"""The threads that sweep blocks. Results never depend on how many there are."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


class Cancelled(Exception):
    """Ends a task because another one failed or the user pressed Ctrl-C."""


class _Shared:
    """What the fits of one process share. A forked child starts afresh, as it has none of the threads."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="xpcluster")
        self.lock = threading.Lock()
        self.blas_users = 0
        self.blas_counts: list[tuple[Any, int]] = []  # each library, and its threads before it was held
        self.usual_count = 1  # the thread count from before BLAS was held


class _Task(threading.local):
    """What a thread knows of the sweep that it works for."""

    alone = False  # whether it may start no threads
    failures: list[BaseException] | None = None


_shared = _Shared()
_task = _Task()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))


@cache
def _native_pools() -> Any:
    return ThreadpoolController()


def _allowed() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [cores, *(pool.num_threads for pool in _native_pools().lib_controllers)]
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdigit():
        limits.append(int(requested))
    return min(limit for limit in limits if limit)


def thread_count() -> int:
    """The least of the usable cores, ``OMP_NUM_THREADS`` and the limits that threadpoolctl reports."""
    if _task.alone:
        return 1
    with _shared.lock:
        return _shared.usual_count if _shared.blas_users else _allowed()


@contextmanager
def one_thread() -> Iterator[None]:
    """Start no threads from this one, because another scheduler is sharing out the cores."""
    before, _task.alone = _task.alone, True
    try:
        yield
    finally:
        _task.alone = before


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, so that it neither competes with ours nor rounds by thread count."""
    with _shared.lock:
        if not _shared.blas_users:
            _shared.usual_count = _allowed()
            libraries = _native_pools().lib_controllers
            _shared.blas_counts = [(each, each.num_threads) for each in libraries if each.user_api == "blas"]
            for library, _ in _shared.blas_counts:
                _set_threads(library, 1)
        _shared.blas_users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.blas_users -= 1
            if not _shared.blas_users:
                for library, count in _shared.blas_counts:
                    _set_threads(library, count)


def _set_threads(library: Any, count: int) -> None:
    # From 3.8 threadpoolctl ignores all threads but the first that set OpenBLAS. Here one fit's thread may
    # have to undo what another's did, and our lock keeps them in order.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def checkpoint() -> None:
    """Called between tiles: ends the current task if its sweep has been abandoned."""
    if _task.failures:
        raise Cancelled


def run_all[T, R](function: Callable[[T], R], items: Sequence[T], n_threads: int) -> list[R]:
    """``[function(item) for item in items]``, shared between the calling thread and the pool."""
    if min(n_threads, len(items)) == 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))
    failures: list[BaseException] = []

    def work() -> None:
        _task.failures = failures
        try:
            for index in pending:
                checkpoint()
                results[index] = function(items[index])
        except BaseException as error:
            failures.append(error)
        finally:
            _task.failures = None

    helpers = [_shared.pool.submit(work) for _ in range(min(n_threads, len(items)) - 1)]
    try:
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as error:
        failures.append(error)
    if failures:
        raise failures[0]
    return results
