"""The picture of a hierarchy. SciPy lays it out."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj

from .._validation.parameters import check_integer
from .._xp import like, to_host
from ._canvas import axes_or_new

_MOST_LABELS = 200  # more would overprint each other, and take seconds to lay out


def dendrogram(Z: Any, p: int = 30, *, labels: Any = None, ax: Any = None, **options: Any) -> Any:
    """Draw a tree, and return the axes.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix, of any library.
    p : int, default=30
        The most leaves to show, or 0 for all. A leaf that stands for several rows shows their count.
    labels : sequence of length n, optional
        The rows' names. Without them, up to 200 leaves show their row numbers.
    ax : matplotlib axes, optional
    **options
        Those of `scipy.cluster.hierarchy.dendrogram`, such as `orientation` and `color_threshold`.
    """
    from scipy.cluster import hierarchy

    check_integer("p", p, 0)
    matrix = like(Z, np.empty(0), np.float64)
    hierarchy.is_valid_linkage(matrix, throw=True, name="Z")
    n = len(matrix) + 1
    if labels is None:
        options.setdefault("no_labels", min(p or n, n) > _MOST_LABELS)
    else:
        labels = [str(label) for label in (to_host(labels) if is_array_api_obj(labels) else labels)]
        if len(labels) != n:
            raise ValueError(f"labels must name each of the {n} rows; got {len(labels)}.")
    options.setdefault("truncate_mode", "lastp")
    upright = options.get("orientation", "top") in ("top", "bottom")
    if upright and 10 < min(p or n, n) <= 30:  # SciPy's labels would run into each other
        options = {"leaf_rotation": 90, "leaf_font_size": 8} | options
    ax = axes_or_new(ax)
    with _deep_recursion(n), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Attempting to set identical")  # all heights are zero
        hierarchy.dendrogram(matrix, max(int(p), 2) if p else 0, labels=labels, ax=ax, **options)

    leaves, heights = (ax.xaxis, ax.yaxis) if upright else (ax.yaxis, ax.xaxis)
    heights.set_label_text("distance")
    for label in leaves.get_ticklabels():
        label.set_parse_math(False)  # dollar signs in a name are not mathematics
    return ax


@contextmanager
def _deep_recursion(levels: int) -> Iterator[None]:
    """SciPy recurses once for each level of a tree, and a chain has as many as it has rows."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + levels)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
