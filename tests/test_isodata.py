import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_sample_image
from sklearn.exceptions import ConvergenceWarning

import xpcluster as xc
from xpcluster._centroid.split_merge import cheapest_pairs
from xpcluster._rows.engines import open_rows
from xpcluster._xp import to_host

from . import reference
from .support import around, assert_close, assert_same_partition, groups, sipu


def by_first_feature(centers):
    return centers[np.argsort(centers[:, 0])]


def test_iterations_match_the_reference(backend):
    kinds = set()
    for seed, k in [(0, 5), (1, 9), (3, 12)]:
        X, _ = groups(400, 3, k=6, spread=4, seed=seed)
        start = X[::6][:k] * 1.5
        rule = {"min_size": 12, "max_std": 1.3, "min_distance": 2.0, "max_merges": 2}
        model = backend.fit(
            xc.ISODATA(k, init=start, max_iter=6, tol=0, min_clusters=1, max_clusters=99, **rule), X
        )
        centers, log = reference.isodata(X, start, 6, **rule)
        assert [event[:2] for event in model.events_] == log
        assert_close(by_first_feature(to_host(model.cluster_centers_)), by_first_feature(centers))
        kinds |= {kind for _, kind in log}
    assert kinds == {"split", "merge", "drop"}


@pytest.mark.parametrize("thresholds", [{}, {"max_std": 1.5}, {"min_distance": 2.0}])
@pytest.mark.parametrize("hint", [3, 8])
def test_events_account_for_the_number_of_clusters(hint, thresholds):
    X, truth = around([[0, 0], [20, 0], [0, 20], [20, 20], [45, 45]], 1)
    model = xc.ISODATA(hint, random_state=0, **thresholds).fit(X)
    assert model.converged_
    assert model.n_clusters_ == 5 == len(model.cluster_centers_) == model.transform(X).shape[1]
    assert_same_partition(model.labels_, truth)
    k = hint
    for event in model.events_:
        k += 1 if event.kind == "split" else -1
        assert event.n_clusters == k
        assert 1 <= event.iteration <= model.n_iter_ == len(model.objective_history_)
    assert k == 5


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"max_std": 0.01}, 6),
        ({"min_distance": 1e6}, 3),
        ({"min_size": 1e6}, 3),
        ({"min_size": 1e6, "max_std": 9}, 3),
    ],
)
def test_limits_are_hard(options, expected):
    model = xc.ISODATA(4, min_clusters=3, max_clusters=6, random_state=0, **options).fit(groups(k=8)[0])
    assert model.n_clusters_ == expected
    assert all(3 <= event.n_clusters <= 6 for event in model.events_)


def test_a_cycle_of_splits_and_merges_ends():
    with pytest.warns(ConvergenceWarning, match="max_std gave way"):
        model = xc.ISODATA(6, max_std=0.8, min_distance=3, random_state=0).fit(groups(3000, 2, spread=2)[0])
    assert {"split", "merge"} <= {event.kind for event in model.events_}
    assert model.converged_


@pytest.mark.parametrize("max_samples", [None, 300])
def test_min_size_counts_the_weight_of_all_rows(max_samples):
    X, truth = around([[0], [20], [40]], 1, n_each=400)
    weight = np.where(truth == 2, 8.0, 64.0)
    for min_size, expected in [(2000, 3), (5000, 2)]:
        model = xc.ISODATA(3, min_size=min_size, max_samples=max_samples, random_state=0)
        assert model.fit(X, sample_weight=weight).n_clusters_ == expected


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize(("d", "k"), [(5, 10), (12, 5), (30, 15)])
def test_defaults_find_generated_groups_at_any_scale(d, k, scale):
    X, truth = groups(100 * k, d, k, spread=5, seed=d)
    for hint in (round(0.6 * k), round(1.6 * k)):
        assert_same_partition(xc.ISODATA(hint, random_state=0).fit(X * scale).labels_, truth)


def test_defaults_on_every_backend(backend):
    X, truth = around([[0, 0], [10, 0], [20, 9]], 1, n_each=60)
    assert_same_partition(backend.fit(xc.ISODATA(2, init="maximin", random_state=0), X).labels_, truth)


def test_three_groups_in_one_dimension():
    assert xc.ISODATA(random_state=0).fit(around([[0], [10], [20]], 1)[0]).n_clusters_ == 3


@pytest.mark.parametrize("shape", [[[1]], np.eye(2), np.eye(10), [[5, 0], [0, 1]], [[3, 3], [-1, 1]]])
@pytest.mark.parametrize("least", [1, 3])
def test_one_blob_gives_the_lower_limit(shape, least):
    X = np.random.default_rng(0).normal(size=(2000, len(shape))) @ shape
    assert xc.ISODATA(min_clusters=least, random_state=0).fit(X).n_clusters_ == least


@pytest.mark.parametrize("name", ["r15", "s1", "s2", "a1", "a2", "a3", "d31"])
def test_defaults_find_the_true_k(data, name):
    X, truth = sipu(data, name)
    k = truth.max() + 1
    runs = [(round(share * k), seed) for share in (0.6, 1.6) for seed in range(5)]
    found = [
        xc.ISODATA(hint, random_state=seed).fit(X * 100.0 ** (seed - 2)).n_clusters_ for hint, seed in runs
    ]
    assert found.count(k) >= 9


@pytest.mark.parametrize("Estimator", [xc.ISODATA, xc.FuzzyISODATA])
def test_min_distance_holds_where_max_std_cannot(Estimator):
    X = np.random.default_rng(0).uniform(0, 100, (3000, 2))
    with pytest.warns(ConvergenceWarning, match="max_std gave way"):
        model = Estimator(8, max_clusters=60, max_std=5, min_distance=30, random_state=0).fit(X)
    assert model.converged_
    assert pdist(model.cluster_centers_).min() >= 30


@pytest.mark.parametrize("hint", [5, 12])
@pytest.mark.parametrize("photograph", ["china.jpg", "flower.jpg"])
def test_the_count_near_a_hint_is_steady(photograph, hint):
    X = load_sample_image(photograph).reshape(-1, 3)[::20]
    counts = [xc.ISODATA(hint, criterion="hint", random_state=seed).fit(X).n_clusters_ for seed in range(5)]
    assert max(counts) - min(counts) <= 1
    assert abs(counts[0] - hint) <= 1


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_near_a_hint_classes_are_still_merged_split_and_dropped(unit):
    def kinds(X, start):
        model = xc.ISODATA(len(start), criterion="hint", init=unit * np.array(start)[:, None]).fit(
            unit * X[:, None]
        )
        return model.n_clusters_, {event.kind for event in model.events_}

    rng = np.random.default_rng(0)
    X = rng.normal(size=4000) + 20 * (np.arange(4000) % 4)
    assert kinds(X, [-0.8, 0.8, 20, 40, 60]) == (4, {"merge"})
    assert kinds(np.r_[X, 70.0], [0, 20, 40, 60, 70]) == (4, {"drop"})
    assert kinds(np.r_[X, rng.normal(size=100) + np.repeat([100, 120], 50)], [0, 20, 40, 60, 110]) == (
        6,
        {"split"},
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("most", [1, 7, 400])
def test_pairs_are_those_of_a_greedy_search_of_the_whole_table(weighted, most):
    rng = np.random.default_rng(most)
    means, mass = rng.normal(size=(600, 2)), rng.uniform(1, 9, 600)
    costs = squareform(pdist(means))
    costs = costs**2 * mass * mass[:, None] / (mass + mass[:, None]) if weighted else costs
    costs[np.tril_indices(600)], expected = np.inf, []
    while len(expected) < most and costs.min() < 0.05:
        expected.append(list(divmod(costs.argmin(), 600)))
        costs[expected[-1]] = costs[:, expected[-1]] = np.inf
    rows = open_rows(means, None, "auto")
    assert cheapest_pairs(rows, means, 0.05, most, mass if weighted else None).tolist() == expected
