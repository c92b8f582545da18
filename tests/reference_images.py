"""Whole-image filters and class statistics in float64, from SciPy or plain loops."""

import numpy as np
from scipy import ndimage, stats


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


def patch_sizes(classes):
    """The size of each pixel's patch, and whether that borders on another; for classes from 1."""
    sizes, bordered = np.zeros(classes.shape, int), np.zeros(classes.shape, bool)
    for j in np.unique(classes[classes > 0]):
        patches, own = ndimage.label(classes == j)[0], classes == j
        beside = ndimage.binary_dilation((classes > 0) & ~own)
        sizes[own] = np.bincount(patches.ravel())[patches[own]]
        bordered[own] = np.isin(patches[own], patches[beside & own])
    return sizes, bordered


def log_densities(X, groups):
    """Of each row, under the Gaussian of each group of rows."""
    gaussians = [stats.multivariate_normal(each.mean(axis=0), np.cov(each.T, ddof=0)) for each in groups]
    return np.stack([each.logpdf(X) for each in gaussians], axis=1)


def jeffries_matusita(a, b):
    """From the Bhattacharyya coefficient of two groups' Gaussians, by the product of their densities."""
    (m, S), (n, T) = ((each.mean(axis=0), np.cov(each.T, ddof=0)) for each in (a, b))
    scale = (8 * np.pi) ** (len(m) / 2) * (np.linalg.det(S) * np.linalg.det(T)) ** 0.25
    return 2 * (1 - scale * stats.multivariate_normal(m, 2 * (S + T)).pdf(n))
