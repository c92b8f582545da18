"""The sieve, the colours of classes and maximum likelihood, apart from any file."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from xpcluster._estimators.likelihood import likelihood_classifier
from xpcluster._images.colors import class_colors
from xpcluster._images.sieve import sieve
from xpcluster._images.signatures import Signatures

from .reference_images import log_densities, patch_sizes


def sieved(classes, least):
    result = np.array(classes, np.uint8)
    sieve(lambda: result, int(result.max()), least)
    return result


@pytest.mark.parametrize("seed", range(30))
def test_only_islands_stay_small_and_large_patches_stay(seed):
    rng = np.random.default_rng(seed)
    shape, least = rng.integers(1, 30, 2), int(rng.choice([2, 3, 7, 20, 10**9]))
    before = rng.choice(5, shape, p=rng.dirichlet(np.ones(5)))
    after = sieved(before, least)
    sizes, bordered = patch_sizes(after)
    assert not np.any(bordered & (sizes < least))
    np.testing.assert_array_equal(after == 0, before == 0)
    large = patch_sizes(before)[0] >= least
    np.testing.assert_array_equal(after[large], before[large])


def test_a_patch_takes_the_class_of_its_longest_border():
    before = [[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 1], [2, 3, 3, 2, 2, 1], [2, 2, 2, 2, 2, 1]]
    assert sieved(before, 3)[2].tolist() == [2, 2, 2, 2, 2, 1]


def test_classes_that_look_alike_get_colours_apart():
    labels = np.arange(13).reshape(1, 13) % 12
    palette = class_colors(np.broadcast_to([0.1, 0.3, 0.6], (1, 13, 3)), labels, 12)
    np.testing.assert_array_equal(palette[0], [0.1, 0.3, 0.6])
    assert pdist(palette).min() > 0.14
    assert np.all(palette.argmax(axis=1) == 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_likelihood_on_a_real_scene(data, dtype):
    with pytest.importorskip("rasterio").open(data / "RGB.byte.tif") as file:
        X = file.read().reshape(3, -1).T[::5]
    X = X[X.all(axis=1)]
    labels = np.digitize(X[:, 1], [25, 50, 80, 130, 256]).astype(np.int32)  # the last class is empty
    expected = log_densities(X, [X[labels == j].astype(float) for j in range(5)])
    found = likelihood_classifier(Signatures.of(X, labels, 6), dtype, None).predict(X)
    np.testing.assert_allclose(expected[np.arange(len(X)), found], expected.max(axis=1), 0, 1e-5)
