"""When an iteration has converged. Each test compares what was found before and after a step."""

import numpy as np

from .._rows.rows import Rows
from .._statistics.summaries import Clusters, largest_change, mean_variance
from .._xp import like, squared_norms, to_host, widen
from .model import Update
from .records import Stopping


class HardTest:
    """No label changes, or the step is small by `stop_on`; and no cluster was emptied or refilled."""

    def __init__(self, rows: Rows, stopping: Stopping) -> None:
        self.rows, self.stopping = rows, stopping
        self._variance = np.inf

    def __call__(self, before: Clusters, after: Clusters) -> bool:
        if (n_filled := np.count_nonzero(after.mass)) != np.count_nonzero(before.mass):
            return False
        if n_filled < len(after.mass) and not after.is_exact(self.rows):
            return False
        tol, stop_on = self.stopping.tol, self.stopping.stop_on
        if before.moved == 0 and after.moved == 0:
            return True
        if self.stopping.least_gain and after.gain < self.stopping.least_gain * after.objective:
            return True
        if stop_on == "objective":
            return abs(before.objective - after.objective) < tol
        if stop_on == "membership":
            return bool(after.moved <= tol * after.mass.sum())
        if tol == 0 or before.shift.sum() > tol * self._variance:
            return False
        # Far rows may since have got centres of their own, so the variance is taken afresh.
        self._variance = _bulk_variance(self.rows, after)
        return bool(before.shift.sum() <= tol * self._variance)


def _bulk_variance(rows: Rows, clusters: Clusters) -> float:
    """The mean variance of the features, without the clusters that would swamp it.

    Those lie ten times as far from the mean as nine tenths of the rows, or more.
    """
    if rows.space.spherical:
        return mean_variance(rows)
    xp, means, mass, d = rows.xp, widen(clusters.means), clusters.mass, rows.shape[1]
    within = clusters.scatter / np.where(mass > 0, mass, 1)
    within = within**2 / d if rows.space.metric == "cityblock" else np.maximum(within - clusters.shift, 0)
    while True:
        shares = mass / mass.sum()
        offsets = means - xp.sum(like(shares[:, None], means) * means, axis=0)
        squared = within + to_host(squared_norms(offsets))
        order = squared.argsort()
        usual = squared[order[shares[order].cumsum().searchsorted(0.9)]]
        far = (squared > 100 * usual) & (mass > 0)
        if not far.any():
            return float((shares * squared).sum()) / d
        mass = np.where(far, 0, mass)


class FuzzyTest:
    """The steps are small by `stop_on` and shrinking, and no two centres are still parting or closing.

    Small steps alone prove nothing: centres that start together part slowly at first.
    """

    def __init__(self, rows: Rows, stopping: Stopping, start: Update, resumed: bool = False) -> None:
        self.rows, self.stopping, self.m = rows, stopping, start.model.m
        self.converged = False
        self.crowded = bool(self._coinciding(start.clusters).any())
        self._spacings = start.clusters.spacing, start.clusters.spacing  # before and after the last step
        # Centres that start together may draw closer for a while before they part; unless steps have
        # brought them together, from which this run is `resumed`.
        self._patience = 20 if self.crowded and not resumed else 3
        self._closing_for = 0
        self._check_rows(start.clusters)

    @property
    def collapsed(self) -> bool:
        """Whether some centres coincide and show no sign of parting."""
        return self._closing_for >= self._patience

    @property
    def closing(self) -> bool:
        """Whether some centres are approaching each other at a steady rate."""
        before, after = self._spacings
        return bool(np.any(after < before * 0.998))

    @property
    def finished(self) -> bool:
        return self.converged or (self.stopping.on_collapse and self.collapsed)

    @property
    def may_extrapolate(self) -> bool:
        """Among crowded centres the nearest fixed point may be a saddle, which extrapolation would reach."""
        return self._filled and not self.crowded

    def observe(self, earlier: Update, later: Update) -> None:
        """Take note of a step that was kept."""
        self.converged = self._steady(earlier, later)
        self._check_rows(later.clusters)

    def _check_rows(self, clusters: Clusters) -> None:
        """No run ends with an empty cluster; and once all rows lie on centres, steps only add rounding."""
        self._filled = bool(clusters.mass.all())
        if not self._filled:
            self.converged = False
        elif clusters.is_exact(self.rows):
            repeated = clusters.spacing.min() <= self.rows.space.resolution + clusters.shift.sum() * 4
            self._closing_for = self._patience if repeated else 0
            self.converged = True

    def _steady(self, earlier: Update, later: Update) -> bool:
        before, after = earlier.clusters, later.clusters
        coinciding, shift = self._coinciding(after), after.shift.sum()
        self._spacings = before.spacing, after.spacing
        self.crowded = bool(coinciding.any())
        stuck = self.crowded and not _parting_from_together(before, after)[coinciding].all()
        self._closing_for = self._closing_for + 1 if stuck else 0
        if not shift:
            self._closing_for = self._patience * self.crowded
            return True
        if shift > before.shift.sum() or not self._small(earlier, later):
            return False
        parting = after.spacing > before.spacing * np.where(coinciding, 1.002, 1.02)
        unsteady = parting | (after.spacing < before.spacing * 0.98)
        # Rounding jostles centres that have met, so they need no longer hold still.
        met = after.spacing <= 1e-8 * _radii(after)
        return not np.any(parting & ~met | unsteady & ~coinciding) and (self.collapsed or not self.crowded)

    def _small(self, earlier: Update, later: Update) -> bool:
        before, after = earlier.clusters, later.clusters
        tol, stop_on = self.stopping.tol, self.stopping.stop_on
        if stop_on == "objective":
            return abs(before.objective - after.objective) < tol
        if stop_on == "membership":
            tables = (each.model.memberships(self.rows) for each in (earlier, later))
            return largest_change(self.rows, *tables) <= tol
        # The variance can dwarf tight clusters, so the step's gain must be small beside the objective too.
        return before.gain <= tol * before.objective and bool(
            before.shift.sum() <= tol * mean_variance(self.rows)
        )

    def _coinciding(self, clusters: Clusters) -> np.ndarray:
        """Which centres have a neighbour whose memberships are nearly their own.

        Centres a distance s apart give a row at distance r memberships whose logarithms differ by at most
        about 2 s / ((m - 1) r).
        """
        return clusters.spacing <= (0.05 * min(self.m - 1, 1)) ** 2 * _radii(clusters)


def _parting_from_together(before: Clusters, after: Clusters) -> np.ndarray:
    """Which centres drew away from their neighbours at all, and by more than float32 rounds them."""
    return np.asarray(after.spacing > before.spacing * 1.002 + 1e-13 * _radii(after))


def _radii(clusters: Clusters) -> np.ndarray:
    """Each cluster's mean squared distance to its centre."""
    return clusters.scatter / (clusters.mass + 1e-300)
