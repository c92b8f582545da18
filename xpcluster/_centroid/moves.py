"""Moving the least useful centres into the longest clusters (after Patanè and Russo 2001)."""

import math

import numpy as np

from .._rows.batches import Batch
from .._xp import namespace, take_rows, to_host
from .running_means import Moves, RunningMeans

_CHEAP = 0.35  # of the median cost. The gains of small clusters are too noisy to justify dearer moves.
_MOST_STEPS = 6  # that a trial gets to settle
_SETTLED = 1e-6  # the relative fall of the objective at which the last steps end
# In units of a move's expected gain: the cost, and the loss after one step, from which it hardly ever pays.
_HOPELESS_COST, _HOPELESS_LOSS = 6.0, 1.5


def paying_moves(state: RunningMeans, costs: np.ndarray, gains: np.ndarray) -> Moves:
    """The moves that are expected to lower the objective."""
    ascending = np.sort(costs)
    limit = _CHEAP * ascending[np.count_nonzero(costs < np.inf) // 2]
    count = np.count_nonzero(ascending < np.minimum(np.sort(gains)[::-1], limit))
    moves = _best_moves(state, costs, gains, int(count))
    pays = costs[moves.movers] < np.minimum(gains[moves.donors], limit)
    return Moves(*(each[pays] for each in moves))


def try_moves(best: RunningMeans, n_steps: int, patience: int) -> RunningMeans:
    """Make moves that may not pay, on all the rows at once, and keep those that do.

    This ends after about `n_steps`, or after so many failures in a row as `patience` allows.
    """
    batch = best.batches[slice(0, best.batches.size)]
    tol = 0.01 / best.k
    n_steps -= _settle(best, batch, tol)
    best = _isolate_outliers(best, batch, tol)
    failures = singles = 0
    while n_steps > 0 and failures < patience and best.objective > 0:
        costs, gains = best.costs(), best.gains()
        count = int(np.count_nonzero(np.sort(costs) < 1.5 * np.sort(gains)[::-1])) >> failures
        if count <= 1:  # single moves are tried in order of promise
            diagonal = (math.isqrt(8 * singles + 1) - 1) // 2
            passed_movers = singles - diagonal * (diagonal + 1) // 2
            costs[costs.argsort(kind="stable")[:passed_movers]] = np.inf
            gains[(-gains).argsort(kind="stable")[: diagonal - passed_movers]] = 0
            singles += 1
        failures += 1
        if costs.min() > _HOPELESS_COST * gains.max():
            continue
        trial, moves = best.copy(), _best_moves(best, costs, gains, max(count, 1))
        trial.move(moves)
        trial.filing.update(trial.centers)
        limit = best.objective + _HOPELESS_LOSS * gains[moves.donors].sum()
        n_steps -= 1 + _settle(trial, batch, tol, best.objective, limit)
        if trial.objective < best.objective * (1 - tol):
            failures = singles = 0
        best = min(best, trial, key=lambda state: state.objective)
    best = _isolate_outliers(best, batch, tol)
    if n_steps > _MOST_STEPS and abs(best.fall) > _SETTLED * best.objective:
        _settle(best, batch, _SETTLED)
    return best


def _isolate_outliers(best: RunningMeans, batch: Batch, tol: float) -> RunningMeans:
    """Give centres to rows that cost more than those are worth. Halving a cluster would not reach them."""
    xp = namespace(best.means)
    for _ in range(_MOST_STEPS):
        costs = best.costs() * best.batches.size
        losses = best.squared if batch.weight is None else best.squared * batch.weight
        if to_host(xp.max(losses)) <= costs.min():
            break
        rows = xp.argsort(-losses, stable=True)[: best.k]
        count = int(np.count_nonzero(to_host(take_rows(losses, rows)) > np.sort(costs)))
        trial, movers = best.copy(), _cheapest(best, costs, count)[0]
        if not len(movers):
            break
        trial.isolate(batch, movers, rows[: len(movers)])
        trial.filing.update(trial.centers)
        _settle(trial, batch, tol, 0.0)
        if trial.objective >= best.objective:
            break
        best = trial
    return best


def _cheapest(state: RunningMeans, costs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` centres to move, and their heirs."""
    movers = heirs = costs.argsort(kind="stable")[: min(2 * count, np.count_nonzero(costs < np.inf))]
    if len(movers):
        heirs = state.filing.neighbors(state.means, movers)
    # Two neighbours make each other look useless, so only the cheaper may go.
    ranks = np.full(state.k, state.k)
    ranks[movers] = np.arange(len(movers))
    free = np.flatnonzero(ranks[heirs] > ranks[movers])[:count]
    return movers[free], heirs[free]


def _best_moves(state: RunningMeans, costs: np.ndarray, gains: np.ndarray, count: int) -> Moves:
    """Up to `count` moves of the cheapest centres into the clusters of the highest gain."""
    movers, heirs = _cheapest(state, costs, count)
    gains = gains.copy()
    gains[movers] = 0
    if count > 1:
        gains[heirs] = 0
    donors = (-gains).argsort(kind="stable")[: min(len(movers), np.count_nonzero(gains))]
    return Moves(movers[: len(donors)], heirs[: len(donors)], donors)


def _settle(
    state: RunningMeans, batch: Batch, tol: float, target: float = np.inf, limit: float = np.inf
) -> int:
    """Step until the objective stops falling, or is unlikely to reach the target. Returns the steps made.

    If the first leaves the objective over the `limit`, no other is made.
    """
    labels = state.step(batch, None).labels
    if state.objective > limit:
        return 1
    for n_steps in range(2, _MOST_STEPS + 1):
        labels = state.step(batch, labels).labels
        if state.fall <= tol * state.objective or state.objective - 3 * state.fall > target:
            return n_steps
    return _MOST_STEPS
