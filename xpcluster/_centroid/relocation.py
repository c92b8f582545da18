"""The "auto" start for sparse rows whose dense centres would outweigh them (after Hartigan and Wong 1979).

Rows change their clusters one at a time, which also finds better clusters of text than steps of all the rows
at once (Slonim, Aharoni and Crammer 2013). Clusters are grown and moved among the first of the shuffled rows,
and then the others join.
"""

import math
from collections.abc import Callable

import numpy as np

from .._kernels.minibatch_contract import Partition, Swept
from .._xp import greatest

_TRIAL_ROWS, _TRIAL_ROWS_A_CLUSTER = 2048, 32
_CHEAP = 0.35  # of the median cost of a cluster
_PATIENCE = 4  # trials that may fail in a row
_TRIAL_SWEEPS = 3
_MOST_SWEEPS = 30
_SETTLED = 1e-5  # the relative fall of the objective at which the last sweeps end


class Relocation:
    """A search among the rows of a partition, which come in this order. No cluster is ever empty."""

    def __init__(self, partition: Partition, order: np.ndarray, k: int, rng: np.random.Generator) -> None:
        self._partition, self._order, self._k, self._rng = partition, order, k, rng
        self._rows = order[: max(_TRIAL_ROWS, _TRIAL_ROWS_A_CLUSTER * k)]  # those placed so far
        self._tol = 0.01 / k

    def run(self, effort: float) -> Swept:
        """Place every row. Returns the last sweep."""
        swept = self._settle(self._grow(), self._tol, _TRIAL_SWEEPS + 1)
        if self._k > 1:
            swept = self._try_moves(swept, effort)
        if len(rest := self._order[len(self._rows) :]):
            self._partition.sweep(rest)
            self._rows = self._order
            swept = self._partition.sweep(self._rows)
        return self._settle(
            self._isolate_outliers(swept), _SETTLED / effort**2, math.ceil(_MOST_SWEEPS * effort)
        )

    def _grow(self) -> Swept:
        """Double the clusters until there are k."""
        self._partition.place(self._rows[:1], np.zeros(1))
        size = 1
        while size < self._k:
            rows, new = self._rows[: max(256, 16 * size)], np.arange(size, min(2 * size, self._k))
            self._start_clusters(rows, self._lottery(self._partition.sweep(rows).losses), new)
            size += len(new)
        return self._partition.sweep(self._rows)

    def _lottery(self, losses: np.ndarray) -> np.ndarray:
        """Scores whose greatest are draws by the losses cubed. Those of long rows differ too little."""
        return losses / np.cbrt(self._rng.standard_exponential(len(losses)) + 1e-30)

    def _lottery_by_cluster(self, losses: np.ndarray) -> np.ndarray:
        """The same, but for clusters of much scatter, so that one of two groups stands out among many."""
        labels = self._partition.labels[self._rows]
        return self._lottery(losses * np.bincount(labels, losses / (losses.max() or 1))[labels])

    def _start_clusters(self, rows: np.ndarray, scores: np.ndarray, clusters: np.ndarray) -> None:
        """Give each of these clusters one of the rows that score highest, but not the last of any other."""
        labels = self._partition.labels[rows]
        ranked = greatest(scores, min(len(clusters) + self._k, len(rows)))
        sizes = np.bincount(labels, minlength=self._k)
        last = np.full(self._k, -1)
        last[labels[ranked]] = ranked
        barred = last[np.bincount(labels[ranked], minlength=self._k) == sizes]
        self._partition.place(rows[ranked[~np.isin(ranked, barred)][: len(clusters)]], clusters)

    def _settle(self, swept: Swept, tol: float, most: int, target: float = np.inf) -> Swept:
        """Sweep until the objective stops falling, or is unlikely to reach the target."""
        for _ in range(most if swept.n_moved else 0):
            earlier, swept = swept.objective, self._partition.sweep(self._rows)
            fall = earlier - swept.objective
            if fall <= tol * swept.objective or swept.objective - 2 * fall > target:
                break
        return swept

    def _costs(self, swept: Swept) -> np.ndarray:
        """What removing each cluster would add to the objective."""
        return np.bincount(self._partition.labels[self._rows], swept.margins, self._k)

    def _try_moves(self, swept: Swept, effort: float) -> Swept:
        """Move the least useful clusters. Trials that gain half a cluster's scatter are not counted."""
        trials_left, failures = effort * (4 + 3 * math.log2(self._k)), 0
        while trials_left > 0 and swept.is_reliable:
            costs = self._costs(swept)
            usual = np.median(costs)
            n_cheap = int(np.count_nonzero(costs < _CHEAP * usual))
            # Where the usual cluster is worth more than its scatter, a cheap one is half of a group.
            parted = usual > swept.objective / self._k
            halved = parted and n_cheap > 0
            if failures >= effort * (3 * _PATIENCE if halved else 1 if parted else _PATIENCE):
                break
            count = max(1, n_cheap // 2 >> failures)
            if failures > 1:
                costs *= np.cbrt(self._rng.standard_exponential(self._k))
            score = self._lottery_by_cluster if failures % 2 else self._lottery
            earlier, swept = swept.objective, self._trial(swept, greatest(-costs, count), score)
            gain = 1 - swept.objective / earlier
            failures = 0 if gain > self._tol else failures + 1
            trials_left -= gain < 0.5 / self._k
        return swept

    def _isolate_outliers(self, swept: Swept) -> Swept:
        """Give clusters to rows that cost more than those are worth."""
        while self._k > 1 and swept.is_reliable:
            costs = self._costs(swept)
            movers, farthest = greatest(-costs, self._k // 2), greatest(swept.losses, self._k // 2)
            if not len(movers := movers[costs[movers] < swept.losses[farthest]]):
                break
            earlier, swept = swept.objective, self._trial(swept, movers, lambda losses: losses)
            if swept.objective > earlier * (1 - self._tol):
                break
        return swept

    def _trial(self, swept: Swept, movers: np.ndarray, score: Callable[[np.ndarray], np.ndarray]) -> Swept:
        """Dissolve the movers and start them afresh, by the rows' losses. That is undone unless it pays."""
        partition, rows = self._partition, self._rows
        before, losses = partition.labels[rows], swept.losses.copy()
        leaving = np.flatnonzero(np.isin(before, movers, kind="table"))
        partition.place(rows[leaving], np.full(len(leaving), -1))
        losses[leaving] = partition.sweep(rows[leaving]).losses
        self._start_clusters(rows, score(losses), movers)
        trial = self._settle(partition.sweep(rows), self._tol, _TRIAL_SWEEPS, swept.objective)
        if trial.objective < swept.objective:
            return trial
        changed = partition.labels[rows] != before
        partition.place(rows[changed], before[changed])
        return swept
