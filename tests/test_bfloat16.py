"""bfloat16 rows give what the same values give as float32, from NumPy, PyTorch and JAX."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import xpcluster as xc
from xpcluster._xp import to_host

from .support import assert_close, groups

SINGLES = groups(90, 5, k=3, spread=4, dtype=bfloat16)[0].astype(np.float32)


@pytest.fixture(params=["numpy", "torch", "jax.numpy"])
def halves(request):
    """Makes a bfloat16 array of one library."""
    xp = pytest.importorskip(request.param)
    return lambda values: xp.asarray(values, dtype=getattr(xp, "bfloat16", bfloat16))


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"scale": "standard"}], ids=str)
@pytest.mark.parametrize("Estimator", [xc.KMeans, xc.FuzzyCMeans])
def test_fits_have_the_same_bits(halves, Estimator, options):
    X = halves(SINGLES)
    expected, model = (Estimator(3, init=each[:3], **options).fit(each) for each in (SINGLES, X))
    assert model.engine_ == "numba"
    assert type(model.labels_) is type(model.cluster_centers_) is type(X)
    np.testing.assert_array_equal(to_host(model.cluster_centers_), expected.cluster_centers_, strict=True)
    np.testing.assert_array_equal(to_host(model.transform(X[::2])), expected.transform(SINGLES[::2]))


def test_nan_is_found(halves):
    X = SINGLES.copy()
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 2"):
        xc.KMeans(3).fit(halves(X))
    assert xc.KMeans(3, nan_policy="omit").fit(halves(X)).labels_[7] == -1


@pytest.mark.parametrize(
    "job",
    [
        lambda X: xc.KMeans(3, random_state=0).fit(X).cluster_centers_,
        lambda X: xc.KMeans(3, init=SINGLES[:3], engine="array-api").fit(X).cluster_centers_,
        lambda X: xc.AgglomerativeClustering(3).fit(X).labels_,
        lambda X: xc.distance.pdist(X),
        lambda X: np.asarray(xc.metrics.silhouette_score(X, np.arange(90) % 3)),
    ],
    ids=["default", "portable", "agglomerative", "pdist", "silhouette"],
)
def test_other_jobs(halves, job):
    assert_close(job(halves(SINGLES)), job(SINGLES), 1e-5)
