"""Linkage against SciPy, R and the definition; the cuts; the dendrogram."""

import io
import json
import sys

import numpy as np
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import pdist, squareform
from threadpoolctl import threadpool_limits

import xpcluster as xc
from xpcluster import _progress
from xpcluster._kernels.array_api import merging
from xpcluster._kernels.cpu import cached_rows
from xpcluster._kernels.cpu import pairs as cpu_pairs
from xpcluster._pairwise.linkage import METHODS
from xpcluster._xp import namespace, to_host
from xpcluster.hierarchy import cophenet, fcluster, inconsistent, linkage

from .pairwise import jax_on_its_default_engine  # noqa: F401
from .support import assert_close, assert_same_partition, groups, run_python

every_method = pytest.mark.parametrize("method", list(METHODS))


def link(backend, y, *arguments, **options):
    given = backend.array(y)
    Z = linkage(given, *arguments, engine=backend.engine, **options)
    assert namespace(Z) is namespace(given)
    assert Z.device == given.device
    return to_host(Z)


def assert_each_merge_is_closest(X, Z, method):
    """Replay a tree with the Lance-Williams formulas, whichever way it broke ties."""
    n = len(X)
    D, sizes, living = np.full((2 * n, 2 * n), np.inf), [1] * n, list(range(n))
    D[:n, :n] = squareform(pdist(X)) + np.diag(np.full(n, np.inf))
    for a, b, height, size in ((int(a), int(b), height, size) for a, b, height, size in Z):
        assert_close(np.array([D[a, b], D[np.ix_(living, living)].min()]), np.full(2, height), 1e-9, 1e-7)
        living.remove(a), living.remove(b)
        da, db, na, nb, nc = D[a, living], D[b, living], sizes[a], sizes[b], np.array(sizes)[living]
        squares = {
            "single": np.minimum(da, db) ** 2,
            "complete": np.maximum(da, db) ** 2,
            "average": ((na * da + nb * db) / size) ** 2,
            "weighted": ((da + db) / 2) ** 2,
            "centroid": (na * da**2 + nb * db**2) / size - na * nb * height**2 / size**2,
            "median": (da**2 + db**2) / 2 - height**2 / 4,
            "ward": ((na + nc) * da**2 + (nb + nc) * db**2 - nc * height**2) / (size + nc),
        }
        D[len(sizes), living] = D[living, len(sizes)] = np.sqrt(np.maximum(squares[method], 0))
        assert size == na + nb
        living.append(len(sizes)), sizes.append(size)


@every_method
def test_scipys_tree_from_rows_and_from_distances(backend, method):
    X = groups(45, 3, spread=3)[0]
    expected, distances = scipy_hierarchy.linkage(X, method), pdist(X)
    assert_close(link(backend, X, method), expected)
    assert_close(link(backend, distances, method), expected)
    assert_close(link(backend, squareform(distances), method, "precomputed"), expected)
    assert np.array_equal(distances, pdist(X))


@every_method
@pytest.mark.parametrize(("engine", "n", "d"), [("auto", 1700, 10), ("auto", 700, 1), ("array-api", 300, 24)])
def test_larger_trees(method, engine, n, d):
    X = groups(n, d, 6, spread=2)[0]
    expected = scipy_hierarchy.linkage(X, method)
    assert_close(linkage(X, method, engine=engine), expected)
    assert_close(linkage(pdist(X), method, engine=engine), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "seuclidean", "cosine"])
@pytest.mark.parametrize("kind", ["groups", "ties", "equal", "geometric", "wild"])
def test_single_linkage_in_a_k_d_tree(kind, metric):
    rng = np.random.default_rng(0)
    X = {
        "groups": groups(1217, 3, 9)[0],
        "ties": rng.integers(1, 30, (1024, 2)) * 1.0,
        "equal": np.r_[np.ones((1055, 2)), [[2, 3]]],
        "geometric": 1.02 ** rng.permutation(2 * 1100).reshape(-1, 2),
        "wild": rng.standard_cauchy((2049, 2)),
    }[kind]
    Z, expected = linkage(X, "single", metric), scipy_hierarchy.linkage(xc.distance.pdist(X, metric))
    assert_close(scipy_hierarchy.cophenet(Z), scipy_hierarchy.cophenet(expected))
    assert Z[-1, 3] == len(X)


def test_single_linkage_of_many_rows_of_one_feature_ignores_threads():
    X = np.random.default_rng(0).integers(0, 10**5, (100_000, 1))
    with threadpool_limits(1):
        alone = linkage(X)
    assert np.array_equal(linkage(X), alone)
    assert np.array_equal(alone[:, 2], np.sort(np.diff(np.sort(X[:, 0]))))


@every_method
def test_ties_survive_rounds_and_evictions(monkeypatch, method):
    monkeypatch.setattr(cpu_pairs, "_IN_CACHE", 30)
    monkeypatch.setattr(cached_rows, "_LINES", 2)
    X = np.random.default_rng(0).integers(0, 5, (90, 3)) / 10
    assert_each_merge_is_closest(X, linkage(X, method), method)
    assert_each_merge_is_closest(X, linkage(pdist(X), method), method)


def test_the_largest_float_is_a_distance_too():
    largest = np.finfo(float).max
    for method in ("single", "complete", "average"):
        assert linkage([1, largest, largest], method).tolist() == [[0, 1, 1, 2], [2, 3, largest, 3]]


@pytest.mark.parametrize("method", ["single", "average"])
@pytest.mark.parametrize("metric", ["cityblock", "cosine", "mahalanobis", "seuclidean", "sqeuclidean"])
def test_other_metrics(backend, method, metric):
    X = groups(30, 4, spread=1)[0]
    assert_close(link(backend, X, method, metric), scipy_hierarchy.linkage(X, method, metric))


def test_a_callable_metric_and_optimal_ordering():
    X = groups(25, 3, spread=1)[0]
    expected = scipy_hierarchy.linkage(X, "average", "chebyshev", optimal_ordering=True)
    assert_close(linkage(X, "average", lambda u, v: abs(u - v).max(), optimal_ordering=True), expected)


@pytest.mark.parametrize("scale", [1, 2.0**40, 2.0**-200])
def test_leaves_are_ordered_at_any_scale(scale):
    X = groups(25, 3, spread=1)[0]
    expected = scipy_hierarchy.linkage(X, "ward", optimal_ordering=True) * [1, 1, scale, 1]
    assert_close(linkage(X * scale, "ward", optimal_ordering=True), expected)
    assert_close(xc.hierarchy.optimal_leaf_ordering(linkage(X * scale, "ward"), pdist(X) * scale), expected)


def test_leaf_ordering_beyond_memory_is_refused_before_any_distance():
    with pytest.raises(MemoryError, match="Do without optimal_ordering"):
        linkage(np.zeros((4_000_000, 1)), "single", pytest.fail, optimal_ordering=True)


def test_scipys_everyday_names(backend):
    X = groups(30, 3, spread=1)[0]
    given, Z = backend.array(X), scipy_hierarchy.ward(X)
    tree = backend.array(Z)
    for name, ours, theirs in [
        *((method, (given,), (X,)) for method in ("ward", "average", "median")),
        ("fclusterdata", (given, 3, "maxclust", "cityblock"), (X, 3, "maxclust", "cityblock")),
        *(("cut_tree", (tree, *cuts), (Z, *cuts)) for cuts in [(), (4,), ([2, 7],), (None, [Z[9, 2], 99])]),
        ("leaves_list", (tree,), (Z,)),
        ("maxdists", (tree,), (Z,)),
    ]:
        found = getattr(xc.hierarchy, name)(*ours)
        assert found.device == given.device
        assert_close(found, getattr(scipy_hierarchy, name)(*theirs))
    assert xc.hierarchy.dendrogram(tree, no_plot=True) == scipy_hierarchy.dendrogram(Z, no_plot=True)
    with pytest.raises(ValueError, match="from 1 to the 30 rows"):
        xc.hierarchy.cut_tree(tree, 31)


@pytest.mark.parametrize("engine", ["auto", "array-api"])
def test_rs_trees_and_cuts(data, engine):
    for case in json.loads((data / "reference" / "r_hclust_cases.json").read_text()):
        Z, merge = linkage(case["condensed"], case["method"], engine=engine), np.array(case["merge"])
        assert_close(Z[:, 2], np.array(case["height"]), 1e-6)
        assert np.array_equal(Z[:, :2], np.sort(np.where(merge < 0, -merge - 1, merge - 1 + case["n"])))
        cut = (case["cut_k"], "maxclust") if case["cut_k"] else (case["cut_h"] * (1 + 1e-6), "distance")
        assert_same_partition(fcluster(Z, *cut), np.array(case["cutree"]))


@every_method
@pytest.mark.parametrize("engine", ["auto", "array-api"])
def test_ties_give_a_tree_of_closest_merges(method, engine):
    rng = np.random.default_rng(0)
    tables = [np.zeros((9, 2)), np.eye(20), np.arange(17.0)[:, None], 1.5 ** np.arange(30)[:, None]]
    for X in tables + [rng.integers(0, 4, (rng.integers(2, 70), d)).astype(float) for d in (1, 2, 2, 3, 5)]:
        assert_each_merge_is_closest(X, linkage(X, method, engine=engine), method)
        assert_each_merge_is_closest(X, linkage(pdist(X), method, engine=engine), method)


def test_the_rule_for_ties(backend):
    # Row 2 is as near to row 1 as to row 3, and 2 ^ 3 is less than 2 ^ 1.
    Z = link(backend, np.array([[-9.0], [0], [1], [2]]), "complete")
    assert Z[0].tolist() == [2, 3, 1, 2]


@pytest.mark.parametrize("method", ["single", "average", "ward"])
@pytest.mark.parametrize("equal", [False, True])
def test_a_device_is_waited_for_by_the_round(monkeypatch, method, equal):
    asked, nearest = [], merging._Clusters.nearest
    monkeypatch.setattr(
        merging._Clusters, "nearest", lambda self, names: asked.append(names) or nearest(self, names)
    )
    linkage(groups(1000, 4)[0] * (not equal), method, engine="array-api")
    assert len(asked) < 100
    assert sum(map(len, asked)) < 5000


def test_a_cluster_that_draws_all_others_causes_few_searches(monkeypatch):
    asked, nearest = [], merging._Clusters.nearest
    monkeypatch.setattr(
        merging._Clusters, "nearest", lambda self, names: asked.extend(names) or nearest(self, names)
    )
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 200)) * rng.uniform(1, 3, (600, 1))
    assert_close(linkage(X, "average", engine="array-api"), scipy_hierarchy.linkage(X, "average"))
    assert len(asked) < 15 * len(X)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["single", "average", "centroid", "ward"])
def test_the_portable_passes_serve_immutable_arrays(backend, method):
    X = groups(6, 2, spread=3)[0]
    assert_close(link(backend, X, method), scipy_hierarchy.linkage(X, method))


@every_method
def test_offsets_and_scales_change_no_merge(method):
    X = groups(60, 3, spread=3)[0] + 1e10 - 1e10
    expected = scipy_hierarchy.linkage(X, method)
    assert_close(linkage(X + 1e10, method), expected)
    for scale in (2.0**-700, 2.0**700):
        assert_close(linkage(X * scale, method), expected * [1, 1, scale, 1])
        assert_close(linkage(pdist(X) * scale, method), expected * [1, 1, scale, 1])


@every_method
def test_the_thread_count_changes_no_bit(method):
    X = np.round(groups(1700, 6, spread=1)[0])
    with threadpool_limits(1):
        alone = linkage(X, method)
    assert np.array_equal(linkage(X, method), alone)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((4, 2)), "wart"), "method must be one of 'single'"),
        ((np.ones((4, 2)), "ward", "cityblock"), "Euclidean metric alone"),
        ((np.ones((1, 2)),), "at least 2 rows"),
        ((np.ones(4),), r"n \(n - 1\) / 2 distances .*reshape"),
        ((np.ones(0),), "n >= 2 rows"),
        (([1, 2, 3, 4, np.nan, 6],), "between rows 1 and 3 is nan"),
        ((np.ma.masked_equal([1, 2, 3], 3),), "between rows 1 and 2 is nan"),
        (([1, -2, 3],), "between rows 0 and 2 is -2"),
        (([[0, 1], [np.inf, 2]],), "infinity at row 1, column 0"),
        ((1 - np.eye(3),), "looks like a square table of distances"),
        ((np.triu(1 - np.eye(3)), "single", "precomputed"), "symmetric"),
        ((np.eye(3), "single", "precomputed"), "zero on the diagonal"),
        ((np.ones((3, 2)), "single", "precomputed"), "must be square"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        linkage(*arguments)


def test_a_table_beyond_memory_is_refused_with_a_way_out():
    with pytest.raises(MemoryError, match=r"needs 64,000.0 GB .* 'single', 'ward'"):
        linkage(np.zeros((4_000_000, 1)), "average")


def test_a_long_job_shows_progress_in_a_terminal(monkeypatch):
    terminal, X = io.StringIO(), groups(200)[0]
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(_progress, "PATIENCE", 1e9)
    linkage(X, "ward")
    monkeypatch.setattr(_progress, "PATIENCE", 0)
    linkage(X, "ward", verbose=False)
    assert terminal.getvalue() == ""
    linkage(X, "ward")
    assert "199/199" in terminal.getvalue()


def test_cuts_and_statistics_come_back_beside_the_tree(backend):
    X = groups(40)[0]
    Z, Y = scipy_hierarchy.linkage(X, "average"), pdist(X)
    given = backend.array(Z)
    correlation, heights = cophenet(given, backend.array(Y))
    for ours, theirs in [
        (fcluster(given, 4, "maxclust"), scipy_hierarchy.fcluster(Z, 4, "maxclust")),
        (fcluster(given, 1.1, R=inconsistent(given, 3)), scipy_hierarchy.fcluster(Z, 1.1, depth=3)),
        (inconsistent(given), scipy_hierarchy.inconsistent(Z)),
        (heights, scipy_hierarchy.cophenet(Z)),
        (cophenet(given), scipy_hierarchy.cophenet(Z)),
    ]:
        assert ours.device == given.device
        assert np.array_equal(to_host(ours), theirs)
    assert correlation == scipy_hierarchy.cophenet(Z, Y)[0]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("method", ["single", "ward"])
def test_a_hundred_thousand_rows_need_under_500_megabytes(method):
    linkage(groups()[0], method)  # compiles
    code = f"""
import numpy as np, xpcluster as xc
assert xc.hierarchy.linkage(np.random.default_rng(0).normal(size=(100_000, 8)), {method!r})[-1, 3] == 100_000
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    assert int(run_python(code)) * 1024 < 500e6


# The dendrogram


@pytest.fixture
def draw():
    """Draws a dendrogram for real, and returns its leaves' labels and its count of links."""
    figure = pytest.importorskip("matplotlib.figure")

    def run(*arguments, **options):
        ax = xc.plot.dendrogram(*arguments, ax=figure.Figure().subplots(), **options)
        ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
        return [each.get_text() for each in ax.get_xticklabels()], sum(
            len(c.get_paths()) for c in ax.collections
        )

    return run


def test_a_dendrogram_shows_thirty_leaves_or_all(backend, draw):
    Z = scipy_hierarchy.linkage(groups(50)[0])
    leaves, links = draw(backend.array(Z))
    assert (len(leaves), links) == (30, 29)
    assert sum(int(leaf[1:-1]) if leaf[0] == "(" else 1 for leaf in leaves) == 50
    assert draw(backend.array(Z), 0) == (list(map(str, scipy_hierarchy.leaves_list(Z))), 49)


@pytest.mark.parametrize("make", [linkage, lambda X: scipy_hierarchy.linkage(pdist(X))])
def test_two_thousand_equal_rows_are_drawn(draw, make):
    limit = sys.getrecursionlimit()
    assert draw(make(np.ones((2000, 2))), p=0)[1] == 1999
    assert sys.getrecursionlimit() == limit


def test_names_stay_text(draw):
    names = ["$a^$", "b", r"$\nope$"]
    assert sorted(draw(linkage([[0.0], [1], [5]]), labels=names)[0]) == sorted(names)
    with pytest.raises(ValueError, match="each of the 3 rows"):
        draw(linkage([[0.0], [1], [5]]), labels=names[:2])
