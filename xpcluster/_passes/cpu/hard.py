"""The fused hard step. It returns what the portable one does, and works only where something changed.

Each row keeps a margin: how much nearer its centre is than any other (Hamerly 2010). The margin shrinks
as centres move, and the row is searched again only when it is used up. Each block keeps its sums from
pass to pass, and only a row that changes label touches them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..contract import Block, Step, Sums
from .bounds import NO_BOUNDS, advance, make_bounds
from .jit import frozen, inline, kernel, or_empty
from .nearest import Search
from .screen import PANEL

# Sums that fall this far below their peak have lost digits to cancellation, and are counted afresh.
_WORN = 1e-4


class Ledger(NamedTuple):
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
        self.labels = np.full(size, -1, np.int32)
        self.margins = np.zeros(size, centers.dtype)
        self.bounds, self.passes = NO_BOUNDS, 0
        scatter = np.zeros(k)
        squares = np.zeros((k, d)) if by_feature else scatter[:, None]
        self.ledger = Ledger(
            np.zeros(k), np.zeros((k, d)), squares, np.zeros(k, int), scatter, np.zeros((k, 2))
        )


def hard_step(centers: np.ndarray, step: Step) -> Callable[[Block], Sums]:
    centers = np.array(centers, order="C")
    search = Search(centers)
    k, d = centers.shape
    by_feature = step.by_feature and d > 1
    slack = 2 * (d + 8) * _epsilon(centers)  # twice the relative error of a measured distance

    def run(block: Block) -> Sums:
        state = block.memo.get("hard")
        if state is None or state.centers.shape != centers.shape or state.by_feature != by_feature:
            state = _State(block.size, centers, by_feature)
        block.memo.pop("hard", None)  # an interrupted pass must leave nothing half updated

        ledger, drift, loss = state.ledger, np.empty(k), np.empty(k + 1, centers.dtype)
        _follow(state.centers, centers, slack, ledger, drift, loss)
        written = state.bounds is not NO_BOUNDS
        if written:
            advance(state.bounds, drift)
        elif search.is_wide and state.passes == 1:  # the first step moves centres too far for bounds to pay
            state.bounds = make_bounds(block.size, search.screen(block.size), block.spare_bytes)

        moved = 0.0
        for span, x, weight in block.tiles(width=4):
            x, labels, margins = frozen(x), state.labels[span], state.margins[span]
            todo = np.empty(len(x) + PANEL, np.int32)
            count = _find_stale(labels, margins, loss, todo)
            bounds = state.bounds._replace(codes=state.bounds.codes[span]) if search.is_wide else NO_BOUNDS
            found = search(x, todo, count, labels, bounds, written)
            moved += _move(x, or_empty(weight), todo, count, found, centers, slack, labels, margins, ledger)
        if _is_worn(ledger):
            for table in ledger:
                table.fill(0)
            for span, x, weight in block.tiles():
                _recount(frozen(x), or_empty(weight), centers, state.labels[span], ledger)

        state.centers, state.passes = centers, state.passes + 1
        block.memo.update(hard=state, labels=state.labels)
        return Sums(ledger.mass, ledger.offsets, ledger.squares, np.array([moved, 0.0]))

    return run


def _epsilon(x: np.ndarray) -> float:
    return 2.0**-23 if x.itemsize == 4 else 2.0**-52


@kernel
def _follow(
    old: np.ndarray, new: np.ndarray, slack: float, ledger: Ledger, drift: np.ndarray, loss: np.ndarray
) -> None:
    """Restate the sums about the new centres, and find what each label's margins lose (at label + 1)."""
    mass, offsets, squares, _, scatter, peaks = ledger
    k, d = new.shape
    farthest = runner_up = 0.0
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
        drift[j] = np.sqrt(squared) * (1 + 2 * slack)
        runner_up = max(runner_up, min(farthest, drift[j]))
        farthest = max(farthest, drift[j])
    loss[0] = 0
    for j in range(k):
        loss[j + 1] = drift[j] + (runner_up if drift[j] == farthest else farthest)


@kernel
def _find_stale(labels: np.ndarray, margins: np.ndarray, loss: np.ndarray, todo: np.ndarray) -> Any:
    """Shrink the margins and list the rows that have none left. Returns their count."""
    rounding_down = margins.dtype.type(1 - 2.0**-22)
    count = np.uint64(0)
    for i in range(len(labels)):
        margin = margins[i] * rounding_down - loss[np.uint32(labels[i] + 1)]
        margins[i], todo[count] = margin, i
        count += np.uint64(not margin > 0)
    for lane in range(PANEL):
        todo[np.int64(count) + lane] = 0
    return np.int64(count)


@inline
def _post(x: np.ndarray, i: Any, weight: float, centers: np.ndarray, j: Any, ledger: Ledger) -> None:
    """Add row i to the sums of centre j, or with a negative weight take it out."""
    mass, offsets, squares, counts, scatter, peaks = ledger
    d, squared = x.shape[1], 0.0
    for f in range(d):
        gap = np.float64(x[i, f]) - centers[j, f]
        offsets[j, f] += weight * gap
        squared += gap * gap
    for f in range(d if squares.shape[1] > 1 else 0):
        gap = np.float64(x[i, f]) - centers[j, f]
        squares[j, f] += weight * gap * gap
    if weight < 0:
        peaks[j, 0], peaks[j, 1] = max(peaks[j, 0], mass[j]), max(peaks[j, 1], scatter[j])
    counts[j] += 1 if weight > 0 else -1
    mass[j] += weight
    scatter[j] += weight * squared
    if counts[j] == 0:
        mass[j] = scatter[j] = peaks[j, 0] = peaks[j, 1] = 0.0
        for f in range(d):
            offsets[j, f] = squares[j, min(f, squares.shape[1] - 1)] = 0.0


@kernel
def _move(
    x: np.ndarray,
    weight: np.ndarray,
    todo: np.ndarray,
    count: int,
    found: np.ndarray,
    centers: np.ndarray,
    slack: float,
    labels: np.ndarray,
    margins: np.ndarray,
    ledger: Ledger,
) -> float:
    """Record what the search found, and return the weight of the rows that changed label."""
    real = x.dtype.type
    for slot in range(count):
        # A runner-up at infinity may merely have overflowed, so it is capped.
        second = np.sqrt(min(found[2, slot], np.finfo(x.dtype).max))
        found[2, slot] = second * real(1 - slack) - np.sqrt(found[1, slot]) * real(1 + slack)
    n_moved = np.uint64(0)
    for slot in range(count):  # gather the rows that moved at the front, without a branch
        i = np.uint32(todo[slot])
        margins[i] = found[2, slot]
        todo[n_moved], found[0, n_moved] = i, found[0, slot]
        n_moved += np.uint64(np.int32(found[0, slot]) != labels[i])
    moved = 0.0
    for slot in range(np.int64(n_moved)):
        i = np.uint32(todo[slot])
        old, labels[i] = labels[i], np.int32(found[0, slot])
        amount = weight[i] if len(weight) else 1.0
        if amount > 0:
            moved += amount
            _post(x, i, amount, centers, np.uint32(labels[i]), ledger)
            if old >= 0:
                _post(x, i, -amount, centers, np.uint32(old), ledger)
    return moved


@kernel
def _recount(
    x: np.ndarray, weight: np.ndarray, centers: np.ndarray, labels: np.ndarray, ledger: Ledger
) -> None:
    for i in range(len(labels)):
        amount = weight[i] if len(weight) else 1.0
        if amount > 0:
            _post(x, np.uint32(i), amount, centers, np.uint32(labels[i]), ledger)


@kernel
def _is_worn(ledger: Ledger) -> bool:
    for j in range(len(ledger.mass)):
        if ledger.mass[j] < _WORN * ledger.peaks[j, 0] or ledger.scatter[j] < _WORN * ledger.peaks[j, 1]:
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
