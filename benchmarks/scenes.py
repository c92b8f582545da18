"""A scene from its file to a smoothed map, against GRASS; and a noisy volume, against scikit-fuzzy."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

import xpcluster as xc

from .commands import TILES, K, command, make_scene
from .harness import OURS, compare, installed

# GRASS reads the file in place, and gets our compression and every core. It keeps its sample of 10,000
# pixels, which is quicker than ours; given 500,000, its i.cluster 8.2 ended with one class.
GRASS_STEPS = {
    "r.external": "r.external -r input={scene} output=b && g.region raster=b.1",
    "i.group": "i.group group=g subgroup=g input={bands}",
    "i.cluster": "i.cluster group=g subgroup=g signaturefile=s classes={k}",
    "i.maxlik": "i.maxlik group=g subgroup=g signaturefile=s output=classes",
    "r.neighbors": "r.neighbors input=classes output=smooth method=mode size=3 nprocs=$(nproc)",
    "r.out.gdal": "r.out.gdal -c input=smooth output={out} type=Byte createopt=COMPRESS=DEFLATE,ZLEVEL=1",
}


def grass(scene, folder):
    """The seconds of each step."""
    location = Path(folder, "location")
    subprocess.run(["grass", "-c", scene, "-e", location], capture_output=True, check=True)
    bands = ",".join(f"b.{j + 1}" for j in range(6))
    words = {"bands": bands, "k": K, "out": Path(folder, "grass.tif")}
    steps = [f"{line.format(scene=scene, **words)} >&2 && date +%s.%N" for line in GRASS_STEPS.values()]
    line = ["grass", location / "PERMANENT", "--exec", "sh", "-c", " && ".join(["date +%s.%N", *steps])]
    clock = subprocess.run(line, capture_output=True, text=True, check=True).stdout.split()
    assert Path(location, "PERMANENT/signatures/sig/s/sig").read_text().count("#Class") == K
    return dict(zip(GRASS_STEPS, np.diff(list(map(float, clock[-len(steps) - 1 :]))), strict=True))


def scene(side=10_000, peer=True):
    print(f"\nA scene of {side:,} x {side:,} x 6, k={K}, by likelihood, with a majority filter of 3 x 3")
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "scene.tif")
        make_scene(data, side, **TILES)
        line = "fit", data, "-k", K, "--classify", "likelihood", "--smooth", 1, "-o", Path(folder, "out.tif")
        ours = min(command(*line) for _ in range(2))
        print(f"  {OURS:34}{ours.seconds:7.1f} s {ours.megabytes:6.0f} MB", flush=True)
        if peer and shutil.which("grass"):
            steps = grass(data, folder)
            two = {"GRASS, i.cluster and i.maxlik": steps["i.cluster"] + steps["i.maxlik"]}
            for name, seconds in (two | {"GRASS, the whole job": sum(steps.values())}).items():
                print(f"  {name:34}{seconds:7.1f} s {seconds / ours.seconds:6.1f}x")
            print("   ", ", ".join(f"{name} {seconds:.1f}" for name, seconds in steps.items()))


def make_volume(side):
    """A ball in a shell, under noise of nearly half the step between the classes; and the true classes."""
    axes = np.ogrid[(slice(-0.5, 0.5, side * 1j),) * 3]
    radii = np.sqrt(sum(each.astype("float32") ** 2 for each in axes))
    truth = (radii < 0.46).astype("uint8") + (radii < 0.3)
    return truth + 0.45 * np.random.default_rng(0).standard_normal(truth.shape, "float32"), truth


def volume(side=256, peer=True):
    image, truth = make_volume(side)

    def ours(smooth=1):
        return xc.segment(
            xc.FuzzyCMeans(3, m=2, random_state=0), image, channel_axis=None, smooth=smooth
        ).labels

    def theirs():
        from skfuzzy import cmeans

        # It stops on the norm of the change of all memberships; this is 0.001 for each, in the mean square.
        centers, shares = cmeans(image.reshape(1, -1), 3, 2, 1e-3 * (3 * image.size) ** 0.5, 300, seed=0)[:2]
        shares = shares[np.argsort(centers[:, 0])].reshape(3, *image.shape)
        return ndimage.uniform_filter(shares, (1, 3, 3, 3)).argmax(axis=0)

    contenders = {OURS: ours, "without smoothing": lambda: ours(0)}
    if peer and installed("skfuzzy"):
        contenders["scikit-fuzzy and SciPy"] = theirs
    title = f"A volume of {side} cubed with smooth=1; the objective is the share of voxels that are right"
    compare(title, contenders, lambda labels: np.mean(labels == truth))


def main(only=None):
    for case in (scene, volume):
        if not only or only in case.__name__:
            case()
