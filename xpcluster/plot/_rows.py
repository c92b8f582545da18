"""Pictures of the rows."""

from typing import Any

import numpy as np

from .._colors import colors
from .._validation.inputs import read_table
from .._validation.parameters import check_integer
from .._xp import like, namespace, on_device_of, take_rows, widen
from ._canvas import GREY, axes_or_new, whole_ticks
from ._points import Points, choose_points, on_host

_MOST_NUMBERED = 40  # centres; more numbers would hide the rows
_MOST_BANDS = 16  # clusters; more curves would be too low to read


def clusters(X: Any, labels: Any, centers: Any = None, *, ax: Any = None, max_points: int = 10_000) -> Any:
    """The rows coloured by cluster, and the centres with their numbers. Rows labelled -1 are grey.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
        More than two features are projected on their first two principal axes. One is drawn as a strip for
        each cluster.
    labels : array of shape (n_samples,), or a fitted estimator
        An estimator gives the labels and centres, and both rows and centres are drawn in the space that it
        clustered: after its `scale`, and as unit vectors under ``cosine`` and ``correlation``.
    centers : array of shape (n_clusters, n_features), or a fitted estimator, optional
        An estimator gives the centres and the space, beside labels of your own.
    ax : matplotlib Axes, optional
    max_points : int, default=10000
        About the most rows to draw. Every cluster keeps some.
    """
    points = choose_points(X, labels, centers, max_points)
    return draw_clusters(axes_or_new(ax), points, colors(points.n_clusters))


def draw_clusters(ax: Any, chosen: Points, palette: np.ndarray, first: int = 0) -> Any:
    """The clusters are numbered from `first`. A gap in a row is filled from its centre."""
    points, numbers, centers, names = chosen.values.copy(), chosen.numbers, chosen.centers, chosen.names
    own = (numbers >= 0) & (numbers < len(centers)) & ~np.isnan(points).all(axis=1)
    points[own] = np.where(np.isnan(points[own]), centers[numbers[own]], points[own])
    finite = np.isfinite(points).all(axis=1)
    points, numbers = points[finite], numbers[finite]
    d = points.shape[1]
    if d == 1:
        strips = numbers + first + np.random.default_rng(0).uniform(-0.3, 0.3, len(points))
        points = np.c_[points, strips]
        centers = np.c_[centers, first + np.arange(len(centers))]
        names = [*names, "cluster"]
    elif d > 2:
        points, centers, names = _project(points, centers, numbers >= 0)
    if chosen.mapping:
        names = [f"{names[0]}, {chosen.mapping}", names[1]]

    dots = {"s": np.clip(1500 / max(len(points), 1) ** 0.75, 3, 24), "linewidths": 0, "rasterized": True}
    ax.scatter(*points[numbers >= 0].T, color=palette[numbers[numbers >= 0]], alpha=0.75, **dots)
    if np.any(numbers < 0):
        ax.scatter(*points[numbers < 0].T, color=GREY, zorder=0.9, **dots)
    _draw_centers(ax, centers, palette, first)
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)
    if d == 1:
        whole_ticks(ax.yaxis)
    return ax


def memberships(table: Any, *, ax: Any = None, sort: bool = False, max_points: int = 2000) -> Any:
    """Each cluster's memberships over the rows, as one band for each cluster, whose full height is 1.

    Parameters
    ----------
    table : array of shape (n_samples, n_clusters)
        As ``predict_proba`` returns it. More than 16 clusters are drawn as a heat map.
    ax : matplotlib Axes, optional
    sort : bool, default=False
        Order the rows by their cluster, and within it by falling membership.
    max_points : int, default=2000
        The most rows to draw, which are then evenly spaced.
    """
    check_integer("max_points", max_points, 2)
    values = read_table(table).values
    (n, k), xp = values.shape, namespace(values)
    places = np.linspace(0, n - 1, min(n, max_points)).round().astype(int)
    with on_device_of(values):
        drawn = like(places, values)
        if sort:
            top = xp.max(values, axis=1)
            keys = xp.where(xp.isnan(top), 2.0 * k, 2 * widen(xp.argmax(values, axis=1)) - top)
            drawn = xp.take(xp.argsort(keys, stable=True), drawn)
        shown = on_host(take_rows(values, drawn))

    ax = axes_or_new(ax)
    if k > _MOST_BANDS:
        image = ax.imshow(
            shown.T, "Blues", vmin=0, vmax=1, aspect="auto", extent=(-0.5, n - 0.5, k - 0.5, -0.5)
        )
        ax.figure.colorbar(image, ax=ax, label="membership")
        whole_ticks(ax.yaxis)
    else:
        for j, color in enumerate(colors(k)):
            ax.axhspan(j - 0.44, j + 0.44, color=color, alpha=0.08, linewidth=0)
            ax.fill_between(
                places, j + 0.44, j + 0.44 - 0.88 * shown[:, j], color=color, step="mid", linewidth=0
            )
        ax.set(yticks=range(k), ylim=(k - 0.5, -0.5), xlim=(0, max(n - 1, 1)))
    ax.set(xlabel="rows, sorted by cluster" if sort else "row", ylabel="membership of cluster")
    whole_ticks(ax.xaxis)
    return ax


def _project(
    points: np.ndarray, centers: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Both on the first two principal axes of the `kept` points, and the axes' titles."""
    fitted = points[kept] if kept.any() else points if len(points) else np.zeros((1, points.shape[1]))
    fitted = fitted[:: 1 + fitted.size // 2**22]
    mean = fitted.mean(axis=0)
    centered = (fitted - mean) / (np.abs(fitted - mean).max() or 1)
    if len(centered) >= centered.shape[1]:
        axes = np.linalg.eigh(centered.T @ centered)[1][:, :-3:-1]
    else:
        axes = np.linalg.svd(np.r_[centered, 0 * centered[:1]], full_matrices=False)[2][:2].T
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    shares = np.sum((centered @ axes) ** 2, axis=0) / (np.sum(centered**2) or 1)
    names = [f"principal axis {i} ({share:.0%} of the variance)" for i, share in enumerate(shares, start=1)]
    return (points - mean) @ axes, (centers - mean) @ axes, names


def _draw_centers(ax: Any, centers: np.ndarray, palette: np.ndarray, first: int) -> None:
    k = len(centers)
    if k > _MOST_NUMBERED:
        ax.scatter(*centers.T, s=16, marker="+", color="black", linewidths=0.8, zorder=3)
    elif k:
        ax.scatter(*centers.T, s=130, color="white", edgecolors=palette[:k], linewidths=1.4, zorder=3)
        for number, (x, y) in enumerate(centers, first):
            ax.annotate(
                str(number), (x, y), ha="center", va="center_baseline", fontsize=7, color="black", zorder=4
            )
