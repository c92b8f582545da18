import numpy as np
import pytest
from scipy.stats import zscore
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

import xpcluster as xc
from xpcluster import plot

from .support import around, assert_close, groups, run_python

Figure = pytest.importorskip("matplotlib.figure").Figure


@pytest.fixture
def ax():
    """Axes that are rendered after the test, since most faults of a picture show only then."""
    ax = Figure(figsize=(2, 2), dpi=30).subplots()
    yield ax
    ax.figure.draw_without_rendering()


def dots(ax, layer=0):
    return np.asarray(ax.collections[layer].get_offsets())


def in_order(points):
    return points[np.argsort(points[:, 0])]


def test_clusters_draws_each_row_in_its_centres_colour(backend, ax):
    X, truth = groups(60, 2)
    X[0], truth[:2] = np.nan, -1
    centers = X[4:8]
    assert plot.clusters(*map(backend.array, (X, truth, centers)), ax=ax) is ax
    assert_close(in_order(dots(ax)), in_order(X[2:]))
    assert_close(dots(ax, 1), X[1:2])
    assert_close(dots(ax, 2), centers)
    nearest = np.argmin(np.sum((dots(ax)[:, None] - centers) ** 2, axis=2), axis=1)
    assert_close(ax.collections[0].get_facecolors()[:, :3], ax.collections[2].get_edgecolors()[nearest, :3])
    assert [text.get_text() for text in ax.texts] == ["0", "1", "2", "3"]


@pytest.mark.parametrize("d", [5, 200])
def test_clusters_projects_on_principal_axes(ax, d):
    X, truth = groups(80, d)
    plot.clusters(X, truth, X[:4], ax=ax)
    pca = PCA(2, svd_solver="full").fit(X)
    assert_close(in_order(dots(ax)), in_order(pca.transform(X)), atol=1e-6)
    assert_close(dots(ax, 1), pca.transform(X[:4]), atol=1e-6)
    assert f"{pca.explained_variance_ratio_[0]:.0%}" in ax.get_xlabel()


@pytest.mark.parametrize("options", [{"scale": "standard"}, {"scale": "rows"}, {"metric": "correlation"}])
def test_clusters_of_a_model_are_drawn_in_its_space(ax, options):
    X = groups(80, 5)[0] * [1, 300, 1, 0.1, 1] + 50
    model = xc.KMeans(3, random_state=0, **options).fit(X)
    Z = zscore(X, axis=0) if options.get("scale") == "standard" else zscore(X, axis=1, ddof=1)
    centers = np.array([Z[model.labels_ == j].mean(axis=0) for j in range(3)])
    if "metric" in options:
        Z, centers = normalize(Z), normalize(centers)
    plot.clusters(X, model, ax=ax)
    pca = PCA(2, svd_solver="full").fit(Z)
    assert_close(in_order(dots(ax)), in_order(pca.transform(Z)), atol=1e-6)
    assert_close(dots(ax, 1), pca.transform(centers), atol=1e-6)


def test_profiles_are_coloured_by_membership(backend, ax):
    X, labels = np.arange(15.0).reshape(5, 3), np.array([1, 0, 1, -1, 1])
    shares = np.c_[[0.1, 0.8, 0.4, 0.3, 0.3], [0.9, 0.2, 0.6, 0.3, 0.7]]
    plot.profiles(*map(backend.array, (X, labels, X[:2])), memberships=backend.array(shares), ax=ax)
    *panels, _ = ax.child_axes
    assert [panel.get_title() for panel in panels] == ["cluster 0", "cluster 1", "no cluster"]
    (lines,) = panels[1].collections
    assert_close(np.array(lines.get_segments())[:, :, 1], X[[2, 4, 0]])
    assert_close(np.asarray(lines.get_array()), shares[[2, 4, 0], 1])
    assert_close(panels[1].lines[0].get_xydata(), np.c_[0:3, X[1]])


def test_profiles_of_a_model_have_its_scale_and_memberships(ax):
    X = groups(40, 6)[0]
    model = xc.FuzzyCMeans(2, m=2.0, scale="rows", random_state=0).fit(X)
    (lines,) = plot.profiles(X, model, ax=ax).child_axes[0].collections
    own = np.flatnonzero(model.labels_ == 0)
    shares = model.predict_proba(X)[own, 0]
    assert_close(np.asarray(lines.get_array()), np.sort(shares))
    assert_close(np.array(lines.get_segments())[:, :, 1], zscore(X, axis=1, ddof=1)[own[np.argsort(shares)]])


def test_rows_with_gaps_are_drawn(ax):
    X = groups(40, 6)[0]
    X[::2, 1] = np.nan
    model = xc.KMeans(2, scale="rows", nan_policy="partial", random_state=0).fit(X)
    assert len(dots(plot.clusters(X, model, ax=ax))) == 40
    panels = plot.profiles(X, model, ax=ax).child_axes
    lines = np.array([path.vertices[:, 1] for panel in panels for path in panel.collections[0].get_paths()])
    expected = zscore(X, axis=1, ddof=1, nan_policy="omit")
    assert_close(in_order(lines), in_order(expected))


def test_thinning_keeps_a_small_cluster(ax):
    X = np.r_[np.zeros((100_000, 1)), np.ones((3, 1))]
    plot.clusters(X, X[:, 0].astype(int), ax=ax, max_points=500)
    assert len(dots(ax)) < 510
    assert dots(ax)[:, 0].sum() == 3


@pytest.mark.parametrize(
    ("X", "labels"),
    [(np.ones((1, 4)), [0]), (np.full((3, 3), np.nan), [-1] * 3), (np.eye(3) * 1e200, list("abc"))],
)
def test_degenerate_rows_are_drawn(ax, X, labels):
    assert len(dots(plot.clusters(X, labels, ax=ax))) == np.isfinite(X).all(axis=1).sum()


def test_column_names_stay_text(ax):
    frame = pytest.importorskip("pandas").DataFrame(groups(20, 2)[0], columns=[r"$\cost$", "$ to $"])
    plot.clusters(frame, np.arange(20) % 2, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == tuple(frame.columns)


@pytest.mark.parametrize("sort", [False, True])
def test_memberships_as_a_heat_map(backend, ax, sort):
    table = np.random.default_rng(0).dirichlet(np.ones(20), 41)
    plot.memberships(backend.array(table), ax=ax, sort=sort, max_points=21)
    order = np.lexsort((-table.max(axis=1), table.argmax(axis=1))) if sort else np.arange(41)
    assert_close(np.asarray(ax.images[0].get_array()), table[order[::2]].T)


def test_memberships_as_bands(ax):
    plot.memberships([[1, 0], [0.75, 0.25], [np.nan, np.nan]], ax=ax, sort=True)
    heights = [np.ptp(band.get_paths()[0].vertices[:, 1]) for band in ax.collections]
    assert heights[0] == pytest.approx(4 * heights[1])


def test_objective_of_a_model_or_a_history(backend, ax):
    model = xc.FuzzyCMeans(3, random_state=0).fit(groups(spread=2)[0])
    for given in (model, backend.array(np.array(model.objective_history_))):
        points = plot.objective(given, ax=ax, label="mine").lines[-1].get_xydata()
        assert_close(points, np.c_[1 : model.n_iter_ + 1, model.objective_history_])


def test_scores_mark_the_chosen_k(ax):
    selection = xc.select_k(xc.KMeans(random_state=0), groups()[0], range(1, 5))
    curve, _, mark = plot.scores(selection, "objective", ax=ax).lines
    assert_close(curve.get_xydata(), np.c_[1:5, selection.scores["objective"]])
    assert (mark.get_xdata(), mark.get_label()) == (4, "k = 4 by groups, at the edge of the range")


@pytest.mark.parametrize("hint", [2, 3, 7])
def test_events_lead_from_the_hint_to_the_result(ax, hint):
    model = xc.ISODATA(hint, random_state=0).fit(around([[0], [10], [20]], 1)[0])
    steps, *marks = plot.events(model, ax=ax).lines
    assert steps.get_xydata()[[0, -1]].tolist() == [[0, hint], [model.n_iter_, 3]]
    assert sum(len(line.get_xdata()) for line in marks) == len(model.events_)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: plot.clusters(np.eye(3), [0, 1], ax=ax), "each of the 3 rows"),
        (lambda ax: plot.clusters(np.eye(3), [0, 1, 1], np.eye(2), ax=ax), "the 3 features of X"),
        (lambda ax: plot.objective(xc.KMeans(), ax=ax), "has been fitted"),
        (lambda ax: plot.events(xc.KMeans(1).fit([[0]]), ax=ax), "must be ISODATA"),
        (lambda ax: plot.scores(xc.select_k(xc.KMeans(), [[0]], [1]), "silhouette", ax=ax), "name must be"),
    ],
)
def test_bad_input_is_named(ax, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(ax)


def test_a_new_figure_is_made_and_a_missing_matplotlib_is_named():
    code = """
import sys
from xpcluster import plot
sys.modules["matplotlib"] = None
try:
    plot.objective([2, 1])
except ImportError as error:
    print(error)
del sys.modules["matplotlib"]
import matplotlib
matplotlib.use("Agg")
print(len(plot.objective([2, 1]).figure.axes))
"""
    assert run_python(code).endswith("pip install matplotlib`.\n1\n")
