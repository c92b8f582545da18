"""K-means of many independent problems of one shape, which take every step together.

All get the same random draws and the same schedule, and each stops by itself. So a problem's result is the
one that it would get alone.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.array_api.batched import rows_at
from .._kernels.batched_contract import Assigned, Problems
from .._kernels.contract import Engine, Sums
from .._rows.threads import checkpoint
from .._xp import Array, like, namespace, spans, take_rows, to_host, widen

_ROWS_A_CENTER = 2048  # that the epochs sweep, at most
_MEMORY = 0.5  # how much of an epoch the means remember at the end
_MOST_MOVES = 64
_FULL_PRICE = 2**34  # the work of a pass that would have to remove the whole objective
_HOPELESS = 0.005  # a gain that is worth any pass after the mini-batches; with none, a tenth of it is


class Plan(NamedTuple):
    """What all problems share."""

    k: int
    strata: np.ndarray  # the quantiles that draw a coreset; empty if the start sees all rows
    draws: np.ndarray  # (k, trials) those of k-means++
    batches: list[np.ndarray]  # the rows of each mini-batch
    memories: np.ndarray  # the rows that the means remember before each
    least_gain: float  # the share of its objective that a problem must gain by a further step
    max_iter: int


class Solved(NamedTuple):
    centers: Array
    labels: Array
    mass: Array  # (B, k)
    scatter: Array

    @property
    def inertia(self) -> Array:
        return namespace(self.scatter).sum(self.scatter, axis=1)


def make_plan(n: int, d: int, k: int, effort: float, max_iter: int, rng: np.random.Generator) -> Plan:
    size = math.ceil(max(8 * k, 1024) * max(effort, 1))
    strata = (np.arange(size) + 1 - rng.random(size)) / size if n > 2 * size else np.empty(0)
    draws = np.sort(1 - rng.random((k, 4 if len(strata) and effort <= 1 else 8)))
    # Means of more features are noisier, so they get larger batches and more epochs.
    epochs = effort * min(max(1.5 * math.log2(d), 3), 7)
    swept = min(n, math.ceil(_ROWS_A_CENTER * effort * k))
    batch = math.ceil(max(min(8 + d / 2, 20) * k, 256, swept / 64))
    batches = []
    if swept >= 4 * batch and d > 1:
        order = rng.choice(n, swept, replace=False).astype(np.int32)
        epoch = [np.sort(order[span]) for span in spans(0, swept, math.ceil(swept / (swept // batch)))]
        batches = [epoch[step % len(epoch)] for step in range(math.ceil(epochs * len(epoch)))]
    memories = batch / 2 + _MEMORY * swept * np.linspace(0, 1, len(batches)) ** 4
    price = n * (d + 4) * (k + 16) / _FULL_PRICE
    least_gain = min(_HOPELESS if batches else _HOPELESS / 10, price) / effort**2
    return Plan(k, strata, draws, batches, memories, least_gain, max_iter)


def solve(problems: Problems, start: Array | None, plan: Plan, engine: Engine) -> Solved:
    if problems.x.shape[2] == 1:
        optimum = engine.batched.interval_means(problems, plan.k)
        centers = namespace(optimum).astype(optimum, problems.x.dtype)
        return _lloyd(problems, centers, plan._replace(max_iter=0), engine, renumber=False)
    if start is not None:
        return _lloyd(problems, start, plan, engine, renumber=False)
    centers = engine.batched.seed(_coreset(problems, plan.strata, engine), plan.draws)
    solved = _lloyd(problems, _anneal(problems, centers, plan, engine), plan, engine, renumber=True)
    return _with_moves(problems, solved, plan, engine, min(plan.max_iter, _MOST_MOVES))


def _coreset(problems: Problems, strata: np.ndarray, engine: Engine) -> Problems:
    """Half of the draws follow weight, and half weight times the squared distance to a row of that weight."""
    if not len(strata):
        return problems
    (x, weight), xp = problems, namespace(problems.x)
    weight = xp.ones_like(widen(x[:, :, 0])) if weight is None else weight
    pivot = rows_at(x, engine.batched.pick(weight, strata[len(strata) // 2, None]))
    found = engine.batched.assign(problems, pivot, None)
    odds = 1 + widen(found.squared) / xp.where(found.scatter > 0, found.scatter / found.mass, 1.0)
    drawn = engine.batched.pick(weight * odds, strata)
    return Problems(rows_at(x, drawn), 1 / xp.take_along_axis(odds, drawn, axis=1))


def _anneal(problems: Problems, centers: Array, plan: Plan, engine: Engine) -> Array:
    """Mini-batch k-means, whose running means forget quickly at first and slowly at last."""
    mass: Array = 0.0
    seen = 0.0
    for rows, memory in zip(plan.batches, plan.memories, strict=True):
        checkpoint()
        found, keep = engine.batched.assign(problems, centers, rows), float(memory / max(seen, memory))
        mass, seen = keep * mass + found.mass, keep * seen + len(rows)
        centers = _means(centers, found._replace(mass=mass), engine)[0]
    return centers


def _means(centers: Array, found: Assigned, engine: Engine) -> tuple[Array, Array]:
    """The means, by the rule of a single problem; and what moving there gains for each problem."""
    xp, (count, k, d) = namespace(centers), centers.shape
    mass = xp.reshape(found.mass, (-1,))
    sums = Sums(mass, xp.reshape(found.offsets, (-1, d)), mass[:, None], like(np.zeros(2), mass))
    means, summary = engine.summarize(xp.reshape(centers, (-1, d)), sums, False)
    shifts = xp.reshape(summary[2 * count * k : 3 * count * k], (count, k))
    return xp.reshape(means, centers.shape), xp.sum(found.mass * shifts, axis=1)


def _lloyd(problems: Problems, centers: Array, plan: Plan, engine: Engine, renumber: bool) -> Solved:
    """Lloyd's iteration. A problem that has stopped keeps its centres, and so its labels."""
    xp, count = namespace(centers), centers.shape[0]
    for steps_left in reversed(range(plan.max_iter + 1)):
        checkpoint()
        if renumber:
            centers = rows_at(centers, xp.argsort(xp.sum(widen(centers), axis=2), axis=1, stable=True))
        found = engine.batched.assign(problems, centers, None)
        means, gain = _means(centers, found, engine)
        solved = Solved(centers, found.labels, found.mass, found.scatter)
        unfilled = xp.any(found.mass == 0, axis=1) & (solved.inertia > 0)
        going = unfilled | (gain > plan.least_gain * solved.inertia)
        any_unfilled, active = to_host(xp.any(unfilled)), np.flatnonzero(to_host(going))
        if not (len(active) and steps_left):
            break
        following = _refilled(problems, means, found) if any_unfilled else means
        centers = xp.where(going[:, None, None], following, centers)
        if 3 * len(active) <= 2 * count:  # go on without the others
            rest = plan._replace(max_iter=steps_left - 1)
            later = _lloyd(_some(problems, active), take_rows(centers, active), rest, engine, renumber)
            return _updated(solved, active, later)
    return solved


def _some[Tables: (Problems, Solved)](tables: Tables, chosen: np.ndarray) -> Tables:
    """The entries of the chosen problems."""
    return type(tables)(*(None if each is None else take_rows(each, chosen) for each in tables))


def _updated(solved: Solved, chosen: np.ndarray, later: Solved) -> Solved:
    xp, places = namespace(solved.centers), np.arange(solved.centers.shape[0])
    places[chosen] = len(places) + np.arange(len(chosen))
    return _some(Solved(*map(xp.concat, zip(solved, later, strict=True))), places)


def _with_moves(problems: Problems, solved: Solved, plan: Plan, engine: Engine, n_moves: int) -> Solved:
    """Where clusters lie apart, no iteration frees a centre that shares a group with another.

    So the centre that is cheapest to merge moves to the far end of the worst cluster, while that helps.
    """
    xp, k = namespace(solved.centers), plan.k
    if k < 3 or not n_moves:
        return solved
    movers, costs = _merge_costs(solved, engine)
    apart = xp.sort(costs, axis=1)[:, len(movers) // 2] > 2 * xp.sort(solved.scatter, axis=1)[:, k // 2]
    hopeful = np.flatnonzero(to_host(apart & (xp.max(solved.scatter, axis=1) > xp.min(costs, axis=1))))
    if not len(hopeful):
        return solved
    problems, before = _some(problems, hopeful), _some(solved, hopeful)
    found, worst = engine.batched.assign(problems, before.centers, None), xp.argmax(before.scatter, axis=1)
    within = found.labels == worst[:, None]
    within = within if problems.weight is None else within & (problems.weight > 0)
    far = rows_at(problems.x, xp.argmax(xp.where(within, found.squared, -1.0), axis=1, keepdims=True))
    mover = take_rows(like(movers, costs), xp.argmin(take_rows(costs, hopeful), axis=1))
    moving = like(np.arange(k), mover) == mover[:, None]
    trial = _lloyd(problems, xp.where(moving[:, :, None], far, before.centers), plan, engine, renumber=True)
    if not len(better := np.flatnonzero(to_host(trial.inertia < 0.999 * before.inertia))):
        return solved
    later = _with_moves(_some(problems, better), _some(trial, better), plan, engine, n_moves - 1)
    return _updated(solved, hopeful[better], later)


def _merge_costs(solved: Solved, engine: Engine) -> tuple[np.ndarray, Array]:
    """Some centres, and what merging each with a near one would add to each problem's objective (Ward 1963).

    Any two numbers differ in some bit, so searches between halves find the nearest pair with no k-by-k table.
    """
    xp, numbers = namespace(solved.centers), np.arange(solved.centers.shape[1])
    movers, costs = [], []
    for bit in 1 << np.arange((len(numbers) - 1).bit_length()):
        movers.append(numbers[numbers & bit > 0])
        halves = [like(half, solved.mass) for half in (movers[-1], numbers[numbers & bit == 0])]
        points, others = (xp.take(solved.centers, half, axis=1) for half in halves)
        found = engine.batched.assign(Problems(points, None), others, None)
        own, theirs = (xp.take(solved.mass, half, axis=1) for half in halves)
        theirs = xp.take_along_axis(theirs, xp.astype(found.labels, halves[0].dtype), axis=1)
        costs.append(widen(found.squared) * own * theirs / xp.where(own > 0, own + theirs, 1.0))
    return np.concatenate(movers), xp.concat(costs, axis=1)


def _refilled(problems: Problems, means: Array, found: Assigned) -> Array:
    """The means, with the empty clusters moved to the rows that lie farthest from their centres."""
    (x, weight), xp, empty = problems, namespace(means), found.mass == 0
    squared = found.squared if weight is None else xp.where(weight > 0, found.squared, 0.0)
    farthest = xp.argsort(-squared, axis=1, stable=True)
    ranks = xp.clip(xp.cumulative_sum(xp.astype(empty, farthest.dtype), axis=1) - 1, min=0)
    chosen = xp.take_along_axis(farthest, ranks, axis=1)
    apart = xp.take_along_axis(squared, chosen, axis=1) > 0
    return xp.where((empty & apart)[:, :, None], rows_at(x, chosen), means)
