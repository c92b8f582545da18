"""Small scenes for the command's tests."""

import warnings

import numpy as np
import rasterio

SHAPE = (70, 90)
TRUTH = np.random.default_rng(0).integers(1, 4, SHAPE)
CUBE = 60 * TRUTH + np.random.default_rng(1).integers(9, size=(3, *SHAPE))
HOLE = np.add.outer(np.arange(70), np.arange(90)) < 50  # covers whole windows and parts of others
PLACE = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 2, 5e5, 1, -30, 4e6)}
TILES = {"tiled": True, "blockxsize": 16, "blockysize": 16}


def opened(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        return rasterio.open(*arguments, **options)


def scene(cube=CUBE, dtype="uint8", name="scene.tif", place=PLACE, driver="GTiff", **options):
    """The file, still open."""
    file = opened(name, "w", driver, *cube.shape[::-1], dtype=dtype, **place, **options)
    file.write(cube.astype(dtype))
    return file


def holed(fill):
    """The fill is in one band only."""
    return np.stack([CUBE[0], np.where(HOLE, fill, CUBE[1]), CUBE[2]])


def classes(name="classes.tif"):
    with opened(name) as file:
        return file.read(1)
