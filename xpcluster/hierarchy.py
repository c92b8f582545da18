"""Hierarchical clustering, as in `scipy.cluster.hierarchy`, for arrays of any backend.

A tree is small, so SciPy cuts and describes it, on the host. Results come back to where Z is. All of
that module's names are here, such as `dendrogram`, `leaves_list` and `to_tree`.
"""

import math
from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj

from ._pairwise import points, trees
from ._pairwise.delegated import DelegatedMetric, is_delegated
from ._pairwise.executor import open_executor
from ._pairwise.linkage import cut
from ._pairwise.scipy_names import from_scipy
from ._progress import announce
from ._rows.memory import require_memory
from ._validation.inputs import is_frame
from ._validation.metrics import read_metric
from ._xp import Array, like, namespace, to_host, widen
from .distance import pdist

__all__ = [
    "average",
    "centroid",
    "complete",
    "cophenet",
    "cut_tree",
    "fcluster",
    "fclusterdata",
    "inconsistent",
    "linkage",
    "median",
    "optimal_leaf_ordering",
    "single",
    "ward",
    "weighted",
]


def __getattr__(name: str) -> Any:
    return from_scipy("scipy.cluster.hierarchy", name)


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
    y, metric, n = _read_input(y, metric)
    condensed = metric == "condensed"
    rule = trees.read_method(method, "precomputed" if condensed else metric)
    values = points.read_rows(y[None, :] if condensed else y)
    trees.check_enough(n)
    if optimal_ordering:
        _check_ordering(n, verbose)
    x = points.placed(values, engine)
    with open_executor(x, engine, verbose, "linkage") as executor:
        if not (condensed or callable(metric)):
            points.check_finite(x, y)
        if condensed:
            matrix = trees.tree_of_condensed(x[0, :], rule, executor)
        elif is_delegated(metric):
            matrix = trees.tree_of_delegated(values, DelegatedMetric(metric, {}), rule, executor)
        elif metric == "precomputed":
            matrix = trees.tree_of_square(x, rule, executor)
        else:
            x = widen(x)
            _refuse_distances_as_rows(x)
            fitted = points.fit(metric, x, {})
            matrix = trees.tree_of_points(points.transform(x, fitted), fitted, rule, executor)
        return like(_ordered(matrix, y, metric, engine) if optimal_ordering else matrix, values)


def single(y: Any) -> Array:
    """``linkage(y, "single")``."""
    return linkage(y, "single")


def complete(y: Any) -> Array:
    """``linkage(y, "complete")``."""
    return linkage(y, "complete")


def average(y: Any) -> Array:
    """``linkage(y, "average")``."""
    return linkage(y, "average")


def weighted(y: Any) -> Array:
    """``linkage(y, "weighted")``."""
    return linkage(y, "weighted")


def centroid(y: Any) -> Array:
    """``linkage(y, "centroid")``."""
    return linkage(y, "centroid")


def median(y: Any) -> Array:
    """``linkage(y, "median")``."""
    return linkage(y, "median")


def ward(y: Any) -> Array:
    """``linkage(y, "ward")``."""
    return linkage(y, "ward")


def optimal_leaf_ordering(Z: Array, y: Any, metric: Any = "euclidean") -> Array:
    """Z with its branches flipped so that neighbouring leaves are near. `y` and `metric` are `linkage`'s."""
    matrix = _read_tree(Z)
    y, metric, n = _read_input(y, metric)
    if n != len(matrix) + 1:
        raise ValueError(f"Z is the tree of {len(matrix) + 1} rows, and y is of {n}.")
    _check_ordering(n, None)
    return _beside(_ordered(matrix, y, metric, "auto"), Z)


def cut_tree(Z: Array, n_clusters: Any = None, height: Any = None) -> Array:
    """The rows' clusters, with a column for each of `n_clusters` or each `height`; by default, for all.

    Clusters are numbered from 0, in the order of their first rows.

    Examples
    --------
    >>> cut_tree(linkage([[0.0], [1.0], [5.0]]), [3, 2]).tolist()
    [[0, 0], [1, 0], [2, 1]]
    """
    matrix = _read_tree(Z)
    n = len(matrix) + 1
    if height is None:
        counts = np.arange(n, 0, -1) if n_clusters is None else _host(n_clusters).ravel()
    elif n_clusters is None:
        counts = n - np.searchsorted(np.maximum.accumulate(matrix[:, 2]), _host(height).ravel())
    else:
        raise ValueError("Give n_clusters or height, not both.")
    if not np.all((counts >= 1) & (counts <= n) & (counts % 1 == 0)):
        raise ValueError(f"n_clusters must be integers from 1 to the {n} rows; got {n_clusters!r}.")
    require_memory(8 * n * len(counts), "Give n_clusters or height.")
    labels = np.empty((len(counts), n), np.int64)
    for line, k in zip(labels, counts, strict=True):
        line[:] = cut(matrix, int(k))
    return _beside(labels.T, Z)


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


def fclusterdata(
    X: Any,
    t: float,
    criterion: str = "inconsistent",
    metric: Any = "euclidean",
    depth: int = 2,
    method: str = "single",
    R: Array | None = None,
) -> Array:
    """The `fcluster` of the `linkage` of the rows X."""
    return fcluster(linkage(points.read_rows(X), method, metric), t, criterion, depth, R)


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
    require_memory(8 * pairs * (1 if Y is None else 6), "Use the tree of a sample of the rows.")
    if Y is None:
        return _beside(hierarchy.cophenet(matrix), Z)
    if (distances := _host(Y)).shape != (pairs,):
        raise ValueError(
            f"Y must be the {pairs} condensed distances of Z's rows; got shape {distances.shape}."
        )
    correlation, heights = hierarchy.cophenet(matrix, distances)
    return float(correlation), _beside(heights, Z)


def _read_input(y: Any, metric: Any) -> tuple[Any, Any, int]:
    """y as an array or a frame; its metric, which is "condensed" if it is 1-D; and the number of rows."""
    y = y if is_frame(y) or is_array_api_obj(y) or hasattr(y, "toarray") else np.asarray(y)
    if is_frame(y) or y.ndim != 1:
        return y, read_metric(metric, "precomputed"), y.shape[0] if y.shape else 0
    n = points.rows_of_condensed(y.shape[0])
    return np.ma.filled(y.astype(float), np.nan) if np.ma.isMA(y) else y, "condensed", n


def _read_tree(Z: Any) -> np.ndarray:
    from scipy.cluster import hierarchy

    matrix = _host(Z)
    hierarchy.is_valid_linkage(matrix, throw=True, name="Z")
    return matrix


def _host(table: Any) -> np.ndarray:
    return like(table, np.empty(0), np.float64)


def _beside(result: np.ndarray, Z: Any) -> Array:
    return points.handed_back(result, Z) if is_array_api_obj(Z) else result


def _check_ordering(n: int, verbose: bool | None) -> None:
    advice = "Do without optimal_ordering, or order the tree of fewer rows."
    require_memory(40 * n**2, advice)
    if verbose is not False:
        announce(0.6 * (n / 1000) ** 2.3, "Ordering the leaves", advice)  # fitted to SciPy's times


def _ordered(matrix: np.ndarray, y: Any, metric: Any, engine: str) -> np.ndarray:
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    distances = _host(y if metric in ("condensed", "precomputed") else pdist(y, metric, engine=engine))
    condensed = distances if distances.ndim == 1 else squareform(distances, checks=False)
    # SciPy adds distances in float32, and takes 2^30 for infinity.
    return hierarchy.optimal_leaf_ordering(matrix, np.ldexp(condensed, -math.frexp(condensed.max())[1]))


def _refuse_distances_as_rows(x: Array) -> None:
    xp, (n, d) = namespace(x), x.shape
    if n == d and to_host(x[0, 0] == 0) and to_host(xp.any(x > 0) & xp.all(x >= 0)):
        diagonal = xp.reshape(x, (-1,))[:: n + 1]
        if to_host(xp.all(diagonal == 0) & xp.all(xp.abs(x - x.T) <= 1e-6 * x)):
            raise ValueError(
                "y looks like a square table of distances. Pass metric='precomputed' if it is one, "
                "or pdist(y) if it holds rows."
            )
