"""Whole-image filters and class statistics in float64, from SciPy or plain loops."""

import numpy as np
from scipy import ndimage


def _sums(plane, radius):
    return ndimage.convolve(plane.astype(float), np.ones((2 * radius + 1,) * plane.ndim), mode="constant")


def majority_filter(labels, radius):
    """Labels from 0, with -1 for none. A pixel keeps its own label in a tie."""
    votes = [_sums(labels == j, radius) + 0.5 * (labels == j) for j in range(labels.max() + 1)]
    return np.where(labels < 0, -1, np.argmax(votes, axis=0))


def spatial_memberships(shares, radius):
    """The clusters are last, and NaN marks a pixel that does not count."""
    squares = np.stack([_sums(np.nan_to_num(each), radius) ** 2 for each in np.moveaxis(shares, -1, 0)], -1)
    return squares / np.where(np.isnan(shares), np.nan, squares.sum(axis=-1, keepdims=True))
