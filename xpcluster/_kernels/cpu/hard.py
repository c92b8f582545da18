"""The fused hard step. It returns what the portable one does, and works only where something changed.

A row is searched again only when its bounds no longer vouch for its label. Each block keeps its sums from
pass to pass, and only a row that changes label touches them.
"""

from typing import Any, NamedTuple

import numpy as np

from ..contract import Assignment, Block, HardStep, Step, Sums
from .bounds import LANES, Bounds, find_changed, find_stale
from .jit import frozen, inline, kernel, or_empty
from .nearest import NearestSearch

# Sums that fall this far below their peak have lost digits to cancellation, and are counted afresh.
_LOST_PRECISION = 1e-4


class RunningSums(NamedTuple):
    """A block's running sums."""

    mass: np.ndarray
    offsets: np.ndarray
    squares: np.ndarray
    counts: np.ndarray  # (k,) rows that have weight
    scatter: np.ndarray  # (k,) squares, summed over the features
    peaks: np.ndarray  # (k, 2) the largest mass and scatter since the last fresh count


class _State:
    """What a block remembers between hard steps."""

    def __init__(self, size: int, centers: np.ndarray, by_feature: bool) -> None:
        k, d = centers.shape
        self.centers, self.by_feature = centers, by_feature
        self.bounds = Bounds.blank(size)
        scatter = np.zeros(k)
        squares = np.zeros((k, d)) if by_feature else scatter[:, None]
        self.running = RunningSums(
            np.zeros(k), np.zeros((k, d)), squares, np.zeros(k, int), scatter, np.zeros((k, 2))
        )

    def suits(self, centers: np.ndarray, by_feature: bool) -> bool:
        return self.centers.shape == centers.shape and self.by_feature == by_feature


def hard_step(centers: np.ndarray, step: Step) -> HardStep:
    centers = np.array(centers, order="C")
    search, by_feature = NearestSearch(centers), step.by_feature and centers.shape[1] > 1

    def run(block: Block, last: Assignment | None) -> Assignment:
        state = last and last.state
        if isinstance(state, _State) and state.suits(centers, by_feature):
            earlier = state.bounds.labels
            state.bounds = state.bounds._replace(labels=earlier.copy())
        else:
            earlier = np.full(block.size, -1, np.int32)
            state = _State(block.size, centers, by_feature)
        running, drift, moved = state.running, np.zeros(len(centers), np.float32), 0.0
        _follow(state.centers, centers, search.slack, running, drift)

        for span, x, weight in block.tiles(width=4):
            x, bounds, todo = frozen(x), state.bounds.part(span), np.empty(len(x) + LANES, np.int32)
            search.update(x, todo, find_stale(bounds, drift, todo), bounds, drift)
            moved += _move(x, or_empty(weight), centers, earlier[span], bounds.labels, todo, running)
        if _lost_precision(running):
            for table in running:
                table.fill(0)
            for span, x, weight in block.tiles(width=4):
                nowhere, todo = np.full(len(x), -1, np.int32), np.empty(len(x) + LANES, np.int32)
                _move(frozen(x), or_empty(weight), centers, nowhere, state.bounds.labels[span], todo, running)

        state.centers = centers
        sums = Sums(running.mass, running.offsets, running.squares, np.array([moved, 0.0]))
        return Assignment(sums, state.bounds.labels, state)

    return run


@kernel
def _follow(old: np.ndarray, new: np.ndarray, slack: float, running: RunningSums, drift: np.ndarray) -> None:
    """Restate the sums about the new centres, and write an upper bound on how far each moved."""
    mass, offsets, squares, _, scatter, peaks = running
    k, d = new.shape
    for j in range(k):
        squared = crossed = 0.0
        for f in range(d):
            move = np.float64(new[j, f]) - old[j, f]
            squared += move * move
            crossed += move * offsets[j, f]
        if squared > 0:
            for f in range(d if squares.shape[1] > 1 else 0):
                move = np.float64(new[j, f]) - old[j, f]
                squares[j, f] += move * (mass[j] * move - 2 * offsets[j, f])
            for f in range(d):
                offsets[j, f] -= mass[j] * (np.float64(new[j, f]) - old[j, f])
            peaks[j, 1] = max(peaks[j, 1], scatter[j] + mass[j] * squared)
            scatter[j] += mass[j] * squared - 2 * crossed
            drift[j] = np.sqrt(squared) * (1 + slack + 2.0**-22) + 1e-37


@inline
def _accumulate(
    x: np.ndarray, i: Any, weight: float, centers: np.ndarray, j: Any, running: RunningSums
) -> None:
    """Add row i to the sums of centre j, with a weight of either sign."""
    mass, offsets, squares, _, scatter, _ = running
    d, squared = x.shape[1], 0.0
    for f in range(d):
        diff = np.float64(x[i, f]) - centers[j, f]
        offsets[j, f] += weight * diff
        squared += diff * diff
    for f in range(d if squares.shape[1] > 1 else 0):
        diff = np.float64(x[i, f]) - centers[j, f]
        squares[j, f] += weight * diff * diff
    mass[j] += weight
    scatter[j] += weight * squared


@kernel
def _move(
    x: np.ndarray,
    weight: np.ndarray,
    centers: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    todo: np.ndarray,
    running: RunningSums,
) -> float:
    """Move the rows whose label changed between the sums, and return their weight. `todo` is scratch."""
    mass, offsets, squares, counts, scatter, peaks = running
    moved = 0.0
    for slot in range(find_changed(before, after, todo)):
        i = np.uint32(todo[slot])
        amount = weight[i] if len(weight) else 1.0
        if amount == 0:
            continue
        moved += amount
        _accumulate(x, i, amount, centers, np.uint32(after[i]), running)
        counts[np.uint32(after[i])] += 1
        if before[i] >= 0:
            j = np.uint32(before[i])
            peaks[j, 0], peaks[j, 1] = max(peaks[j, 0], mass[j]), max(peaks[j, 1], scatter[j])
            _accumulate(x, i, -amount, centers, j, running)
            counts[j] -= 1
            if counts[j] == 0:
                mass[j] = scatter[j] = peaks[j, 0] = peaks[j, 1] = 0.0
                for f in range(x.shape[1]):
                    offsets[j, f] = squares[j, min(f, squares.shape[1] - 1)] = 0.0
    return moved


@kernel
def _lost_precision(running: RunningSums) -> bool:
    for j in range(len(running.mass)):
        if (
            running.mass[j] < _LOST_PRECISION * running.peaks[j, 0]
            or running.scatter[j] < _LOST_PRECISION * running.peaks[j, 1]
        ):
            return True
    return False


def summarize(centers: np.ndarray, sums: Sums, spherical: bool) -> tuple[np.ndarray, np.ndarray]:
    means, summary = np.empty(centers.shape, centers.dtype), np.empty(3 * len(centers) + 2)
    _summarize(np.ascontiguousarray(centers), *sums, spherical, means, summary)
    return means, summary


@kernel
def _summarize(
    centers: np.ndarray,
    mass: np.ndarray,
    offsets: np.ndarray,
    squares: np.ndarray,
    tallies: np.ndarray,
    spherical: bool,
    means: np.ndarray,
    summary: np.ndarray,
) -> None:
    k, d = centers.shape
    for j in range(k):
        share = 1 / mass[j] if mass[j] > 0 else 0.0
        squared = scatter = shift = 0.0
        for f in range(d if spherical and share else 0):
            squared += (centers[j, f] + offsets[j, f] * share) ** 2
        scale = 1 / np.sqrt(squared) if squared > 0 else 1.0
        share = 0.0 if spherical and squared == 0 else share
        for f in range(d):
            means[j, f] = (centers[j, f] + offsets[j, f] * share) * scale
            shift += (np.float64(means[j, f]) - centers[j, f]) ** 2
        for f in range(squares.shape[1]):
            scatter += squares[j, f]
        summary[j], summary[k + j], summary[2 * k + j] = mass[j], scatter, shift
    summary[3 * k], summary[3 * k + 1] = tallies[0], tallies[1]
