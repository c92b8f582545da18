"""The portable passes' matrix products, on inputs where their rounding would show."""

import tracemalloc

import numpy as np
import pytest

from xpcluster._kernels.array_api import portable
from xpcluster._kernels.array_api.distances import ProductStage, Stage
from xpcluster._kernels.contract import Step
from xpcluster._kernels.membership_rule import MembershipRule
from xpcluster._rows.engines import open_rows
from xpcluster._xp import to_host

from . import reference
from .support import assert_close, assert_nearest, both_floats, groups


def close_calls(d, k, dtype, clump=0.0):
    """Rows just off the middle between two centres, half of which lie in a clump that far away."""
    rng = np.random.default_rng(d)
    centers = (rng.normal(size=(k, d)) + clump * (np.arange(k) >= k // 2)[:, None]).astype(dtype)
    share = 0.5 + rng.choice([-1, 1], (200, 1)) * np.geomspace(1e-7, 0.5, 200)[:, None]
    first = rng.integers(k - 1, size=200)
    return (share * centers[first] + (1 - share) * centers[first + 1]).astype(dtype), centers


def assert_passes(array, X, centers):
    x, points, table = array(X), array(centers), reference.squared_distances(X, centers)
    rtol = 1e-5 if X.dtype == np.float32 else 1e-9
    labels, squared = portable.nearest(points).run(x)
    assert_nearest(X, centers, labels)
    assert_close(squared, table.min(axis=1), rtol)
    assert_close(portable.distances(points).run(x)[0], np.sqrt(table), rtol)

    weight = np.where(table.argmin(axis=1) == 0, 1e-60, 1.0)
    (block,) = open_rows(x, None, "array-api").but(weight=array(weight)).blocks
    sums = portable.fuzzy_step(points, MembershipRule(1.5), Step())(block)
    shares = reference.memberships(X, centers, 1.5) ** 1.5 * weight[:, None]
    mass, scatter = shares.sum(axis=0), (shares * table).sum(axis=0)
    assert_close(sums.mass, mass, 4 * rtol)
    assert_close(sums.squares[:, 0], scatter, 4 * rtol)
    offsets = np.einsum("ij,ijf->jf", shares, X.astype(float)[:, None] - centers)
    assert np.all(4 * rtol * np.sqrt(mass * scatter) >= np.abs(to_host(sums.offsets) - offsets).T)


@both_floats
@pytest.mark.parametrize(("d", "k", "clump"), [(3, 40, 0), (40, 9, 0), (40, 9, 1e3), (700, 6, 3)])
def test_close_calls(backend, d, k, clump, dtype):
    assert_passes(backend.array, *close_calls(d, k, dtype, clump))


def test_a_library_that_multiplies_float32_in_tf32(monkeypatch, strict):
    Array = type(strict.asarray(0))
    multiply = Array.__matmul__

    def shortened(x):
        if x.dtype != strict.float32:
            return x
        return strict.asarray((np.from_dlpack(x).view(np.int32) & -(2**13)).view(np.float32))

    monkeypatch.setattr(Array, "__matmul__", lambda left, right: multiply(shortened(left), shortened(right)))
    assert_passes(strict.asarray, *close_calls(40, 9, np.float32))


def test_ordinary_rows_need_only_the_float32_product(monkeypatch):
    X = groups(2000, 64, k=20, spread=1, dtype=np.float32)[0]
    seen = []
    for name in ("nearest", "table"):
        for kind in (ProductStage, Stage):

            def counted(stage, x, *rest, _measure=getattr(kind, name)):  # noqa: B008
                seen.append(len(x) * (stage.dtype != np.float32))
                return _measure(stage, x, *rest)

            monkeypatch.setattr(kind, name, counted)
    portable.nearest(X[:20]).run(X)
    portable.distances(X[:20]).run(X)
    assert len(seen) >= 2
    assert sum(seen) < 20


def test_spacing_needs_no_table_of_centres_by_centres():
    centers = np.stack([np.arange(3000.0) ** 2, np.zeros(3000)], axis=1)
    centers[5] = centers[4]
    tracemalloc.start()
    try:
        spacing = portable.spacing(centers)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    steps = np.diff(centers[:, 0], prepend=-np.inf, append=np.inf) ** 2
    assert_close(spacing, np.minimum(steps[1:], steps[:-1]))
    assert peak < 3000**2 * 2
