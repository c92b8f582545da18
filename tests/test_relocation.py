"""The default start of wide sparse rows, which moves one row at a time."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize

import xpcluster as xc
from xpcluster._centroid.relocation import Relocation
from xpcluster._kernels.cpu.relocating import SparsePartition
from xpcluster._kernels.csr import Csr

from .support import assert_close, assert_same_partition


def documents(n, k, seed=0):
    """Unit rows of a few words, from topics that share none."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(k, size=n)
    words = np.minimum(rng.zipf(1.4, (n, 30)), 299) + 300 * truth[:, None]
    places = np.arange(n, dtype="i4").repeat(30), words.ravel().astype("i4")
    return normalize(sparse.csr_array((np.ones(words.size), places), (n, 300 * k))), truth


def objective_of(X, weight, labels, spherical):
    total = 0.0
    for label in np.unique(labels[labels >= 0]):
        x, w = X[labels == label], weight[labels == label]
        center = w @ x / (np.linalg.norm(w @ x) if spherical else w.sum())
        total += w @ np.sum((x - center) ** 2, axis=1)
    return total


@pytest.mark.parametrize(
    ("spherical", "weighted", "k"), [(False, False, 3), (False, True, 35), (True, True, 5)]
)
def test_a_sweep_gives_each_row_the_cluster_that_leaves_the_least_objective(spherical, weighted, k):
    rng = np.random.default_rng(k)
    X = rng.random((70, 12)) * (rng.random((70, 12)) < 0.4) + np.eye(12)[rng.integers(12, size=70)]
    X, weight = normalize(X) if spherical else X, rng.uniform(0.2, 3, 70) if weighted else np.ones(70)
    labels, order = np.where(np.arange(70) < 50, np.arange(70) % k, -1), rng.permutation(70)
    partition = SparsePartition(Csr.of_dense(X), weight if weighted else None, k, spherical)
    partition.place(np.arange(50), labels[:50])
    swept = partition.sweep(order)

    n_moved = 0
    for row, loss, margin in zip(order, swept.losses, swept.margins, strict=True):
        if (own := labels[row]) >= 0 and np.count_nonzero(labels == own) == 1:
            continue
        totals = []
        for labels[row] in range(-1, k):
            totals.append(objective_of(X, weight, labels, spherical))
        costs = np.array(totals[1:]) - totals[0]
        labels[row] = costs.argmin()
        n_moved += labels[row] != own
        assert_close(np.array([loss, loss + margin]), np.sort(costs)[:2], 1e-8)
    np.testing.assert_array_equal(partition.labels, labels)
    assert swept.n_moved == n_moved
    assert swept.objective == pytest.approx(objective_of(X, weight, labels, spherical))
    means = [np.average(X[labels == j], axis=0, weights=weight[labels == j]) for j in range(k)]
    assert_close(partition.means(), np.array(means), atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_no_cluster_is_empty_among_few_and_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 30))
    X, k = rng.integers(2, size=(n, 4)) * 1.0, int(rng.integers(1, n + 1))
    partition = SparsePartition(Csr.of_dense(X), None, k, False)
    Relocation(partition, rng.permutation(n), k, rng).run(1.0)
    assert set(partition.labels) == set(range(k))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("n", "k"), [(300, 4), (5000, 30), (6000, 120)])
def test_every_topic_is_found(n, k, metric):
    for seed in range(3):
        X, truth = documents(n, k, seed)
        assert_same_partition(xc.KMeans(k, metric=metric, random_state=seed).fit_predict(X), truth)


def test_a_remote_row_gets_a_cluster_and_an_absent_one_gets_none():
    X, truth = documents(9000, 3)
    X, weight = X.tolil(), np.ones(9000)
    X[7, 5], X[8, 900 - 1], truth[7], weight[8] = 100, 1000, 3, 0
    labels = xc.KMeans(4, random_state=0).fit_predict(X.tocsr(), sample_weight=weight)
    assert_same_partition(labels[weight > 0], truth[weight > 0])


def test_a_column_at_a_large_offset_hides_no_topic():
    X, truth = documents(600, 5)
    X = sparse.hstack([X, np.full((600, 1), 1e9)], "csr")
    assert_same_partition(xc.KMeans(5, random_state=0).fit_predict(X), truth)
