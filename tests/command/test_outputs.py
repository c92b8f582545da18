"""Outputs appear whole or not at all, and inputs are never touched."""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import xpcluster as xc

from .test_rasters import scene

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, links or a limit on file size")


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def python(code, *arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(xc.__file__).parents[1])}
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, env=environment
    )


@posix
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o data.csv", "never overwritten"),
        ("-o soft.csv", "never overwritten"),
        ("--stats hard.csv", "never overwritten"),
        ("-o out.csv --stats ./out.csv", "two outputs"),
        ("-o out.csv --save absent/model.npz", "folder does not exist"),
        ("-o folder.csv", "is a folder"),
    ],
)
def test_an_unusable_output_is_reported_before_the_input_is_read(command, options, message):
    Path("soft.csv").symlink_to("data.csv")
    Path("hard.csv").hardlink_to("data.csv")
    Path("folder.csv").mkdir()
    before, error = files(), command.error(f"fit data.csv {options}")
    assert message in error
    assert "Reading" not in error
    assert files() == before


@posix
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # XlsxWriter leaves its scratch file to the collector
@pytest.mark.parametrize("room", [100, 900])
@pytest.mark.parametrize(
    "line",
    [
        "fit data.csv -k 3 -o out.csv",
        "fit data.csv -k 3 -o out.xlsx",
        "fit data.csv -k 3 -o out.parquet",
        "fit data.csv -k 3 --stats stats.csv --save out.npz",
        "fit data.csv -k 3 --stats stats.csv --report out.html",
        "fit rows.npy -k 3 -o out.npy",
        "fit scene.tif -k 3 -o out.tif",
    ],
)
def test_a_write_that_runs_out_of_room_changes_nothing(command, line, room):
    import resource

    scene().close()
    np.save("rows.npy", np.random.default_rng(0).random((500, 3)))
    for name in command(line)["written"]:
        Path(name).write_text("earlier")
    before, usual = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        error = command.error(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    if "xlsx" in line:
        gc.collect()
    assert "Cannot write" in error
    assert files() == before


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_changes_nothing(command, number):
    code = f"""
import signal
from xpcluster._cli import jobs, main
signal.signal(signal.SIGINT, signal.default_int_handler)
jobs._write_stats = lambda path, *_: (path.write_text("half"), signal.raise_signal({int(number)}))
main.main()
"""
    Path("out.csv").write_text("earlier")
    before = files()
    result = python(
        code,
        *["fit", "data.csv", "-k", "3", "--engine", "array-api", "-o", "out.csv", "--stats", "stats.csv"],
    )
    assert result.returncode == 128 + number
    assert "Traceback" not in result.stderr
    assert files() == before


@posix
def test_a_replaced_output_keeps_its_permissions_and_its_link(command):
    Path("private.csv").touch(0o600)
    Path("out.csv").symlink_to("private.csv")
    command("fit data.csv -k 3 -o out.csv")
    assert Path("private.csv").read_text().startswith("name,")
    assert Path("private.csv").stat().st_mode & 0o777 == 0o600


def test_help_imports_nothing_heavy():
    code = """
import atexit, sys
atexit.register(lambda: print({"numpy", "polars", "sklearn", "matplotlib", "rasterio"} & set(sys.modules)))
from xpcluster._cli.main import main
main()
"""
    out = python(code, "fit", "--help").stdout
    assert "--drop-outliers" in out
    assert out.endswith("set()\n")


def test_commands_do_not_import_scikit_learn(command):
    code = """
import contextlib, sys
from xpcluster._cli.main import run
from xpcluster._cli.methods import ESTIMATORS, estimator_type
list(map(estimator_type, ESTIMATORS))
for line in sys.argv[1:]:
    with contextlib.suppress(SystemExit):
        run(line.split())
print("sklearn" in sys.modules)
"""
    lines = (
        "fit data.csv --save model.npz",
        "predict model.npz data.csv -o a.csv",
        "tree data.csv -k 3 -o b.csv",
    )
    assert python(code, *lines).stdout.endswith("False\n")
    assert Path("a.csv").exists()
    assert Path("b.csv").exists()


def test_a_message_of_the_library_gets_the_options_for_its_parameters(command):
    assert "(min_size is --min-size.)" in command.error("fit data.csv --method balanced -k 3 --min-size 30")
    (note,) = command("fit data.csv -k 5 --method fcm --m 2 --init random --max-iter 1")["notes"]
    assert note.endswith("Raise max_iter. (max_iter is --max-iter.)")
