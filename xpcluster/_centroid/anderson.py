"""Anderson acceleration of a fixed-point iteration (Anderson 1965; Walker and Ni 2011)."""

from collections import deque

from array_api_compat import device

from .._rows.rows import Rows
from .._xp import Array, namespace, widen
from .model import SoftModel, Update

_DEPTH = 5


class Anderson:
    """Finds the mix of the last few steps whose residuals cancel best, and goes to its end."""

    def __init__(self, rows: Rows, start: Update) -> None:
        self._rows = rows
        self._radius = (float(start.clusters.scatter.sum()) / rows.mass) ** 0.5
        self._ends: deque[Array] = deque(maxlen=_DEPTH + 1)
        self._steps: deque[Array] = deque(maxlen=_DEPTH + 1)
        self._rest = 2  # plain steps to take before the next extrapolation
        self._rejections = 0
        self._extrapolated = False

    def extrapolate(self, update: Update) -> SoftModel | None:
        """Record a step. Returns a model to try in place of the one that follows it, if there is one."""
        target = update.following.coordinates(self._radius)
        xp = namespace(target)
        end = xp.reshape(widen(target), (-1,))
        step = end - xp.reshape(widen(update.model.coordinates(self._radius)), (-1,))
        self._ends.append(end)
        self._steps.append(step)
        if self._extrapolated:
            self._rejections = 0
        self._rest -= 1
        size = float(update.clusters.shift.sum()) ** 0.5
        self._extrapolated = self._rest < 0 and len(self._steps) > 1 and size > 0
        if not self._extrapolated:
            return None
        changes = (xp.stack(list(self._steps)[:-1]) - step) / size
        # Products by hand: a threaded BLAS would round them by its thread count.
        gram = xp.stack([xp.sum(changes * changes[i, :], axis=1) for i in range(changes.shape[0])])
        eye = xp.eye(changes.shape[0], dtype=gram.dtype, device=device(gram))
        ridge = eye * (gram * 100 * float(xp.finfo(target.dtype).eps) + 1e-12)
        mix = xp.linalg.solve(gram + ridge, xp.sum(changes * (step / size), axis=1, keepdims=True))
        guess = end - xp.sum(mix * (xp.stack(list(self._ends)[:-1]) - end), axis=0)
        return update.following.at_coordinates(self._rows, xp.reshape(guess, target.shape), self._radius)

    def reject(self) -> None:
        """The last guess raised the objective: forget the past, and wait longer each time that happens."""
        self._ends.clear()
        self._steps.clear()
        self._extrapolated = False
        self._rejections += 1
        self._rest = min(2**self._rejections, 8)
