"""The spectral signatures of classes: their means and covariances, and what follows from those."""

from typing import NamedTuple

import numpy as np

_FLOOR = 1e-8  # the least variance of a class in any direction, as a share of the whole image's


class Signatures(NamedTuple):
    sizes: np.ndarray  # (k,)
    means: np.ndarray  # (k, d), zero for an empty class
    covariances: np.ndarray  # (k, d, d), dividing by the size

    @classmethod
    def of(cls, X: np.ndarray, labels: np.ndarray, k: int) -> "Signatures":
        """From labelled rows. Those labelled -1 do not count."""
        d = X.shape[1]
        counts = np.bincount(labels + 1, minlength=k + 1)
        order = np.argsort((labels + 1).astype(np.min_scalar_type(k)), kind="stable")  # a radix sort
        means, covariances = np.zeros((k, d)), np.zeros((k, d, d))
        for j, members in enumerate(np.split(order, np.cumsum(counts)[:-1])[1:]):
            if len(members):
                x = np.array(X.take(members, axis=0).T, float, order="C")
                means[j] = x.mean(axis=1)
                x -= means[j, :, None]
                covariances[j] = x @ x.T / len(members)
        return cls(counts[1:], means, covariances)

    def plus(self, other: "Signatures") -> "Signatures":
        """Those of two sets of rows together (Chan, Golub and LeVeque 1979)."""
        sizes = self.sizes + other.sizes
        share = (other.sizes / np.maximum(sizes, 1))[:, None, None]
        shift = other.means - self.means
        between = share * shift[:, :, None] * shift[:, None, :]
        covariances = (1 - share) * (self.covariances + between) + share * other.covariances
        return Signatures(sizes, self.means + share[:, 0] * shift, covariances)

    def variances(self) -> np.ndarray:
        return np.diagonal(self.covariances, axis1=1, axis2=2)

    def floored(self) -> np.ndarray:
        """The covariances, made invertible where a class is flat, as a saturated cloud is."""
        weights = self.sizes / max(self.sizes.sum(), 1)
        overall = weights @ (self.variances() + (self.means - weights @ self.means) ** 2)
        constant = overall <= (1e-12 * (weights @ self.means)) ** 2
        deviations = np.sqrt(np.where(constant, 1, overall))
        units = np.outer(deviations, deviations)
        values, axes = np.linalg.eigh(self.covariances / units)
        return (axes * np.maximum(values, _FLOOR)[:, None, :]) @ axes.mT * units

    def separability(self) -> np.ndarray:
        """The Jeffries-Matusita distance of each pair, from 0 to 2; NaN where a class is empty.

        It is ``2 * (1 - exp(-B))``, with B the Bhattacharyya distance between the classes' Gaussians.
        """
        covariances = self.floored()
        logs = np.linalg.slogdet(covariances).logabsdet
        distances = np.zeros((len(logs), len(logs)))
        for j in range(len(logs)):
            pooled, shift = (covariances[:j] + covariances[j]) / 2, self.means[:j] - self.means[j]
            apart = np.vecdot(shift, np.linalg.solve(pooled, shift[..., None])[..., 0]) / 8
            unlike = np.linalg.slogdet(pooled).logabsdet / 2 - (logs[:j] + logs[j]) / 4
            distances[j, :j] = distances[:j, j] = np.maximum(apart + unlike, 0)
        return np.where(np.outer(self.sizes > 0, self.sizes > 0), -2 * np.expm1(-distances), np.nan)
