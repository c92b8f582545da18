"""The fused passes over a mini-batch, against float64 loops."""

import numpy as np
import pytest

from xpcluster._kernels.minibatch_contract import Choice, Index, Moving, Pricing
from xpcluster._xp import to_host

from .. import reference
from ..support import assert_close
from .test_passes import INPUTS, MANY_CENTRES, some_weights, tolerance

NAMES = ["1 x 16, k=1, f8", "corners", "padded corners", "wild centre", "huge in float64", "tiny"]
CASES = {name: INPUTS[name] for name in NAMES} | MANY_CENTRES
every_case = pytest.mark.parametrize(("X", "centers"), CASES.values(), ids=CASES)


@every_case
def test_choose_comes_within_a_few_percent_of_the_cheapest(cupy, triton, X, centers):
    table, rows = reference.squared_distances(X, centers), np.arange(len(X))
    choice = triton.choose(cupy.asarray(X), cupy.asarray(centers), None, None, 0.0, None)
    labels, rivals, squared, margins = map(to_host, choice)
    assert_close(squared, table[rows, labels], tolerance(centers))
    assert np.all(squared <= 1.07 * table.min(axis=1))
    if len(centers) > 1:
        assert np.all(rivals != labels)
    assert_close(squared + margins, table[rows, rivals] + squared * (len(centers) == 1), tolerance(centers))


@pytest.mark.parametrize("name", MANY_CENTRES)
def test_choose_prices_joining_and_staying(cupy, triton, name):
    X, centers = MANY_CENTRES[name]
    X = X + np.float32(0.5)
    table, rows = reference.squared_distances(X, centers), np.arange(len(X))
    join = np.random.default_rng(0).uniform(0.5, 1, len(centers))
    costs = table * join
    own = np.where(rows % 3, costs.argmin(axis=1), -1).astype(np.int32)
    costs[rows, own] *= np.where(own >= 0, 3, 1)
    pricing = Pricing(join, 3 * join, cupy.asarray(own))
    choice = triton.choose(cupy.asarray(X), cupy.asarray(centers), None, pricing, 0.0, None)
    labels, rivals, squared, margins = map(to_host, choice)
    assert_close(squared, table[rows, labels], 1e-5)
    assert_close(costs[rows, labels], costs.min(axis=1), 1e-2)
    assert_close(costs[rows, labels] + margins, costs[rows, rivals], 1e-5)


@pytest.mark.parametrize(("d", "n_routers", "n_probes"), [(20, 9, 3), (140, 5, 1), (16, 70, 16)])
def test_choose_meets_the_groups_that_a_row_probes(cupy, triton, d, n_routers, n_probes):
    """The first group is large, and the last is empty. A row that meets no centre gets its nearest."""
    rng = np.random.default_rng(d)
    X, centers, routers = (rng.integers(-99, 99, (n, d)).astype("f4") for n in (45, 330, n_routers))
    groups = rng.integers(-n_routers, n_routers - 1, len(centers), np.int32).clip(0)
    own = np.where(np.arange(len(X)) % 3, -1, np.arange(len(X))).astype(np.int32)
    join = rng.uniform(0.5, 1, len(centers))
    index, pricing = Index(cupy.asarray(routers), groups, n_probes), Pricing(join, join, cupy.asarray(own))
    choice = triton.choose(cupy.asarray(X), cupy.asarray(centers), index, pricing, 0.0, None)
    labels, rivals, squared, _ = map(to_host, choice)

    table, to_routers = reference.squared_distances(X, centers), reference.squared_distances(X, routers)
    for row in range(len(X)):
        if own[row] >= 0:
            to_routers[row, groups[own[row]]] = 0
        met = np.flatnonzero(np.isin(groups, to_routers[row].argsort()[:n_probes]))
        costs = table[row] * join
        if len(met):
            assert {labels[row], rivals[row]} <= set(met)
            assert_close(costs[[labels[row], rivals[row]]], np.sort(costs[met])[:2], 2e-3)
        else:
            assert costs[labels[row]] <= costs[table[row].argmin()]
        assert_close(squared[row], table[row, labels[row]], 1e-5)


@pytest.mark.parametrize("turning", [False, True])
@pytest.mark.parametrize("name", ["515 x 1, k=3, f8", "35 x 129, k=5, f2", "huge in float64"])
def test_absorb(cupy, triton, name, turning):
    """Some rows are passed over. The last centre gets none, and has no past either."""
    X, means = INPUTS[name]
    X, (k, d), rng = X.astype(means.dtype), means.shape, np.random.default_rng(0)
    labels = rng.integers(-1, k - 1, len(X), np.int32)
    weight = some_weights(len(X)) if turning else np.ones(len(X))
    squared, margins = rng.random((2, len(X)))
    mass = np.arange(k)[::-1] * 2.0
    axes, spread = np.full((k, d), d**-0.5, means.dtype), mass * X.var(dtype=float)
    choice = Choice(*map(cupy.asarray, (labels, labels, squared, margins)))
    moving = Moving(cupy.asarray(means), mass, cupy.asarray(axes) if turning else None, spread)
    moved, tally = triton.absorb(
        cupy.asarray(X), cupy.asarray(weight) if turning else None, choice, moving, None
    )

    shares = (labels == np.arange(k)[:, None]) * weight
    offsets = X.astype(float) - means[:, None]
    total, rtol = mass + shares.sum(axis=1), tolerance(means)
    steps = np.einsum("ji,jif->jf", shares, offsets) / np.maximum(total, 1e-300)[:, None]
    assert_close(moved.mass, total)
    assert_close(moved.means, means + steps, rtol, rtol * X.std(dtype=float))
    counts = np.bincount(labels + 1, minlength=k + 1)[1:]
    expected = counts, shares @ squared, shares @ margins, np.sum(steps**2, axis=1)
    assert_close(np.array(tally), np.array(expected), rtol)
    if turning:
        along = np.einsum("jif,jf->ji", offsets, axes)
        turned = (np.einsum("ji,jif->jf", shares * along, offsets) + spread[:, None] * axes)[:-1]
        lengths = np.hypot.reduce(np.abs(turned), axis=1)
        assert_close(moved.spread, np.append(lengths, 0), rtol)
        assert_close(moved.axes, np.vstack([turned / lengths[:, None], axes[-1]]), atol=rtol)
