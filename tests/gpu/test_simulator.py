"""What only the simulator can show cheaply, and that it notices the faults that it is there for."""

import numpy as np
import pytest

from xpcluster._xp import to_host

from .. import reference
from ..support import assert_close
from .simulator import cupy_model


def test_a_read_past_the_end_is_caught(cupy, card):
    from xpcluster._kernels.cuda.launch import launch
    from xpcluster._kernels.cuda.preprocess import survey

    with pytest.raises(IndexError, match="out of bounds"):
        launch(survey, (1,), cupy.zeros(15), 16, 0.0, cupy.zeros(3, cupy.int64), BN=16)


def test_a_screen_that_ignored_rounding_would_be_caught(monkeypatch, cupy, triton, card):
    from xpcluster._kernels.cuda import screen

    from .test_passes import test_close_calls_that_float16_gets_wrong as close_calls

    monkeypatch.setattr(screen, "allowance", lambda pairs, screen, norms, errors, distance: errors * 0)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        close_calls(cupy, triton, 16, 9, "f4")


def test_host_and_device_arrays_do_not_mix(cupy, card):
    with pytest.raises(TypeError):
        cupy.zeros(3) + np.zeros(3)
    with pytest.raises(TypeError):
        np.asarray(cupy.zeros(3))


def test_offsets_beyond_32_bits(cupy, card):
    """Only the last row is listed, and the pages of the others are never touched."""
    from xpcluster._kernels.cuda import lists
    from xpcluster._kernels.cuda.nearest import Finder
    from xpcluster._kernels.cuda.pairs import pair
    from xpcluster._kernels.cuda.running_sums import accumulate_moves, new_running_sums

    n, d = 2**23 + 5, 256
    X = np.zeros((n, d), np.uint8)
    X[-1] = np.arange(d)
    centers = np.stack([X[0], X[-1] + 0.5, X[-1] + 0.5]).astype("f4")  # the tie needs a recheck
    labels, gaps, listed = (np.zeros(n, "i4"), np.zeros(n, "f4"), np.zeros(5 * n, "i4"))
    labels[-1], listed[lists.STALE.value * n] = -1, n - 1
    lengths = (np.arange(5) == lists.STALE.value).astype("i4")
    search = lists.SearchState(*map(cupy_model.ndarray, (labels, gaps, listed, lengths)), True, 1e-5)
    pairs = pair(cupy_model.ndarray(X), cupy.asarray(centers))
    running, pending = new_running_sums(3, d, False)
    Finder(pairs.centers)(pairs, search, [lists.STALE])
    accumulate_moves(pairs, None, search, running, pending)
    assert labels[-1] == 1
    assert_close(to_host(running.sums().squares)[1], reference.squared_distances(X[-1:], centers)[0, 1:2])
