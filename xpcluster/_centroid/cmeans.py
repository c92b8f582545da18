"""Fuzzy c-means."""

from .._rows.rows import Rows
from .._rows.statistics import share
from .._xp import Array
from .anderson import Anderson
from .lloyd import next_centers
from .records import Solution, Stopping
from .stopping import FuzzyTest


def cmeans(
    rows: Rows, centers: Array, m: float, stopping: Stopping, accelerate: bool, probe: bool = False
) -> Solution:
    """Minimise J = sum u_ij^m d_ij^2 by alternating two exact steps:

    memberships ``u_ij = 1 / sum_l (d_ij / d_il)^(2 / (m - 1))``, and centres
    ``v_j = sum_i u_ij^m x_i / sum_i u_ij^m``. With `accelerate`, a step is extrapolated from the last
    few and kept only if J falls. A `probe` only asks whether centres fall together, and ends when they do.
    """
    clusters = share(rows, centers, m)
    settled = FuzzyTest(rows, stopping, m, clusters)
    anderson = Anderson()
    history: list[float] = []
    converged = False
    while len(history) < stopping.max_iter and not converged and not (probe and settled.collapsed):
        if clusters.is_exact(rows) and clusters.mass.all():  # a step could only add rounding
            history.append(clusters.objective)
            repeated = bool(clusters.spacing.min() <= rows.space.resolution + clusters.shift.sum() * 4)
            return Solution(clusters, history, True, m, collapsed=repeated)
        # Among crowded centres the nearest fixed point may be a saddle, which a leap would land on.
        extrapolated = (
            anderson.extrapolate(clusters)
            if accelerate and not settled.crowded and clusters.mass.all()
            else None
        )
        trial = share(
            rows, next_centers(rows, clusters) if extrapolated is None else rows.as_centers(extrapolated), m
        )
        if extrapolated is None or trial.objective <= clusters.objective:
            converged = settled(clusters, trial) and bool(trial.mass.all())
            clusters = trial
        else:
            anderson.reject()
        history.append(min([clusters.objective, *history[-1:]]))  # only rounding can make J rise
        stopping.report(history[-1])
    collapsed = settled.collapsed or (probe and not converged and (settled.crowded or settled.closing))
    return Solution(clusters, history, converged, m, collapsed)
