"""The fused hard step. It returns what the portable one does, and works only where something changed.

A row is searched again only when its bounds no longer vouch for its label. Each block keeps its sums from
pass to pass, and only a row that changes label touches them.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from ..contract import Assignment, Block, HardStep, Step, Sums
from .bounds import LANES, Bounds, find_changed, find_stale
from .jit import borrowing_kernel, frozen, inline, or_empty
from .lanes import DOUBLES, fill, load, load_doubles, multiply_add, peek, prefetch, store, total
from .nearest import NearestSearch

# Sums that fall this far below their peak have lost digits to cancellation, and are counted afresh.
LOST_PRECISION = 1e-4
_FEW_CENTERS = 256
_AHEAD = 8  # rows that are on their way from memory; less than a vector


class RunningSums(Protocol):
    """A block's sums, about the centres that they last followed."""

    def follow(self, old: np.ndarray, new: np.ndarray, slack: float, drift: np.ndarray) -> None:
        """Restate the sums about the new centres, and write an upper bound on how far each moved."""

    def move(
        self,
        x: np.ndarray,
        weight: np.ndarray,
        centers: np.ndarray,
        before: np.ndarray,
        after: np.ndarray,
        todo: np.ndarray,
    ) -> float:
        """Move the rows whose label changed between the sums, and return their weight. `todo` is scratch."""

    def lost_precision(self) -> bool: ...

    def result(self, tallies: np.ndarray) -> Sums: ...


class _State:
    """What a block remembers between hard steps."""

    def __init__(self, size: int, centers: np.ndarray, kind: object, running: RunningSums) -> None:
        self.centers, self.kind, self.running = centers, kind, running
        self.upper_bounds, self.lower_bounds = np.zeros((2, size), np.float32)


def hard_step(centers: np.ndarray, step: Step) -> HardStep:
    by_feature = step.by_feature and centers.shape[1] > 1
    return bounded_step(NearestSearch(np.array(centers, order="C")), _CompleteSums, by_feature)


def bounded_step(search: NearestSearch, sums_type: Callable[..., RunningSums], *options: bool) -> HardStep:
    """The step to the centres of `search`, which must not change. `sums_type` takes k, d and `options`."""
    centers = search.centers
    kind, blank_sums = (sums_type, centers.shape, options), partial(sums_type, *centers.shape, *options)

    def run(block: Block, last: Assignment | None) -> Assignment:
        drift, moved = np.zeros(len(centers), np.float32), 0.0
        if last and isinstance(state := last.state, _State) and state.kind == kind:
            earlier, labels = last.labels, last.labels.copy()
            state.running.follow(state.centers, centers, search.slack, drift)
            state.centers = centers
        else:
            earlier, labels = np.full(block.size, -1, np.int32), np.zeros(block.size, np.int32)
            state = _State(block.size, centers, kind, blank_sums())

        for span, x, weight in block.tiles(width=4):
            x, todo = frozen(x), np.empty(len(x) + LANES, np.int32)
            bounds = Bounds(labels[span], state.upper_bounds[span], state.lower_bounds[span])
            search.update(x, todo, find_stale(bounds, drift, todo), bounds, drift)
            moved += state.running.move(x, or_empty(weight), centers, earlier[span], bounds.labels, todo)
        if state.running.lost_precision():
            state.running = blank_sums()
            for span, x, weight in block.tiles(width=4):
                none, todo = np.full(len(x), -1, np.int32), np.empty(len(x) + LANES, np.int32)
                state.running.move(frozen(x), or_empty(weight), centers, none, labels[span], todo)
        return Assignment(state.running.result(np.array([moved, 0.0])), labels, state)

    return run


class _CompleteSums:
    def __init__(self, k: int, d: int, by_feature: bool) -> None:
        # The mass and the scatter; the largest that those have been; the count of rows that have weight.
        self._totals = np.zeros((5, k))
        # The last vector of a row adds zeros to what follows it, so the last row needs room. Among few
        # centres each has that room, or else most loads would wait for a neighbour's overlapping store.
        self._d, width = d, d + -d % DOUBLES if k <= _FEW_CENTERS else d
        self._offsets = np.zeros(k * width + DOUBLES)[: k * width].reshape(k, width)
        self._squares = np.zeros(k * width + DOUBLES)[: k * width].reshape(k, width) if by_feature else None

    def follow(self, old: np.ndarray, new: np.ndarray, slack: float, drift: np.ndarray) -> None:
        _follow(old, new, slack, self._totals, self._offsets, self._squares, drift)

    def move(
        self,
        x: np.ndarray,
        weight: np.ndarray,
        centers: np.ndarray,
        before: np.ndarray,
        after: np.ndarray,
        todo: np.ndarray,
    ) -> float:
        return _move(x, weight, centers, before, after, todo, self._totals, self._offsets, self._squares)

    def lost_precision(self) -> bool:
        return bool(np.count_nonzero(self._totals[:2] < LOST_PRECISION * self._totals[2:4]))

    def result(self, tallies: np.ndarray) -> Sums:
        offsets = np.ascontiguousarray(self._offsets[:, : self._d])
        squares = self._totals[1, :, None] if self._squares is None else self._squares[:, : self._d].copy()
        return Sums(self._totals[0], offsets, squares, tallies)


@inline
def most_drift(squared: float, slack: float) -> float:
    """An upper bound, even in float32, on a centre's move of this squared length."""
    return np.sqrt(squared) * (1 + slack + 2.0**-22) + 1e-37


@borrowing_kernel
def _follow(
    old: np.ndarray,
    new: np.ndarray,
    slack: float,
    totals: np.ndarray,
    offsets: np.ndarray,
    squares: np.ndarray | None,
    drift: np.ndarray,
) -> None:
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
            totals[3, j] = max(totals[3, j], totals[1, j] + weight * squared)
            totals[1, j] += weight * squared - 2 * crossed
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
    offsets: np.ndarray,
    squares: np.ndarray | None,
) -> float:
    """All rows join their new clusters before any leaves its old one, so the sums peak in between."""
    d, moved, count = x.shape[1], 0.0, find_changed(before, after, todo)
    for leaving in range(2):
        labels, sign = (before, -1.0) if leaving else (after, 1.0)
        following = peek(todo, 0)
        its_label = peek(labels, following)
        for slot in range(count):
            i, j, following = following, its_label, peek(todo, slot + 1)
            its_label = peek(labels, following)  # read early, so that this row's stores do not hold it up
            prefetch(x, peek(todo, slot + _AHEAD) * d)
            amount = sign * (peek(weight, i) if len(weight) else 1.0)
            if j < 0 or amount == 0:
                continue
            squared = fill(offsets, 0.0)
            for f in range(0, d, DOUBLES):
                at = j * offsets.shape[1] + f
                if f + DOUBLES <= d:
                    diff = load_doubles(x, i * d + f, None) - load_doubles(centers, j * d + f, None)
                else:
                    diff = load_doubles(x, i * d + f, d - f) - load_doubles(centers, j * d + f, d - f)
                store(offsets, at, multiply_add(diff, amount, load(offsets, at)))
                squared = multiply_add(diff, diff, squared)
                if squares is not None:
                    store(squares, at, multiply_add(diff * diff, amount, load(squares, at)))
            own = np.uint32(j)
            totals[0, own] += amount
            totals[1, own] += amount * total(squared)
            totals[4, own] += sign
            moved += max(amount, 0.0)
        for j in range(len(centers) if count else 0):
            if totals[4, j] == 0 and totals[2, j] > 0:  # emptied, which leaves only rounding
                totals[0, j] = totals[1, j] = totals[2, j] = totals[3, j] = 0.0
                for f in range(d):
                    offsets[j, f] = 0.0
                    if squares is not None:
                        squares[j, f] = 0.0
            totals[2, j], totals[3, j] = max(totals[2, j], totals[0, j]), max(totals[3, j], totals[1, j])
    return moved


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
