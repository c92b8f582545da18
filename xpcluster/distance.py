"""Distances between all pairs of rows, as in `scipy.spatial.distance`, for arrays of any backend.

That module's other names, such as `squareform`, are here too. SciPy runs them, on the host.
"""

from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj

from ._pairwise import points
from ._pairwise.delegated import DelegatedMetric, is_delegated
from ._pairwise.executor import PairExecutor, open_executor
from ._pairwise.scipy_names import from_scipy
from ._validation.metrics import read_metric
from ._xp import Array, like, namespace, widen

__all__ = ["cdist", "pdist"]


def __getattr__(name: str) -> Any:
    return from_scipy("scipy.spatial.distance", name)


def pdist(
    X: Any,
    metric: Any = "euclidean",
    *,
    out: Array | None = None,
    engine: str = "auto",
    verbose: bool | None = None,
    **kwargs: Any,
) -> Array:
    """The distance from each row to each later one.

    Parameters
    ----------
    X : array or data frame of shape (n, d)
    metric : str or callable, default="euclidean"
        ``"euclidean"``, ``"sqeuclidean"``, ``"seuclidean"``, ``"mahalanobis"``, ``"cityblock"``,
        ``"minkowski"``, ``"chebyshev"``, ``"cosine"``, ``"correlation"``, ``"hamming"``, ``"jaccard"``; any
        other name of SciPy's, for rows on the host; or ``metric(u, v, **kwargs)``, which returns a number.
        A function gets rows of numbers as float64, and booleans, text and other objects as they are.
    out : array, optional
        Where to put the result: contiguous, of its shape and dtype. It may be a `numpy.memmap`.
    engine : {"auto", "array-api"}, default="auto"
        ``"array-api"`` uses no fused kernels.
    verbose : bool, optional
        Show a progress bar. By default one appears after two seconds, in a terminal or a notebook.
    **kwargs
        ``p`` for ``"minkowski"``; the variances ``V`` for ``"seuclidean"`` and the inverse covariance
        ``VI`` for ``"mahalanobis"``, which default to the sample's; the features' weights ``w`` for the rest.

    Returns
    -------
    float64 array of shape (n * (n - 1) / 2,), in the library and on the device of X

    Examples
    --------
    >>> pdist([[0, 0], [3, 4], [6, 8]]).tolist()
    [5.0, 10.0, 5.0]
    """
    metric = read_metric(metric)
    if callable(metric) and _holds_objects(X):
        return from_scipy("scipy.spatial.distance", "pdist")(X, metric, out=out, **kwargs)
    values = points.read_rows(X)
    n = values.shape[0]
    x = points.placed(values, engine)
    with open_executor(x, engine, verbose, "pdist") as executor:
        x = widen(x)
        advice = "Take cdist of a few rows at a time; or pass the rows to linkage, with 'single' or 'ward'."
        result = _result(executor, (n * (n - 1) // 2,), out, values, advice)
        if not callable(metric):  # a function may have a use for NaN
            points.check_finite(x, X)
        if is_delegated(metric):
            result = DelegatedMetric(metric, kwargs).triangle(values, result, executor)
        else:
            fitted = points.fit(metric, x, kwargs)
            executor.stage("rows", n - 1)
            result = executor.engine.triangle(points.transform(x, fitted), fitted.spec, result, executor)
        return _deliver(result, out, values)


def cdist(
    XA: Any,
    XB: Any,
    metric: Any = "euclidean",
    *,
    out: Array | None = None,
    engine: str = "auto",
    verbose: bool | None = None,
    **kwargs: Any,
) -> Array:
    """The distance from each row of XA to each row of XB. The parameters are those of `pdist`.

    The default ``V`` and ``VI`` are those of both tables together.

    Returns
    -------
    float64 array of shape (len(XA), len(XB)), in the library and on the device of XA

    Examples
    --------
    >>> cdist([[0, 0]], [[3, 4], [1, 1]], "cityblock").tolist()
    [[7.0, 2.0]]
    """
    metric = read_metric(metric)
    if callable(metric) and (_holds_objects(XA) or _holds_objects(XB)):
        return from_scipy("scipy.spatial.distance", "cdist")(XA, XB, metric, out=out, **kwargs)
    first, second = points.read_rows(XA, "XA"), points.read_rows(XB, "XB")
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            f"XA and XB must have the same features; got {first.shape[1]} and {second.shape[1]}."
        )
    a = points.placed(first, engine)
    with open_executor(a, engine, verbose, "cdist") as executor:
        a = widen(a)
        result = _result(
            executor, (first.shape[0], second.shape[0]), out, first, "Take fewer rows at a time."
        )
        b = like(second, a, a.dtype)
        if not callable(metric):
            points.check_finite(a, XA, "XA")
            points.check_finite(b, XB, "XB")
        if is_delegated(metric):
            result = DelegatedMetric(metric, kwargs).rectangle(first, like(second, first), result, executor)
        else:
            fitted = points.fit(metric, namespace(a).concat([a, b]), kwargs)
            a, b = points.transform(a, fitted, "XA"), points.transform(b, fitted, "XB")
            executor.stage("rows", a.shape[0])
            result = executor.engine.rectangle(a, b, fitted.spec, result, executor)
        return _deliver(result, out, first)


def _holds_objects(X: Any) -> bool:
    """Whether X holds text or other things that are not numbers, which only a function can compare."""
    foreign = hasattr(X, "toarray") or (is_array_api_obj(X) and not isinstance(X, np.ndarray))
    return not foreign and np.asarray(X).dtype.kind not in "biuf"


def _result(
    executor: PairExecutor, shape: tuple[int, ...], out: Array | None, given: Array, advice: str
) -> Array:
    """The array that the passes fill: `out` itself, if they can."""
    if out is None:
        return executor.allocate(shape, advice)
    dtype = like(np.zeros(1), given).dtype
    usable = not isinstance(out, np.ndarray) or (out.flags.c_contiguous and out.flags.writeable)
    if not (
        namespace(out) is namespace(given) and tuple(out.shape) == shape and out.dtype == dtype and usable
    ):
        raise ValueError(
            f"out must be a contiguous, writable {dtype} array of shape {shape}, in X's library."
        )
    if isinstance(out, np.ndarray):
        if np.may_share_memory(out, given):
            raise ValueError("out must not overlap the input.")
        return np.asarray(out)
    return out if namespace(out) is namespace(executor.home) else executor.allocate(shape, advice)


def _deliver(result: Array, out: Array | None, given: Array) -> Array:
    result = points.handed_back(result, given)
    if out is None:
        return result
    if not isinstance(out, np.ndarray) and result is not out:
        out[...] = result
    return out
