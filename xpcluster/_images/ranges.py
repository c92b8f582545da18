"""Whether new pixels are in the range of those that a model was fitted on."""

import numpy as np


def range_of(X: np.ndarray) -> np.ndarray:
    """The least and the greatest value of each band, bar a few strays; shape (2, d)."""
    return np.quantile(X[:: max(1, len(X) // 20_000)].astype(float), [0.001, 0.999], axis=0)


def range_about(centers: np.ndarray) -> np.ndarray:
    """A generous estimate of `range_of`, for a model that recorded only its centres."""
    margin = np.ptp(centers, axis=0).max() / 2
    return np.stack([centers.min(axis=0) - margin, centers.max(axis=0) + margin])


def stray_band(X: np.ndarray, fitted: np.ndarray) -> int | None:
    """A band in which a quarter of X lies well outside the fitted range, or that has shrunk to a point."""
    widths = fitted[1] - fitted[0]
    if not widths.any():
        return None
    outside = np.mean(np.abs(X - fitted.mean(axis=0)) > 0.6 * widths, axis=0)
    if outside.max() > 0.25:
        return int(outside.argmax())
    return int(widths.argmax()) if 0 < np.ptp(X.astype(float), axis=0).max() < widths.max() / 500 else None
