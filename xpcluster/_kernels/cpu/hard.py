"""The fused hard step. It returns what the portable one does, and works only where something changed.

A row is searched again only when its bounds no longer vouch for its label. Each block keeps its sums from
pass to pass, and only a row that changes label touches them.
"""

from typing import NamedTuple

import numpy as np

from ..contract import Assignment, Block, HardStep, Step, Sums
from .bounds import LANES, Bounds, find_changed, find_stale
from .jit import borrowing_kernel, frozen, or_empty
from .lanes import peek
from .nearest import NearestSearch

# Sums that fall this far below their peak have lost digits to cancellation, and are counted afresh.
_LOST_PRECISION = 1e-4


class RunningSums(NamedTuple):
    """A block's running sums."""

    totals: np.ndarray  # (2, k) the mass and the scatter
    peaks: np.ndarray  # (2, k) the largest of those since the last fresh count
    offsets: np.ndarray  # (k, d)
    counts: np.ndarray  # (k,) rows that have weight


class _State:
    """What a block remembers between hard steps."""

    def __init__(self, size: int, centers: np.ndarray, by_feature: bool) -> None:
        self.centers, self.by_feature = centers, by_feature
        self.bounds = Bounds.blank(size)
        self.clear_sums()

    def clear_sums(self) -> None:
        k, d = self.centers.shape
        self.running = RunningSums(np.zeros((2, k)), np.zeros((2, k)), np.zeros((k, d)), np.zeros(k, int))
        self.squares = np.zeros((k, d)) if self.by_feature else None  # the scatter of each feature

    def move(self, x: np.ndarray, weight: np.ndarray | None, before: np.ndarray, span: slice) -> float:
        """Move the rows of a tile from the sums of the labels `before` to those of their present ones."""
        after, todo = self.bounds.labels[span], np.empty(len(x) + LANES, np.int32)
        return _move(x, or_empty(weight), self.centers, before, after, todo, self.running, self.squares)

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
        drift, moved = np.zeros(len(centers), np.float32), 0.0
        _follow(state.centers, centers, search.slack, state.running, state.squares, drift)
        state.centers = centers

        for span, x, weight in block.tiles(width=4):
            x, bounds, todo = frozen(x), state.bounds.part(span), np.empty(len(x) + LANES, np.int32)
            search.update(x, todo, find_stale(bounds, drift, todo), bounds, drift)
            moved += state.move(x, weight, earlier[span], span)
        if _lost_precision(state.running):
            state.clear_sums()
            for span, x, weight in block.tiles(width=4):
                state.move(frozen(x), weight, np.full(len(x), -1, np.int32), span)

        totals = state.running.totals
        squares = totals[1, :, None] if state.squares is None else state.squares
        sums = Sums(totals[0], state.running.offsets, squares, np.array([moved, 0.0]))
        return Assignment(sums, state.bounds.labels, state)

    return run


@borrowing_kernel
def _follow(
    old: np.ndarray,
    new: np.ndarray,
    slack: float,
    running: RunningSums,
    squares: np.ndarray | None,
    drift: np.ndarray,
) -> None:
    """Restate the sums about the new centres, and write an upper bound on how far each moved."""
    totals, peaks, offsets, _ = running
    k, d = new.shape
    for j in range(k):
        weight = totals[0, j]
        squared = crossed = 0.0
        for f in range(d):
            move, offset = np.float64(new[j, f]) - old[j, f], offsets[j, f]
            squared += move * move
            crossed += move * offset
            offsets[j, f] = offset - weight * move
            if squares is not None:
                squares[j, f] += move * (weight * move - 2 * offset)
        if squared > 0:
            peaks[1, j] = max(peaks[1, j], totals[1, j] + weight * squared)
            totals[1, j] += weight * squared - 2 * crossed
            drift[j] = np.sqrt(squared) * (1 + slack + 2.0**-22) + 1e-37


@borrowing_kernel
def _move(
    x: np.ndarray,
    weight: np.ndarray,
    centers: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    todo: np.ndarray,
    running: RunningSums,
    squares: np.ndarray | None,
) -> float:
    """Move the rows whose label changed between the sums, and return their weight. `todo` is scratch."""
    totals, peaks, offsets, counts = running
    d, moved = x.shape[1], 0.0
    for slot in range(find_changed(before, after, todo)):
        i = np.uint32(peek(todo, slot))
        amount = peek(weight, i) if len(weight) else 1.0
        if amount == 0:
            continue
        moved += amount
        for leaving in range(1 + (peek(before, i) >= 0)):
            j, signed = np.uint32(peek(after, i)), amount
            if leaving:
                j, signed = np.uint32(peek(before, i)), -amount
                peaks[0, j], peaks[1, j] = max(peaks[0, j], totals[0, j]), max(peaks[1, j], totals[1, j])
            squared = 0.0
            for f in range(d):
                diff = np.float64(x[i, f]) - centers[j, f]
                offsets[j, f] += signed * diff
                squared += diff * diff
                if squares is not None:
                    squares[j, f] += signed * diff * diff
            totals[0, j] += signed
            totals[1, j] += signed * squared
            counts[j] += 1 - 2 * leaving
            if counts[j] == 0:
                totals[0, j] = totals[1, j] = peaks[0, j] = peaks[1, j] = 0.0
                for f in range(d):
                    offsets[j, f] = 0.0
                    if squares is not None:
                        squares[j, f] = 0.0
    return moved


def _lost_precision(running: RunningSums) -> bool:
    return bool(np.count_nonzero(running.totals < _LOST_PRECISION * running.peaks))


def summarize(centers: np.ndarray, sums: Sums, spherical: bool) -> tuple[np.ndarray, np.ndarray]:
    means, summary = np.empty(centers.shape, centers.dtype), np.empty(3 * len(centers) + 2)
    _summarize(np.ascontiguousarray(centers), *sums, spherical or None, means, summary)
    return means, summary


@borrowing_kernel
def _summarize(
    centers: np.ndarray,
    mass: np.ndarray,
    offsets: np.ndarray,
    squares: np.ndarray,
    tallies: np.ndarray,
    spherical: bool | None,
    means: np.ndarray,
    summary: np.ndarray,
) -> None:
    k, d = centers.shape
    for j in range(k):
        share = 1 / mass[j] if mass[j] > 0 else 0.0
        squared = scatter = shift = 0.0
        scale = 1.0
        if spherical is not None:
            for f in range(d if share else 0):
                squared += (centers[j, f] + offsets[j, f] * share) ** 2
            share, scale = (share, 1 / np.sqrt(squared)) if squared > 0 else (0.0, 1.0)
        for f in range(d):
            center = np.float64(centers[j, f])
            means[j, f] = mean = means.dtype.type((center + offsets[j, f] * share) * scale)
            shift += (mean - center) * (mean - center)
        for f in range(squares.shape[1]):
            scatter += squares[j, f]
        summary[j], summary[k + j], summary[2 * k + j] = mass[j], scatter, shift
    summary[3 * k], summary[3 * k + 1] = tallies[0], tallies[1]
