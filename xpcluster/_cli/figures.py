"""The pictures of the report and of `tree`, drawn without a window."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

import xpcluster as xc

from ..plot._points import Points, choose_points
from ..plot._profiles import MOST_PANELS, draw_profiles, panel_grid
from ..plot._rows import draw_clusters
from .sources import Clustering, Source, thinned

_SIZE = (6.0, 4.0)  # inches

# Names are never formulas, and in an SVG they stay text, so that the viewer's fonts show any script.
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "xpcluster",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Picture(NamedTuple):
    caption: str
    draw: Callable[[Any], Any]  # on given axes
    size: tuple[float, float] = _SIZE


@contextmanager
def _axes(file: Any, kind: str, size: tuple[float, float]) -> Iterator[Any]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        figure = Figure(size, layout="constrained")
        yield figure.subplots()
        figure.savefig(file, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)


def as_svg(draw: Callable[[Any], Any], size: tuple[float, float] = _SIZE) -> bytes:
    buffer = io.BytesIO()
    with _axes(buffer, "svg", size) as ax:
        draw(ax)
    return buffer.getvalue()


def save_tree(path: Path, **tree: Any) -> None:
    shown = min(tree["leaves"] or len(tree["rows"]), len(tree["rows"]))
    with _axes(path, path.suffix[1:].lower(), (float(np.clip(0.12 * shown, 8, 40)), 4.8)) as ax:
        draw_tree(ax, **tree)


def draw_tree(ax: Any, Z: np.ndarray, leaves: int, k: int, rows: np.ndarray) -> None:
    """The dendrogram, with leaves named by row. If it was cut level into `k` clusters, a line shows where."""
    heights = np.sort(Z[:, 2])
    level = float(heights[len(Z) - k : len(Z) - k + 2].mean()) if 1 < k <= len(Z) else 0.0
    xc.plot.dendrogram(Z, leaves, labels=rows.tolist(), ax=ax, color_threshold=level)
    if level:
        ax.axhline(level, color="0.4", linestyle="--", linewidth=1)


def of_rows(
    source: Source, clustering: Clustering, centers: np.ndarray, palette: np.ndarray
) -> Iterator[Picture]:
    """The pictures of the clusters themselves."""
    model = clustering.model
    scaling = clustering.scaling
    d = len(source.names)
    picks = thinned(len(source.X), min(100_000, 2**22 // d + 100))
    X = np.asarray(source.X[picks])
    labels = (
        clustering.labels[picks] if clustering.labels is not None else model.predict(X) if len(X) else picks
    )
    if not np.any(labels >= 0):
        return

    def points(most: int, mapped: bool = True) -> Points:
        chosen = choose_points(X, labels, centers, most)._replace(names=source.names)
        return chosen.mapped(*scaling) if mapped else chosen

    # Scaling each of two axes only changes its ticks, which are more telling in the data's units.
    as_given = d <= 2 and scaling.scale in (None, "standard", "minmax") and not scaling.space.spherical
    yield Picture(
        f"The {source.unit}s and the centres",
        lambda ax: draw_clusters(ax, points(10_000, not as_given), palette, source.first),
    )
    soft = hasattr(model, "predict_proba")
    if soft and source.unit == "row":
        shares = model.predict_proba(X[labels >= 0][thinned(int(np.sum(labels >= 0)), 2000)])
        yield Picture(
            f"Memberships of {len(shares):,} rows", lambda ax: xc.plot.memberships(shares, ax=ax, sort=True)
        )
    if d > 2 and source.has_features and clustering.k <= MOST_PANELS:
        lines = points(min(1500, 50_000 // d + 100))
        memberships = model.predict_proba(X[lines.rows]) if soft else None
        yield Picture(
            f"Each cluster's {source.unit}s and its centre" + f", {lines.mapping}" * bool(lines.mapping),
            lambda ax: draw_profiles(ax, lines, memberships, palette, source.first),
            (12.0, 1.3 + 1.9 * panel_grid(len(np.unique(lines.numbers)))[1]),
        )


def of_fit(clustering: Clustering) -> Iterator[Picture]:
    """The pictures of how the clusters were found."""
    model = clustering.model
    if tree := clustering.tree:
        yield Picture("The tree", lambda ax: draw_tree(ax, **tree))
    if clustering.selection is not None:
        yield Picture("The score of each k", lambda ax: xc.plot.scores(clustering.selection, ax=ax))
    if len(getattr(model, "objective_history_", ())) > 1:
        yield Picture("The objective during the fit", lambda ax: xc.plot.objective(model, ax=ax))
    if getattr(model, "events_", None):
        yield Picture("The number of clusters during the fit", lambda ax: xc.plot.events(model, ax=ax))
