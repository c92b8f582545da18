"""An analyst's job: band files and a mask in, and a finished map out, with no trace of the windows."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from rasterio import Affine, warp
from rasterio.shutil import copy as copy_raster
from scipy import ndimage, special
from scipy.io import netcdf_file

import xpcluster as xc

from ..reference_images import (
    jeffries_matusita,
    log_densities,
    majority_filter,
    patch_sizes,
    spatial_memberships,
)
from .scenes import HOLE, SHAPE, TILES, classes, opened, scene

RNG = np.random.default_rng(0)
FIELDS = np.digitize(ndimage.gaussian_filter(RNG.normal(size=SHAPE), 6), [-0.02, 0.02])
COVERS = np.array([[300, 500, 1100], [500, 1200, 500], [1500, 1200, 900]])  # water, grass and sand
NOISE = RNG.normal(size=(*SHAPE, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]]
PIXELS = (2000 + COVERS[FIELDS] + (150 + 100 * FIELDS[..., None]) * NOISE).astype("uint16")
CUBE = np.moveaxis(PIXELS, -1, 0) * ~HOLE
NORTH_UP = Affine(30, 0, 5e5, 0, -30, 4e6)


def write(name="scene.tif", cube=CUBE, change=None, crs="EPSG:32618", **options):
    place = {"crs": crs, "transform": NORTH_UP @ (change or Affine.identity())}
    scene(cube, "uint16", name, place, **{"nodata": 0} | options).close()


@pytest.fixture
def shrink_windows(monkeypatch):
    def shrink():
        monkeypatch.setattr("xpcluster._cli.rasters.scene._WINDOW", 2**11)
        monkeypatch.setattr("xpcluster._cli.rasters.mapping._TILE", 500)
        monkeypatch.setattr("xpcluster._cli.rasters.scratch._IN_MEMORY", 0)
        monkeypatch.setattr("xpcluster._images.sieve._STRIP", 200)

    return shrink


def test_band_files_give_the_stacked_map(command, shrink_windows):
    shrink_windows()
    coarse = CUBE[2:, ::2, ::2]
    write(cube=np.r_[CUBE[:2], coarse.repeat(2, 1).repeat(2, 2)])
    for day in ("0314", "0330"):
        write(f"T18_{day}_B02.tif", CUBE[:1], **TILES)
        write(f"T18_{day}_B03.tif", CUBE[1:2], compress="lzw")
        write(f"T18_{day}_B11.tif", coarse, Affine.scale(2))
    options = "-k 3 --max-samples 500"
    command(f"fit scene.tif {options} -o stacked.tif")
    files = "T18_0314_B02.tif T18_0314_B03.tif T18_0314_B11.tif"
    assert command(f"fit {files} {options} -o classes.tif --save m.npz")["features"] == ["B02", "B03", "B11"]
    np.testing.assert_array_equal(classes(), classes("stacked.tif"))
    command("predict m.npz T18_0330_B11.tif T18_0330_B02.tif T18_0330_B03.tif -o later.tif")
    np.testing.assert_array_equal(classes("later.tif"), classes())


def test_a_panchromatic_band_and_a_coarse_band_s_mask(command, shrink_windows):
    shrink_windows()
    write("B8.tif", np.ones((1, 139, 179)), Affine.translation(0.25, 0.25) @ Affine.scale(0.5))
    with scene(FIELDS[None] + 1, name="B4.tif", place={"crs": "EPSG:32618", "transform": NORTH_UP}) as file:
        file.write_mask(~HOLE)
    command("fit B4.tif B8.tif -k 3 -o classes.tif")
    np.testing.assert_array_equal(classes(), ((FIELDS + 1) * ~HOLE).repeat(2, 0).repeat(2, 1)[1:, 1:])


@pytest.mark.parametrize("layout", [{"blockysize": 1}, TILES])
def test_windows_that_cut_through_coarse_pixels(command, shrink_windows, layout):
    shrink_windows()
    write(cube=np.ones((1, 69, 90)), **layout)
    coarse = np.random.default_rng(0).integers(4, size=(1, 23, 30))
    place = {"crs": "EPSG:32618", "transform": NORTH_UP @ Affine.scale(3)}
    scene(coarse, "float32", "coarse.bsq", place, "ENVI", nodata=0).close()
    command("fit scene.tif coarse.bsq -k 3 -o classes.tif")
    np.testing.assert_array_equal(classes(), coarse[0].repeat(3, 0).repeat(3, 1))


def test_a_rim_that_coarse_bands_do_not_cover_is_nodata(command):
    write(cube=CUBE[:1, :, :89])
    write("coarse.tif", np.ones((2, 35, 44)), Affine.scale(2), nodata=None)
    assert command("fit scene.tif coarse.tif -k 3")["omitted"] == HOLE.sum() + 70


def test_the_variables_of_a_netcdf_file_are_bands(command):
    with netcdf_file("scene.nc", "w") as file:
        for name, length in zip("yx", SHAPE, strict=True):
            file.createDimension(name, length)
        for name, band in zip(("red", "green", "blue"), CUBE, strict=True):
            file.createVariable(name, "h", ("y", "x"))[:] = band
    summary = command("fit scene.nc -k 1 --bands blue,red")
    np.testing.assert_allclose(summary["centers"][0], CUBE[[2, 0]].mean(axis=(1, 2)), 1e-6)


@pytest.mark.parametrize(
    ("other", "how"),
    [
        ({"crs": "EPSG:32619"}, "EPSG:32618 and EPSG:32619"),
        ({"change": Affine.translation(0.5, 0)}, "(500015, 4000000)"),
        ({"cube": CUBE[:, :69]}, "90 by 70 and 90 by 69"),
        ({"cube": CUBE[:, :30, :45], "change": Affine.scale(2)}, "(502700, 3998200)"),
    ],
)
def test_files_that_do_not_line_up(command, other, how):
    write()
    write("other.tif", **other)
    message = command.error("fit scene.tif other.tif")
    assert "do not line up" in message
    assert how in message


@pytest.mark.parametrize("kind", ["raster", "clipped raster", "degrees", "named crs"])
def test_a_mask(command, shrink_windows, kind):
    shrink_windows()
    write()
    inside = np.zeros(SHAPE, bool)
    inside[20:60, 30:80] = True
    inside[30:40, 50:60] = False
    name = "mask.tif" if "raster" in kind else "mask.geojson"
    if kind == "raster":
        write(name, 7 * inside[None], nodata=None)
    elif kind == "clipped raster":
        write(name, inside[None, 20:60:2, 30:80:2], Affine.translation(30, 20) @ Affine.scale(2), nodata=None)
    else:
        boxes = [(30, 20, 80, 60), (50, 30, 60, 40)]
        rings = [[NORTH_UP @ p for p in [(a, b), (c, b), (c, d), (a, d), (a, b)]] for a, b, c, d in boxes]
        polygon, crs = (
            {"type": "Polygon", "coordinates": rings},
            {"properties": {"name": "urn:ogc:def:crs:EPSG::32618"}},
        )
        if kind == "degrees":
            polygon, crs = warp.transform_geom("EPSG:32618", "EPSG:4326", polygon), None
        features = [{"type": "Feature", "geometry": each} for each in (polygon, None)]
        Path(name).write_text(json.dumps({"type": "FeatureCollection", "features": features, "crs": crs}))
    summary = command(f"fit scene.tif -k 1 --mask {name} -o classes.tif")
    np.testing.assert_array_equal(classes(), inside)
    np.testing.assert_allclose(summary["centers"][0], PIXELS[inside].mean(axis=0), 1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"type": "Point", "coordinates": [0, 0]}', "no polygons"),
        ("[1,", "not GeoJSON"),
        (
            '{"type": "Polygon", "coordinates": [[[5e5, 4e6], [6e5, 4e6], [5e5, 3e6], [5e5, 4e6]]]}',
            "longitudes",
        ),
        ('{"type": "Polygon", "coordinates": [[[-75, 1], [-74, 1], [-75, 2], [-75, 1]]]}', "overlap"),
    ],
)
def test_masks_that_cannot_be_used(command, text, message):
    write()
    Path("mask.json").write_text(text)
    assert message in command.error("fit scene.tif --mask mask.json")


@pytest.mark.parametrize(
    "options",
    ["--smooth 2 --sieve 12", "--method fcm --smooth 1 --sieve 5", "--classify likelihood --smooth 1"],
)
@pytest.mark.parametrize("layout", [{"blockysize": 1}, TILES])
def test_windows_leave_no_seams(command, shrink_windows, options, layout):
    write(**layout)
    whole = command(f"fit scene.tif -k 4 --max-samples 900 {options} -o whole.tif --stats whole.csv")
    shrink_windows()
    command(f"fit scene.tif -k 4 --max-samples 900 {options} -o classes.tif --stats stats.csv")
    np.testing.assert_array_equal(classes(), classes("whole.tif"))
    assert np.bincount(classes().ravel()).tolist() == [HOLE.sum(), *whole["sizes"]]
    pd.testing.assert_frame_equal(pd.read_csv("stats.csv"), pd.read_csv("whole.csv"), rtol=1e-9)


def test_the_majority_filter_and_the_sieve(command):
    write()
    command("fit scene.tif -k 3 -o plain.tif --save model.npz")
    plain = classes("plain.tif")
    command("predict model.npz scene.tif --smooth 1 -o classes.tif")
    np.testing.assert_array_equal(classes(), majority_filter(plain.astype(int) - 1, 1) + 1)
    command("predict model.npz scene.tif --sieve 10 -o classes.tif")
    assert patch_sizes(plain)[0][~HOLE].min() == 1
    assert patch_sizes(classes())[0][~HOLE].min() >= 10


def test_fuzzy_smoothing_is_that_of_segment(command, shrink_windows):
    shrink_windows()
    write(**TILES)
    command(
        "fit scene.tif -k 3 --method fcm --smooth 2 --memberships --confidence -o classes.tif --save m.npz"
    )
    model = xc.load("m.npz")
    np.testing.assert_array_equal(classes(), xc.segment(model, PIXELS, mask=~HOLE, smooth=2).labels + 1)
    shares = model.predict_proba(PIXELS.reshape(-1, 3)).reshape(*SHAPE, 3)
    expected = spatial_memberships(np.where(HOLE[..., None], np.nan, shares), 2)
    with opened("classes.memberships.tif") as file:
        np.testing.assert_allclose(np.moveaxis(file.read(), 0, -1), expected, atol=1e-6)
    np.testing.assert_allclose(classes("classes.confidence.tif"), expected.max(axis=-1), atol=1e-6)


def test_likelihood_agrees_with_a_reference(command):
    write()
    command("fit scene.tif -k 3 -o plain.tif --save model.npz")
    groups = [PIXELS[classes("plain.tif") == j].astype(float) for j in (1, 2, 3)]
    expected = log_densities(PIXELS[~HOLE], groups)
    command("fit scene.tif -k 3 --classify likelihood --confidence -o classes.tif")
    np.testing.assert_array_equal(classes()[~HOLE], expected.argmax(axis=1) + 1)
    assert (classes() != classes("plain.tif")).any()
    confidence = classes("classes.confidence.tif")[~HOLE]
    np.testing.assert_allclose(confidence, special.softmax(expected, axis=1).max(axis=1), atol=1e-5)

    write("part.tif", CUBE[:, 50:])  # is classified by the covariances of the fit, and not by its own
    command("predict model.npz part.tif --classify likelihood -o part-classes.tif")
    np.testing.assert_array_equal(classes("part-classes.tif"), classes()[50:])


def test_likelihood_with_a_saturated_class_and_a_constant_band(command):
    write(cube=np.r_[np.where(HOLE, 9000, CUBE), np.ones((1, *SHAPE))])
    command("fit scene.tif -k 4 --classify likelihood -o classes.tif")
    np.testing.assert_array_equal(classes() == 4, HOLE)


def test_covariances_and_separability(command):
    write()
    command("fit scene.tif -k 3 --smooth 1 -o classes.tif --stats stats.csv")
    stats, groups = pd.read_csv("stats.csv"), [PIXELS[classes() == j].astype(float) for j in (1, 2, 3)]
    covariances = [np.cov(each.T, ddof=0)[np.triu_indices(3)] for each in groups]
    np.testing.assert_allclose(stats.filter(like="covariance"), covariances)
    expected = [[jeffries_matusita(a, b) for b in groups] for a in groups]
    np.testing.assert_allclose(stats.filter(like="separability"), expected, atol=1e-9)


def test_the_map_is_ready_for_a_gis(command):
    with scene(np.tile(CUBE[::-1], (1, 1, 6)), "uint16", nodata=0) as file:
        file.descriptions = ("blue", "green", "red")
    command("fit scene.tif -k 3 --sieve 4 --seed 5 -o classes.tif")
    with opened("classes.tif") as file:
        assert file.overviews(1) == [2, 4]
        assert {"estimator": "KMeans", "random_state": "5", "sieve": "4"}.items() <= file.tags().items()
        hues = [np.argmax(file.colormap(1)[j][:3]) for j in (1, 2, 3)]
    assert hues == [2, 1, 0]  # water is blue, grass green and sand reddish
    copy_raster("classes.tif", "as-read.vrt", driver="VRT")  # shows what GDAL, and so QGIS, takes from it
    names = [each.text for each in ElementTree.parse("as-read.vrt").iter("Category")]
    assert names == ["No data", "Class 1", "Class 2", "Class 3"]


def test_the_report(command):
    with scene(CUBE, "uint16", nodata=0) as file:
        file.descriptions = ("<b>one", "two", "three")
    summary = command("fit scene.tif -k 4 --report report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "<b>one" not in page
    assert f"<td>{summary['areas_km2'][0]:.4g}</td>" in page
    assert f"<td>{np.sort(summary['separability'])[:, 1].min():.2f}</td>" in page


@pytest.mark.parametrize("method", ["kmeans", "fcm", "isodata"])
def test_with_no_k_a_scene_gets_five_to_ten_classes(command, method):
    write()
    assert 5 <= command(f"fit scene.tif --method {method} --max-samples 500")["n_clusters"] <= 10


def test_with_no_k_a_picture_of_three_colours_gets_three(command):
    write(cube=np.moveaxis(COVERS[FIELDS], -1, 0))
    assert sorted(command("fit scene.tif")["sizes"]) == sorted(np.bincount(FIELDS.ravel()))


def test_noise_is_counted_apart_from_nodata(command):
    cube = np.array(CUBE)
    cube[:, 60, 60:65] = np.random.default_rng(0).integers(6000, 9000, (3, 5))
    write(cube=cube)
    summary = command("fit scene.tif -k 3 --method fcm --noise -o classes.tif")
    assert not classes()[60, 60:65].any()
    assert (summary["omitted"], summary["noise"]) == (HOLE.sum(), np.sum(classes()[~HOLE] == 0))


def test_isodata_stays_near_its_hint_whatever_the_seed(command, data):
    line = f"fit '{data}/RGB.byte.tif' --method isodata -k 8 --max-samples 20000 --seed"
    counts = [command(f"{line} {seed}")["n_clusters"] for seed in range(5)]
    assert 6 <= min(counts) <= max(counts) <= min(min(counts) + 1, 10)


def test_min_size_counts_pixels_of_the_scene_and_not_of_the_sample(command):
    write(cube=np.moveaxis(COVERS[FIELDS] + 10 * NOISE, -1, 0))
    least = np.bincount(FIELDS.ravel()).min()
    line = "fit scene.tif --method isodata -k 3 --max-std 50 --max-samples 1000 --min-size"
    assert [command(f"{line} {share * least}")["n_clusters"] for share in (0.7, 1.3)] == [3, 2]
