"""Runs a fused pass beside the portable one on a small input, to catch a faulty compiler or driver.

The values are small multiples of 1/8, so distances are exact and ties are real: the two passes must agree
on every label. Kernels are not compiled for sizes, so these are the ones that any input of the case meets.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..._xp import Array, spans, to_host
from ..array_api import portable
from ..batched_contract import Problems
from ..contract import Engine, Step, Tile
from ..membership_rule import MembershipRule
from ..minibatch_contract import Choice, Index, Moving, Pricing
from ..space import Space
from .pairs import WIDE


class Case(NamedTuple):
    """What decides which kernels a pass compiles."""

    name: str
    stored: np.dtype
    real: np.dtype
    d: int
    m_is_2: bool = True
    by_feature: bool = False


class MismatchError(ArithmeticError):
    pass


class OneTile:
    """A block of rows that are in the working space but for their dtype."""

    start = 0

    def __init__(self, x: Array, real: Any, weight: Array | None = None) -> None:
        self.x, self.real, self.weight, self.size = x, real, weight, len(x)

    def lazy_tiles(self, width: int, most: int) -> Iterator[tuple[slice, Any, Array | None]]:
        for span in spans(0, self.size, most):
            yield span, lambda _, span=span: self.x[span], None if self.weight is None else self.weight[span]

    def tiles(self, width: int = 0) -> Iterator[Tile]:
        yield Tile(slice(0, self.size), self.x.astype(self.real), self.weight)


def check(engine: Engine, case: Case) -> None:
    """Raise if the pass of `engine` fails on this case, or gives other results than the portable one."""
    tolerance = (
        1e-2 if case.name == "choose" else 1e-4 if case.real == np.float32 else 1e-9
    )  # it may estimate
    for actual, expected in zip(run(engine, case), run(portable.ENGINE, case), strict=True):
        limit = tolerance * np.abs(expected).max() if expected.dtype.kind == "f" else 0
        if actual.shape != expected.shape or not np.all(np.abs(actual - expected) <= limit):
            raise MismatchError("its results differ from those of the portable pass")


def run(engine: Engine, case: Case) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    d = case.d if case.d <= 256 else 256 + case.d % 64  # wider rows only make the same loops longer
    n, k = (
        (530, 5)
        if d < WIDE
        else (300, 270 if case.name in ("hard_step", "labels", "nearest", "choose") else 35)
    )
    values = rng.integers(2 if case.stored.kind == "b" else 16, size=(n, d))
    points = values[:k] + rng.integers(-8, 9, (k, d)) / 8
    points[0], points[2] = values[0], points[1]  # a row on a centre, and a tie
    x, centers = cupy.asarray(values.astype(case.stored)), cupy.asarray(points.astype(case.real))
    weight = cupy.asarray(rng.integers(4, size=n) / 2)
    results = _CALLS.get(case.name, _map)(getattr(engine, case.name), case, x, centers, weight)
    return [to_host(result) for result in results]


def _map(make: Any, case: Case, x: Array, centers: Array, weight: Array) -> Iterator[Array]:
    yield from (make(centers, _rule(case)) if case.name == "memberships" else make(centers)).run(x)


def _hard_step(make: Any, case: Case, x: Array, centers: Array, weight: Array) -> Iterator[Array]:
    block, some_moved = OneTile(x, case.real, weight), centers.copy()
    some_moved[::3] = centers[::-1][::3] + 0.125
    last = None
    for each in (centers, some_moved, some_moved + 0.125):
        last = make(each, Step(case.by_feature))(block, last)
        yield from (*_sums(last.sums), last.labels)


def _fuzzy_step(make: Any, case: Case, x: Array, centers: Array, weight: Array) -> Iterator[Array]:
    for each in (None, weight):
        yield from _sums(make(centers, _rule(case), Step(case.by_feature))(OneTile(x, case.real, each)))


def _sums(sums: Any) -> tuple[Array, ...]:
    return sums.mass, sums.offsets, sums.squares, sums.tallies[:1]


def _summarize(summarize: Any, case: Case, x: Array, centers: Array, weight: Array) -> Iterator[Array]:
    sums = portable.hard_step(centers, Step(by_feature=True))(OneTile(x, case.real, weight), None).sums
    for spherical in (False, True):
        means, summary = summarize(centers, sums, spherical)
        yield from (means, *summary[:-2].reshape(3, -1), summary[-2:])


def _prepare(prepare: Any, case: Case, x: Array, centers: Array, weight: Array) -> Iterator[Array]:
    steps = np.arange(x.shape[1]) + 1.0
    yield prepare(x, Space(case.real.name, metric="cosine"), None)
    yield prepare(x, Space(case.real.name, 2.0, steps, 1 / steps, metric="correlation"), weight == 0)


def _choose(choose: Any, case: Case, x: Array, centers: Array, weight: Array) -> Iterator[Array]:
    k = len(centers)
    own = cupy.arange(len(x), dtype=cupy.int32) % k
    # No two costs tie, and each row is near its own centre, so an estimate must make the same choice.
    pricing = Pricing(1 / (1 + np.arange(k) / (np.pi * k)), np.full(k, np.pi / 3), own)
    x = (centers[own] + 2.0**-5).astype(case.stored)
    for index in (None, Index(centers[3:5], np.arange(k, dtype=np.int32) % 2, 2)):  # every group is probed
        choice = choose(x, centers, index, pricing, 0.0, None)
        yield from (choice.labels, choice.squared, choice.margins)


def _absorb(absorb: Any, case: Case, x: Array, centers: Array, weight: Array) -> Iterator[Array]:
    k = len(centers)
    labels = cupy.arange(len(x), dtype=cupy.int32) ** 2 % (k + 1) - 1
    axes = cupy.full(centers.shape, x.shape[1] ** -0.5, case.real)
    moving = Moving(centers, np.arange(k) / 2, axes, np.arange(k) * 3.0)
    moved, tally = absorb(x, weight, Choice(labels, labels, weight + 1, weight + 2), moving, None)
    yield from (*moved, *tally)


def _batched(passes: Any, case: Case, x: Array, centers: Array, weight: Array) -> Iterator[Array]:
    problems, k = Problems(x.reshape(2, -1, x.shape[1]), weight.reshape(2, -1)), len(centers) - 1
    yield from passes.assign(problems, cupy.stack([centers[:k], centers[1:]]), None)
    for n_trials in (4, 8):
        yield passes.seed(problems, np.linspace(0.01, 1, 3 * n_trials).reshape(-1, 3).T)


def _rule(case: Case) -> MembershipRule:
    return MembershipRule(2.0 if case.m_is_2 else 1.5)


_CALLS: dict[str, Callable[..., Any]] = {
    "hard_step": _hard_step,
    "fuzzy_step": _fuzzy_step,
    "summarize": _summarize,
    "prepare": _prepare,
    "choose": _choose,
    "absorb": _absorb,
    "batched": _batched,
    "magnitudes": lambda run, case, x, centers, weight: run(x, 3.5),
    "spacing": lambda run, case, x, centers, weight: [run(centers)],
    "trial": lambda run, case, x, centers, weight: run(
        Tile(slice(0, len(x)), x, weight), centers, x[:, 0] * 99
    ),
}
