"""The fused passes over many problems, against float64 loops."""

import numpy as np
import pytest

from xpcluster._kernels.batched_contract import Problems
from xpcluster._xp import to_host

from .. import reference
from ..support import assert_close


def some_problems(cupy, n, d, dtype, weighted):
    """Rows on a coarse grid far from the origin, so that ties are common and distances exact."""
    rng = np.random.default_rng(d)
    X = (rng.integers(4, size=(3, n, d)) + 1000).astype(dtype)
    weight = rng.integers(3, size=(3, n)) / 2 if weighted else np.ones((3, n))
    return X, weight, Problems(cupy.asarray(X), cupy.asarray(weight) if weighted else None)


@pytest.mark.parametrize(
    ("d", "dtype", "weighted", "own_search"),
    [(2, "f4", False, False), (9, "f8", True, False), (35, "f4", True, True)],
)
def test_assign(monkeypatch, cupy, triton, d, dtype, weighted, own_search):
    if own_search:
        monkeypatch.setattr("xpcluster._kernels.cuda.batched._OWN_SEARCH", 0)
    X, weight, problems = some_problems(cupy, 300, d, dtype, weighted)
    centers, rows = X[:, :11] + X.dtype.type(0.5), np.arange(20, 290) if weighted else None
    found = [to_host(each) for each in triton.batched.assign(problems, cupy.asarray(centers), rows)]
    for problem, (labels, squared, mass, offsets, scatter) in enumerate(zip(*found, strict=True)):
        x, w = (each[problem] if rows is None else each[problem, rows] for each in (X, weight))
        table = reference.squared_distances(x, centers[problem])
        np.testing.assert_array_equal(labels, table.argmin(axis=1))
        shares = (labels == np.arange(11)[:, None]) * w
        assert_close(squared, table.min(axis=1))
        assert_close(mass, shares.sum(axis=1))
        assert_close(offsets, shares @ (x - centers[problem, labels]))
        assert_close(scatter, shares @ table.min(axis=1))


@pytest.mark.parametrize(("n", "d", "dtype", "n_trials"), [(1100, 5, "f4", 4), (40, 1, "f8", 3)])
def test_seed(cupy, triton, n, d, dtype, n_trials):
    """With one feature there are fewer distinct rows than centres."""
    X, weight, problems = some_problems(cupy, n, d, dtype, weighted=True)
    quantiles = np.sort(1 - np.random.default_rng(0).random((6, n_trials)))
    quantiles[2, -1] = 1
    for x, w, centers in zip(X, weight, to_host(triton.batched.seed(problems, quantiles)), strict=True):
        closest = np.full(n, np.inf)
        for step, center in enumerate(centers):
            scores = w * closest if step else w
            drawn = np.searchsorted(
                np.cumsum(scores), quantiles[step, : n_trials if step else 1] * scores.sum()
            )
            trials = np.minimum(reference.squared_distances(x[drawn], x), closest)
            best = np.argmin(trials @ w + scores[drawn])
            np.testing.assert_array_equal(center, x[drawn[best]])
            closest = trials[best]
