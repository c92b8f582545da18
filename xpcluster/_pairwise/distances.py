"""The metrics. Each one is a map of the rows to points, and a `MetricSpec` that measures those."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._kernels.pair_contract import CHEBYSHEV, HAMMING, JACCARD, POWERS, SQUARES, SUM, MetricSpec
from .._rows.threads import serial_blas
from .._xp import Array, like, namespace, to_host

ANGULAR = ("cosine", "correlation")
_NORMS = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric that has been fitted to rows. Its tables are NumPy arrays, so it serves any backend."""

    name: str
    spec: MetricSpec
    columns: np.ndarray | None = None  # the features that have weight, if some have none
    unit: float = 1.0  # a power of two that keeps squares from overflow and underflow
    weight: np.ndarray | None = None  # of the features, under an angular metric
    origin: np.ndarray | None = None
    whitening: np.ndarray | None = None

    def transform(self, x: Array) -> Array:
        """Rows in the widest float, as points. One with no direction is zero under an angular metric."""
        xp = namespace(x)
        if self.columns is not None:
            x = xp.take(x, like(self.columns, x), axis=1)
        if self.name == "jaccard":
            return xp.astype(x != 0, x.dtype)
        if self.unit != 1:
            x = x * self.unit
        if self.weight is not None:
            return _directions(x, like(self.weight, x), centered=self.name == "correlation")
        if self.whitening is not None:
            with serial_blas():
                return (x - like(self.origin, x)) @ like(self.whitening, x)
        return x


def squares_are_taken(name: str, p: float) -> bool:
    """Whether a metric squares values on the way to a result that may be in range when they are not."""
    return name in ("euclidean", "seuclidean", "mahalanobis") or (name == "minkowski" and p == 2)


def fit_metric(
    name: str,
    x: Array,
    unit: float = 1.0,
    w: np.ndarray | None = None,
    p: float = 2.0,
    V: np.ndarray | None = None,
    VI: np.ndarray | None = None,
) -> Metric:
    """The metric `name` for the rows `x`, whose squares are safe once they are multiplied by `unit`."""
    if name == "minkowski":
        name = _NORMS.get(p, name)
    if name == "seuclidean":
        variances = to_host(_variances(x * unit)).astype(float) if V is None else V
        factor = 1 / np.sqrt(np.where(variances > 0, variances, 1.0))  # a constant feature adds nothing
        return Metric(
            name, MetricSpec(SQUARES, factor, root=True, length=1.0 if V is None else 1 / unit), unit=unit
        )
    if name == "mahalanobis":
        return _mahalanobis(x * unit, unit, VI)

    columns = None if w is None or w.all() else np.flatnonzero(w)
    w = w if w is None or columns is None else w[columns]
    weight = np.ones(x.shape[1]) if w is None else w
    if name in ANGULAR:  # 1 - cos is half the squared distance between unit vectors, which cannot cancel
        return Metric(name, MetricSpec(length=0.5), columns, weight=weight / weight.sum())
    spec = {
        "euclidean": lambda: MetricSpec(
            SQUARES, None if w is None else np.sqrt(w), root=True, length=1 / unit
        ),
        "sqeuclidean": lambda: MetricSpec(SQUARES, None if w is None else np.sqrt(w)),
        "cityblock": lambda: MetricSpec(SUM, w),
        "minkowski": lambda: MetricSpec(POWERS, None if w is None else w ** (1 / p), p),
        "chebyshev": lambda: MetricSpec(CHEBYSHEV),
        "hamming": lambda: MetricSpec(HAMMING, w, length=1 / float(weight.sum())),
        "jaccard": lambda: MetricSpec(JACCARD, w),
    }[name]()
    return Metric(name, spec, columns, unit)


def offset(x: Array) -> Array:
    """For each feature, a value whose subtraction is exact and leaves nothing much above the range."""
    xp = namespace(x)
    low, high = xp.min(x, axis=0), xp.max(x, axis=0)
    return xp.where(high / 2 <= low, low, xp.where(low / 2 >= high, high, 0.0))


def without_offset(x: Array) -> Array:
    """The points moved, exactly, to where their means keep all their digits."""
    return x - offset(x)


def _variances(x: Array) -> Array:
    return namespace(x).var(without_offset(x), axis=0, correction=min(1, x.shape[0] - 1))


def _mahalanobis(x: Array, unit: float, VI: np.ndarray | None) -> Metric:
    xp, (n, d) = namespace(x), x.shape
    metric = Metric("mahalanobis", MetricSpec(root=True), unit=unit, origin=to_host(offset(x)))
    with serial_blas():
        if VI is not None:
            spreads, variances, axes = _spectrum((VI + VI.T) / 2)
            if variances[0] < -1e-8 * variances[-1]:
                raise ValueError("VI must be positive semidefinite, as the inverse of a covariance is.")
            whitening = spreads[:, None] * axes * np.sqrt(np.maximum(variances, 0))
            return replace(metric, spec=MetricSpec(root=True, length=1 / unit), whitening=whitening)
        if n <= d:
            raise ValueError(
                f"The covariance of {d} features needs more than {d} rows; got {n}. "
                "Pass VI, or use 'seuclidean'."
            )
        centered = without_offset(x)
        centered = centered - xp.mean(centered, axis=0)
        spreads, variances, axes = _spectrum(to_host(centered.T @ centered).astype(float) / (n - 1))
    # Variance below rounding is that of features which repeat each other. Such directions scale by 1.
    flat = variances <= 10 * d * float(xp.finfo(x.dtype).eps)
    return replace(metric, whitening=axes / np.sqrt(np.where(flat, 1.0, variances)) / spreads[:, None])


def _spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The roots of the diagonal, and the eigensystem once they, and so the units, are divided out."""
    roots = np.sqrt(np.abs(np.diag(matrix)))
    roots = np.where(roots > 0, roots, 1.0)
    values, vectors = np.linalg.eigh(matrix / roots / roots[:, None])
    return roots, values, vectors


def _directions(x: Array, weight: Array, centered: bool) -> Array:
    """Unit vectors. Dividing by the largest value first gives rows in exact proportion the same bits."""
    xp = namespace(x)
    if centered:
        x = x / 2 - x[:, :1] / 2  # makes a constant row exactly zero
    largest = xp.max(xp.abs(x), axis=1, keepdims=True)
    x = x / xp.where(largest > 0, largest, 1.0)
    if centered:
        x = x - xp.sum(x * weight, axis=1, keepdims=True)
    x = x * xp.sqrt(weight)
    lengths = xp.sqrt(xp.sum(x * x, axis=1, keepdims=True))
    return x / xp.where(lengths > 0, lengths, 1.0)
