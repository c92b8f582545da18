"""Anderson acceleration of a fixed-point iteration (Anderson 1965; Walker and Ni 2011)."""

from functools import cached_property

import numpy as np
from array_api_compat import device

from .._rows.rows import Rows
from .._xp import Array, widen
from .model import SoftModel, Update

_DEPTH = 5
_VANISHED = 2.0**-52  # of the longest step. In units of a shorter one, the squares of others could overflow.


class Anderson:
    """Finds the mix of the last few steps whose residuals cancel best, and goes to its end.

    That is the nearest fixed point, which may be a saddle that the steps are leaving. So if it lies behind,
    the guess goes as far the other way.
    """

    def __init__(self, rows: Rows, start: Update) -> None:
        self._rows = rows
        self._radius = (float(start.clusters.scatter.sum()) / rows.mass) ** 0.5
        self._past: Array | None = None  # each row is a step and then its end; the latest comes first
        self._rest = 2  # plain steps to take before the next extrapolation
        self._rejections = 0
        self._longest = 0.0  # of the steps
        self._extrapolated = False
        self._rounding = 100 * float(np.finfo(rows.space.dtype).eps)

    @cached_property
    def _eye(self) -> Array:
        assert self._past is not None
        return self._rows.xp.eye(_DEPTH, dtype=self._past.dtype, device=device(self._past))

    def extrapolate(self, update: Update) -> SoftModel | None:
        """Record a step. Returns a model to try in place of the one that follows it, if there is one."""
        xp, target = self._rows.xp, update.following.coordinates(self._radius)
        end = xp.reshape(widen(target), (1, -1))
        step = end - xp.reshape(widen(update.model.coordinates(self._radius)), (1, -1))
        past, latest = self._past, xp.concat([step, end], axis=1)
        self._past = (
            latest if past is None else xp.concat([latest, past[: min(_DEPTH - 1, past.shape[0]), :]])
        )
        if self._extrapolated:
            self._rejections = 0
        self._rest -= 1
        size = float(update.clusters.shift.sum()) ** 0.5
        self._longest = max(self._longest, size)
        self._extrapolated = self._rest < 0 and past is not None and size > _VANISHED * self._longest
        if not self._extrapolated:
            return None
        changes, n = (latest - past) / size, end.shape[1]
        of_steps, of_ends, direction = changes[:, :n], changes[:, n:], step.T / size
        gram = of_steps @ of_steps.T
        ridge = self._eye[: gram.shape[0], : gram.shape[0]] * (gram * self._rounding + 1e-12)
        leap = xp.linalg.solve(gram + ridge, of_steps @ direction).T @ of_ends
        guess = end + size * xp.where(leap @ direction < 0, -leap, leap)
        return update.following.at_coordinates(self._rows, xp.reshape(guess, target.shape), self._radius)

    def reject(self) -> None:
        """The last guess raised the objective: forget the past, and wait longer each time that happens."""
        self._past = None
        self._extrapolated = False
        self._rejections += 1
        self._rest = min(2**self._rejections, 8)
