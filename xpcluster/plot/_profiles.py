"""Each cluster's rows as lines over the columns, as time courses and spectra are shown."""

import math
from typing import Any

import numpy as np

from .._colors import colors
from .._text import shortened
from .._validation.inputs import read_table
from .._validation.labels import check_length
from .._xp import on_device_of, take_rows
from ._canvas import GREY, axes_or_new
from ._points import Points, choose_points, on_host

MOST_PANELS = 36
_MOST_TICKS = 12


def profiles(
    X: Any,
    labels: Any,
    centers: Any = None,
    *,
    memberships: Any = None,
    ax: Any = None,
    max_points: int = 2000,
) -> Any:
    """A panel for each cluster, with its rows as lines in column order and its centre in black.

    This is the picture of Mfuzz (Kumar and Futschik 2007). Rows labelled -1 get a grey panel. The panels are
    ``ax.child_axes``; of more than 36 clusters, the largest are drawn.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
    labels : array of shape (n_samples,), or a fitted estimator
        An estimator gives the labels, centres and memberships, and the rows are drawn as it scales them.
    centers : array of shape (n_clusters, n_features), or a fitted estimator, optional
    memberships : array of shape (n_samples, n_clusters), optional
        Each line is coloured by the row's membership of its own cluster.
    ax : matplotlib Axes, optional
    max_points : int, default=2000
        About the most rows to draw. Every cluster keeps some.
    """
    points = choose_points(X, labels, centers, max_points)
    soft = next((each for each in (centers, labels) if hasattr(each, "predict_proba")), None)
    if memberships is None and soft is not None:
        memberships = soft.predict_proba(X)
    if memberships is not None:
        table = read_table(memberships).values
        check_length("memberships", table.shape[0], read_table(X).values.shape[0])
        if table.shape[1] < points.n_clusters:
            raise ValueError(f"memberships must have a column for each of the {points.n_clusters} clusters.")
        with on_device_of(table):
            memberships = on_host(take_rows(table, points.rows))
    return draw_profiles(axes_or_new(ax, 5.5, 9), points, memberships, colors(points.n_clusters))


def draw_profiles(
    ax: Any, points: Points, memberships: np.ndarray | None, palette: np.ndarray, first: int = 0
) -> Any:
    """`memberships` are those of the points. The clusters are numbered from `first`."""
    from matplotlib.collections import LineCollection

    drawable = ~np.isnan(points.values).all(axis=1)
    numbers, counts = np.unique(points.numbers[drawable], return_counts=True)
    shown = sorted(numbers[np.argsort(-counts, kind="stable")[:MOST_PANELS]], key=lambda j: (j < 0, j))
    across, down = panel_grid(len(shown))
    width = (1 if memberships is None else 0.92) / across
    places = np.arange(len(points.names))
    ticks = places[:: math.ceil(len(places) / _MOST_TICKS)]
    names = [shortened(points.names[f], 20) for f in ticks]
    ax.set_axis_off()
    shared = coloured = None
    for place, j in enumerate(shown):
        row, column = divmod(place, across)
        box = ((column + 0.04) * width, 1 - (row + 1) / down, 0.94 * width, 0.82 / down)
        panel = ax.inset_axes(box, sharey=shared)
        shared = shared or panel
        own = np.flatnonzero(drawable & (points.numbers == j))
        style = {"colors": GREY if j < 0 else palette[j], "alpha": np.clip(3 / len(own) ** 0.5, 0.08, 0.8)}
        if memberships is not None and j >= 0:
            own = own[np.argsort(memberships[own, j])]  # the surest on top
            style = {"array": memberships[own, j], "cmap": "autumn_r", "clim": (0, 1)}
        segments = np.stack(np.broadcast_arrays(places, points.values[own]), axis=2)
        lines = panel.add_collection(LineCollection(list(segments), linewidths=0.6, rasterized=True, **style))
        coloured = lines if "array" in style else coloured
        if 0 <= j < len(points.centers):
            panel.plot(places, points.centers[j], color="black", linewidth=1.6)
        panel.autoscale_view()
        panel.set_title("no cluster" if j < 0 else f"cluster {j + first}", fontsize=9, pad=2)
        panel.set_xticks(ticks, names, rotation=50, ha="right", rotation_mode="anchor", parse_math=False)
        panel.tick_params(labelsize=7, labelleft=column == 0, labelbottom=place + across >= len(shown))
        panel.spines[["top", "right"]].set_visible(False)
    if coloured is not None:
        ax.figure.colorbar(coloured, cax=ax.inset_axes((0.95, 0.1, 0.02, 0.8)), label="membership")
    return ax


def panel_grid(count: int) -> tuple[int, int]:
    """How many panels go across, and how many down."""
    across = max(1, count) if count <= 4 else math.ceil(math.sqrt(count))
    return across, max(1, math.ceil(count / across))
