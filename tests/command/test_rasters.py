"""A class map lines up with its scene, whatever the scene's layout and its way of marking nodata."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

import xpcluster as xc

from .scenes import CUBE, HOLE, PLACE, TILES, TRUTH, classes, holed, opened, scene


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr("xpcluster._cli.rasters.scene._WINDOW", 2**11)


@pytest.mark.parametrize(
    "layout",
    [
        {"blockysize": 1},
        {"interleave": "band", "compress": "lzw"},
        TILES,
        {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "deflate"},
    ],
)
def test_the_map_lines_up(command, layout):
    scene(holed(0), nodata=0, **layout).close()
    summary = command("fit scene.tif -k 3 --max-samples 300 -o classes.tif --stats stats.csv")
    with rasterio.open("classes.tif") as file:
        assert (file.crs, file.transform, file.nodata) == (PLACE["crs"], PLACE["transform"], 0)
        assert file.compression.name == "deflate"
        assert len({file.colormap(1)[j] for j in range(4)}) == 4
        np.testing.assert_array_equal(file.read(1), np.where(HOLE, 0, TRUTH))
    assert (summary["omitted"], summary["sample"]) == (HOLE.sum(), 300)
    pixels = [CUBE[0][(j == TRUTH) & ~HOLE] for j in (1, 2, 3)]
    area = 902e-6 / 0.9996**2  # UTM's scale on its central meridian
    expected = [[len(each), len(each) * area, each.mean(), each.std()] for each in pixels]
    stats = pd.read_csv("stats.csv")[["pixels", "area_km2", "mean band_1", "std band_1"]]
    np.testing.assert_allclose(stats, expected, 1e-6)


@pytest.mark.parametrize("way", ["nan", "lowest float", "negative", "option", "mask", "alpha"])
def test_every_kind_of_nodata(command, way):
    if way == "mask":
        with scene() as file:
            file.write_mask(~HOLE)
    elif way == "alpha":
        scene(np.r_[CUBE, [255 * ~HOLE]], photometric="RGB", alpha="YES").close()
    else:
        fill, dtype = {"nan": (np.nan, "float32"), "lowest float": (-3.4e38, "float32")}.get(
            way, (-99, "int16")
        )
        scene(holed(fill), dtype, nodata=None if way in ("nan", "option") else fill).close()
    command("fit scene.tif -k 3 -o classes.tif" + " --nodata -99" * (way == "option"))
    np.testing.assert_array_equal(classes(), np.where(HOLE, 0, TRUTH))


def test_memberships_a_report_and_a_model_of_some_bands(command):
    with scene(holed(0), nodata=0) as file:
        file.descriptions = ("red", "green", "blue")
    options = "--method fcm --engine array-api --bands green,3 --memberships --report report.html"
    command(f"fit scene.tif -k 3 {options} -o classes.tif --save model.npz")
    with rasterio.open("classes.memberships.tif") as file:
        shares = file.read()
    assert np.isnan(shares[:, HOLE]).all()
    np.testing.assert_array_equal(shares.argmax(axis=0)[~HOLE] + 1, TRUTH[~HOLE])
    assert "The class map" in Path("report.html").read_text(encoding="utf-8")

    with scene(np.stack([CUBE[2], CUBE[1], 0 * CUBE[0]]), name="next.tif") as file:
        file.descriptions = ("blue", "green", "red")
    assert command("predict model.npz next.tif -o next-classes.tif")["features"] == ["green", "blue"]
    np.testing.assert_array_equal(classes("next-classes.tif"), TRUTH)


def test_more_classes_than_a_byte_holds_and_ground_control_points(command):
    points = [
        GroundControlPoint(row, column, 10 + column, 50 - row) for row, column in [(0, 0), (0, 9), (9, 0)]
    ]
    scene(place={"crs": "EPSG:4326", "gcps": points}).close()
    summary = command("fit scene.tif -k 300 --init random --n-init 1 -o classes.tif")
    assert np.bincount(classes().ravel()).tolist() == [0, *summary["sizes"]]
    with rasterio.open("classes.tif") as file:
        assert [(each.x, each.y) for each in file.gcps[0]] == [(each.x, each.y) for each in points]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("cut.tif", each) for each in ({}, TILES, {"compress": "lzw"})),
        ("cut.bil", {"driver": "ENVI"}),
        ("cut.bil", {"driver": "EHdr", "place": {}}),
        ("cut.png", {"driver": "PNG"}),
        ("cut.jpg", {"driver": "JPEG"}),
        ("cut.jp2", {"driver": "JP2OpenJPEG"}),
    ],
)
def test_a_scene_that_was_cut_short_is_an_error(command, name, options):
    scene(name=name, **options).close()
    os.truncate(name, os.path.getsize(name) * 5 // 6)
    assert "damaged" in command.error(f"fit {name} -k 3 -o classes.tif")
    assert not Path("classes.tif").exists()


def test_scenes_with_nothing_to_cluster(command):
    scene(0 * CUBE, nodata=0).close()
    assert "no pixel with data" in command.error("fit scene.tif")
    with scene(CUBE[:1], photometric="palette") as file:
        file.write_colormap(1, {0: (0, 0, 0, 255)})
    assert "colour table" in command.error("fit scene.tif")


def test_landsat(command, data):
    command(f"fit '{data}/RGB.byte.tif' -k 8 --method isodata -o classes.tif")
    with rasterio.open(data / "RGB.byte.tif") as original, rasterio.open("classes.tif") as file:
        assert (file.crs, file.transform) == (original.crs, original.transform)
        np.testing.assert_array_equal(file.read(1) == 0, (original.read() == 0).any(axis=0))


@pytest.mark.parametrize(
    ("dtype", "fill", "options"),
    [
        ("float32", np.finfo("float32").min, {"nodata": -3.40282e38}),
        ("float64", -9.9, {"nodata": -9.9, **TILES}),
        ("int16", -7, {"nodata": -7, **TILES}),
        ("int64", 2**40, {"nodata": 2**40}),
        ("uint8", 0, {"nodata": 0, "driver": "PNG"}),  # a colour key
    ],
)
def test_gdal_decides_what_is_nodata(command, dtype, fill, options):
    name = "scene.png" if "driver" in options else "scene.tif"
    cube = np.where(HOLE, fill, CUBE)
    cube[0, 60:] = fill
    scene(cube, dtype, name, **options).close()
    command(f"fit {name} -k 3 -o classes.tif")
    with opened(name) as file:
        np.testing.assert_array_equal(classes() > 0, file.read_masks().all(axis=0))
    assert not classes()[HOLE].any()


def test_a_band_that_is_a_feature_is_no_mask(command):
    scene(np.r_[CUBE, [9 * ~HOLE]]).close()  # GDAL calls the fourth of four bytes transparency
    assert command("fit scene.tif -k 3 --bands 1-4")["omitted"] == 0


@pytest.mark.parametrize(
    ("dtype", "fill"), [("int16", -9999), ("float32", -3.4e38), ("float32", 9.97e36), ("uint16", 0)]
)
def test_an_undeclared_fill_is_omitted_and_reported(command, dtype, fill):
    scene(np.where(HOLE, fill, CUBE), dtype).close()
    assert f"{fill:g} in every band" in command("fit scene.tif -k 3 -o classes.tif")["notes"][0]
    np.testing.assert_array_equal(classes(), np.where(HOLE, 0, TRUTH))
    assert command("fit scene.tif -k 2 --nodata none")["omitted"] == 0


def test_black_is_a_colour_in_a_photograph(command):
    scene(np.where(HOLE, 0, CUBE), place={}).close()
    assert command("fit scene.tif -k 4")["sizes"][0] == HOLE.sum()


def scaled(name, shift):
    with scene(10 * CUBE + shift, "uint16", name) as file:
        file.scales, file.offsets = [1e-4] * 3, [-1e-4 * shift] * 3


def test_scale_and_offset_are_applied(command):
    scaled("old.tif", 0)
    scaled("new.tif", 1000)
    centers = command("fit old.tif -k 3 --save model.npz")["centers"]
    np.testing.assert_allclose(np.array(centers)[:, 0], [0.064, 0.124, 0.184], atol=1e-3)
    assert command("predict model.npz new.tif -o classes.tif")["notes"] == []
    np.testing.assert_array_equal(classes(), TRUTH)


def test_a_model_of_format_1_takes_values_as_they_are_stored(command):
    path = Path(__file__).parents[1] / "models/v1/kmeans.npz"
    centers = xc.load(path).cluster_centers_
    with scene(np.moveaxis(centers[TRUTH - 1], -1, 0), "float64") as file:
        file.scales = [1e-4] * file.count
        file.descriptions = list(getattr(xc.load(path), "feature_names_in_", file.descriptions))
    assert "format 1" in command(f"predict '{path}' scene.tif -o classes.tif")["notes"][0]
    np.testing.assert_array_equal(classes(), TRUTH)


@pytest.mark.parametrize("saved_by", ["command", "library"])
def test_predict_says_when_values_are_far_from_the_fit(command, saved_by):
    scene(CUBE, "float32").close()
    if saved_by == "command":
        command("fit scene.tif -k 3 --save model.npz")
    else:
        xc.save(xc.KMeans(3, random_state=0).fit(CUBE.reshape(3, -1).T.astype("float32")), "model.npz")
    for cube, far in [(CUBE + 3, False), (CUBE + 100, True), (CUBE / 1e4, True)]:
        scene(cube, "float32").close()
        assert any("far outside" in note for note in command("predict model.npz scene.tif")["notes"]) == far


@pytest.mark.parametrize(("name", "given"), [("s", "s"), ("s.dat", "s.dat"), ("s.dat", "s.hdr")])
def test_envi_files_and_their_bad_bands(command, name, given):
    noise = np.random.default_rng(0).integers(30_000, size=(1, *TRUTH.shape))
    scene(np.r_[noise, CUBE], "int16", name, {}, "ENVI").close()
    with open("s.hdr", "a") as file:
        file.write("bbl = {0, 1.0,\n 1, 1}\n")
    assert list(command(f"fit {given} -k 3 -o classes.tif")["left_out"].values()) == ["marked bad"]
    np.testing.assert_array_equal(classes(), TRUTH)


def test_further_pages_are_named(command):
    scene().close()
    scene(append_subdataset="YES").close()
    assert "2 pages" in command("fit scene.tif -k 3")["notes"][0]


POINTS = [GroundControlPoint(r, c, 10 + c / 1e3, 50 - r / 1e3) for r, c in [(0, 0), (0, 90), (70, 0)]]
ROTATED_POLE = "+proj=ob_tran +o_proj=longlat +o_lat_p=39.25 +lon_0=198 +R=6371229"
ONE = [1.0] + [0.0] * 19
RPCS = RPC(0, 100, 50, 0.035, ONE, [0, 0, -1] + [0] * 17, 35, 35, 10, 0.045, ONE, [0, 1] + [0] * 18, 45, 45)


@pytest.mark.parametrize(
    "place",
    [
        {"crs": ROTATED_POLE, "transform": rasterio.Affine(0.1, 0, 0, 0, -0.1, 0)},  # needs a sidecar
        {"crs": "EPSG:4326", "gcps": POINTS},
        {"crs": rasterio.CRS(), "gcps": POINTS},
        {"rpcs": RPCS},
        {},
    ],
)
def test_georeferencing_survives(command, place):
    with scene(place=place) as file:
        file.update_tags(AREA_OR_POINT="Point")
    command("fit scene.tif -k 3 --classify likelihood --confidence -o classes.tif")

    def georeferencing(name):
        with opened(name) as file:
            points = [(each.row, each.col, each.x, each.y) for each in file.gcps[0]]
            return file.crs, file.transform, points, file.gcps[1], file.rpcs

    assert georeferencing("scene.tif") == georeferencing("classes.tif")
    assert georeferencing("scene.tif") == georeferencing("classes.confidence.tif")
    assert not list(Path().glob(".*"))


def band_of_latitudes(south, north, degrees):
    """Its area in square kilometres on WGS 84, by the closed formula."""
    e, sines = 0.0818191908426, np.sin(np.radians([south, north]))
    integral = sines / (1 - (e * sines) ** 2) + np.arctanh(e * sines) / e
    return 6378.137**2 * (1 - e**2) * np.radians(degrees) / 2 * np.diff(integral)[0]


def mercator_latitude(y):
    return np.degrees(np.arctan(np.sinh(y / 6378137)))


@pytest.mark.parametrize(
    ("place", "edges", "degrees"),
    [
        ({"crs": "EPSG:4326", "transform": rasterio.Affine(4, 0, -180, 0, -0.3, 90)}, (90, 60, 0), 360),
        (
            {"crs": "EPSG:3857", "transform": rasterio.Affine(1e3, 0, 0, 0, -1e4, 9e6)},
            mercator_latitude(np.array([9e6, 8e6, 6e6])),
            np.degrees(9e4 / 6378137),
        ),
        ({"crs": "EPSG:4326", "gcps": POINTS}, (50, 49.9, 49.7), 0.09),
        ({"rpcs": RPCS}, (50.035, 49.935, 49.735), 0.09),
    ],
)
def test_areas_are_ground_areas(command, place, edges, degrees):
    scene(1 + (np.indices((1, 300, 90))[1] >= 100), place=place).close()
    command("fit scene.tif -k 2 --stats stats.csv")
    expected = [band_of_latitudes(edges[j + 1], edges[j], degrees) for j in (0, 1)]
    np.testing.assert_allclose(pd.read_csv("stats.csv")["area_km2"], expected, 1e-4)


def test_areas_where_a_map_runs_off_the_globe(command):
    place = {"crs": "ESRI:54009", "transform": rasterio.Affine(4e5, 0, -18e6, 0, -2.6e5, 9.1e6)}
    scene(place=place).close()
    summary = command("fit scene.tif -k 3 --stats stats.csv")
    np.testing.assert_allclose(summary["areas_km2"], 400 * 260 * np.array(summary["sizes"]), 0.01)


def test_a_disk_that_fills_leaves_the_earlier_map(command):
    resource = pytest.importorskip("resource")
    scene(np.tile(CUBE, (1, 1, 6))).close()
    command("fit scene.tif -k 3 -o classes.tif")
    earlier, usual = Path("classes.tif").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for short in (1, 300, len(earlier) // 4, len(earlier) * 3 // 4):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) - short, usual[1]))
        try:
            assert "Cannot write classes.tif" in command.error("fit scene.tif -k 3 -o classes.tif")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        assert Path("classes.tif").read_bytes() == earlier
