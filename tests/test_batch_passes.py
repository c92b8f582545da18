"""The passes over a mini-batch, and the 8-bit screen, against plain float64."""

import numpy as np
import pytest
import scipy.sparse

import xpcluster as xc
from xpcluster._kernels import cpu
from xpcluster._kernels.array_api import portable
from xpcluster._kernels.cpu import coded_screen, codes, sparse
from xpcluster._kernels.cpu.jit import frozen
from xpcluster._kernels.cpu.nearest import NearestSearch
from xpcluster._kernels.csr import Csr
from xpcluster._kernels.minibatch_contract import Choice, Index, Moving, Pricing, Standing

from .reference import squared_distances
from .support import assert_close, assert_nearest, both_floats

ENGINES = {"numba": cpu.ENGINE, "portable": portable.ENGINE, "sparse": sparse.ENGINE}
needs_codes = pytest.mark.skipif(not codes.SUPPORTED, reason="this CPU has no 8-bit products")


def in_thirds(task, count, work):
    for part in range(3):
        task(part * count // 3, (part + 1) * count // 3)


def stored(x, engine):
    return Csr.of(scipy.sparse.csr_array(x)) if engine == "sparse" else x


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("probing", [False, True])
@pytest.mark.parametrize("d", [1, 7])
def test_rows_choose_the_cheapest_centre_that_they_meet(engine, probing, d):
    rng = np.random.default_rng(d)
    x, centers, routers = (rng.normal(size=(n, d)) + 50 for n in (203, 61, 9))
    own = rng.integers(-1, 61, 203, dtype=np.int32)
    pricing = Pricing(rng.uniform(0.5, 1, 61), rng.uniform(1, 2, 61) * (np.arange(61) % 9 > 0), own)
    filed = rng.choice(8, 61, p=[0.5, 0.2, 0.1, 0.1, 0.04, 0.03, 0.02, 0.01]).astype(np.int32)
    choice = ENGINES[engine].choose(
        stored(x, engine), centers, Index(routers, filed, 3) if probing else None, pricing, 0.0, in_thirds
    )

    squared = squared_distances(x, centers)
    for i, probes in enumerate(np.argsort(squared_distances(x, routers))[:, :3]):
        costs = squared[i] * pricing.join
        if probing and engine != "sparse":
            if own[i] >= 0 and filed[own[i]] not in probes:
                probes[-1] = filed[own[i]]
            costs[~np.isin(filed, probes)] = np.inf
        # Only the two cheapest to join are considered, so a far centre of its own may be missed.
        if own[i] >= 0 and (own[i] == choice.labels[i] or own[i] in np.argsort(costs)[:2]):
            costs[own[i]] = squared[i, own[i]] * pricing.stay[own[i]]
        assert choice.labels[i] == costs.argmin()
        assert choice.squared[i] == pytest.approx(squared[i, costs.argmin()], abs=1e-9)
        if own[i] < 0 and np.isfinite(costs).sum() > 1:
            assert choice.rivals[i] == np.argsort(costs)[1]
            assert choice.margins[i] == pytest.approx(np.diff(np.sort(costs)[:2])[0], abs=1e-9)


@pytest.mark.parametrize("engine", ENGINES)
def test_means_and_axes_take_in_a_batch(engine):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, 5)) * (rng.random((90, 5)) < 0.6)
    means, axes = rng.normal(size=(2, 6, 5))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    mass, spread, weight = 5 * rng.random(6), rng.random(6), rng.random(90)
    choice = Choice(rng.integers(-1, 5, 90, dtype=np.int32), None, rng.random(90), rng.random(90))
    moved, tally = ENGINES[engine].absorb(
        stored(x, engine), weight, choice, Moving(means.copy(), mass, axes.copy(), spread), in_thirds
    )
    for j in range(6):
        own = choice.labels == j
        w, offsets = weight[own], x[own] - means[j]
        turned = (spread[j] * np.eye(5) + offsets.T * w @ offsets) @ axes[j]
        assert_close(moved.means[j], (mass[j] * means[j] + w @ x[own]) / (mass[j] + w.sum()))
        assert_close(moved.axes[j] * moved.spread[j], turned)
        expected = own.sum(), w @ choice.squared[own], w @ choice.margins[own]
        assert [each[j] for each in tally] == pytest.approx(
            [*expected, np.sum((moved.means[j] - means[j]) ** 2)]
        )


@needs_codes
def test_codes_serve_a_search_only_within_its_tolerance():
    x = np.random.default_rng(0).normal(size=(1200, 70)).astype(np.float32)
    least = squared_distances(x, x[:100] / 2).min(axis=1)
    for tolerance, rounded in (1e-6, False), (1.0, True):
        found = cpu.ENGINE.choose(x, x[:100] / 2, None, None, tolerance, in_thirds).squared
        assert np.allclose(found, least, rtol=0.02)
        assert np.allclose(found, least, rtol=1e-4) != rounded


@needs_codes
@both_floats
@pytest.mark.parametrize("kind", ["normal", "spiky", "flat", "ties", "offset", "lengths", "huge", "tiny"])
@pytest.mark.parametrize("d", [97, 261])
def test_the_coded_screen_gives_the_exact_labels_or_none(dtype, kind, d):
    rng = np.random.default_rng(d)
    x = rng.normal(size=(730, d))
    x = {
        "normal": x,
        "spiky": x**7,
        "flat": np.sign(x[:, :1])
        + x / 50,  # every product has one sign, so the 16-bit sums are at their limit
        "ties": np.rint(x / 3),
        "offset": x + 1e5,
        "lengths": x * 10 ** rng.uniform(-4, 4, (730, 1)),
        "huge": x * np.where(rng.random((730, 1)) < 0.02, 1e11 if dtype == np.float32 else 1e100, 1),
        "tiny": x * (1e-11 if dtype == np.float32 else 1e-100),
    }[kind].astype(dtype)
    centers, x = np.r_[x[:130], x[:1], x[131:200] / 2], frozen(x)
    labels = coded_screen.label(x, centers, coded_screen.make_coded_screen(centers))
    exact = NearestSearch(centers).two_nearest(x)[0]
    assert np.array_equal(labels[labels >= 0], exact[labels >= 0])
    assert np.mean(labels >= 0) > 0.9 or kind not in ("normal", "offset")


@needs_codes
def test_the_coded_screen_labels_wide_rows_that_have_no_structure():
    x = np.random.default_rng(0).normal(size=(6000, 768)).astype(np.float32)
    centers, x = x[:5120].reshape(512, 10, 768).mean(axis=1), frozen(x[5120:])
    labels = coded_screen.label(x, centers, coded_screen.make_coded_screen(centers))
    assert np.mean(labels >= 0) > 0.95
    assert_nearest(x[labels >= 0], centers, labels[labels >= 0])


def test_many_wide_centres_give_right_labels():
    X = np.random.default_rng(0).normal(size=(1300, 100)).astype(np.float32)
    model = xc.KMeans(515, init=X[:515], max_iter=1).fit(X[:1000])
    assert_nearest(X, model.cluster_centers_, model.predict(X))


@both_floats
@pytest.mark.parametrize(("n", "d", "k"), [(203, 1, 1), (203, 3, 6), (500, 21, 9), (9000, 40, 30)])
@pytest.mark.parametrize("by_hartigan", [False, True])
def test_a_fused_step_gives_each_centre_the_mean_of_its_cheapest_rows(n, d, k, by_hartigan, dtype):
    rng = np.random.default_rng(d)
    x, means, axes = (rng.normal(size=(count, d)).astype(dtype) for count in (n, k, k))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    weight, own, pull = rng.random(n), rng.integers(k, size=n, dtype=np.int32), rng.uniform(1, 2, k)
    sizes = rng.integers(1, 9, k).astype(float)
    standing = Standing(means, means.copy(), axes.copy(), own if by_hartigan else None, sizes, pull)
    labels, squared, sums, objective = cpu.ENGINE.hartigan_step(x, weight, k, in_thirds)(standing)

    costs = table = squared_distances(x, means)
    if by_hartigan:
        stay = np.where(sizes > 1, 1 + pull / np.maximum(sizes - 1, 1), 0)
        costs = table * np.where(own[:, None] == np.arange(k), stay, sizes / (sizes + pull))
    assert np.allclose(costs[np.arange(n), labels], costs.min(axis=1), rtol=1e-5)
    assert np.allclose(squared, table[np.arange(n), labels], rtol=1e-5)
    margins = np.diff(np.sort(costs)[:, :2])[:, 0] if k > 1 else squared
    for row, terms in (0, weight), (2, None), (4, weight * margins):
        assert np.allclose(sums[row], np.bincount(labels, terms, k), rtol=1e-4)
    assert objective == pytest.approx(weight @ np.sum((x - standing.means[labels]) ** 2, axis=1), rel=1e-5)
    for j in np.unique(labels):
        offsets, amounts = x[labels == j] - means[j], weight[labels == j]
        assert np.allclose(standing.means[j], means[j] + amounts @ offsets / amounts.sum(), atol=1e-5)
        turned = (amounts * (offsets @ axes[j])) @ offsets
        assert np.allclose(sums[1, j] * standing.axes[j], turned, atol=1e-5 * sums[3, j])
