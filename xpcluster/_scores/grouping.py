"""The default criterion for the number of clusters, which counts groups of any shape."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._statistics.summaries import mean_variance
from .one_group import could_be_one_group
from .separation import Separation, Separator

CLEAR_DIP = 3.0  # standard errors
# These four were chosen on the tuning tables of benchmarks/labelled.py, among neighbours that do as well.
_MOST_DISTANCE = 8.0  # deviations; clusters further apart are no better parted
_MOST_ELBOW = 5.0
_LEAST_SLOPE = 0.1  # keeps the ratio of two nearly flat slopes near 1
_NO_DIP = 0.03  # what a cluster costs, as a share of the score, if no dip sets it apart
_OVERRULED = 0.9  # the most that a k which is ruled out may score, as a share of the k that rules it out


class GroupScorer(Separator):
    """Compares partitions of one set of rows into different numbers of clusters."""

    def scores(self, ks: Sequence[int], separations: Sequence[Separation]) -> np.ndarray:
        """A score for each of the ascending `ks`; the highest wins.

        It is a vote of three, as a product: the clusters' typical distance from their neighbours, the
        simplified silhouette, and the cube root of the elbow at k. Each cluster that no dip sets apart costs
        a little. Two findings overrule it. If dips part all the clusters of some k, no smaller k wins, nor a
        larger one that shows no more groups. If they part those of none, and the rows could be one group,
        k=1 wins.
        """
        scores = np.cbrt(self._elbows(ks, [each.scatter for each in separations]))
        scores *= [_distinctness(each) for each in separations]
        apart = [count_apart(each) for each in separations]
        if max(apart):
            clearest = int(np.argmax(apart))
            rivals = np.array([_count_groups(each) for each in separations]) <= apart[clearest]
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


def count_apart(separation: Separation) -> int:
    """The number of clusters other than strays, if there are several and dips part them all; else 0."""
    dips = separation.dips[~separation.strays]
    return len(dips) if len(dips) > 1 and dips.min() > CLEAR_DIP else 0


def strays(separation: Separation) -> np.ndarray:
    """The clusters that are a few rows from the tails of the others, provided those all stand apart."""
    return np.flatnonzero(separation.strays & bool(count_apart(separation)))


def _count_groups(separation: Separation) -> int:
    """Strays are no groups. Of clusters with no sign of a dip, two may be one group, and all wedges may."""
    joined = (separation.dips < CLEAR_DIP / 2) & ~separation.strays
    halves = np.sum(joined & ~separation.wedges)
    return int(np.sum(~joined & ~separation.strays) + halves // 2 + np.any(joined & separation.wedges))


def _overrule(scores: np.ndarray, losers: np.ndarray, winner: float) -> None:
    """Lower the scores of the `losers` in place, all by one factor, until they lie below `winner`."""
    if (top := scores[losers].max(initial=0)) > _OVERRULED * winner:
        scores[losers] *= _OVERRULED * winner / top
