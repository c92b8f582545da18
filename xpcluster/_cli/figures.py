"""The pictures of the report and of `tree`, drawn without a window."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

import xpcluster as xc

from .._colors import colors
from . import methods
from .sources import Clustering, Source, thinned

Picture = tuple[str, Callable[[Any], Any]]  # a caption, and a function that draws on given axes

# Names are never formulas, and in an SVG they stay text, so that the viewer's fonts show any script.
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "xpcluster",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def _axes(file: Any, kind: str, size: tuple[float, float] = (6.0, 4.0)) -> Iterator[Any]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        figure = Figure(size, layout="constrained")
        yield figure.subplots()
        figure.savefig(file, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)


def as_svg(draw: Callable[[Any], Any]) -> bytes:
    buffer = io.BytesIO()
    with _axes(buffer, "svg") as ax:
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


def pictures(source: Source, clustering: Clustering, centers: np.ndarray) -> Iterator[Picture]:
    """Each picture's caption, and a function that draws it on given axes."""
    import polars as pl

    model, selection, tree, first = clustering.model, clustering.selection, clustering.tree, source.first
    if source.overview is not None:
        yield "The class map", lambda ax: _draw_map(ax, source.overview, clustering.k)
    picks = thinned(len(source.X), min(100_000, 2**22 // len(source.names) + 100))
    X = np.asarray(source.X[picks])
    if len(X):
        labels = model.predict(X) if clustering.labels is None else clustering.labels[picks]
        X, labels = X[labels >= 0], labels[labels >= 0]
    if len(X):
        scaled = (
            model is not None
            and (model.scale or model.metric in ("cosine", "correlation"))
            and X.shape[1] > 2
        )
        points, marks = (methods.as_fitted(model, each) if scaled else each for each in (X, centers))
        marks = np.r_[np.full((first, X.shape[1]), np.nan), marks]  # so that they bear the clusters' numbers
        frame = pl.DataFrame(points.astype(float), source.names, orient="row")
        yield (
            f"The {source.unit}s and the centres",
            lambda ax: xc.plot.clusters(frame, labels + first, marks, ax=ax),
        )
        if hasattr(model, "predict_proba") and not first:
            shares = model.predict_proba(X[thinned(len(X), 2000)])
            yield (
                f"Memberships of {len(shares):,} rows",
                lambda ax: xc.plot.memberships(shares, ax=ax, sort=True),
            )
    if tree:
        yield "The tree", lambda ax: draw_tree(ax, **tree)
    if selection is not None:
        yield "The score of each k", lambda ax: xc.plot.scores(selection, ax=ax)
    if model is not None and model.n_iter_ > 1:
        yield "The objective during the fit", lambda ax: xc.plot.objective(model, ax=ax)
    if getattr(model, "events_", None):
        yield "The number of clusters during the fit", lambda ax: xc.plot.events(model, ax=ax)


def _draw_map(ax: Any, overview: Any, k: int) -> None:
    ax.imshow(np.dstack([colors(k + 1)[overview], overview > 0]), interpolation="none")
    ax.set_axis_off()
