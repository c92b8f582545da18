"""Each Triton pass against the float64 reference, on ragged shapes and hard inputs."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from xpcluster._kernels.contract import Step, Sums, Tile
from xpcluster._kernels.membership_rule import MembershipRule
from xpcluster._kernels.space import Space
from xpcluster._xp import natural_dtype, to_host

from .. import reference
from ..support import around, assert_close, assert_nearest, groups
from .simulator import watch_launches


def ragged(n, d, k, dtype):
    X = groups(n, d, spread=1, seed=d)[0]
    if np.dtype(dtype).kind in "iu":  # across the whole range
        limits = np.iinfo(dtype)
        X = np.interp(X, (X.min(), X.max()), (limits.min, limits.max))
    X = X.astype(dtype)
    return X, (X[np.arange(k) % n] * (1 + np.arange(k) / (9 * k))[:, None]).astype(natural_dtype(X))


def far(centers, deviation, dtype, d=2):
    X = np.pad(around(centers, deviation, 20, dtype)[0], ((0, 0), (0, d - len(centers[0]))))
    return X, X[:7].copy()


def corners(offset):
    return [[sign * offset, y] for sign in (-1, 1) for y in (0, 1)]


def scaled(d, factor, dtype):
    return tuple((each * factor).astype(dtype) for each in ragged(60, d, 5, "f8"))


def with_ties(d):
    X = np.random.default_rng(0).integers(3, size=(90, d)).astype("f4")
    return X, X[[0, 1, 2, 1, 3, 0]] // 2 * 2


def with_a_wild_centre(d):
    X, centers = ragged(70, d, 6, "f4")
    X[3], centers[3] = 1e11, 1e11
    return X, centers


SHAPES = [
    (1, 1, 1, "f4"),
    (515, 1, 3, "f8"),
    (131, 3, 5, "u1"),
    (67, 8, 9, "i2"),
    (67, 15, 3, "bfloat16"),
    (1, 16, 1, "f8"),
    (131, 16, 5, "f4"),
    (67, 17, 6, "i4"),
    (35, 70, 4, "u1"),
    (35, 129, 5, "f2"),
]
INPUTS = {"{} x {}, k={}, {}".format(*shape): ragged(*shape) for shape in SHAPES} | {
    "map coordinates": far([[5e5 + 100 * j, 5.4e6] for j in range(3)], 5, "f4"),
    "epoch milliseconds": far([[1.7e12 + 1000 * j] for j in range(3)], 50, "f8", 1),
    "corners": far(corners(1e4), 0.05, "f4"),
    "padded corners": far(corners(1e4), 0.05, "f4", 20),
    "padded corners in float64": far(corners(1e9), 0.05, "f8", 20),
    # The extremes that a working space lets through.
    "huge": scaled(18, 2.0**37, "f4"),
    "tiny": scaled(18, 2.0**-36, "f4"),
    "huge in float64": scaled(18, 2.0**447, "f8"),
    "tiny in float64": scaled(3, 2.0**-448, "f8"),
    "ties": with_ties(4),
    "wide ties": with_ties(19),
    "wild centre": with_a_wild_centre(21),
}
MANY_CENTRES = {
    "{} x {}, k={}".format(*shape): ragged(*shape, "f4")
    for shape in [(9, 2, 70), (70, 33, 67), (5, 200, 259)]
}
every_input = pytest.mark.parametrize(("X", "centers"), INPUTS.values(), ids=INPUTS)
with_many_centres = pytest.mark.parametrize(
    ("X", "centers"), (INPUTS | MANY_CENTRES).values(), ids=INPUTS | MANY_CENTRES
)


def tolerance(centers):
    return 1e-5 if centers.dtype == np.float32 else 1e-9


def some_weights(n):
    rng = np.random.default_rng(n)
    return np.exp(3 * rng.normal(size=n)) * (np.arange(n) % 7 != 5)


def block_of(cupy, X, centers, weight=None):
    from xpcluster._kernels.cuda.probe import OneTile

    return OneTile(cupy.asarray(X), centers.dtype, None if weight is None else cupy.asarray(weight))


def assert_sums(sums, X, centers, shares, by_feature, rtol):
    """`shares` has each row's weight in each cluster. Errors are judged beside a cluster's whole terms."""
    gaps = X.astype(float)[:, None, :] - centers.astype(float)
    squares = np.einsum("ij,ijf->jf", shares, gaps**2)
    mass, scatter = shares.sum(axis=0), squares.sum(axis=1, keepdims=True)
    assert_close(sums.mass, mass, rtol)
    offsets = np.einsum("ij,ijf->jf", shares, gaps)
    limit = rtol * np.sqrt(scatter) * np.sqrt(mass[:, None]) + 1e-16 * mass[:, None] * np.abs(centers)
    assert np.all(np.abs(to_host(sums.offsets) - offsets) <= limit)
    limit = rtol * scatter + 1e-20 * scatter.sum()
    assert np.all(np.abs(to_host(sums.squares) - (squares if by_feature else scatter)) <= limit)


def assert_hard_step(cupy, triton, block, X, centers, weight=1.0, by_feature=False, last=None):
    made = triton.hard_step(cupy.asarray(centers), Step(by_feature))(block, last)
    sums, labels = made.sums, to_host(made.labels)
    earlier = -1 if last is None else to_host(last.labels)
    assert_nearest(X, centers, labels)
    shares = (np.arange(len(centers))[:, None] == labels) * weight
    assert_sums(sums, X, centers, shares.T, by_feature, 1e-10)
    assert float(sums.tallies[0]) == pytest.approx(np.sum((labels != earlier) * weight))
    return made


@with_many_centres
def test_nearest(cupy, triton, X, centers):
    labels, gaps = triton.nearest(cupy.asarray(centers)).run(cupy.asarray(X))
    table = reference.squared_distances(X, centers)
    np.testing.assert_array_equal(to_host(labels), table.argmin(axis=1))
    assert_close(gaps, table.min(axis=1), tolerance(centers))


@every_input
def test_distances_and_seeding(cupy, triton, X, centers):
    x, points, rtol = cupy.asarray(X, centers.dtype), cupy.asarray(centers), tolerance(centers)
    table, weight = reference.squared_distances(X, centers), some_weights(len(X))
    assert_close(triton.distances(points).run(x)[0], np.sqrt(table), rtol)

    gaps = table[:, -1].astype(centers.dtype)
    tile = Tile(slice(0, len(X)), x, cupy.asarray(weight))
    lowered, sums = triton.trial(tile, points[:4], cupy.asarray(gaps))
    assert_close(lowered, np.minimum(table.T[:4], gaps), rtol)
    assert_close(sums, np.minimum(table.T[:4], gaps) @ weight, rtol)


@pytest.mark.parametrize("name", ["ties", "padded corners", "70 x 33, k=67"])
def test_spacing(cupy, triton, name):
    centers = (INPUTS | MANY_CENTRES)[name][1]
    between = reference.squared_distances(centers, centers)
    assert_close(triton.spacing(cupy.asarray(centers)), np.sort(between)[:, 1], 1e-5)


@every_input
def test_hard_steps(cupy, triton, X, centers):
    """All centres move, then one does, so margins, resting rows and running sums all have a part."""
    weighted, by_feature = X.shape[1] % 2, len(centers) % 2 == 1
    weight = some_weights(len(X)) if weighted else 1.0
    block = block_of(cupy, X, centers, weight if weighted else None)
    nudged = (centers + (X[-1] - centers) / 8).astype(centers.dtype)
    last = None
    for each in (centers, nudged, np.concatenate([nudged[:-1], X[-2:][:1].astype(centers.dtype)])):
        last = assert_hard_step(cupy, triton, block, X, each, weight, by_feature, last)


@every_input
def test_fuzzy_steps(cupy, triton, X, centers):
    for m, weight, by_feature in [(2, None, False), (1.6, some_weights(len(X)), len(centers) % 2 == 1)]:
        sums = triton.fuzzy_step(cupy.asarray(centers), MembershipRule(m), Step(by_feature))(
            block_of(cupy, X, centers, weight)
        )
        shares = reference.memberships(X, centers, m).T ** m * (1 if weight is None else weight)
        assert_sums(sums, X, centers, shares.T, by_feature, 2 * tolerance(centers))


@pytest.mark.parametrize(("n", "d", "k"), [(300, 2, 21), (40, 33, 35)])
def test_fuzzy_steps_with_several_tiles_of_centres(cupy, triton, n, d, k):
    X, centers = ragged(n, d, k, "f4")
    sums = triton.fuzzy_step(cupy.asarray(centers), MembershipRule(2), Step())(block_of(cupy, X, centers))
    assert_sums(sums, X, centers, reference.memberships(X, centers, 2) ** 2, False, 2e-5)


@pytest.mark.parametrize("m", [1.01, 2, 10])
@pytest.mark.parametrize("name", ["ties", "wide ties", "padded corners in float64", "tiny", "wild centre"])
def test_memberships(cupy, triton, name, m):
    X, centers = INPUTS[name]
    found = to_host(triton.memberships(cupy.asarray(centers), MembershipRule(m)).run(cupy.asarray(X))[0])
    expected = reference.memberships(X, centers, m)
    assert_close(found, expected, tolerance(centers) * max(1, 0.1 / (m - 1)), 1e-7)
    assert np.all(found[expected == 1] == 1)


@pytest.mark.parametrize(("d", "k", "dtype"), [(16, 9, "f4"), (40, 1030, "f4"), (130, 9, "f8")])
def test_close_calls_that_float16_gets_wrong(cupy, triton, d, k, dtype):
    """Each row lies just off the middle between two centres."""
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(k, d)).astype(dtype)
    share = 0.5 + rng.choice([-1, 1], (64, 1)) * np.geomspace(4e-6, 1e-3, 64)[:, None]
    X = (share * centers[rng.integers(4, size=64)] + (1 - share) * centers[-rng.integers(1, 5, 64)]).astype(
        dtype
    )
    expected = reference.squared_distances(X, centers).argmin(axis=1)
    assert np.sum(reference.squared_distances(X.astype("f2"), centers.astype("f2")).argmin(1) != expected) > 3
    (labels,) = triton.labels(cupy.asarray(centers)).run(cupy.asarray(X))
    np.testing.assert_array_equal(to_host(labels), expected)


@pytest.mark.parametrize("d", [5, 24])
def test_rows_are_searched_only_near_centres_that_moved(monkeypatch, cupy, triton, d):
    from xpcluster._kernels.cuda import hard, lists

    searches, accumulate_moves = [], hard.accumulate_moves
    monkeypatch.setattr(
        hard, "accumulate_moves", lambda *args: searches.append(args[2]) or accumulate_moves(*args)
    )
    X, _ = groups(120, d, k=4, dtype="f4")
    centers = X[:4] + 1
    block = block_of(cupy, X, centers)
    last = None
    for each in (centers, centers + 0.5, np.concatenate([centers[:3] + 0.5, centers[3:] + 900])):
        last = assert_hard_step(cupy, triton, block, X, each, last=last)
    first, small_step, one_leaps = (to_host(search.lengths) for search in searches)
    assert first[lists.MOVED.value] == 120
    assert not small_step.any()
    assert one_leaps[lists.MOVED.value] == 30
    assert one_leaps[[lists.STALE.value, lists.RESTING.value]].tolist() == ([120, 0] if d < 16 else [30, 90])


def test_sums_that_lose_digits_are_counted_afresh(cupy, triton):
    X = np.concatenate([groups(50, 2, k=2)[0], [[1e15, 1e15]]])
    block, later = block_of(cupy, X, X), np.stack([X[0], X[1], X[-1]])
    last = assert_hard_step(cupy, triton, block, X, X[:3])
    points = cupy.asarray(later)
    last = triton.hard_step(points, Step(careful=False))(block, last)
    assert float(last.sums.tallies[1]) > 0
    last = triton.hard_step(points, Step(careful=True))(block, last)
    assert_sums(last.sums, X, later, np.eye(3)[to_host(last.labels)], False, 1e-12)


@pytest.mark.parametrize("d", [3, 20])
def test_sums_have_the_same_bits_in_any_order_of_programs(cupy, triton, d):
    X, centers = ragged(700 if d < 16 else 260, d, 3, "f8")
    runs = []
    for _ in range(2):
        block = block_of(cupy, X, centers, some_weights(len(X)))
        last = None
        for each in (centers, centers * 0.9):
            last = triton.hard_step(cupy.asarray(each), Step())(block, last)
        runs.append([to_host(part).tobytes() for part in last.sums])
    assert runs[0] == runs[1]


@pytest.mark.parametrize("d", [3, 17])
def test_more_rows_than_one_launch_takes(monkeypatch, cupy, triton, d):
    from xpcluster._kernels.cuda import pairs

    monkeypatch.setattr(pairs, "MOST_ROWS", 64)
    X, centers = ragged(101, d, 3, "f4")
    for test in (test_nearest, test_distances_and_seeding, test_hard_steps, test_fuzzy_steps):
        test(cupy, triton, X, centers)


def test_the_tiles_of_other_cards(cupy, triton, card):
    card.capability, card.processors = "80", 2
    test_nearest(cupy, triton, *ragged(140, 130, 131, "f4"))


@pytest.mark.parametrize("name", ["35 x 70, k=4, u1", "padded corners", "tiny", "wide ties", "wild centre"])
def test_float32_products_of_cards_with_slow_float64(cupy, triton, card, name):
    card.capability = "89"
    X, centers = INPUTS[name]
    with watch_launches() as used:
        test_distances_and_seeding(cupy, triton, X, centers)
        for by_feature in (False, True):
            sums = triton.fuzzy_step(cupy.asarray(centers), MembershipRule(2), Step(by_feature))(
                block_of(cupy, X, centers)
            )
            assert_sums(sums, X, centers, reference.memberships(X, centers, 2) ** 2, by_feature, 2e-5)
    options = [dict(variant.constants) for variant in used]
    assert all(each.get("SINGLE", True) and not each.get("PRECISE") for each in options)


@pytest.mark.parametrize("spherical", [False, True])
@pytest.mark.parametrize(
    ("k", "d", "n_squares", "dtype"), [(1, 1, 1, "f8"), (11, 70, 1, "f4"), (3, 70, 70, "f8")]
)
def test_summarize(cupy, triton, k, d, n_squares, dtype, spherical):
    """Centre 1 has no rows, and those of centre 2 cancel out."""
    rng = np.random.default_rng(0)
    centers, means = rng.normal(size=(k, d)).astype(dtype), rng.normal(size=(k, d))
    mass, squares = np.where(np.arange(k) == 1, 0.0, 4.0), rng.random((k, n_squares))
    means[2:3] = 0
    sums = Sums(mass, (means - centers) * mass[:, None], squares, np.array([5.0, 6.0]))
    found, summary = triton.summarize(cupy.asarray(centers), Sums(*map(cupy.asarray, sums)), spherical)
    if spherical:
        means /= np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-9)
    staying = slice(1, 3 if spherical else 2)
    means[staying] = centers[staying]
    assert_close(found, means, np.finfo(dtype).eps, 1e-15)
    shift = np.sum((to_host(found).astype(float) - centers) ** 2, axis=1)
    assert_close(summary, np.concatenate([mass, squares.sum(axis=1), shift, [5, 6]]), 1e-14)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("worst", [-77, np.nan, -np.inf])
def test_magnitudes(cupy, triton, dtype, worst):
    X = np.resize(np.array([0, 1e-20, -3, 0.5, -1e-30], dtype), (701, 7))
    X[-1, -1] = worst
    largest, *counts = to_host(triton.magnitudes(cupy.asarray(X), 1e-9))
    assert largest == (77 if np.isfinite(worst) else np.inf)
    assert counts == [np.sum(abs(X) > 0), np.sum((abs(X) > 0) & (abs(X) < 1e-9))]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize(("d", "dtype"), [(3, "u1"), (45, "f2"), (9, "f8"), (5, bfloat16)])
def test_prepare(cupy, triton, metric, d, dtype):
    X, omitted = ragged(37, d, 1, dtype)[0], np.arange(37) % 9 == 4
    shift, factor = np.linspace(-1, 7, d), np.linspace(0.3, 2, d)
    expected = (X.astype(float) * 0.5 - shift) * factor
    if metric == "correlation":
        expected -= expected.mean(axis=1, keepdims=True)
    if metric != "euclidean":
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    X[omitted] = np.nan if X.dtype.kind == "f" else 0
    space = Space(natural_dtype(X), 0.5, shift, factor, metric=metric)
    found = to_host(triton.prepare(cupy.asarray(X), space, cupy.asarray(omitted)))
    assert found.dtype == space.dtype
    assert np.isfinite(found).all()
    assert_close(found[~omitted], expected[~omitted], np.finfo(space.dtype).eps, 1e-14)


def test_standardised_rows_of_any_size(cupy, triton):
    X = ragged(4, 7, 1, "f8")[0]
    expected = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, ddof=1, keepdims=True)
    X *= [[1], [1e-300], [1e300], [1e-200]]
    assert_close(triton.prepare(cupy.asarray(X), Space("float64", standard_rows=True), None), expected)


@pytest.mark.parametrize("d", [3, 16])
def test_views(cupy, triton, d):
    X, centers = ragged(40, d, 3, "f4")
    padded = cupy.asarray(np.concatenate([[0], X.ravel()], dtype="f4"))
    views = [padded[1:].reshape(X.shape), cupy.asarray(X.T.copy()).T, cupy.asarray(X.repeat(2, 1))[:, ::2]]
    for view in views:
        assert_nearest(X, centers, triton.labels(cupy.asarray(centers)).run(view)[0])
