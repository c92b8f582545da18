"""What the project adds to the Array API standard."""

import tracemalloc

import numpy as np
import pytest

from xpcluster._xp import segment_sums, to_host

from .support import assert_close


@pytest.mark.parametrize(("n", "count"), [(1, 1), (1, 4), (7, 50), (100, 31), (1001, 3), (3000, 2)])
@pytest.mark.parametrize("width", [(), (3,)])
@pytest.mark.parametrize("few", [0, 2**18])
def test_segment_sums(monkeypatch, backend, n, count, width, few):
    """Some labels have no rows, and one has values that would swamp a running sum over all of them."""
    monkeypatch.setattr("xpcluster._xp._FEW_TERMS", few)
    rng = np.random.default_rng(n)
    labels = (count * rng.random(n) ** 3).astype(np.int32)
    values = rng.random((n, *width))
    values[labels == 0] *= 1e30
    expected = np.zeros((count, *width))
    np.add.at(expected, labels, values)
    assert_close(segment_sums(backend.array(values), backend.array(labels), count), expected, 1e-13)


def test_segment_sums_need_no_table_of_labels_by_rows(backend):
    labels = np.random.default_rng(0).permutation(20_000)
    arguments = backend.array(np.ones((20_000, 2))), backend.array(labels), 30_000
    segment_sums(*arguments)  # imports, and compiles
    tracemalloc.start()
    try:
        sums = to_host(segment_sums(*arguments))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(sums[:, 1], np.arange(30_000) < 20_000)
    assert peak < 20 * sums.nbytes
