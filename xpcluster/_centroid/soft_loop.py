"""The loop of every soft model."""

from collections.abc import Callable
from typing import Any

from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .anderson import Anderson
from .lloyd import next_model
from .model import SoftModel, Update
from .records import Solution, Stopping
from .stopping import FuzzyTest

_ROUNDING = {"float32": 1e-4, "float64": 1e-8}  # an objective that rises by less has only been rounded


@serial_blas()  # or the products of an extrapolation would round by the thread count
def iterate_soft(
    rows: Rows,
    model: SoftModel,
    stopping: Stopping,
    accelerate: bool,
    make_test: Callable[[Rows, Stopping, Update], Any] = FuzzyTest,
) -> Solution:
    """Share each row among the clusters, fit each cluster to its shares, and repeat.

    With `accelerate`, the next model is extrapolated from the last few, and kept if it is no worse.
    `make_test` gives the test of convergence, which has the members of a `FuzzyTest`.
    """
    current = model.step(rows)
    test = make_test(rows, stopping, current)
    anderson = Anderson(rows, current)
    history: list[float] = []
    while len(history) < stopping.max_iter and not test.finished:
        guess = anderson.extrapolate(current) if accelerate and test.may_extrapolate else None
        trial = (guess or next_model(rows, current)).step(rows)
        if guess is None or current.model.prefers(trial.clusters, current.clusters):
            test.observe(current, trial)
            current = trial
        else:
            anderson.reject()
        _record(history, current.clusters.objective, _ROUNDING[rows.space.dtype])
        stopping.report(history[-1])
    return Solution(
        current.model,
        current.clusters,
        history or [current.clusters.objective],
        test.converged,
        test.collapsed,
        crowded=test.crowded and not test.converged,
        closing=test.closing and not test.converged,
    )


def _record(history: list[float], objective: float, rounding: float) -> None:
    rounded_up = history and 0 < objective - history[-1] <= rounding * abs(objective)
    history.append(history[-1] if rounded_up else objective)
