"""The fused hard step. It returns what the portable one does, and works only where something changed.

A row is searched again only when the centres have moved enough to use up its margin, and touches the sums
only when it changes label. The host queues the same launches whatever the device finds, and never waits.
"""

import cupy
import triton

from ..._xp import Array, to_host
from ..contract import Assignment, Block, HardStep, Step, Sums
from .launch import launch
from .lists import EVERY, RESTING, STALE, SearchState, new_search, slack, triage
from .nearest import Finder
from .pairs import lazy_tiles, pair, stored_tiles
from .running_sums import accumulate_moves, follow, new_running_sums
from .screen import Quantizer

_TRIAGE_ROWS = 1024


class _State:
    """What a block remembers between hard steps."""

    def __init__(self, size: int, centers: Array, by_feature: bool) -> None:
        self.centers = centers
        self.labels, self.margins = cupy.full(size, -1, cupy.int32), cupy.empty(size, centers.dtype)
        self.running, self.pending = new_running_sums(centers.shape[0], centers.shape[1], by_feature)
        self.quantizer: Quantizer | None = None
        self.sums: Sums  # of the last pass
        self.passes = 0

    def suits(self, centers: Array, step: Step) -> bool:
        return bool(self.centers.shape == centers.shape and self.running.by_feature == step.by_feature)


def hard_step(centers: Array, step: Step) -> HardStep:
    """Sums that have lost digits count as doubts, and a careful step counts them afresh."""

    def run(block: Block, last: Assignment | None) -> Assignment:
        state = last and last.state
        if not isinstance(state, _State) or not state.suits(centers, step):
            state = _State(block.size, centers, step.by_feature)
        if state.passes == 0 or state.centers is not centers:
            state.labels = state.labels.copy()  # those that were returned stay as they are
            _advance(state, block, centers)
            state.sums = state.running.sums()
        if step.careful and state.passes > 1 and to_host(state.sums.tallies)[1]:
            _recount(state, block)
        return Assignment(state.sums, state.labels, state)

    return run


def _advance(state: _State, block: Block, centers: Array) -> None:
    k, d = centers.shape
    drift, farthest = cupy.empty(k, centers.dtype), cupy.zeros(1, cupy.int64)
    launch(
        follow, (k,), pair(state.centers, centers), state.running, drift, farthest, slack(d, drift), BD=128
    )
    # The first step moves the centres far, and later ones may carry them out of their frame.
    find = Finder(centers, None if state.passes % 32 == 1 else state.quantizer, drift)
    for span, read, weight in lazy_tiles(block):
        n = span.stop - span.start
        search = new_search(state.labels[span], state.margins[span], d, True, find.screened)
        if state.passes == 0:
            pairs = pair(read(None), find.centers)
            find(pairs, search, [EVERY])
        else:
            grid = (triton.cdiv(n, _TRIAGE_ROWS),)
            launch(triage, grid, search, drift, farthest, n, SCREENED=find.screened, BN=_TRIAGE_ROWS)
            pairs = pair(read(search), find.centers)  # rows that are skipped are not mapped either
            find(pairs, search, [STALE, RESTING] if find.screened else [STALE])
        accumulate_moves(pairs, weight, search, state.running, state.pending)
    state.centers, state.quantizer, state.passes = centers, find.quantizer, state.passes + 1


def _recount(state: _State, block: Block) -> None:
    """Clear the running sums, and enter every row as if it had just arrived."""
    state.running.clear()
    for span, x, weight in stored_tiles(block):
        n = x.shape[0]
        moves = cupy.concatenate([cupy.arange(n, dtype=cupy.int32), cupy.full(n, -1, cupy.int32)])
        search = SearchState(
            state.labels[span], state.margins[span], moves, cupy.full(1, n, cupy.int32), True, 0.0
        )
        accumulate_moves(pair(x, state.centers), weight, search, state.running, state.pending)
    state.sums.tallies[1:].fill(0)  # the weight that moved stays that of the step itself
