"""The "auto" start: nearly the best centres that a few passes' worth of work can find.

1. Grow k centres from one, on a coreset, by splitting clusters in proportion to their error.
2. Where steps are cheap, try moving centres, and keep the moves that lower the objective.
3. Follow mini-batches for a few epochs, and make on the way the moves that are expected to pay.
4. Sweep the rows once more by Hartigan's rule.

With few rows, or few features and centres, the last two steps are left to the iteration that follows. Sparse
rows that their dense centres would outweigh have a search of their own, in `relocation.py`.

Budgets count multiply-adds and not time, so results repeat.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._rows.batches import Batches, most_rows
from .._rows.blocks import is_converted, row_work
from .._rows.rows import Rows
from .._statistics.sampling import coreset
from .._xp import Array
from .epochs import anneal, hartigan
from .moves import is_settled, try_moves
from .one_feature import optimal_centers
from .probing import centers_met
from .relocation import Relocation
from .running_means import RunningMeans

_ROWS_A_CENTER = 2048  # fitting on so many costs about 0.1% of the objective
_STEP_WORK = 2**20  # what the Python of a step is worth
_CENTER_WORK = 64  # that a step spends on one value of a centre
_FREE_WORK = 2**27  # what nobody would notice
_TRIAL_SHARE = 0.3  # of the epochs' work, which trials may take as well
_NARROW = 2**13  # the work on a row below which Lloyd's iteration, which skips most rows, beats epochs
_FEWEST_STEPS = 24  # that trials are worth making with
_FEW_BATCHES = 4  # of sparse rows, below which a serial search is quicker than epochs
_MOST_RELOCATED = 2**19  # rows, for each of which that search holds up to a hundred bytes
_PATIENCE = 6  # trials that may fail in a row


class Plan(NamedTuple):
    n_rows: int  # that the epochs sweep
    row_work: int  # of one row in one step
    epochs: float
    sweeps: float  # by Hartigan's rule
    n_trial_rows: int
    n_trial_steps: int
    least_batch: float

    @property
    def n_visits(self) -> float:
        return (self.epochs + self.sweeps) * self.n_rows + self.n_trial_steps * self.n_trial_rows


class Start(NamedTuple):
    """Centres; and the present rows' labels, if the centres are their means and seem to have settled."""

    centers: Array
    labels: Array | None = None


def best_start(
    rows: Rows,
    k: int,
    rng: np.random.Generator,
    effort: float = 1.0,
    report: Callable[[float, float], None] = lambda done, planned: None,
) -> Array:
    """k centres, at a cost in proportion to `effort`. `report` hears of the work done and planned."""
    return search(rows, k, rng, effort, report).centers


def search(
    rows: Rows, k: int, rng: np.random.Generator, effort: float, report: Callable[[float, float], None]
) -> Start:
    """`best_start`, with the labels where they may be the last word."""
    if rows.shape[1] == 1 and rows.space.metric == "euclidean":
        report(rows.n_present, rows.n_present)
        return Start(optimal_centers(rows, k))
    if start := _relocated(rows, k, effort, rng):
        report(rows.n_present, rows.n_present)
        return start
    plan, visits, n_present = _plan(rows, k, effort), 0, rows.n_present
    if plan.epochs and plan.n_rows < rows.n_present and plan.n_rows <= most_rows(rows):
        rows = coreset(rows, plan.n_rows, rng)
        plan = plan._replace(n_rows=rows.n_present)

    def count(more: int) -> None:
        nonlocal visits
        visits += more
        report(visits * plan.row_work, max(visits, plan.n_visits) * plan.row_work)

    state = _grow_and_try(rows, k, plan, effort, rng)
    count(plan.n_trial_steps * plan.n_trial_rows)
    if plan.epochs:
        hartigan(state, anneal(state, plan.epochs, plan.least_batch, effort, count), plan.sweeps, count)
        return Start(state.centers)
    settled = state.batches.size == n_present and is_settled(state)
    return Start(state.centers, state.batches.unshuffled(state.labels) if settled else None)


def _relocated(rows: Rows, k: int, effort: float, rng: np.random.Generator) -> Start | None:
    """The start of `Relocation`, if it suits these rows. Far from the origin its sums lose their digits."""
    if not rows.engine.partition or rows.n_present > min(_FEW_BATCHES * _center_rows(rows), _MOST_RELOCATED):
        return None
    if is_converted(rows) and rows.shape[0] > most_rows(rows):
        return None
    x = rows.engine.prepare(rows.values, rows.space, rows.omitted)
    present = rows.present(np.arange(rows.n_present))
    partition = rows.engine.partition(x, rows.weight, k, rows.space.spherical)
    if not Relocation(partition, rng.permutation(present), k, rng).run(effort).is_reliable:
        return None
    return Start(rows.as_centers(partition.means()), partition.labels[present])


def _center_rows(rows: Rows) -> float:
    """The rows whose work in a step equals that on the dense centres."""
    return _CENTER_WORK * rows.shape[1] / rows.row_length


def _grow_and_try(rows: Rows, k: int, plan: Plan, effort: float, rng: np.random.Generator) -> RunningMeans:
    """The first two steps, on a coreset. The result is ready for any epochs on all the rows."""
    few = coreset(rows, plan.n_trial_rows if plan.n_trial_steps else max(4 * k, 2048), rng)
    state = _grow(Batches(few, few.n_present, rng), k, 2 if plan.n_rows > 32 * k else 8, rng)
    if plan.n_trial_steps:
        patience = math.ceil(effort * min(k * (k - 1) // 2, _PATIENCE))
        final = few.n_present == rows.n_present and not plan.epochs
        state = try_moves(state, plan.n_trial_steps, patience, final)
    if plan.epochs and few.n_present < rows.n_present:
        state.batches = state.filing.passes = Batches(rows, plan.n_rows, rng)
    return state


def _plan(rows: Rows, k: int, effort: float) -> Plan:
    n = math.ceil(_ROWS_A_CENTER * effort * k)
    if 4 * most_rows(rows) > n:  # a smaller coreset is better than a uniform sample, which is not held whole
        n = min(n, most_rows(rows))
    n = rows.n_present if rows.n_present <= 2 * n else n
    work = row_work(rows.row_length, centers_met(k))
    # Large clusters gain from more epochs, and small ones from Hartigan's rule.
    epochs = max(1.0, effort * min(5.5, 1.0 + 0.6 * math.log2(max(n / k / 2, 1))))

    narrow = row_work(rows.shape[1], k) < _NARROW
    n_trial_rows = max(32 * k, 2048, min(rows.n_present // 5, 192 * k) * narrow)
    n_trial_rows = n if n <= 2 * n_trial_rows else n_trial_rows
    budget = _FREE_WORK * effort + (2 * rows.n_present if narrow else _TRIAL_SHARE * epochs * n) * work
    step_work = n_trial_rows * work + _STEP_WORK
    # The centres of sparse rows are dense, and can outweigh them.
    center_work = _CENTER_WORK * k * (rows.shape[1] - rows.row_length)
    n_trial_steps = max(_FEWEST_STEPS, int(budget / (step_work + center_work)))
    needed = min(_FEWEST_STEPS, 6 * k) if narrow else _FEWEST_STEPS  # two or three centres allow few moves
    if budget < needed * step_work or n_trial_rows > most_rows(rows):
        n_trial_steps = 0
    elif narrow or (n_trial_rows == n and n * work < 32 * _STEP_WORK):
        epochs = 0.0
    # A batch must repay the Python of its step, and the work on k dense centres.
    least_batch = max(4 * _STEP_WORK / work, _center_rows(rows), k / 2)
    return Plan(n, work, epochs, effort if epochs else 0.0, n_trial_rows, n_trial_steps, least_batch)


def _grow(batches: Batches, k: int, factor: int, rng: np.random.Generator) -> RunningMeans:
    """Multiply the centres by `factor` until there are k. The last batch has every row, remote ones too."""
    state, sizes = RunningMeans(batches, rng), [k]
    while sizes[-1] > factor:
        sizes.append(math.ceil(sizes[-1] / factor))
    for size in reversed(sizes):
        batch = batches[slice(0, batches.size if size == k else min(batches.size, max(256, 4 * size)))]
        for _ in range(1 if factor == 2 else 2):
            state.refit(batch, None, axes=False)
        if size > state.k:
            state.grow(batch, size - state.k)
    return state
