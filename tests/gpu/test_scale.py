"""What a default fit of a million rows asks of a card: memory, launches and waits.

The interpreter is far too slow for that. So every host line runs, and every array is made, but a launch only
fills its results with random ones of the right kind.
"""

from types import SimpleNamespace

import numpy as np
import pytest

import xpcluster as xc

from .simulator import cupy_model

N_ROWS = 1_000_000


def rebuilt(name, values):
    """An argument of the type `name`, from the flat list that a launch passes."""
    return next(values) if isinstance(name, str) else type(name)(*(rebuilt(each, values) for each in name))


class RandomKernels:
    """Each method stands in for the kernel of its name. Other kernels do nothing."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.launches = 0

    def load(self, variant, device_number):
        def launch(grid, block, arguments, shared_mem):
            self.launches += 1
            values = (getattr(each, "host", each) for each in arguments)
            if kernel := getattr(self, variant.kernel.__name__, None):
                kernel(*(rebuilt(name, values) for name in variant.types))

        return launch, 0

    def _label(self, pairs, labels, *distances):
        labels[:] = self.rng.integers(pairs.k, size=pairs.n)
        for each in distances:
            each[:] = 1 + self.rng.random(pairs.n)

    def screen_rows(self, pairs, quantizer, screen, search, *rest):
        self._label(pairs, search.labels, search.gaps)

    def price(self, pairs, short, choice):
        self._label(pairs, choice.labels, choice.squared)
        self._label(pairs, choice.rivals, choice.margins)

    def conclude(self, pairs, sums, n_squares, spherical, summary):
        """The centres stay, so at most one Lloyd iteration is counted."""
        pairs.centers[:] = pairs.x
        summary[: 2 * pairs.n] = N_ROWS / pairs.n
        summary[2 * pairs.n :] = 0

    def add_members(self, pairs, members, measures, update):
        counts, table = np.diff(members.starts), update.table.reshape(6, -1)
        update.means[:] = pairs.centers
        update.turned[:] = update.axes
        table[0] += counts
        table[1:5] = counts
        table[[1, 4]] *= self.rng.exponential(size=(2, pairs.k))  # so that some moves pay
        table[5] = 0


def cost_of_a_default_fit(monkeypatch, X, k):
    from xpcluster._kernels.cuda import launch

    kernels, meter = RandomKernels(), cupy_model.Meter()
    meter.note(X.host)
    monkeypatch.setattr(launch, "_load", kernels.load)
    monkeypatch.setattr(cupy_model, "meter", meter)
    cupy_model.downloads.clear()
    assert xc.KMeans(k, random_state=0).fit(X).engine_ == "triton"
    waits, extra = len(cupy_model.downloads), meter.peak - X.nbytes
    cost = SimpleNamespace(launches=kernels.launches, arrays=meter.arrays, waits=waits, bytes=extra)
    print(f"{N_ROWS} x {X.shape[1]}, k={k}: {cost}")
    return cost


@pytest.mark.parametrize("d", [16, 128])
def test_a_default_fit_keeps_promise_6_and_its_steps_do_not_follow_k(monkeypatch, cupy, card, d):
    card.processors, card.free_bytes = 132, 2**36  # an H100
    monkeypatch.setattr(cupy, "empty", cupy.zeros)  # poison takes time
    X = cupy.asarray(np.tile(np.random.default_rng(0).random((1000, d), np.float32), (N_ROWS // 1000, 1)))
    few, many = (cost_of_a_default_fit(monkeypatch, X, k) for k in (1024, 16_384))
    assert 4 * N_ROWS < many.bytes < X.nbytes / 2 + 32 * N_ROWS + 128e6 + 4 * (16_384 * d * 8)
    for name in ("launches", "arrays", "waits"):
        assert 0 < getattr(many, name) < 3 * getattr(few, name), name
