"""Anderson acceleration of a fixed-point iteration on the centres."""

from collections import deque

from array_api_compat import device

from .._rows.statistics import Clusters
from .._xp import Array, namespace, widen

_DEPTH = 5


class Anderson:
    """Finds the blend of the last few steps whose residuals cancel best, and leaps to its end."""

    def __init__(self) -> None:
        self._ends: deque[Array] = deque(maxlen=_DEPTH + 1)
        self._steps: deque[Array] = deque(maxlen=_DEPTH + 1)
        self._rest = 2  # plain steps to take before the next leap
        self._rejections = 0
        self._extrapolated = False

    def extrapolate(self, clusters: Clusters) -> Array | None:
        """Record the step from these centres to their means. Returns where to go, or None for the means."""
        xp, shape = namespace(clusters.means), clusters.means.shape
        end = xp.reshape(widen(clusters.means), (-1,))
        step = end - xp.reshape(widen(clusters.centers), (-1,))
        self._ends.append(end)
        self._steps.append(step)
        if self._extrapolated:
            self._rejections = 0
        self._rest -= 1
        size = float(clusters.shift.sum()) ** 0.5
        self._extrapolated = self._rest < 0 and len(self._steps) > 1 and size > 0
        if not self._extrapolated:
            return None
        changes = (xp.stack(list(self._steps)[:-1]) - step) / size
        # Products by broadcasting: a threaded BLAS would round them by its thread count.
        gram = xp.sum(changes[:, None, :] * changes, axis=2)
        eye = xp.eye(changes.shape[0], dtype=gram.dtype, device=device(gram))
        ridge = eye * (gram * 100 * float(xp.finfo(clusters.means.dtype).eps) + 1e-12)
        blend = xp.linalg.solve(gram + ridge, xp.sum(changes * (step / size), axis=1, keepdims=True))
        return xp.reshape(end - xp.sum(blend * (xp.stack(list(self._ends)[:-1]) - end), axis=0), shape)

    def reject(self) -> None:
        """The last leap raised the objective: forget the past, and wait longer each time that happens."""
        self._ends.clear()
        self._steps.clear()
        self._extrapolated = False
        self._rejections += 1
        self._rest = min(2**self._rejections, 8)
