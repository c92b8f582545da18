"""The running sums of a hard step on rows that lack some values."""

import numpy as np

from ..contract import Sums
from .bounds import find_changed
from .hard import LOST_PRECISION, most_drift
from .jit import borrowing_kernel, inline
from .lanes import DOUBLES, Vector, fill, load, load_doubles, maximum, multiply_add, peek, store, total, where
from .partial_distances import count_present
from .tile import is_finite

# A centre's sums for each feature, over the rows that have it. The scatter counts a row's squares d over
# their number of times, so it can follow the centres only by sums that do the same.
_OFFSETS, _MASS, _PEAK_MASS, _SCALED_OFFSETS, _SCALED_MASS, _N_SUMS = range(6)


class PartialSums:
    def __init__(self, k: int, d: int) -> None:
        self._d = d
        self._totals = np.zeros((4, k))  # the mass and the scatter, and the largest that those have been
        self._features = np.zeros((_N_SUMS, k, d + -d % DOUBLES))

    def follow(self, old: np.ndarray, new: np.ndarray, slack: float, drift: np.ndarray) -> None:
        _follow(old, new, slack, self._totals, self._features, drift)

    def move(
        self,
        x: np.ndarray,
        weight: np.ndarray,
        centers: np.ndarray,
        before: np.ndarray,
        after: np.ndarray,
        todo: np.ndarray,
    ) -> float:
        return _move(x, weight, centers, before, after, todo, self._totals, self._features)

    def lost_precision(self) -> bool:
        totals, features = self._totals, self._features
        return bool(
            np.count_nonzero(totals[:2] < LOST_PRECISION * totals[2:])
            or np.count_nonzero(features[_MASS] < LOST_PRECISION * features[_PEAK_MASS])
        )

    def result(self, tallies: np.ndarray) -> Sums:
        return Sums(
            self._totals[0], self._features[: _MASS + 1, :, : self._d], self._totals[1, :, None], tallies
        )


@borrowing_kernel
def _follow(
    old: np.ndarray,
    new: np.ndarray,
    slack: float,
    totals: np.ndarray,
    features: np.ndarray,
    drift: np.ndarray,
) -> None:
    for j in range(len(new)):
        squared = growth = crossed = 0.0
        for f in range(new.shape[1]):
            move = np.float64(new[j, f]) - old[j, f]
            squared += move * move
            growth += features[_SCALED_MASS, j, f] * move * move
            crossed += features[_SCALED_OFFSETS, j, f] * move
            features[_OFFSETS, j, f] -= features[_MASS, j, f] * move
            features[_SCALED_OFFSETS, j, f] -= features[_SCALED_MASS, j, f] * move
        if squared > 0:
            totals[3, j] = max(totals[3, j], totals[1, j] + growth)
            totals[1, j] += growth - 2 * crossed
            drift[j] = most_drift(squared, slack)


@borrowing_kernel
def _move(
    x: np.ndarray,
    weight: np.ndarray,
    centers: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    todo: np.ndarray,
    totals: np.ndarray,
    features: np.ndarray,
) -> float:
    d, step, moved = x.shape[1], features.size // _N_SUMS, 0.0
    for slot in range(find_changed(before, after, todo)):
        i = peek(todo, slot)
        amount, scale = peek(weight, i) if len(weight) else 1.0, d / count_present(x, i)
        moved += amount
        for leaving in range(1 + (peek(before, i) >= 0)):
            j, signed = np.uint32(peek(after, i)), amount
            if leaving:
                j, signed = np.uint32(peek(before, i)), -amount
                totals[2, j], totals[3, j] = max(totals[2, j], totals[0, j]), max(totals[3, j], totals[1, j])
            squared = fill(features, 0.0)
            for f in range(0, d, DOUBLES):
                at, values = j * features.shape[2] + f, load_doubles(x, i * d + f, d - f)
                diff = where(is_finite(values), values - load_doubles(centers, j * d + f, d - f), 0.0)
                mass = where(is_finite(values), fill(features, signed), 0.0)
                squared = multiply_add(diff, diff, squared)
                if leaving:
                    peak = maximum(load(features, _MASS * step + at), load(features, _PEAK_MASS * step + at))
                    store(features, _PEAK_MASS * step + at, peak)
                _add(features, _OFFSETS * step + at, diff * signed)
                _add(features, _MASS * step + at, mass)
                _add(features, _SCALED_OFFSETS * step + at, diff * (signed * scale))
                _add(features, _SCALED_MASS * step + at, mass * scale)
            totals[0, j] += signed
            totals[1, j] += signed * scale * total(squared)
    return moved


@inline
def _add(sums: np.ndarray, at: int, terms: Vector) -> None:
    store(sums, at, load(sums, at) + terms)
