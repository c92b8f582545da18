"""Each cluster's size, means and deviations, gathered piece by piece."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Profile:
    sizes: np.ndarray  # (k,)
    omitted: int  # rows with no cluster
    means: np.ndarray | None = None  # (k, d)
    squares: np.ndarray | None = None  # (k, d), about the means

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
        self.means = members @ x / np.maximum(self.sizes, 1)[:, None]
        x -= self.means[labels]
        self.squares = members @ np.square(x, out=x)

    def plus(self, other: "Profile") -> "Profile":
        total = Profile(self.sizes + other.sizes, self.omitted + other.omitted, other.means, other.squares)
        if self.means is not None and other.means is not None:
            share, gap = (other.sizes / np.maximum(total.sizes, 1))[:, None], other.means - self.means
            total.means = self.means + share * gap
            total.squares = self.squares + (other.squares + self.sizes[:, None] * share * gap * gap)
        elif other.means is None:
            total.means, total.squares = self.means, self.squares
        return total

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and the standard deviations, dividing by n; NaN for an empty cluster."""
        assert self.means is not None
        assert self.squares is not None
        sizes = np.where(self.sizes > 0, self.sizes, np.nan)[:, None]
        return np.where(sizes > 0, self.means, np.nan), np.sqrt(self.squares / sizes)


def _count(labels: np.ndarray, k: int) -> np.ndarray:
    if k > 32:
        return np.bincount(labels + 1, minlength=k + 1)[1:]
    small = labels.astype(np.int8)  # comparisons run in SIMD lanes, and bincount stalls on runs of one label
    return np.array([np.count_nonzero(small == j) for j in range(k)])
