"""Runs the command in this process, in an empty folder."""

import json
import shlex

import numpy as np
import pytest

from xpcluster._cli.main import run

GROUPS = np.arange(60) % 3
X = (np.random.default_rng(0).normal(size=(60, 3)) + 9 * GROUPS[:, None] + [20, 1500, -9]).round(2)
ROWS = [
    ["name", "width", "price", "change", "kind"],
    *([f"item {i}", *map(str, row), "abc"[GROUPS[i]]] for i, row in enumerate(X.tolist())),
]


def as_text(rows=ROWS, separator=",", newline="\n"):
    return "".join(separator.join(row) + newline for row in rows)


class Command:
    def __init__(self, capsys):
        self.capsys = capsys

    def _run(self, line):
        with pytest.raises(SystemExit) as end:
            run(shlex.split(line))
        return end.value.code, *self.capsys.readouterr()

    def text(self, line):
        status, out, err = self._run(line)
        assert status == 0, err
        return out

    def __call__(self, line):
        """The summary of a run that must succeed."""
        return json.loads(self.text(f"{line} --json"))

    def error(self, line):
        """The message of a run that must fail."""
        status, out, err = self._run(line)
        assert (status, out) == (1, "")
        return err


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, request):
    """The folder starts with data.csv, which has three clear groups."""
    if not request.module.__name__.endswith("test_commands"):  # a verdict takes longer than such small fits
        monkeypatch.setattr("xpcluster._cli.steps.verdict_on", lambda *_: {})
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text(as_text())
    return Command(capsys)
