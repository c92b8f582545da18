"""The default criterion for the number of clusters, which counts groups of any shape."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._statistics.summaries import mean_variance
from .._xp import Array
from .groups import Groups
from .one_group import could_be_one_group
from .separation import Separation, Separator

CLEAR_DIP = 3.0  # standard errors
# These four were chosen on the tuning tables of benchmarks/labelled.py, among neighbours that do as well.
_MOST_DISTANCE = 8.0  # deviations; clusters further apart are no better parted
_MOST_ELBOW = 5.0
_LEAST_SLOPE = 0.1  # keeps the ratio of two nearly flat slopes near 1
_NO_DIP = 0.03  # what a cluster costs, as a share of the score, if no dip sets it apart
_OVERRULED = 0.9  # the most that a k which is ruled out may score, as a share of the k that rules it out


class Grouping(NamedTuple):
    """What the criterion keeps of one partition."""

    k: int
    scatter: float
    distinctness: float
    n_apart: int  # the clusters other than strays, if there are several and dips part them all; else 0
    n_groups: int  # the fewest that its clusters could plausibly be
    strays: np.ndarray  # those clusters, provided that the others all stand apart


class GroupScorer(Separator):
    """Compares partitions of one set of rows into different numbers of clusters."""

    def assess(self, groups: Groups, codes: Array) -> Grouping:
        """`groups` describes the rows by their `codes`, and none of them is empty."""
        separation = self.measure(groups, codes)
        dips = separation.dips[~separation.strays]
        apart = len(dips) > 1 and bool(dips.min() > CLEAR_DIP)
        return Grouping(
            k=len(groups.mass),
            scatter=separation.scatter,
            distinctness=_distinctness(separation),
            n_apart=len(dips) * apart,
            n_groups=_count_groups(separation),
            strays=np.flatnonzero(separation.strays & apart),
        )

    def scores(self, groupings: Sequence[Grouping]) -> np.ndarray:
        """A score for each, in ascending order of k; the highest wins.

        It is a vote of three, as a product: the clusters' typical distance from their neighbours, the
        simplified silhouette, and the cube root of the elbow at k. Each cluster that no dip sets apart costs
        a little. Two findings overrule it. If dips part all the clusters of some k, no smaller k wins, nor a
        larger one that shows no more groups. If they part those of none, and the rows could be one group,
        k=1 wins.
        """
        ks = [each.k for each in groupings]
        scores = np.cbrt(self._elbows(ks, [each.scatter for each in groupings]))
        scores *= [each.distinctness for each in groupings]
        clearest = int(np.argmax([each.n_apart for each in groupings]))
        if n_apart := groupings[clearest].n_apart:
            rivals = np.array([each.n_groups <= n_apart for each in groupings])
            rivals[:clearest], rivals[clearest] = True, False
            _overrule(scores, rivals, scores[clearest])
        elif ks[0] == 1 < len(ks):
            several = np.arange(len(ks)) > 0
            losers = several if self.could_be_one_group else ~several
            _overrule(scores, losers, scores[~losers].max())
        return scores

    @cached_property
    def could_be_one_group(self) -> bool:
        return could_be_one_group(self.rows)

    def _elbows(self, ks: Sequence[int], scatters: list[float]) -> np.ndarray:
        """How much faster the scatter falls before each k than after it, on logarithmic axes.

        Cutting one smooth cloud gives a straight line there. An end of the range has no elbow, and gets 1.
        """
        whole = mean_variance(self.rows) * self.rows.shape[1]
        added = int(ks[0] == 2)  # the scatter of one cluster is known
        logs = np.log(np.maximum([whole] * added + scatters, 1e-300))
        slopes = np.maximum(-np.diff(logs) / np.diff(np.log([1] * added + list(ks))), 0) + _LEAST_SLOPE
        elbows = np.ones(len(logs))
        elbows[1:-1] = np.clip(slopes[:-1] / slopes[1:], 1 / _MOST_ELBOW, _MOST_ELBOW)
        return elbows[added:]


def _distinctness(separation: Separation) -> float:
    if len(separation.shares) == 1:
        return 1.0
    distance = separation.shares @ np.log(np.clip(separation.distances, 1, _MOST_DISTANCE))
    undivided = np.clip(CLEAR_DIP - separation.dips, 0, 1).sum()
    return math.exp(distance - _NO_DIP * undivided) * max(separation.silhouette, 0.02)


def _count_groups(separation: Separation) -> int:
    """Strays are no groups, all wedges may be one, and so may two clusters with no sign of a dip."""
    wedges = separation.wedges & (separation.dips <= CLEAR_DIP) & ~separation.strays
    dips = separation.dips[~wedges & ~separation.strays]
    return int(wedges.any() + np.sum(dips >= CLEAR_DIP / 2) + np.sum(dips < CLEAR_DIP / 2) // 2)


def _overrule(scores: np.ndarray, losers: np.ndarray, winner: float) -> None:
    """Lower the scores of the `losers` in place, all by one factor, until they lie below `winner`."""
    if (top := scores[losers].max(initial=0)) > _OVERRULED * winner:
        scores[losers] *= _OVERRULED * winner / top
