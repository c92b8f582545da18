"""Threads, workers, interrupts, imports and installs."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import xpcluster as xc
from xpcluster._rows import rows, threads

from .support import groups, run_python

ROOT = Path(__file__).parent.parent


def centres(seed):
    X, _ = groups(200_000, 8, spread=1)
    engine = "array-api" if seed == 3 else "auto"
    return (
        xc.KMeans(16, init="k-means++", max_iter=3, engine=engine, random_state=seed).fit(X).cluster_centers_
    )


def test_fits_in_several_threads_at_once():
    usual = threads.thread_count()
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(centres, [0, 3, 2, 3])), [centres(seed) for seed in (0, 3, 2, 3)]
        )
    assert threads.thread_count() == usual


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_in_worker_processes(method):
    expected = centres(0)  # starts this process's threads before any fork
    with multiprocessing.get_context(method).Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(centres, (0,)).get(timeout=200), expected)


def test_blas_is_released_by_another_thread_than_held_it():
    code = """
from concurrent.futures import ThreadPoolExecutor
import numpy, threadpoolctl
from xpcluster._rows.threads import serial_blas
def show():
    print(max(each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"))
hold = serial_blas()
with ThreadPoolExecutor(1) as pool:
    show(), hold.__enter__(), show(), pool.submit(hold.__exit__, None, None, None).result(), show()
"""
    before, held, after = run_python(code).split()
    assert (held, after) == ("1", before)


def test_an_interrupt_ends_every_thread_at_its_next_tile(monkeypatch):
    from xpcluster._kernels import cpu

    model, tiles = xc.KMeans(2).fit(groups()[0]), []
    labels = model.labels_

    def prepare(x, space, omitted, original=cpu.ENGINE.prepare):
        tiles.append(len(x))
        if len(tiles) == 3:
            raise KeyboardInterrupt
        return original(x, space, omitted)

    monkeypatch.setattr(cpu, "ENGINE", cpu.ENGINE._replace(prepare=prepare))
    monkeypatch.setattr(rows, "thread_count", lambda: 2)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_clusters=2000).fit(np.zeros((2_000_000, 16), np.float32))
    assert len(tiles) < 20  # of at least 64 blocks
    assert max(tiles) * 16 * 2000 <= 2**30  # multiply-adds: a small fraction of a second
    assert model.labels_ is labels


def test_a_failure_leaves_the_other_threads_no_more_tasks():
    started, failed, caller = [], threading.Event(), threading.current_thread()

    def task(item):
        if threading.current_thread() is caller:
            failed.set()
            raise KeyboardInterrupt
        started.append(item)
        failed.wait()
        time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        threads.run_all(task, range(200), 2)
    assert len(started) < 100


def test_importing_loads_nothing_heavy():
    loaded = run_python("import sys, xpcluster; print(*sys.modules)").split()
    assert not {"cupy", "numba", "sklearn", "numpy"} & set(loaded)
    loaded = run_python(
        "import sys, xpcluster; xpcluster.KMeans(1, engine='array-api').fit([[1, 2]]); print(*sys.modules)"
    )
    assert not {"cupy", "numba"} & set(loaded.split())


def test_show_backends(capsys):
    xc.show_backends()
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert np.__version__ in lines["numpy"]
    assert {"cupy", "torch", "jax"} <= set(lines)


def test_demo():
    result = subprocess.run(
        [sys.executable, "-m", "xpcluster", "demo"], capture_output=True, text=True, check=True
    )
    table = [line.split() for line in result.stdout.splitlines()[-3:]]
    assert [row[:3] for row in table[:2]] == [["KMeans", "3", "78.8514"], ["FuzzyCMeans", "3", "60.5057"]]
    assert table[2][0] == "ISODATA"


@pytest.mark.slow
@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_install(tmp_path, home_is_writable):
    """A file in the place of each cache folder blocks writing, even for root."""
    shutil.copytree(ROOT / "xpcluster", tmp_path / "xpcluster", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path.parent for path in tmp_path.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    cache = tmp_path / "cache"
    cache.mkdir() if home_is_writable else cache.touch()
    environment = {**os.environ, "XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": ""}
    code = "import xpcluster as xc; print(xc.__file__, xc.KMeans(2).fit([[0.], [2.], [9.]]).inertia_)"
    assert run_python(code, cwd=tmp_path, env=environment).endswith(f"{tmp_path}/xpcluster/__init__.py 2.0\n")
    if home_is_writable:
        saved = {path: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")}
        run_python(code, cwd=tmp_path, env=environment)
        assert saved
        assert {path: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")} == saved
