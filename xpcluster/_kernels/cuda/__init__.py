"""The passes for CuPy arrays, fused with Triton. Each is probed before its first use on a card.

A pass that fails its probe gives way to the portable one on that card. The others stay fused.
"""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..._xp import Array
from ..array_api import portable
from ..batched_contract import Assigned, Problems
from ..contract import Assignment, Block, Engine, HardStep, Mapper, Step, Sums
from ..membership_rule import MembershipRule
from ..space import Space
from . import absorbing, batched, choosing, fuzzy, hard, means, nearest, preprocess, probe, tables
from .lists import SearchState
from .probe import Case

FUSED = portable.ENGINE._replace(
    name="triton",
    temporaries=1,
    step_work=2**36,
    prepare=preprocess.prepare,
    magnitudes=preprocess.magnitudes,
    labels=nearest.labels,
    nearest=nearest.nearest,
    spacing=tables.spacing,
    distances=tables.distances,
    memberships=fuzzy.memberships,
    trial=tables.trial,
    hard_step=hard.hard_step,
    fuzzy_step=fuzzy.fuzzy_step,
    summarize=means.summarize,
    choose=choosing.choose,
    absorb=absorbing.absorb,
    batched=batched.PASSES,
)


class _Guard:
    """What has been learnt about the kernels on one card."""

    def __init__(self, device_number: int) -> None:
        self.device_number = device_number
        self.proven: set[Case] = set()
        self.failed: set[str] = set()  # passes

    @property
    def name(self) -> str:
        """The engine's name: that of the portable one if no fused pass has been seen to work."""
        works = not self.failed or any(case.name not in self.failed for case in self.proven)
        return (FUSED if works else portable.ENGINE).name

    def __reduce__(self) -> tuple[Any, ...]:
        return _guard, (self.device_number,)  # another process does its own checks

    def choose(self, case: Case) -> Any:
        """The pass to run in this case."""
        if case.name not in self.failed and case not in self.proven:
            try:
                probe.check(FUSED, case)
            except MemoryError:  # no fault of the kernel
                raise
            except Exception as error:
                self.failed.add(case.name)
                warnings.warn(
                    f"The Triton pass {case.name!r} failed its check on this GPU, so the slower portable "
                    f"one takes its place. {type(error).__name__}: {error}",
                    RuntimeWarning,
                    stacklevel=2,
                )
            else:
                self.proven.add(case)
        return getattr(portable.ENGINE if case.name in self.failed else FUSED, case.name)

    def like(self, name: str, x: Array, m: float = 2.0) -> Any:
        """For a pass over points of the dtype and width of `x`."""
        return self.choose(Case(name, x.dtype, x.dtype, x.shape[1], m == 2))

    def prepare(
        self, x: Array, space: Space, omitted: Array | None, search: SearchState | None = None
    ) -> Array:
        if preprocess.fuses(space) and not (space.plain and omitted is None):
            chosen = self.choose(Case("prepare", x.dtype, np.dtype(space.dtype), x.shape[1]))
            if chosen is not portable.prepare:
                return chosen(x, space, omitted, search)
        return portable.prepare(x, space, omitted)

    def memberships(self, centers: Array, rule: MembershipRule) -> Mapper:
        chosen = portable.memberships if rule.has_noise else self.like("memberships", centers, rule.m)
        return chosen(centers, rule)

    def hard_step(self, centers: Array, step: Step) -> HardStep:
        def run(block: Block, last: Assignment | None) -> Assignment:
            return self._step("hard_step", block, centers, 2, step)(centers, step)(block, last)

        return run

    def fuzzy_step(self, centers: Array, rule: MembershipRule, step: Step) -> Callable[[Block], Sums]:
        if rule.has_noise:
            return portable.fuzzy_step(centers, rule, step)
        return lambda block: self._step("fuzzy_step", block, centers, rule.m, step)(centers, rule, step)(
            block
        )

    def labels(self, centers: Array) -> Mapper:
        return self.like("labels", centers)(centers)

    def assign(self, problems: Problems, centers: Array, rows: np.ndarray | None) -> Assigned:
        chosen = self.like("batched", centers[0]).assign
        return chosen(problems, centers, rows, *([self.labels] if chosen is batched.assign else []))

    def seed(self, problems: Problems, quantiles: np.ndarray) -> Array:
        return self.like("batched", problems.x[0]).seed(problems, quantiles)

    def _step(self, name: str, block: Block, centers: Array, m: float, step: Step) -> Any:
        stored = getattr(block, "stored_dtype", centers.dtype)
        return self.choose(Case(name, stored, centers.dtype, centers.shape[1], m == 2, step.by_feature))


@cache
def _guard(device_number: int) -> _Guard:
    return _Guard(device_number)


@cache
def engine(device_number: int) -> Engine:
    """The engine of one card."""
    guard = _guard(device_number)

    class Guarded(Engine):
        def __reduce__(self) -> tuple[Any, ...]:
            return engine, (device_number,)

        name = property(lambda _: guard.name)
        temporaries = property(lambda _: (portable.ENGINE if guard.failed else FUSED).temporaries)

    return Guarded(*FUSED)._replace(
        prepare=guard.prepare,
        magnitudes=lambda x, tiny: guard.like("magnitudes", x[:, :1])(x, tiny),
        labels=guard.labels,
        nearest=lambda centers: guard.like("nearest", centers)(centers),
        spacing=lambda centers: guard.like("spacing", centers)(centers),
        distances=lambda centers: guard.like("distances", centers)(centers),
        memberships=guard.memberships,
        trial=lambda tile, candidates, gaps: guard.like("trial", candidates)(tile, candidates, gaps),
        hard_step=guard.hard_step,
        fuzzy_step=guard.fuzzy_step,
        summarize=lambda centers, *rest: guard.like("summarize", centers)(centers, *rest),
        choose=lambda x, centers, *rest: guard.like("choose", centers)(x, centers, *rest),
        absorb=lambda x, weight, choice, moving, run: guard.like("absorb", moving.means)(
            x, weight, choice, moving, run
        ),
        batched=batched.PASSES._replace(assign=guard.assign, seed=guard.seed),
    )
