"""Gath-Geva, against a plain loop and R's ppclust."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import xpcluster as xc
from xpcluster._xp import to_host
from xpcluster.metrics import matched_accuracy

from .reference import squared_distances
from .support import assert_close, groups
from .test_mixture import tilted, unconverged


def estimate(X, shares):
    mass = shares.sum(axis=0)
    covariances = [np.atleast_2d(np.cov(X.T, aweights=share, ddof=0)) for share in shares.T]
    return mass / mass.sum(), shares.T @ X / mass[:, None], np.array(covariances)


def measure(X, priors, centers, covariances, m):
    """Memberships, squared distances and squared Mahalanobis distances."""
    diffs = X[:, None, :] - centers
    mahalanobis = np.einsum("ijf,jfg,ijg->ij", diffs, np.linalg.inv(covariances), diffs)
    table = np.sqrt(np.linalg.det(covariances)) / priors * np.exp(mahalanobis / 2)
    return 1 / np.sum((table[:, :, None] / table[:, None, :]) ** (1 / (m - 1)), axis=2), table, mahalanobis


@unconverged
@pytest.mark.parametrize(("d", "m"), [(1, 2), (3, 2), (6, 1.4), (2, 3)])
def test_steps_and_results_follow_the_definition(backend, d, m):
    X, _ = groups(700, d, 3, spread=1.5 / d**0.5)
    weight = np.random.default_rng(0).integers(4, size=len(X)) * 1.5
    model = xc.GathGeva(3, m=m, init=X[:3], reg_covar=0, max_iter=3, accelerate=False)
    backend.fit(model, X, weight)
    fitted = estimate(X, np.eye(3)[squared_distances(X, X[:3]).argmin(axis=1)] * weight[:, None])
    for _ in range(3):
        fitted = estimate(X, measure(X, *fitted, m)[0] ** m * weight[:, None])
    memberships, table, mahalanobis = measure(X, *fitted, m)
    for actual, expected in zip(
        (model.weights_, model.cluster_centers_, model.covariances_), fitted, strict=True
    ):
        assert_close(actual, expected, atol=1e-9)
    assert_close(backend.call(model.predict_proba, X), memberships, atol=1e-9)
    assert_close(backend.call(model.transform, X), np.sqrt(mahalanobis))
    np.testing.assert_array_equal(to_host(model.labels_), table.argmin(axis=1))
    terms = np.log(np.sum(memberships**m * table, axis=1) * (2 * np.pi) ** (d / 2))
    assert model.objective_ == pytest.approx(np.average(terms, weights=weight))
    assert -model.score(backend.array(X), sample_weight=backend.array(weight)) == pytest.approx(
        model.objective_
    )


# From gg() of ppclust 1.1.0.1, started from fcm(): the last two centres, and row 71's second membership.
PPCLUST = {
    2: (
        [[5.90887928, 2.77634598, 4.18930351, 1.29189893], [6.5555161, 2.95131644, 5.49690944, 1.99527088]],
        0.041267657,
    ),
    1.5: (
        [[5.90543686, 2.77575549, 4.19389951, 1.29358761], [6.55446623, 2.95096205, 5.49107215, 1.99061552]],
        0.00232577,
    ),
}


@pytest.mark.parametrize("m", PPCLUST)
@pytest.mark.parametrize("stop_on", ["centers", "objective", "membership"])
def test_iris_matches_ppclust(m, stop_on):
    X, (centers, membership) = load_iris().data, PPCLUST[m]
    model = xc.GathGeva(3, m=m, stop_on=stop_on, random_state=0).fit(X)
    assert_close(model.cluster_centers_[1:], np.array(centers), atol=1e-5)
    assert model.predict_proba(X)[70, 1] == pytest.approx(membership, rel=1e-3)


def test_groups_of_unequal_volume_that_gustafson_kessel_misjudges(backend):
    X, truth = groups(900, 2, 2, spread=0)
    X = np.where(truth[:, None], X * [6, 3] + [14, 0], X * 0.3)
    assert matched_accuracy(truth, xc.GustafsonKessel(2, random_state=0).fit(X).labels_) < 0.95
    model = backend.fit(xc.GathGeva(2, random_state=0), X)
    assert model.m_ == 2
    assert matched_accuracy(truth, to_host(model.labels_)) > 0.99


def test_acceleration_reaches_the_same_point_sooner():
    X, _ = tilted(2000, 3, 3, spread=1.6, seed=1)
    plain, fast = (xc.GathGeva(3, m=2, init=X[:3], accelerate=each).fit(X) for each in (False, True))
    assert_close(fast.cluster_centers_, plain.cluster_centers_, atol=1e-3)
    assert fast.n_iter_ < plain.n_iter_ / 1.3


def test_starving_clusters_lower_m_or_warn():
    X, _ = groups(1500, 2, 3, spread=0)
    X[:, 0] += np.arange(1500) % 3 * 2.5
    model = xc.GathGeva(3, random_state=0).fit(X)
    assert model.m_ < 2
    assert model.weights_.min() > 0.05
    with pytest.warns(ConvergenceWarning, match="shrunk onto a few rows at m=3"):
        xc.GathGeva(3, m=3, random_state=0).fit(X)
