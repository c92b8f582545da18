"""Moving the least useful centres into the longest clusters (after Patanè and Russo 2001)."""

import math
from typing import NamedTuple

import numpy as np

from .._rows.batches import Batch
from .._xp import FEW_DIFFERENCES, greatest, like, namespace, squared_differences, take_rows, to_host
from .running_means import Moves, RunningMeans

_CHEAP = 0.35  # of the median cost. The gains of small clusters are too noisy to justify dearer moves.
_MOST_STEPS = 6  # that a trial gets to settle
_SETTLED = 1e-6  # the relative fall of the objective at which the last steps end
# In units of a move's expected gain: the cost, and the loss after one step, from which it hardly ever pays.
_HOPELESS_COST, _HOPELESS_LOSS = 6.0, 1.5


class _Prospects(NamedTuple):
    """Which centres might move, and into which clusters."""

    costs: np.ndarray
    gains: np.ndarray
    reaches: np.ndarray
    cheapest: np.ndarray  # the centres that have a cost, by ascending cost
    longest: np.ndarray  # those that have a gain, by descending gain
    n_promising: int  # the moves that cost not much more than they gain


def _prospects(state: RunningMeans) -> _Prospects:
    costs, gains = state.costs(), state.gains()
    cheapest, longest = costs.argsort(kind="stable"), (-gains).argsort(kind="stable")
    n_promising = int(np.count_nonzero(costs[cheapest] < 1.5 * gains[longest]))
    cheapest, longest = cheapest[: np.count_nonzero(costs < np.inf)], longest[: np.count_nonzero(gains)]
    return _Prospects(costs, gains, state.reaches(gains), cheapest, longest, n_promising)


def paying_moves(state: RunningMeans, costs: np.ndarray, gains: np.ndarray) -> Moves:
    """The moves that are expected to lower the objective."""
    limit = _CHEAP * np.partition(costs, middle := np.count_nonzero(costs < np.inf) // 2)[middle]
    # Each move bars at most a mover and an heir from giving, so only so many need be ranked.
    n_cheap = int(np.count_nonzero(costs < limit))
    cheapest, longest = greatest(-costs, 2 * n_cheap + 1), greatest(gains, 3 * n_cheap + 1)
    count = int(np.count_nonzero(costs[cheapest[:n_cheap]] < gains[longest[:n_cheap]]))
    moves = _best_moves(state, cheapest[costs[cheapest] < np.inf], longest[gains[longest] > 0], count)
    pays = costs[moves.movers] < np.minimum(gains[moves.donors], limit)
    return Moves(*(each[pays] for each in moves))


def try_moves(best: RunningMeans, n_steps: int, patience: int, final: bool) -> RunningMeans:
    """Make moves that may not pay, on all the rows at once, and keep those that do.

    This ends after about `n_steps`, or after so many failures in a row as `patience` allows. If the
    result is `final`, all the steps that are left may go to settling it.
    """
    batch = best.batches[slice(0, best.batches.size)]
    tol = 0.01 / best.k
    n_steps -= _settle(best, batch, tol)
    best, prospects = _isolate_outliers(best, batch, tol), None
    failures = singles = 0
    while n_steps > 0 and failures < patience and best.objective > 0:
        prospects = prospects or _prospects(best)
        if (count := prospects.n_promising >> failures) > 1:
            movers, _, donors = _best_moves(best, prospects.cheapest, prospects.longest, count)
        elif single := _single_move(prospects, singles := singles + 1):
            movers, donors = single
        else:
            failures += 1
            continue
        trial = best.copy()
        trial.halve(movers, donors, prospects.reaches)
        trial.filing.update(trial.centers)
        limit = best.objective + _HOPELESS_LOSS * math.fsum(prospects.gains[donors].tolist())
        n_steps -= 1 + _settle(trial, batch, tol, best.objective, limit)
        failures += 1
        if trial.objective < best.objective * (1 - tol):
            failures = singles = 0
        if trial.objective < best.objective:
            best, prospects = trial, None
    best = _isolate_outliers(best, batch, tol)
    if n_steps > _MOST_STEPS and not is_settled(best):
        _settle(best, batch, _SETTLED, most=n_steps if final else _MOST_STEPS, axes=not final)
    return best


def is_settled(state: RunningMeans) -> bool:
    return abs(state.fall) <= _SETTLED * state.objective


def _single_move(prospects: _Prospects, rank: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The mover and the donor that come `rank`-th in promise, counting from 1; unless they are hopeless."""
    diagonal = (math.isqrt(8 * rank - 7) - 1) // 2
    passed = rank - 1 - diagonal * (diagonal + 1) // 2
    movers, donors = prospects.cheapest[passed : passed + 1], prospects.longest[diagonal - passed :]
    if (
        not (len(movers) and len(donors))
        or prospects.costs[movers[0]] > _HOPELESS_COST * prospects.gains[donors[0]]
    ):
        return None
    donors = donors[1:2] if donors[0] == movers[0] else donors[:1]
    return movers[: len(donors)], donors


def _isolate_outliers(best: RunningMeans, batch: Batch, tol: float) -> RunningMeans:
    """Give centres to rows that cost more than those are worth. Halving a cluster would not reach them."""
    xp = namespace(best.means)
    for _ in range(_MOST_STEPS):
        costs = best.costs() * best.batches.size
        losses = best.squared if batch.weight is None else best.squared * batch.weight
        if to_host(xp.max(losses)) <= np.minimum.reduce(costs):
            break
        rows, cheapest = greatest(losses, best.k), costs.argsort(kind="stable")
        count = int(np.count_nonzero(to_host(take_rows(losses, rows)) > costs[cheapest]))
        trial, movers = best.copy(), _movers(best, cheapest[: np.count_nonzero(costs < np.inf)], count)[0]
        if not len(movers):
            break
        trial.isolate(batch, movers, rows[: len(movers)])
        trial.filing.update(trial.centers)
        _settle(trial, batch, tol, 0.0)
        if trial.objective >= best.objective:
            break
        best = trial
    return best


def _movers(state: RunningMeans, cheapest: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` of the `cheapest` centres to move, and their heirs."""
    movers = cheapest[: 2 * count]
    heirs = _neighbors(state, movers) if len(movers) else movers
    # Two neighbours make each other look useless, so only the cheaper may go.
    ranks, places = np.full(state.k, state.k), np.arange(len(movers))
    ranks[movers] = places
    free = places[ranks[heirs] > places][:count]
    return movers[free], heirs[free]


def _neighbors(state: RunningMeans, these: np.ndarray) -> np.ndarray:
    """The nearest other centre to each of these."""
    means = state.means
    if len(these) * state.k * means.shape[1] > FEW_DIFFERENCES:
        return state.filing.neighbors(means, these)
    xp, table = namespace(means), squared_differences(take_rows(means, these), means)
    others = like(these[:, None] != np.arange(state.k), means)
    return to_host(xp.argmin(xp.where(others, table, xp.inf), axis=1))


def _best_moves(state: RunningMeans, cheapest: np.ndarray, longest: np.ndarray, count: int) -> Moves:
    """Up to `count` moves of the `cheapest` centres into the `longest` clusters."""
    movers, heirs = _movers(state, cheapest, count)
    free = np.ones(state.k, bool)
    free[movers] = False
    if count > 1:
        free[heirs] = False
    donors = longest[free[longest]][: len(movers)]
    return Moves(movers[: len(donors)], heirs[: len(donors)], donors)


def _settle(
    state: RunningMeans,
    batch: Batch,
    tol: float,
    target: float = np.inf,
    limit: float = np.inf,
    most: int = _MOST_STEPS,
    axes: bool = True,
) -> int:
    """Step until the objective stops falling, or is unlikely to reach the target. Returns the steps made.

    If the first leaves the objective over the `limit`, no other is made.
    """
    state.refit(batch, None, axes)
    if state.objective > limit:
        return 1
    for n_steps in range(2, most + 1):
        state.refit(batch, state.labels, axes)
        if state.fall < -tol * state.objective:
            # In tiny clusters, rows that move at once undo each other's gains. Lloyd's step mends that.
            state.refit(batch, None, axes)
            return n_steps + 1
        if state.fall <= tol * state.objective or state.objective - 3 * state.fall > target:
            return n_steps
    return most
