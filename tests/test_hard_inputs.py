"""Inputs on which clustering libraries are known to go wrong, often silently."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import xpcluster as xc
from xpcluster._xp import to_host

from . import reference
from .support import (
    DENSITIES,
    ELLIPTIC,
    ESTIMATORS,
    FIXED_K,
    RESHAPING,
    around,
    assert_close,
    assert_right_labels,
    assert_same_partition,
    both_floats,
    every_estimator,
    every_estimator_with_a_metric,
    groups,
    make,
    objective,
    squared_distances,
)


def corners(offset):
    return [[sign * offset, y] for sign in (-1, 1) for y in (0, 1)]


def padded(X):
    return np.pad(X[0], ((0, 0), (0, 126))), X[1]


FAR_FROM_THE_ORIGIN = {
    "map coordinates": around([[5e5 + 100 * j, 5.4e6] for j in range(3)], 5, dtype=np.float32),
    "epoch seconds": around([[1.7e9 + 7200 * j] for j in range(3)], 300, dtype=np.float32),
    "epoch milliseconds": around([[1.7e12 + 1000 * j] for j in range(3)], 50),
    "corners": around(corners(1e4), 0.05, dtype=np.float32),
    "corners in float64": around(corners(1e9), 0.05),
    "padded corners": padded(around(corners(1e4), 0.05, dtype=np.float32)),
    "padded corners in float64": padded(around(corners(1e9), 0.05)),
}


@every_estimator
@pytest.mark.parametrize("name", FAR_FROM_THE_ORIGIN)
def test_large_offsets(backend, Estimator, name):
    X, truth = FAR_FROM_THE_ORIGIN[name]
    options = FIXED_K if "padded" in name else {}  # a search over k is slow in many dimensions
    model = backend.fit(make(Estimator, truth.max() + 1, init="k-means++", random_state=0, **options), X)
    assert_same_partition(model.labels_, truth)
    assert_right_labels(model, X)
    np.testing.assert_array_equal(backend.call(model.predict, X), to_host(model.labels_))


@every_estimator
@pytest.mark.parametrize("d", [2, 150])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_labels_do_not_depend_on_the_batch(backend, Estimator, d):
    n = (90_000 if d == 2 else 9000) // (1 if Estimator is xc.KMeans else 6)
    X = groups(n, d, spread=0.3, dtype=np.float32)[0] + np.float32(5.4e6)
    k = 20 if Estimator is xc.KMeans else 3
    model = backend.fit(make(Estimator, k, init=X[:k], m=1.1, max_iter=2, **FIXED_K), X[:600])
    batch = backend.call(model.predict, X)
    assert_right_labels(model, X, batch)
    np.testing.assert_array_equal(
        [backend.call(model.predict, X[i : i + 1])[0] for i in range(30)], batch[:30]
    )


@every_estimator
@pytest.mark.parametrize(("scale", "dtype"), [(1e19, "f4"), (1e-26, "f4"), (1e200, "f8"), (1e-200, "f8")])
def test_extreme_scales(backend, Estimator, scale, dtype):
    X, truth = groups(120)
    scaled = (X * scale).astype(dtype)
    model = backend.fit(make(Estimator, 4, init="k-means++", random_state=0), scaled)
    assert_same_partition(model.labels_, truth)
    np.testing.assert_array_equal(backend.call(model.predict, scaled), to_host(model.labels_))
    distances = backend.call(model.transform, scaled).astype(float) / (1 if Estimator in DENSITIES else scale)
    assert_close(distances, np.sqrt(squared_distances(model, scaled, scale)), rtol=1e-4)


@every_estimator_with_a_metric
@pytest.mark.parametrize(("scale", "dtype"), [(1e30, "f4"), (1e-30, "f4"), (1e300, "f8"), (1e-300, "f8")])
@pytest.mark.parametrize("options", [{"metric": "cosine"}, {"metric": "correlation"}, {"scale": "rows"}])
def test_directions_at_extreme_scales(backend, Estimator, options, scale, dtype):
    X, truth = groups(120, 6)
    scaled = (X * scale).astype(dtype)
    model = backend.fit(make(Estimator, 4, init=scaled[:4], **FIXED_K, **options), scaled)
    np.testing.assert_array_equal(to_host(model.labels_), truth)
    for each in (scaled, X.astype(dtype), (X / scale).astype(dtype)):
        np.testing.assert_array_equal(backend.call(model.predict, each), truth)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_a_tiny_row_among_ordinary_ones_keeps_its_direction(backend, metric):
    X, truth = groups(120, 6)
    X[4:8] *= [[1e-160], [1e-170], [1e-200], [1e-300]]
    model = backend.fit(xc.KMeans(4, init=X[:4], metric=metric), X)
    np.testing.assert_array_equal(to_host(model.labels_), truth)


@every_estimator
@pytest.mark.parametrize("d", [3, 150])
def test_a_fill_value_beside_ordinary_rows(backend, Estimator, d):
    X, truth = groups(120, min(d, 8) if Estimator in ELLIPTIC else d, dtype=np.float32)
    X[0], truth[0] = np.finfo(np.float32).min, 4
    assert_same_partition(backend.fit(make(Estimator, 5, init="k-means++", random_state=0), X).labels_, truth)
    X = X.astype(float)
    X[0] = np.finfo(float).min
    with pytest.raises(ValueError, match="If the large ones mark missing data"):
        backend.fit(Estimator(5), X)


@every_estimator
def test_rows_far_beyond_the_fitted_ones(backend, Estimator):
    model = backend.fit(
        make(Estimator, 4, init="k-means++", random_state=0, **FIXED_K), groups(dtype=np.float32)[0]
    )
    far = np.full((1, 3), 1e30, np.float32)
    table = squared_distances(model, far)
    assert_close(backend.call(model.transform, far), np.sqrt(table), rtol=1e-6)
    if hasattr(model, "m_") and Estimator not in DENSITIES:
        assert_close(backend.call(model.predict_proba, far), reference.memberships_of(table, model.m_), 1e-6)


@pytest.mark.parametrize(
    "Estimator", [pytest.param(each, marks=[pytest.mark.slow] * (each in ELLIPTIC)) for each in ESTIMATORS]
)
@pytest.mark.parametrize("engine", ["auto", pytest.param("array-api", marks=pytest.mark.slow)])
def test_the_mean_of_18_million_float32_rows(Estimator, engine):
    X = np.random.default_rng(0).random((18_000_000, 1), np.float32) + np.float32(100)
    model = make(Estimator, 1, init=X[:1], m=2, max_clusters=1, max_std=1, max_iter=1, engine=engine).fit(X)
    assert model.cluster_centers_[0, 0] == pytest.approx(X.mean(dtype=float), abs=1e-5)


@every_estimator
@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_pixels_across_their_whole_range(backend, Estimator, dtype):
    X = np.random.default_rng(0).integers(
        np.iinfo(dtype).min, np.iinfo(dtype).max, (500, 3), dtype, endpoint=True
    )
    options = {"init": X[:4] + 0.3, "max_iter": 3, **FIXED_K}
    expected = make(Estimator, 4, **options).fit(X.astype(float))
    model = backend.fit(make(Estimator, 4, **options), X)
    assert_close(model.cluster_centers_, expected.cluster_centers_, atol=1e-5 * np.iinfo(dtype).max)


def test_every_float16_value_is_read_exactly():
    X = np.arange(2**16, dtype=np.uint16).view(np.float16)[:, None]
    model = xc.KMeans(1, nan_policy="omit").fit(np.zeros((1, 1), np.float32))
    expected = np.where(np.isfinite(X), np.abs(X), np.nan)
    np.testing.assert_array_equal(model.transform(X), expected)


@every_estimator
@both_floats
def test_predict_in_another_precision(backend, Estimator, dtype):
    X, _ = groups(120, dtype=np.float32)
    model = backend.fit(make(Estimator, 4, init="k-means++", random_state=0, **FIXED_K), X.astype(dtype))
    other = np.float64 if dtype == np.float32 else np.float32
    np.testing.assert_array_equal(backend.call(model.predict, X.astype(other)), to_host(model.labels_))


@pytest.mark.parametrize("Estimator", [each for each in ESTIMATORS if each not in RESHAPING])
@pytest.mark.parametrize("distinct", [1, 3])
@pytest.mark.parametrize("init", ["auto", "random", "uniform", "maximin", "k-means||"])
def test_fewer_distinct_rows_than_clusters(backend, Estimator, distinct, init):
    points = groups(distinct, 5)[0]
    with pytest.warns(ConvergenceWarning, match="too few distinct rows") as caught:
        model = backend.fit(make(Estimator, 5, init=init, n_init=1, random_state=0), np.tile(points, (10, 1)))
    assert len(caught) == 1
    assert Estimator in DENSITIES or objective(model) == 0
    assert not reference.squared_distances(to_host(model.cluster_centers_), points).min(axis=1).any()


@pytest.mark.parametrize("Estimator", RESHAPING)
def test_isodata_drops_down_to_the_distinct_rows(backend, Estimator):
    points = groups(3, 5)[0]
    model = backend.fit(Estimator(5, random_state=0), np.tile(points, (10, 1)))
    assert (model.n_clusters_, objective(model)) == (3, 0)
    with pytest.warns(ConvergenceWarning, match="too few distinct rows"):
        assert objective(backend.fit(Estimator(5, random_state=0), np.tile(points[0], (10, 1)))) == 0


@every_estimator
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite(backend, Estimator, bad, word):
    clean, _ = groups(120)
    X = np.insert(clean, [17, 50], 1.0, axis=0)
    X[17, 2] = X[51, 0] = bad
    with pytest.raises(ValueError, match=f"{word} at row 17, column 2.*nan_policy='omit'"):
        backend.fit(Estimator(4), X)
    model = backend.fit(make(Estimator, 4, init="k-means++", nan_policy="omit", random_state=0, **FIXED_K), X)
    expected = make(Estimator, 4, init="k-means++", random_state=0, **FIXED_K).fit(clean)
    assert_close(model.cluster_centers_, expected.cluster_centers_, atol=1e-6)
    for labels in (to_host(model.labels_), backend.call(model.predict, X)):
        np.testing.assert_array_equal(labels, np.insert(expected.labels_, [17, 50], -1))
    assert np.flatnonzero(np.isnan(backend.call(model.transform, X)).any(axis=1)).tolist() == [17, 51]
    with pytest.raises(ValueError, match="row 17, column 2"):
        backend.call(expected.predict, X)


@every_estimator
@pytest.mark.parametrize("engine", ["auto", "array-api"])
@pytest.mark.parametrize(("dtype", "fill"), [("i2", -9999), ("f4", -9999), ("f8", np.nan)])
def test_masked_rows_are_omitted(Estimator, engine, dtype, fill):
    X, truth = groups(120, spread=30, dtype=dtype)
    mask = np.zeros(X.shape, bool)
    mask[::7, 1] = True
    X[mask] = fill
    model = Estimator(4, engine=engine, random_state=0).fit(np.ma.array(X, mask=mask))
    assert np.all(model.labels_[::7] == -1)
    assert_same_partition(model.labels_, np.where(mask[:, 1], -1, truth))
    np.testing.assert_array_equal(model.predict(np.ma.array(X, mask=mask)), model.labels_)


@every_estimator
@pytest.mark.parametrize(("n", "d", "k"), [(60, 1, 2), (60, 4097, 4), (60, 3, 1), (7, 3, 7), (1, 1, 1)])
def test_edge_shapes(backend, Estimator, n, d, k):
    X, _ = groups(n, min(d, 65) if Estimator in ELLIPTIC else d, k, spread=30, dtype=np.float32)
    model = backend.fit(make(Estimator, k, init="maximin", random_state=0, **FIXED_K if d > 3 else {}), X)
    assert_right_labels(model, X)
    if Estimator not in RESHAPING:
        assert len(set(to_host(model.labels_).tolist())) == k


def unaligned(X):
    return np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


@every_estimator
@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: np.broadcast_to(X, X.shape),
        lambda X: X.astype(X.dtype.newbyteorder()),
        unaligned,
        np.ndarray.tolist,
    ],
)
def test_memory_layout_changes_nothing(Estimator, layout):
    X, _ = groups(spread=2)
    expected, model = (Estimator(4, random_state=0).fit(each) for each in (X, layout(X)))
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    np.testing.assert_array_equal(model.predict(layout(X)), expected.labels_)


GOOD = groups(20)[0]


@every_estimator
@pytest.mark.parametrize(
    ("X", "weight", "message"),
    [
        (GOOD[:0], None, "0 sample"),
        (GOOD[:, :0], None, "0 feature"),
        (GOOD[:, 0], None, r"got 1-D.*reshape\(-1, 1\)"),
        (GOOD[None], None, "got 3-D.*reshape"),
        (GOOD * 1j, None, "Complex data.*real and imaginary"),
        (GOOD.astype(str), None, "text, not numbers"),
        (GOOD.astype(str).astype(object), None, "text, not numbers"),
        (GOOD.astype("M8[s]"), None, "dates or times"),
        (GOOD.astype("M8[s]").astype(object), None, "dates or times"),
        (np.full((9, 2), {}), None, "X holds something other than real numbers"),
        (GOOD[:2], None, "=3 is more than the number of rows, n_samples=2. Ask for fewer"),
        (GOOD, np.arange(20) < 2, "not counting 18 that are omitted or have weight zero"),
        (GOOD, np.arange(20) - 1, "not negative"),
        (GOOD, np.full(20, np.nan), "must be finite"),
        (GOOD, np.zeros(20), "zero for every row"),
        (GOOD, np.ones(19), r"one value a row, shape \(20,\)"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(Estimator, X, weight, message):
    model = make(Estimator, 3, init="maximin", random_state=0).fit(GOOD)
    before = dict(vars(model))
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, sample_weight=weight)
    assert all(vars(model)[name] is value for name, value in before.items())


def test_odd_columns_of_a_frame_are_read_or_named():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(GOOD, columns=["a", "b", "c"]).convert_dtypes()
    frame.iloc[4, 1] = pd.NA
    assert xc.KMeans(2, nan_policy="omit").fit(frame.to_numpy()).labels_[4] == -1
    for odd in (pd.Timestamp("2020", tz="UTC"), pd.Period("2020"), pd.Interval(0, 1)):
        with pytest.raises((ValueError, TypeError), match="Column 'odd' of X holds"):
            xc.KMeans(2).fit(frame.assign(odd=odd))


def test_whitening_that_memory_cannot_hold_is_refused_at_once():
    with pytest.raises(MemoryError, match="tables of 1,000,000 by 1,000,000"):
        xc.KMeans(2, scale="whiten").fit(np.ones((3, 10**6), np.uint8))


@every_estimator
def test_wrong_widths(Estimator):
    with pytest.raises(ValueError, match=r"X has 2 features, but \w+ is expecting 3"):
        make(Estimator, 2, init="maximin").fit(GOOD).predict(GOOD[:, :2])
    with pytest.raises(ValueError, match=r"init must have shape .* \(2, 3\).*; got \(2, 2\)"):
        make(Estimator, 2, init=GOOD[:2, :2]).fit(GOOD)


@pytest.mark.slow
@every_estimator
def test_more_than_2_to_the_31_elements(Estimator):
    d = 32 if Estimator in ELLIPTIC else 256
    X = np.zeros((2**31 // d + 1000, d), np.uint8)
    X[-500:] = 200
    model = make(Estimator, 2, init=X[[0, -1]] + 1, max_iter=1, **FIXED_K).fit(X)
    assert np.flatnonzero(model.labels_).tolist() == list(range(len(X) - 500, len(X)))
    # After one step, the 67 million other rows still have a small share in a fuzzy ellipsoid.
    assert_close(
        model.cluster_centers_,
        X[[0, -1]].astype(float),
        atol=0.03 if Estimator is xc.GustafsonKessel else 1e-2,
    )


@pytest.mark.slow
def test_more_than_2_to_the_31_row_centre_pairs():
    X = np.arange(2**21 + 1000, dtype=np.float32)[:, None] % 1024
    model = xc.FuzzyCMeans(1024, m=2, init=X[:1024], max_iter=1).fit(X)
    np.testing.assert_array_equal(model.labels_, X[:, 0])
    np.testing.assert_array_equal(model.transform(X)[-3:], np.abs(X[-3:] - X[:1024, 0]))
