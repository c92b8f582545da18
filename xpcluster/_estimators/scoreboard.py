"""The scores of each k that `select_k` has tried, and the choice among them."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._centroid.gap_statistic import Reference, uniform_references
from .._rows.rows import Rows
from .._scores.grouping import Grouping, GroupScorer
from .._scores.scoring import SCORES, Partition

# Those that compare a partition with others, and so are not in `SCORES`. The highest is best.
RANGE_SCORES = ("groups", "gap")
INFORMATION_CRITERIA = ("bic", "aic")  # of a mixture, which come with its fit
_MOST_FITS = 8  # to hold before those that can no longer win are let go


def sign_of(name: str) -> int:
    """1 if the highest of these scores is best, and -1 if the lowest is."""
    return -1 if name in INFORMATION_CRITERIA or (name in SCORES and SCORES[name].best == "lowest") else 1


class Scoreboard:
    """Takes partitions of `rows` from the largest k down. The first of `names` chooses."""

    def __init__(self, rows: Rows, ks: Sequence[int], names: Sequence[str], seed: int) -> None:
        self._rows = rows
        self._ks = ks
        self._names = names
        self._seed = seed
        self._scorer = GroupScorer(rows)
        self._lines: dict[int, dict[str, float]] = {}
        self._groupings: dict[int, Grouping] = {}
        self._fits: dict[int, Any] = {}
        self._degenerate = False

    def add(self, k: int, partition: Partition, fit: Any, degenerate: bool = False, **facts: float) -> None:
        """A `degenerate` fit, such as one whose clusters coincide, gets no score from the criterion."""
        self._lines[k] = line = dict.fromkeys(self._names, math.nan) | facts
        if partition.rows.n_present == 0:  # every row is noise
            return
        line |= {name: partition.score(name) for name in self._names if name in SCORES}
        self._degenerate |= degenerate
        if degenerate:
            line[self._names[0]] = math.nan
            return
        groups = partition.described
        if np.count_nonzero(groups.mass) == k:
            if "groups" in line:
                self._groupings[k] = self._scorer.assess(groups, partition.codes)
            if "gap" in line and k < partition.rows.n_present:
                scatter = groups.scatter.sum() / groups.mass.sum()
                line["gap"] = self._references[k].log_scatter - math.log(scatter or 1e-300)
        self._fits[k] = fit
        if len(self._fits) > _MOST_FITS:  # the score of k itself may wait on that of the next
            leader = self._best({each: value for each, value in self._signed().items() if each > k})
            self._fits = {each: self._fits[each] for each in (leader, k) if each is not None}

    def strays(self, k: int) -> np.ndarray:
        """The clusters of k that the criterion would sooner do without than merge two others."""
        counted = self._names[0] == "groups" and k in self._groupings
        return self._groupings[k].strays if counted else np.zeros(0, int)

    def scores(self) -> dict[str, list[float]]:
        """By name, one value for each k in ascending order."""
        self._score_groups()
        return {name: [self._lines[k][name] for k in self._ks] for name in self._lines[self._ks[0]]}

    def winner(self) -> tuple[int, Any]:
        """The best k, and its fit."""
        if (k := self._best(self._signed())) is not None:
            return k, self._fits[k]
        if self._degenerate:
            advice = "clusters coincide. Use a lower m, or m='auto', or fewer clusters."
        else:
            advice = "it needs clusters that have rows. Most criteria need two, and more rows than clusters."
        raise ValueError(f"{self._names[0]} is undefined for each of k_values={list(self._ks)}: {advice}")

    def _signed(self) -> dict[int, float]:
        """The criterion where it is defined, signed so that the highest is best."""
        self._score_groups()
        name = self._names[0]
        return {
            k: sign_of(name) * line[name] for k, line in self._lines.items() if not math.isnan(line[name])
        }

    def _best(self, signed: dict[int, float]) -> int | None:
        """Ties go to the smaller k. For the gap, a tie is within one standard error of the highest."""
        if not signed:
            return None
        top = max(signed, key=signed.__getitem__)
        margin = self._references[top].error if self._names[0] == "gap" else 0
        return min(k for k, value in signed.items() if value >= signed[top] - margin)

    def _score_groups(self) -> None:
        if ks := sorted(self._groupings):
            scores = self._scorer.scores([self._groupings[k] for k in ks])
            for k, score in zip(ks, scores.tolist(), strict=True):
                self._lines[k]["groups"] = score

    @cached_property
    def _references(self) -> dict[int, Reference]:
        return uniform_references(self._rows, self._ks, np.random.default_rng(self._seed))
