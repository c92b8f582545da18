"""Each cluster's size, means and deviations, gathered piece by piece."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass
class Profile:
    sizes: np.ndarray  # (k,)
    omitted: int  # rows with no cluster
    means: np.ndarray | None = None  # (k, d)
    squares: np.ndarray | None = None  # (k, d), about the means
    counts: np.ndarray | None = None  # (k, d), of the values that are there, if some are missing

    @classmethod
    def of(cls, X: np.ndarray, labels: np.ndarray, k: int, moments: bool) -> "Profile":
        """The profile of labelled rows. Those labelled -1 are only counted."""
        result = cls(np.zeros(k, np.int64), 0)
        step = max(2**21 // X.shape[1], 4 * k) if moments else 2**19
        for start in range(0, len(labels), step):
            part = labels[start : start + step]
            sizes = _count(part, k)
            piece = cls(sizes, len(part) - int(sizes.sum()))
            if moments:
                piece._measure(X[start : start + step], part)
            result = result.plus(piece)
        return result

    def _measure(self, x: np.ndarray, labels: np.ndarray) -> None:
        from scipy.sparse import csc_array

        x, labels = x[labels >= 0].astype(float), labels[labels >= 0]
        members = csc_array((np.ones(len(x)), labels, np.arange(len(x) + 1)), (len(self.sizes), len(x)))
        if (missing := ~np.isfinite(x)).any():
            self.counts = members @ ~missing
            x[missing] = 0
        self.means = members @ x / np.maximum(self._counts, 1)
        x -= self.means[labels]
        x[missing] = 0
        self.squares = members @ np.square(x, out=x)

    @property
    def _counts(self) -> np.ndarray:
        return self.sizes[:, None] if self.counts is None else self.counts

    def plus(self, other: "Profile") -> "Profile":
        """The profile of the rows of both (Chan, Golub and LeVeque 1979)."""
        total = replace(self if other.means is None else other)
        total.sizes = self.sizes + other.sizes
        total.omitted = self.omitted + other.omitted
        if self.means is not None and other.means is not None:
            if self.counts is not None or other.counts is not None:
                total.counts = self._counts + other._counts
            share = other._counts / np.maximum(total._counts, 1)
            shift = other.means - self.means
            total.means = self.means + share * shift
            total.squares = self.squares + (other.squares + self._counts * share * shift * shift)
        return total

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and the standard deviations, dividing by n; NaN where a cluster has no value."""
        assert self.means is not None
        assert self.squares is not None
        counts = np.where(self._counts > 0, self._counts, np.nan)
        return np.where(counts > 0, self.means, np.nan), np.sqrt(self.squares / counts)

    def standard_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """The overall means, and how many overall deviations each cluster's means lie above them."""
        means, deviations = self.moments()
        weights = self._counts / np.maximum(self._counts.sum(axis=0), 1)
        overall = np.nansum(weights * means, axis=0)
        spread = np.sqrt(np.nansum(weights * (deviations**2 + (means - overall) ** 2), axis=0))
        scores = (means - overall) / np.where(spread > 1e-12 * np.abs(overall), spread, np.inf)
        return overall, np.nan_to_num(scores)


def _count(labels: np.ndarray, k: int) -> np.ndarray:
    if k > 32:
        return np.bincount(labels + 1, minlength=k + 1)[1:]
    small = labels.astype(np.int8)  # comparisons run in SIMD lanes, and bincount stalls on runs of one label
    return np.array([np.count_nonzero(small == j) for j in range(k)])
