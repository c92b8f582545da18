"""Which `scale` a table of measurements needs."""

from typing import NamedTuple

import numpy as np

from .._kernels.space import symlog

_SIMILAR = 3  # ranges within this factor of each other
_WIDE = 32  # columns; so many are mostly bands, pixels or an embedding, of which some may hardly vary
_SKEWED = 1.5  # the mean skewness of the columns; with less, logarithms do more harm than good


class Scaling(NamedTuple):
    scale: str | None
    reason: str  # a clause that follows "because"


def auto_scale(X: np.ndarray) -> Scaling:
    """The scaling for these rows, which may have gaps.

    Columns of similar range are taken to share a unit, and then their spreads say which of them matter.
    """
    X = _filled(np.asarray(X, float))
    X = X / (np.abs(X).max(initial=0) or 1)
    X = X[:, (X[:1] != X).any(axis=0)]
    if X.shape[1] < 2:
        return Scaling(None, "no two columns vary")
    ranges = np.ptp(X, axis=0)
    if ranges.max() <= _SIMILAR * np.quantile(ranges, 0.25 if len(ranges) >= _WIDE else 0):
        return Scaling(None, "the columns have similar ranges")
    measured = X[:, ((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0)]  # with more than two values
    if (
        measured.size
        and (skew := _mean_skew(measured)) > _SKEWED
        and _mean_skew(_logs(measured)) < 0.6 * skew
    ):
        return Scaling("log", "the columns differ in range and have long tails")
    return Scaling("standard", "the columns differ in range, as if in different units")


def _filled(X: np.ndarray) -> np.ndarray:
    """X with the median of each column in its gaps, and without the columns that are all gaps."""
    X = np.where(np.isfinite(X), X, np.nan)
    X = X[:, ~np.isnan(X).all(axis=0)]
    return np.where(np.isnan(X), np.nanmedian(X, axis=0), X) if np.isnan(X).any() else X


def _logs(X: np.ndarray) -> np.ndarray:
    """What ``scale="log"`` makes of X, before it standardises."""
    least_positive = np.min(X, axis=0, where=X > 0, initial=np.abs(X).max())
    return np.asarray(symlog(X, np.maximum(-X.min(axis=0), least_positive)))


def _mean_skew(X: np.ndarray) -> float:
    centered = (X - X.mean(axis=0)) / np.ptp(X, axis=0)
    return float(np.abs(np.mean(centered**3, axis=0) / centered.std(axis=0) ** 3).mean())
