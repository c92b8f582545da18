"""Centres that follow mini-batches, and that gather on the way what is needed to move the useless ones."""

from typing import NamedTuple

import numpy as np

from .._kernels.csr import Csr
from .._kernels.minibatch_contract import Choice, HartiganStep, Moving, Pricing, Standing
from .._rows.batches import Batch, Batches
from .._xp import (
    Array,
    copy_of,
    greatest,
    like,
    namespace,
    replace_rows,
    row_sums,
    squared_norms,
    take_rows,
    to_host,
    widen,
)
from .probing import Filing

# The rows of `RunningMeans.sums`. Each is a sum over past batches, in which older ones count for less.
MASS = 0  # the weight of a centre's rows
COUNT = 1  # their number
SPREAD = 2  # their weighted squared offsets along its long axis
SPREAD_SEEN = 3  # the size of the batches behind that
UTILITY = 4  # what they would lose by going to their runners-up
UTILITY_SEEN = 5  # the size of the batches behind that
WITNESSES = 6  # the number of rows behind it
_FROM_STEPPED = np.array([0, 2, 1, 2, 4, 2, 2])  # where each of them is in `Stepped.sums`, but for the sizes

_ROUNDING = 0.01  # a search may round rows by this share of their squared distance to their centres


class Moves(NamedTuple):
    """Each mover leaves its rows to its heir, and takes one half of its donor's cluster."""

    movers: np.ndarray
    heirs: np.ndarray
    donors: np.ndarray


class RunningMeans:
    """Each centre is a weighted mean of the rows that have chosen it. There is one centre at first."""

    def __init__(self, batches: Batches, rng: np.random.Generator) -> None:
        self.batches = batches
        self._spherical = batches.rows.space.spherical
        self.filing = Filing(batches, rng)
        self._rng = rng
        self.means = _dense(batches[slice(0, 1)].x, np.zeros(1, int))
        direction = rng.normal(size=self.means.shape)
        self.axes = like(direction / np.linalg.norm(direction), self.means, self.means.dtype)
        self.sums = np.zeros((7, 1))
        self.labels: Array = None  # of the last batch
        self.squared: Array = None  # its squared distances, before its step
        self.objective = np.inf  # for each row of the last batch, after its step
        self.fall = np.inf  # of the objective, in that step
        self._fused: HartiganStep | None = None
        self._fused_for: tuple[Batch | None, int] = None, 0

    @property
    def k(self) -> int:
        return self.sums.shape[1]

    @property
    def centers(self) -> Array:
        return self.batches.rows.as_centers(self.means) if self._spherical else self.means

    def copy(self) -> "RunningMeans":
        twin = object.__new__(RunningMeans)
        vars(twin).update(
            vars(self), means=copy_of(self.means), axes=copy_of(self.axes), sums=self.sums.copy()
        )
        return twin

    def choose(self, batch: Batch, own: Array | None, sizes: np.ndarray) -> Choice:
        """Each row's best cluster by Hartigan's rule (Hartigan and Wong 1979); without `own`, its nearest.

        A row at the squared distance s adds ``s N / (N + 1)`` to a cluster of N rows by joining it, and takes
        ``s N / (N - 1)`` from its own by leaving.
        """
        pricing = None
        if own is not None:
            sizes, pull = np.maximum(sizes, 1.0), self._pull() if self._spherical else 1.0
            stay = (1 + pull / np.maximum(sizes - 1, 0.5)) * (sizes > 1)
            pricing = Pricing(sizes / (sizes + pull), stay, own)
        return self.batches.choose(batch.x, self.centers, self.filing.index, pricing)

    def _pull(self) -> np.ndarray:
        """On the sphere a row pulls a centre harder where the mean is short."""
        return 0.5 + 0.5 / np.sqrt(np.maximum(to_host(squared_norms(widen(self.means))), 0.01))

    def refit(self, batch: Batch, own: Array | None, axes: bool = True) -> None:
        """A `step` that keeps nothing of the past. Only a batch of all the rows may have `own` labels."""
        if batch is not self._fused_for[0] or self._fused_for[1] != self.k:
            fuse, self._fused_for = self.batches.rows.engine.hartigan_step, (batch, self.k)
            self._fused = fuse(*batch, self.k, self.batches.run) if fuse else None
        centers, earlier = self.centers, self.objective
        if self._fused is None or self.filing.index is not None:
            self.step(batch, own, axes=axes)
        else:
            pull = self._pull() if self._spherical else None
            standing = Standing(centers, self.means, self.axes if axes else None, own, self.sums[COUNT], pull)
            self.labels, self.squared, sums, objective = self._fused(standing)
            self.sums = sums.take(_FROM_STEPPED, axis=0)
            self.sums[SPREAD_SEEN] = self.sums[UTILITY_SEEN] = n = len(self.labels)
            self._note(objective, n, n if batch.weight is None else np.add.reduce(sums[0]))
        if self._spherical:
            self.objective = self._spherical_objective(batch, centers) / batch.x.shape[0]
            self.fall = earlier - self.objective

    def _spherical_objective(self, batch: Batch, before: Array) -> float:
        """The objective about the means' directions, from the squared distances to the centres `before`."""
        xp, means, before = namespace(before), widen(self.means), widen(before)
        lengths, olds = xp.sqrt(squared_norms(means)), xp.sqrt(squared_norms(before))
        turns = lengths - row_sums(means * before) / xp.where(olds > 0, olds, 1.0)
        losses = self.squared if batch.weight is None else self.squared * batch.weight
        return float(to_host(xp.sum(losses) - 2 * xp.sum(like(self.sums[MASS], turns) * turns)))

    def step(
        self, batch: Batch, own: Array | None, keep: float = 0.0, remember: float = 0.0, axes: bool = True
    ) -> Choice:
        """Learn from a batch. The means and axes `keep` a share of their past; utilities `remember` one."""
        sums, n = self.sums, batch.x.shape[0]
        sizes = counts = sums[COUNT]
        if own is not None and (n_counted := counts.sum()) != self.batches.size:
            sizes = counts * (self.batches.size / (n_counted or 1))
        choice = self.choose(batch, own, sizes)
        if keep or remember:
            sums[:UTILITY] *= keep
            sums[UTILITY:] *= remember
        else:
            sums.fill(0)
        self.labels, self.squared = choice.labels, choice.squared
        mass = sums[MASS]
        moving = Moving(self.means, mass, self.axes if axes else None, sums[SPREAD])
        moved, tally = self.batches.absorb(batch, choice, moving)
        self.means = moved.means
        if axes:
            self.axes, sums[SPREAD] = moved.axes, moved.spread
        added = n if batch.weight is None else (moved.mass - mass).sum()
        self._note(float((tally.scatter - (moved.mass + mass) * tally.shift).sum()), n, added)
        mass[:] = moved.mass
        counts += tally.n_rows
        sums[WITNESSES] += tally.n_rows
        sums[UTILITY] += tally.margin
        sums[SPREAD_SEEN] += n
        sums[UTILITY_SEEN] += n
        return choice

    def _note(self, objective: float, n_rows: int, mass: float) -> None:
        """A step on so many rows, of so much weight, has ended at this objective."""
        self.objective, self.fall = objective / n_rows, self.objective - objective / n_rows
        self.batches.tolerance = _ROUNDING * objective / (mass or 1)

    def grow(self, batch: Batch, count: int) -> None:
        """Add centres, each halfway from its parent to a row that is drawn by its part of the objective.

        With many features a centre placed on the row itself would win no other row.
        """
        xp = namespace(self.means)
        chances = self.squared if batch.weight is None else self.squared * batch.weight
        # The least of exponential times over the chances are draws without replacement.
        times = like(self._rng.standard_exponential(batch.x.shape[0]) + 1e-30, chances)
        drawn = greatest(chances / times, count)
        parents = to_host(take_rows(self.labels, drawn))
        homes = take_rows(self.means, parents)
        family = np.concatenate([np.arange(self.k), parents])
        self.means = xp.concat([self.means, homes + (_dense(batch.x, drawn) - homes) / 2])
        self.axes = take_rows(self.axes, family)
        self.sums = (self.sums / np.bincount(family)).take(family, axis=1)
        self.sums[SPREAD:] = 0
        self.filing.update(self.centers)

    def isolate(self, batch: Batch, movers: np.ndarray, rows: Array) -> None:
        """Put each mover on a row of its own."""
        self.means = replace_rows(self.means, movers, _dense(batch.x, rows))

    def costs(self) -> np.ndarray:
        """What removing each centre would add to `objective`.

        One that has had few rows may belong to a small group, so it costs infinity until most were seen.
        """
        utility, seen, witnesses = self.sums[UTILITY:]
        judged = (witnesses >= 4) | (seen >= 0.5 * self.batches.rows.n_present)
        return np.where(judged, utility / np.maximum(seen, 1), np.inf)

    def gains(self) -> np.ndarray:
        """What splitting each cluster across its long axis would take from `objective`, were it Gaussian."""
        return 2 / np.pi * self.sums[SPREAD] / np.maximum(self.sums[SPREAD_SEEN], 1)

    def reaches(self, gains: np.ndarray) -> np.ndarray:
        """How far from each centre the means of the two halves of its cluster lie, by its `gains`."""
        return np.sqrt(gains * np.add.reduce(self.sums[COUNT]) / np.maximum(self.sums[MASS], 1e-100))

    def halve(self, movers: np.ndarray, donors: np.ndarray, reaches: np.ndarray) -> None:
        """Put each mover and its donor at the means of the two halves of the donor's cluster."""
        homes = take_rows(self.means, donors)
        halves = like(reaches[donors, None], homes, homes.dtype) * take_rows(self.axes, donors)
        self.means = replace_rows(replace_rows(self.means, movers, homes + halves), donors, homes - halves)

    def move(self, moves: Moves) -> None:
        """`halve`, and share out what the centres have gathered."""
        sums, (movers, heirs, donors) = self.sums, moves
        self.halve(movers, donors, self.reaches(self.gains()))
        sums[:SPREAD, movers] = sums[:SPREAD, donors] = sums[:SPREAD, donors] / 2
        sums[SPREAD:, movers] = sums[SPREAD:, donors] = 0
        sums[UTILITY:, heirs] = 0


def _dense(x: Array, indices: Array) -> Array:
    points = take_rows(x, indices)
    return points.dense() if isinstance(points, Csr) else points
