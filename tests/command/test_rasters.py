"""A class map lines up with its scene, whatever the scene's layout and its way of marking nodata."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from rasterio.control import GroundControlPoint

from xpcluster._cli import rasters

SHAPE = (70, 90)
TRUTH = np.random.default_rng(0).integers(1, 4, SHAPE)
CUBE = 60 * TRUTH + np.random.default_rng(1).integers(9, size=(3, *SHAPE))
HOLE = np.add.outer(np.arange(70), np.arange(90)) < 50  # covers whole windows and parts of others
PLACE = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 2, 5e5, 1, -30, 4e6)}


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(rasters, "_WINDOW", 2**11)


def scene(cube=CUBE, dtype="uint8", name="scene.tif", place=PLACE, **options):
    file = rasterio.open(name, "w", "GTiff", 90, 70, len(cube), dtype=dtype, **place, **options)
    file.write(cube.astype(dtype))
    return file


def holed(fill):
    """The fill is in one band only."""
    return np.stack([CUBE[0], np.where(HOLE, fill, CUBE[1]), CUBE[2]])


def classes(name="classes.tif"):
    with rasterio.open(name) as file:
        return file.read(1)


@pytest.mark.parametrize(
    "layout",
    [
        {"blockysize": 1},
        {"interleave": "band", "compress": "lzw"},
        {"tiled": True, "blockxsize": 16, "blockysize": 16},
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
    expected = [[len(each), len(each) * 902e-6, each.mean(), each.std()] for each in pixels]
    stats = pd.read_csv("stats.csv")[["pixels", "area_km2", "mean band_1", "std band_1"]]
    np.testing.assert_allclose(stats, expected)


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
    "options", [{}, {"tiled": True, "blockxsize": 16, "blockysize": 16}, {"compress": "lzw"}]
)
def test_a_scene_that_was_cut_short_is_an_error(command, options):
    scene(**options).close()
    Path("cut.tif").write_bytes(Path("scene.tif").read_bytes()[:-3000])
    assert "damaged" in command.error("fit cut.tif -k 3 -o classes.tif")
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
