"""The fused conversions of rows, against NumPy, at sizes that end in part of a vector."""

import numpy as np
import pytest

import xpcluster as xc
from xpcluster._kernels.array_api import portable
from xpcluster._kernels.cpu import preprocess
from xpcluster._kernels.space import PLAIN, Space

from .support import assert_close, both_floats


@both_floats
@pytest.mark.parametrize("shape", [(3, 5), (37, 3), (37, 4), (70, 7), (64, 33)])
def test_every_layout_gives_the_same_rows(dtype, shape):
    wide = np.asfortranarray(np.random.default_rng(0).normal(size=(shape[0] + 5, 2 * shape[1])), dtype)
    for x in (wide[2:-3, : shape[1]], wide[2:-3, ::-2], wide[::-1, 1::2]):
        rows = preprocess.prepare(x, PLAIN[x.dtype.name], None)
        assert rows.flags.c_contiguous
        np.testing.assert_array_equal(rows, x)


@pytest.mark.parametrize("shape", [(5, 1), (7, 3), (9, 19), (3000, 13)])
def test_logarithms_hold_over_the_whole_range(shape):
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 1, 1, 0], shape) * 10 ** rng.uniform(-322, 307, shape)
    threshold = np.r_[5e-324, 10 ** rng.uniform(-9, 9, shape[1] - 1)]
    x[:3, 0] = np.inf, -np.inf, np.nan
    with np.errstate(all="ignore"):
        expected = np.where(
            abs(x) > threshold, np.sign(x) * (1 + np.log(abs(x)) - np.log(threshold)), x / threshold
        )
    logs = preprocess.prepare(x, Space("float64", log_threshold=threshold), None)
    np.testing.assert_allclose(logs, expected, rtol=1e-13)


@both_floats
def test_magnitudes_match_their_definition(dtype):
    x = np.random.default_rng(0).choice(np.array([0, -0.0, 1e-42, -1e-20, 3, -7], dtype), (11, 7))
    np.testing.assert_array_equal(preprocess.magnitudes(x, 1e-12), portable.magnitudes(x, 1e-12))
    for flaw in (np.nan, -np.nan, -np.inf):
        x[-1, -1] = flaw
        assert preprocess.magnitudes(x, 1e-12)[0] == np.inf
        assert preprocess.magnitudes(x, 1e-12, incomplete=True)[0] == 7


def test_a_first_row_far_from_the_rest_costs_the_scale_no_digits():
    X = np.random.default_rng(0).normal(size=(500, 3))
    X[0], weight = 1e9, np.r_[1e-30, np.ones(499)]
    model = xc.KMeans(2, init=X[1:3], scale="standard").fit(X, sample_weight=weight)
    scaled = (X[1:, None] - model.cluster_centers_) / X[1:].std(axis=0)
    assert_close(model.transform(X[1:]), np.linalg.norm(scaled, axis=2), rtol=1e-9)
