import json

import numpy as np
import pytest
from sklearn.datasets import load_iris

import xpcluster as xc

from .reference import squared_distances
from .support import around, sipu


def assert_one_centre_for_each_group(model, X, truth):
    means = np.array([X[truth == j].mean(axis=0) for j in range(truth.max() + 1)])
    table = squared_distances(means, model.cluster_centers_)
    assert len(set(table.argmin(axis=0))) == len(set(table.argmin(axis=1))) == len(means)


@pytest.mark.parametrize("seed", range(5))
def test_the_default_finds_every_group_of_a_grid(seed):
    X, truth = around(5 * np.indices((7, 7)).reshape(2, -1).T, 1.0, n_each=80)
    assert_one_centre_for_each_group(xc.KMeans(49, random_state=seed).fit(X), X, truth)


@pytest.mark.parametrize("name", ["s4", "a3", "unbalance", "d31"])
def test_the_default_finds_every_published_group(data, name):
    X, truth = sipu(data, name)
    for seed in range(3):
        assert_one_centre_for_each_group(xc.KMeans(int(truth.max()) + 1, random_state=seed).fit(X), X, truth)


def test_the_default_comes_near_the_proven_optima(data):
    sets = {"iris": load_iris().data, "ruspini": np.loadtxt(data / "reference" / "ruspini.txt")}
    gaps = [
        xc.KMeans(case["k"], random_state=seed).fit(sets[case["data"]]).inertia_ / case["sse"] - 1
        for case in json.loads((data / "reference" / "mssc_optima.json").read_text())
        for seed in range(5)
    ]
    assert -1e-4 < np.mean(gaps) < 0.004
