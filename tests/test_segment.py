"""`segment` gives an image's pixels the labels of its rows, and smooths them as SciPy's filters would."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import xpcluster as xc
from xpcluster import segment
from xpcluster._estimators import segmentation
from xpcluster._images.smoothing import window_sums
from xpcluster._xp import namespace, to_host

from .reference_images import majority_filter, spatial_memberships

RNG = np.random.default_rng(0)
TRUTH = np.indices((21, 30))[1] // 10
IMAGE = TRUTH[..., None] + RNG.normal(0, 0.6, (21, 30, 2))
MASK = RNG.random(TRUTH.shape) < 0.8
MASK[:12, :16] = False  # a whole tile
HOLED = np.where(MASK[..., None], IMAGE, np.nan)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(segmentation, "_TILE", 300)
    monkeypatch.setattr(segmentation, "_LARGE_TILE", 600)


def fuzzy(**parameters):
    return xc.FuzzyCMeans(3, m=2, random_state=0, **parameters)


def laid_out(values, fill):
    result = np.full((*MASK.shape, *values.shape[1:]), fill, values.dtype)
    result[MASK] = values
    return result


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("smooth", [0, 2])
def test_hard_labels(backend, smooth):
    estimator = xc.KMeans(3, random_state=0, engine=backend.engine)
    image = backend.array(np.moveaxis(HOLED, -1, 0).copy())
    labels, shares, model = segment(estimator, image, channel_axis=0, mask=backend.array(MASK), smooth=smooth)
    assert (namespace(labels), shares) == (namespace(image), None)
    assert not hasattr(estimator, "labels_")
    expected = majority_filter(laid_out(estimator.fit(IMAGE[MASK]).labels_, -1), smooth)
    np.testing.assert_array_equal(to_host(labels), expected)
    applied = segment(model, image, channel_axis=0, mask=MASK, smooth=smooth)
    assert applied.estimator is model
    np.testing.assert_array_equal(to_host(applied.labels), expected)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("smooth", [0, 1])
def test_memberships(backend, smooth):
    image = backend.array(HOLED)
    result = segment(fuzzy(engine=backend.engine), image, mask=MASK, smooth=smooth, memberships=True)
    expected = laid_out(backend.call(result.estimator.predict_proba, IMAGE[MASK]), np.nan)
    if smooth:
        expected = spatial_memberships(expected, smooth)
    np.testing.assert_allclose(to_host(result.memberships), expected, 1e-9)
    np.testing.assert_array_equal(to_host(result.labels), np.where(MASK, expected.argmax(axis=-1), -1))


@pytest.mark.parametrize("scale", [None, "standard"])
def test_the_centres_are_those_of_the_smoothed_memberships(scale):
    _, shares, model = segment(fuzzy(scale=scale), IMAGE, smooth=1, memberships=True)
    weights, rows = shares.reshape(-1, 3) ** 2, IMAGE.reshape(-1, 2)
    np.testing.assert_allclose(model.cluster_centers_, weights.T @ rows / weights.sum(0)[:, None], atol=0.01)
    np.testing.assert_array_equal(model.labels_, model.predict(rows))


def test_a_noisy_volume_of_unequal_classes():
    radii = np.linalg.norm(np.indices((48,) * 3) - 23.5, axis=0)
    truth = (radii < 22).astype(int) + (radii < 14)
    volume = truth + np.random.default_rng(0).normal(0, 0.45, truth.shape)
    plain, smoothed = (segment(fuzzy(), volume, channel_axis=None, smooth=r).labels for r in (0, 1))
    assert np.mean(plain == truth) < 0.8
    assert np.mean(smoothed == truth) > 0.97


def test_spare_centres_do_not_collapse():
    image = np.random.default_rng(0).normal(size=(60, 60)) + 9 * (np.arange(60) < 30)
    model = segment(fuzzy(), image, channel_axis=None, smooth=2).estimator
    assert np.diff(model.cluster_centers_[:, 0]).min() > 1


@pytest.mark.parametrize("radius", [1, 2, 3, 5, 40])
def test_window_sums(radius):
    x = np.random.default_rng(radius).integers(9, size=(7, 1, 13))
    expected = ndimage.convolve(x, np.ones([2 * min(radius, n) + 1 for n in x.shape], int), mode="constant")
    np.testing.assert_array_equal(window_sums(x, radius), expected)


def test_nan_and_masked_arrays_are_masks():
    expected = segment(fuzzy(), IMAGE, mask=MASK, smooth=1).labels
    np.testing.assert_array_equal(segment(fuzzy(), np.ma.masked_invalid(HOLED), smooth=1).labels, expected)
    model = segment(fuzzy(nan_policy="omit"), HOLED, smooth=1)
    assert np.mean(model.labels == expected) > 0.99
    np.testing.assert_array_equal(model.labels < 0, ~MASK)


@pytest.mark.parametrize("soft", [False, True])
def test_dask_results_are_lazy_and_seamless(soft):
    estimator = fuzzy() if soft else xc.KMeans(3, random_state=0)
    options = {"mask": MASK, "smooth": 2, "memberships": soft}
    lazy = segment(estimator, da.from_array(HOLED, (10, 16, 1)), **options)
    whole = segment(lazy.estimator, HOLED, **options)
    np.testing.assert_array_equal(lazy.labels.compute(), whole.labels)
    if soft:
        np.testing.assert_array_equal(lazy.memberships.compute(), whole.memberships)


def test_a_data_array_keeps_its_coordinates():
    xr = pytest.importorskip("xarray")
    coords = {"band": ["red", "nir"], "y": np.arange(21.0), "x": 5 + np.arange(30.0), "spatial_ref": 0}
    image = xr.DataArray(np.moveaxis(IMAGE, -1, 0), coords, ("band", "y", "x"))
    mask = xr.DataArray(MASK.T, dims=("x", "y"))
    result = segment(fuzzy(), image, mask=mask, memberships=True)
    np.testing.assert_array_equal(result.labels, segment(fuzzy(), IMAGE, mask=MASK).labels)
    assert (result.labels.dims, result.memberships.dims) == (("y", "x"), ("y", "x", "cluster"))
    assert result.labels.coords.equals(image.isel(band=0, drop=True).coords)
    renamed = image.rename(band="time")
    assert segment(result.estimator, renamed, channel_axis="time", mask=mask).labels.equals(result.labels)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (TRUTH, {}, "channel_axis=None"),
        (IMAGE, {"channel_axis": 3}, "not an axis"),
        (IMAGE, {"mask": MASK.T}, r"shape without its channels, \(21, 30\)"),
        (IMAGE, {"mask": 0 * MASK}, "false everywhere"),
        (IMAGE, {"smooth": -1}, "smooth must be"),
        (IMAGE, {"memberships": True}, "KMeans has no memberships"),
        (IMAGE[:0], {}, "no pixels"),
    ],
)
def test_errors_name_the_cause(image, options, message):
    with pytest.raises(ValueError, match=message):
        segment(xc.KMeans(3), image, **options)


def test_a_fitted_estimator_needs_its_channels():
    with pytest.raises(ValueError, match="Check channel_axis"):
        segment(xc.KMeans(3).fit(IMAGE[0]), IMAGE, channel_axis=0)


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_a_model_with_named_bands_is_applied_without_a_warning(wrap):
    bands = pd.DataFrame(IMAGE.reshape(-1, 2), columns=["B3", "B4"])
    model = xc.KMeans(3, random_state=0).fit(bands)
    result = segment(model, wrap(IMAGE))
    assert np.array_equal(np.asarray(result.labels), model.labels_.reshape(TRUTH.shape))
    assert result.estimator.feature_names_in_.tolist() == ["B3", "B4"]


def test_a_patch_of_noise_stays_noise_and_a_speck_goes():
    image = np.array(IMAGE)
    image[5:10, 3:8] = image[15, 25] = 50
    model = fuzzy(noise=3.0).fit(IMAGE.reshape(-1, 2))
    labels, shares, _ = segment(model, image, smooth=1, memberships=True)
    assert np.all(labels[6:9, 4:7] == -1)
    assert shares[6:9, 4:7].max() < 0.01
    assert labels[15, 25] == 2
