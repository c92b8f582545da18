"""The fused passes over many problems. Rows and centres are numbered through all of them.

Small problems share a launch and are measured by differences. A large one gets the search of a single fit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import cupy
import numpy as np
import triton
import triton.language as tl

from ..._xp import Array
from ..array_api import batched
from ..batched_contract import Assigned, Problems
from ..contract import Mapper
from . import nearest
from .launch import launch
from .members import own_span, read_members, sort_members
from .pairs import WIDE, load_rows, measure, pair, weighing

_OWN_SEARCH = 2**31  # the multiply-adds of a problem that repay launches of its own
_ROWS = 256  # of one program


class Seeding(NamedTuple):
    columns: Array  # flat (B, d, n)
    weights: Array
    weighted: bool
    quantiles: Array  # flat (k, n_trials)
    closest: Array  # flat (B, n): each row's squared distance to the centres so far
    trials: Array  # flat (B, n_trials, n): the same, with each candidate among them
    chosen: Array  # flat (B, k) rows
    n: int
    d: int
    k: int
    n_trials: int


def assign(
    problems: Problems,
    centers: Array,
    rows: np.ndarray | None,
    search: Callable[[Array], Mapper] = nearest.labels,
) -> Assigned:
    x, weight = problems
    if rows is not None:
        chosen = cupy.asarray(rows)
        x, weight = (None if each is None else cupy.take(each, chosen, axis=1) for each in problems)
    (count, n, d), k = x.shape, centers.shape[1]
    pairs = pair(x.reshape(-1, d), centers.reshape(-1, d))
    if d >= WIDE and n * k * d >= _OWN_SEARCH:
        labels = cupy.concatenate([search(centers[each]).run(x[each])[0] for each in range(count)])
    else:
        labels = cupy.empty(count * n, cupy.int32)
        launch(label_problems, (count * triton.cdiv(n, _ROWS),), pairs, labels, n, k, BN=_ROWS, BK=8)
    labels = labels.reshape(count, n)
    numbers = labels + cupy.arange(0, count * k, k, dtype=cupy.int32)[:, None]
    members = sort_members(numbers.ravel(), count * k, None if weight is None else weight.ravel())
    squared, offsets = cupy.empty(count * n, centers.dtype), cupy.empty(count * k * d)
    mass, scatter = cupy.empty((2, count * k))
    depth = 8 if d < WIDE else 32
    sums = squared, mass, offsets, scatter
    launch(sum_members, (count * k,), pairs, members, *sums, BN=512 // depth, BD=depth)
    tables = mass.reshape(count, k), offsets.reshape(count, k, d), scatter.reshape(count, k)
    return Assigned(labels, squared.reshape(count, n), *tables)


def seed(problems: Problems, quantiles: np.ndarray) -> Array:
    (x, weight), (k, n_trials) = problems, quantiles.shape
    count, n, d = x.shape
    draws, chosen = cupy.asarray(quantiles.ravel()), cupy.zeros(count * k, cupy.int32)
    weights = weighing(None if weight is None else weight.ravel(), draws)
    scratch = cupy.full(count * n, cupy.inf, x.dtype), cupy.empty(count * n_trials * n, x.dtype)
    seeding = Seeding(
        cupy.ascontiguousarray(x.mT).ravel(), *weights, draws, *scratch, chosen, n, d, k, n_trials
    )
    launch(
        seed_problems, (count,), seeding, TRIALS=triton.next_power_of_2(n_trials), BN=1024, warps=8, stages=2
    )
    return batched.rows_at(x, chosen.reshape(count, k))


PASSES = batched.PASSES._replace(assign=assign, seed=seed)


@triton.jit
def label_problems(
    pairs: tl.tuple, labels: tl.tensor, n: tl.tensor, k: tl.tensor, BN: tl.constexpr, BK: tl.constexpr
) -> None:
    REAL: tl.constexpr = pairs.centers.dtype.element_ty
    problem = (tl.program_id(0) // tl.cdiv(n, BN)).to(tl.int64)
    within = tl.program_id(0) % tl.cdiv(n, BN) * BN + tl.arange(0, BN)
    row = problem * n + tl.minimum(within, n - 1)
    best, label = tl.full((BN,), float("inf"), REAL), tl.zeros((BN,), tl.int32)
    for first in range(0, k, BK):
        squared: tl.tuple = ()
        for _ in tl.static_range(BK):
            squared += (tl.zeros((BN,), REAL),)
        for feature in range(pairs.d):
            x = tl.load(pairs.x + row * pairs.d + feature)
            added: tl.tuple = ()
            for place in tl.static_range(BK):
                center = problem * k + tl.minimum(first + place, k - 1)
                gap = x - tl.load(pairs.centers + center * pairs.d + feature)
                added += (tl.fma(gap, gap, squared[place]),)
            squared = added
        for place in tl.static_range(BK):
            label = tl.where(squared[place] < best, first + place, label)
            best = tl.minimum(best, squared[place])
    tl.store(labels + row, label, mask=within < n)


@triton.jit
def sum_members(
    pairs: tl.tuple,
    members: tl.tuple,
    squares: tl.tensor,
    masses: tl.tensor,
    offsets: tl.tensor,
    scatters: tl.tensor,
    BN: tl.constexpr,
    BD: tl.constexpr,
) -> None:
    """One program adds the rows of one centre, in their order."""
    center = tl.program_id(0)
    start, stop = own_span(members)
    mass, scatter = tl.zeros((BN,), tl.float64), tl.zeros((BN,), tl.float64)
    for first in range(start, stop, BN):
        row, live, weight = read_members(members, first, stop, BN)
        squared = measure(pairs, row, tl.full((BN,), center, tl.int32), live, tl.float64, BD)
        tl.store(squares + row, squared.to(squares.dtype.element_ty), mask=live)
        mass += weight
        scatter += weight * squared
    tl.store(masses + center, tl.sum(mass))
    tl.store(scatters + center, tl.sum(scatter))
    for leftmost in range(0, pairs.d, BD):
        feature = leftmost + tl.arange(0, BD)
        at, inside = center.to(tl.int64) * pairs.d + feature, feature < pairs.d
        origin = tl.load(pairs.centers + at, mask=inside, other=0).to(tl.float64)
        total = tl.zeros((BN, BD), tl.float64)
        for first in range(start, stop, BN):
            row, live, weight = read_members(members, first, stop, BN)
            x = load_rows(pairs.x, row, live, feature, pairs.d).to(tl.float64)
            total += weight[:, None] * (x - origin[None, :])
        tl.store(offsets + at, tl.sum(total, axis=0), mask=inside)


@triton.jit
def _weights(seeding: tl.tuple, row: tl.tensor) -> Any:
    at, live = seeding.weights + tl.program_id(0).to(tl.int64) * seeding.n + row, row < seeding.n
    return tl.where(live, tl.load(at, mask=live & (seeding.weighted != 0), other=1), 0.0)


@triton.jit
def _scores(seeding: tl.tuple, row: tl.tensor, step: tl.tensor) -> Any:
    at = seeding.closest + tl.program_id(0).to(tl.int64) * seeding.n + row
    return _weights(seeding, row) * tl.load(at, mask=(row < seeding.n) & (step > 0), other=1)


@triton.jit
def _draw(seeding: tl.tuple, step: tl.tensor, trial: tl.tensor, BN: tl.constexpr) -> Any:
    """The rows at this step's quantiles of the running sum of scores."""
    sums, last = tl.zeros((BN,), tl.float64), tl.zeros((BN,), tl.int32)
    for first in range(0, seeding.n, BN):
        row = first + tl.arange(0, BN)
        scores = _scores(seeding, row, step)
        sums, last = sums + scores, tl.where(scores > 0, row, last)
    targets = tl.load(seeding.quantiles + step * seeding.n_trials + trial) * tl.sum(sums)
    drawn = tl.full(trial.shape, tl.max(last), tl.int32)  # in case the running sum rounds lower
    before = tl.full((), 0.0, tl.float64)
    for first in range(0, seeding.n, BN):
        row = first + tl.arange(0, BN)
        scores = _scores(seeding, row, step)
        reached = ((before + tl.cumsum(scores))[None, :] >= targets[:, None]) & (scores > 0)[None, :]
        drawn = tl.minimum(drawn, tl.min(tl.where(reached, row[None, :], seeding.n), axis=1))
        before += tl.sum(scores)
    return drawn


@triton.jit
def seed_problems(seeding: tl.tuple, TRIALS: tl.constexpr, BN: tl.constexpr) -> None:
    """One program makes every step of one problem's greedy k-means++."""
    problem, n = tl.program_id(0).to(tl.int64), seeding.n
    columns, closest = seeding.columns + problem * seeding.d * n, seeding.closest + problem * n
    trials, place = seeding.trials + problem * seeding.n_trials * n, tl.arange(0, TRIALS)
    for step in range(seeding.k):
        tried = place < tl.where(step > 0, seeding.n_trials, 1)
        drawn = _draw(seeding, step, tl.where(tried, place, 0), BN)
        costs = tl.where(tried, _scores(seeding, drawn, step), float("inf"))
        for first in range(0, n, BN):
            row = first + tl.arange(0, BN)
            squared = tl.zeros((TRIALS, BN), columns.dtype.element_ty)
            for feature in tl.range(seeding.d, loop_unroll_factor=4):
                column = columns + tl.cast(feature, tl.int64) * n
                gap = tl.load(column + row, mask=row < n, other=0)[None, :] - tl.load(column + drawn)[:, None]
                squared = tl.fma(gap, gap, squared)
            squared = tl.minimum(squared, tl.load(closest + row, mask=row < n, other=0)[None, :])
            at = trials + place[:, None].to(tl.int64) * n + row[None, :]
            tl.store(at, squared, mask=tried[:, None] & (row < n)[None, :])
            costs += tl.sum(squared * _weights(seeding, row)[None, :], axis=1)
        best = tl.min(tl.where(costs == tl.min(costs), place, seeding.n_trials - 1))
        tl.store(seeding.chosen + problem * seeding.k + step, tl.sum(tl.where(place == best, drawn, 0)))
        tl.debug_barrier()
        for first in range(0, n, BN):
            row = first + tl.arange(0, BN)
            tl.store(closest + row, tl.load(trials + best.to(tl.int64) * n + row, mask=row < n), mask=row < n)
        tl.debug_barrier()
