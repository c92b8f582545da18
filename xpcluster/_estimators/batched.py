"""K-means of many independent problems in one call."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._centroid.batched import make_plan, solve
from .._rows.engines import open_rows
from .._rows.threads import run_all, thread_count
from .._validation.parameters import check_device, check_effort, check_integer, make_generator
from .._validation.problems import make_safe, read_problems
from .._xp import Array, like, namespace, on_device_of, spans, widen
from .base import MAX_CLUSTERS

# A group of problems takes its steps together. On the host it should stay in cache, and be one of several for
# each thread; a device needs large ones to hide the cost of its launches.
_HOST_VALUES = 2**18
_DEVICE_VALUES = 2**27


class BatchedResult(NamedTuple):
    """What `batched_kmeans` finds, in the library and on the device of X.

    Attributes
    ----------
    centers : array of shape (n_problems, n_clusters, n_features)
    labels : int32 array of shape (n_problems, n_samples)
        Each row's nearest centre.
    inertia : array of shape (n_problems,)
        The weighted sum of the squared distances to those centres.
    """

    centers: Array
    labels: Array
    inertia: Array


def batched_kmeans(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    init: Any = None,
    effort: float = 1.0,
    max_iter: int = 300,
    device: str | None = None,
    engine: str = "auto",
    random_state: Any = None,
) -> BatchedResult:
    """K-means of many problems of one shape, as product quantisation and weight quantisation need.

    Each problem gets the result that it would get alone. With one feature that is the exact optimum. A
    problem with fewer distinct rows than clusters gets some centres twice.

    Parameters
    ----------
    X : array of shape (n_problems, n_samples, n_features)
        From any supported library, in memory or mapped. It may be a strided view, and is never changed.
    n_clusters : int
    sample_weight : array of shape (n_problems, n_samples) or (n_samples,), optional
        A row of weight zero only gets a label, so problems of unequal sizes can be padded.
    init : array of shape (n_problems, n_clusters, n_features), optional
        Run Lloyd's iteration from these centres, and keep their order. One feature needs no start.
    effort : float, default=1
        Trades time for a lower inertia: 0.3 is quick, and 4 is thorough.
    max_iter : int, default=300
        The most iterations. A problem stops sooner, once a further one would not pay.
    device, engine, random_state
        As in `KMeans`.

    Returns
    -------
    BatchedResult
        With the fields `centers`, `labels` and `inertia`.

    Examples
    --------
    >>> import xpcluster as xc
    >>> found = xc.batched_kmeans([[[0.0], [2.0], [9.0]], [[5.0], [1.0], [7.0]]], 2)
    >>> found.centers[..., 0].tolist(), found.labels.tolist(), found.inertia.tolist()
    ([[1.0, 9.0], [1.0, 6.0]], [[0, 0, 1], [1, 0, 1]], [2.0, 2.0])
    """
    check_integer("n_clusters", n_clusters, 1)
    check_integer("max_iter", max_iter, 0)
    check_effort(effort)
    check_device(device, engine)
    if (k := int(n_clusters)) > MAX_CLUSTERS:
        raise ValueError(f"At most {MAX_CLUSTERS} clusters are supported; got {k}.")
    X, weight, start = read_problems(X, k, sample_weight, init)
    xp, (count, n, d) = namespace(X), X.shape
    plan = make_plan(n, d, k, float(effort), int(max_iter), make_generator(random_state))
    place = open_rows(X[0, :1, :], device, engine)

    def solve_group(span: slice) -> tuple[Array, ...]:
        with on_device_of(place.home):
            x, own_weight, own_start = (
                None if each is None else each[span, ...] for each in (X, weight, start)
            )
            problems, centers, unit, weight_unit = make_safe(x, own_weight, own_start, place, span.start)
            solved = solve(problems, centers, plan, place.engine)
            inertia = solved.inertia * weight_unit / unit / unit
            centers = place.xp.astype(widen(solved.centers) / unit[:, None, None], problems.x.dtype)
            return tuple(like(each, X) for each in (centers, solved.labels, inertia))

    on_host = isinstance(place.home, np.ndarray)
    n_threads = thread_count() if on_host else 1
    size = min((_HOST_VALUES if on_host else _DEVICE_VALUES) // (n * (d + 2)), math.ceil(count / n_threads))
    with place.repeatable(place.engine.uses_blas), np.errstate(over="ignore"):
        groups = run_all(solve_group, spans(0, count, max(size, 1)), n_threads)
    with on_device_of(X):
        return BatchedResult(*map(xp.concat, zip(*groups, strict=True)))
