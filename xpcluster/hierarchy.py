"""Hierarchical clustering, as in `scipy.cluster.hierarchy`, for arrays of any backend.

A tree is small, so SciPy cuts and describes it, on the host. Results come back to where Z is.
"""

from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj

from ._pairwise import points, trees
from ._pairwise.executor import open_executor, require_memory
from ._validation.inputs import is_frame
from ._validation.metrics import read_metric
from ._xp import Array, like, namespace, to_host, widen
from .distance import pdist

__all__ = ["cophenet", "fcluster", "inconsistent", "linkage"]


def linkage(
    y: Any,
    method: str = "single",
    metric: Any = "euclidean",
    optimal_ordering: bool = False,
    *,
    engine: str = "auto",
    verbose: bool | None = None,
) -> Array:
    """Merge the two closest clusters until one is left.

    Parameters
    ----------
    y : array or data frame
        Rows, shape (n, d); or their distances as `pdist` gives them, shape (n * (n - 1) / 2,).
    method : {"single", "complete", "average", "weighted", "centroid", "median", "ward"}, default="single"
        The last three are for Euclidean distances. From rows, they and ``"single"`` need linear memory.
    metric : str or callable, default="euclidean"
        A metric of `pdist`; or ``"precomputed"``, if y is the square table of distances.
    optimal_ordering : bool, default=False
        Flip branches so that neighbouring leaves are as near as can be. This is slow beyond a few thousand.
    engine : {"auto", "array-api"}, default="auto"
        ``"array-api"`` uses no fused kernels.
    verbose : bool, optional
        Show a progress bar. By default one appears after two seconds, in a terminal or a notebook.

    Returns
    -------
    Z : float64 array of shape (n - 1, 4), in the library and on the device of y
        Row i makes cluster n + i. It holds the two clusters, their distance, and the size of the union.

    Examples
    --------
    >>> linkage([[0.0], [1.0], [5.0]], "complete").tolist()
    [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 5.0, 3.0]]
    """
    y = y if is_frame(y) or is_array_api_obj(y) or hasattr(y, "toarray") else np.asarray(y)
    condensed = not is_frame(y) and y.ndim == 1
    if condensed:
        points.rows_of_condensed(y.shape[0])
        y = np.ma.filled(y.astype(float), np.nan) if np.ma.isMA(y) else y
    metric = "precomputed" if condensed else read_metric(metric, "precomputed")
    rule, values = trees.read_method(method, metric), points.read_rows(y[None, :] if condensed else y)
    x = points.placed(values, engine)
    with open_executor(x, engine, verbose, "linkage") as executor:
        if not condensed:
            trees.check_enough(x.shape[0])
        if condensed:
            matrix = trees.tree_of_condensed(x[0, :], rule, executor)
        elif callable(metric):
            matrix = trees.tree_of_calls(values, metric, rule, executor)
        elif metric == "precomputed":
            points.check_finite(x, y)
            matrix = trees.tree_of_square(x, rule, executor)
        else:
            x = widen(x)
            points.check_finite(x, y)
            _refuse_distances_as_rows(x)
            fitted = points.fit(metric, x, {})
            matrix = trees.tree_of_points(points.transform(x, fitted), fitted, rule, executor)
        if optimal_ordering:
            given = x if metric == "precomputed" else pdist(values, metric, engine=engine)
            matrix = _ordered(matrix, _host(given[0, :] if condensed else given))
        return like(matrix, values)


def fcluster(
    Z: Array,
    t: float,
    criterion: str = "inconsistent",
    depth: int = 2,
    R: Array | None = None,
    monocrit: Array | None = None,
) -> Array:
    """Cut a tree into flat clusters, numbered from 1. See `scipy.cluster.hierarchy.fcluster`.

    The criterion ``"maxclust"`` gives at most `t` clusters, ``"distance"`` cuts at the height `t`, and
    ``"inconsistent"`` keeps whole the branches whose inconsistency coefficients are at most `t`.

    Examples
    --------
    >>> fcluster(linkage([[0.0], [1.0], [5.0]]), 2, "maxclust").tolist()
    [1, 1, 2]
    """
    from scipy.cluster import hierarchy

    R, monocrit = (None if table is None else _host(table) for table in (R, monocrit))
    return _beside(hierarchy.fcluster(_host(Z), t, criterion, depth, R, monocrit), Z)


def inconsistent(Z: Array, d: int = 2) -> Array:
    """For each merge, of the heights down to `d` levels: mean, deviation, count and its own coefficient."""
    from scipy.cluster import hierarchy

    return _beside(hierarchy.inconsistent(_host(Z), d), Z)


def cophenet(Z: Array, Y: Array | None = None) -> Array | tuple[float, Array]:
    """The height at which each pair of rows joins, condensed.

    Given the condensed distances Y, returns their correlation with those heights, and then the heights.
    """
    from scipy.cluster import hierarchy

    matrix = _host(Z)
    pairs = len(matrix) * (len(matrix) + 1) // 2
    require_memory(8 * pairs * (1 if Y is None else 6), "Judge the tree of a sample of the rows.")
    if Y is None:
        return _beside(hierarchy.cophenet(matrix), Z)
    if (distances := _host(Y)).shape != (pairs,):
        raise ValueError(
            f"Y must be the {pairs} condensed distances of Z's rows; got shape {distances.shape}."
        )
    correlation, heights = hierarchy.cophenet(matrix, distances)
    return float(correlation), _beside(heights, Z)


def _host(table: Any) -> np.ndarray:
    return like(table, np.empty(0), np.float64)


def _beside(result: np.ndarray, Z: Any) -> Array:
    return points.handed_back(result, Z) if is_array_api_obj(Z) else result


def _ordered(matrix: np.ndarray, distances: np.ndarray) -> np.ndarray:
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    require_memory(32 * len(matrix) ** 2, "Do without optimal_ordering.")
    condensed = distances if distances.ndim == 1 else squareform(distances, checks=False)
    return hierarchy.optimal_leaf_ordering(matrix, condensed)


def _refuse_distances_as_rows(x: Array) -> None:
    xp, (n, d) = namespace(x), x.shape
    if n == d and to_host(x[0, 0] == 0) and to_host(xp.any(x > 0) & xp.all(x >= 0)):
        diagonal = xp.reshape(x, (-1,))[:: n + 1]
        if to_host(xp.all(diagonal == 0) & xp.all(xp.abs(x - x.T) <= 1e-6 * x)):
            raise ValueError(
                "y looks like a square table of distances. Pass metric='precomputed' if it is one, "
                "or pdist(y) if it holds rows."
            )
