"""Compiling: a cache that is damaged or cannot be written, Ctrl-C, and the notice of a wait."""

import errno
import gc
import math
import shutil
import signal
import sys
import threading
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import event

from xpcluster._kernels.cpu import jit


@pytest.fixture
def fresh(monkeypatch, tmp_path):
    """Makes a kernel as a new process would find it: not compiled, with its cache under `tmp_path`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "", raising=False)

    def make():
        def double(x):
            return 2 * x

        return jit.kernel(double)

    return make


def test_each_signature_is_loaded_from_the_cache(fresh):
    first, second = fresh(), fresh()
    assert [first(2), first(0.25), second(0.25), second(2)] == [4, 0.5, 0.5, 4]
    assert (len(first.stats.cache_misses), len(second.stats.cache_hits)) == (2, 2)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: bytes(len(data)),
        lambda data: data[:-100],
        lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:],
    ],
    ids=["emptied", "zeroed", "truncated", "one bit"],
)
def test_a_damaged_entry_is_compiled_again_and_replaced(fresh, tmp_path, damage):
    fresh()(2)
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(damage(entry.read_bytes()))
    second, third = fresh(), fresh()
    assert second(2) == third(2) == 4
    assert second.stats.cache_misses
    assert third.stats.cache_hits


def test_a_full_disk_costs_only_the_compile_and_leaves_no_file(fresh, tmp_path, monkeypatch):
    def full(path, data):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert fresh()(2) == 4
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_cache_folder_that_has_gone_costs_only_the_compile(fresh, tmp_path):
    double = fresh()
    shutil.rmtree(double.stats.cache_path)
    Path(double.stats.cache_path).touch()
    assert double(2) == 4


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs a signal to one thread")
def test_ctrl_c_is_not_lost_in_a_compile(fresh):
    double, noticed = fresh(), threading.Event()

    class Interrupting(event.Listener):
        """Swallows the interrupt if it is raised here, as LLVM's callbacks do."""

        def on_start(self, _):
            try:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                noticed.wait(10)
            except KeyboardInterrupt:
                pass

        def on_end(self, _):
            pass

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with event.install_listener("numba:compile", Interrupting()), pytest.raises(KeyboardInterrupt):
            double(2)
    finally:
        noticed.set()
        signal.signal(signal.SIGINT, usual)
    assert double(2) == 4


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_hears_of_a_run_of_compiles_and_only_once(fresh, monkeypatch, caplog, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    for _ in range(2):  # the second time, both are in the cache
        monkeypatch.setattr(jit._NOTICE, "_last", -math.inf)
        double = fresh()
        assert [double(2), double(0.25)] == [4, 0.5]
    assert caplog.text.count("is compiling") == terminal


@pytest.mark.parametrize("collecting", [True, False])
def test_a_compile_leaves_the_garbage_collector_as_it_was_even_if_it_fails(fresh, collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(numba.TypingError):
            fresh()(None)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_a_helper_is_compiled_once_for_all_constants():
    doubled = jit.inline(lambda x: 2 * x)
    assert numba.njit(lambda x: doubled(1) + doubled(2) + doubled(x))(3) == 12
    assert len(doubled.signatures) == 1


def test_scratch_starts_on_a_cache_line_but_never_overruns():
    start_of, memory = numba.njit(lambda *given: jit.aligned_start(*given)), np.empty(64, np.float32)
    for shift in range(16):
        scratch = memory[shift : shift + 48]
        assert scratch[start_of(scratch, 32) :].ctypes.data % 64 == 0
        assert start_of(scratch, 32) < 16
        assert start_of(scratch, 48) == 0


def test_a_helper_gets_no_machine_code_of_its_own():
    doubled = jit.inline(lambda x: 2 * x)
    assert numba.njit(lambda x: doubled(x))(3) == 6
    (compiled,) = doubled.overloads.values()
    assert compiled.fndesc.mangled_name.encode() not in compiled.library._get_compiled_object()


def test_only_the_wrapper_of_a_kernel_is_left_unoptimised(fresh):
    double = fresh()
    double(2)
    (compiled,) = double.overloads.values()
    names = compiled.fndesc.llvm_cpython_wrapper_name, compiled.fndesc.llvm_func_name
    assert ["optnone" in str(compiled.library.get_function(name)) for name in names] == [True, False]
