"""ISODATA (Ball and Hall 1965), in Tou and Gonzalez's form, with root-mean-square spreads; hard or fuzzy."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from .._rows.rows import Rows
from .._statistics.summaries import Clusters, assign, share
from .._xp import Array, take_rows
from .cmeans import FuzzyMeans
from .lloyd import Means, next_centers
from .records import Event, Solution, Stopping
from .soft_loop import iterate_soft
from .split_merge import cheapest_pairs, events, merge, split
from .stopping import HardTest

_WIDE, _CLOSE = 3.5, 1.8  # in usual deviations. The halves of a Gaussian cluster lie 1.6 of its own apart.
_SMALL = 0.01  # of the mean size


class Rule(NamedTuple):
    """The limits and thresholds, in working units."""

    hint: int
    min_clusters: int
    max_clusters: int
    min_size: float
    row_size: float  # what one row counts for in a size: 1, unless the weights are smaller
    max_std: float
    min_distance: float
    max_merges: int


class Fuzziness(NamedTuple):
    """What makes ISODATA fuzzy: its statistics are weighted by memberships to the power `m`."""

    m: float
    accelerate: bool


def isodata(
    rows: Rows, centers: Array, rule: Rule, stopping: Stopping, fuzzy: Fuzziness | None = None
) -> Solution:
    """Iterate as k-means does, while dropping small clusters, splitting wide ones and merging close ones.

    If `fuzzy`, iterate as fuzzy c-means does. Its steps are many, so whenever no change applies they run
    on to convergence before the rule is asked again. Once splits are seen to be undone again and again,
    there are no more: unlike the other thresholds, `max_std` cannot always be met by going on.
    """

    def measure(centers: Array) -> tuple[Clusters, np.ndarray]:
        """The clusters, and their sizes, which sum to the weight of the rows."""
        if fuzzy is None:
            clusters = assign(rows, centers, by_feature=rule.max_std < np.inf or rule.min_distance > 0)
            return clusters, clusters.mass
        clusters = share(rows, centers, fuzzy.m, by_feature=True)
        return clusters, clusters.mass * (rows.mass / clusters.mass.sum())

    def at_rest() -> bool:
        may_split = len(sizes) < 2 * rule.hint and len(_too_wide(clusters, sizes, rule))
        may_reshape = (may_split and not cycle.found) or _any_too_close(clusters, rule)
        return not (may_reshape or len(_too_small(sizes, rule)))

    clusters, sizes = measure(centers)
    settled, cycle = HardTest(rows, stopping), _CycleWatch()
    history: list[float] = []
    log: list[Event] = []
    converged = collapsed = False
    while not converged and (iteration := len(history) + 1) <= stopping.max_iter:
        if fuzzy and at_rest():
            budget = stopping._replace(max_iter=stopping.max_iter - len(history))
            run = iterate_soft(rows, FuzzyMeans(clusters.centers, fuzzy.m), budget, fuzzy.accelerate)
            history += run.history
            clusters, sizes = measure(run.clusters.centers)
            converged, collapsed = run.converged and at_rest(), run.collapsed
            continue

        n_events, k = len(log), len(sizes)
        if len(small := _too_small(sizes, rule)):
            log += events(iteration, "drop", sizes[small], k)
            clusters, sizes = measure(take_rows(clusters.centers, np.delete(np.arange(k), small)))
            k -= len(small)

        may_reshape = iteration < stopping.max_iter
        turn_to_split = 2 * k <= rule.hint or (iteration % 2 == 1 and k < 2 * rule.hint)
        if (
            may_reshape
            and turn_to_split
            and not cycle.found
            and len(wide := _too_wide(clusters, sizes, rule))
        ):
            log += events(iteration, "split", sizes[wide], k)
            centers = split(rows, clusters, wide)
        elif may_reshape and _any_too_close(clusters, rule):
            most = min(rule.max_merges, k - rule.min_clusters)
            pairs = cheapest_pairs(rows, clusters.means, rule.min_distance * (1 + 1e-6), most)
            log += events(iteration, "merge", sizes[pairs].sum(axis=1), k)
            centers = merge(rows, clusters, pairs)
        else:
            centers = next_centers(rows, clusters)

        before, (clusters, sizes) = clusters, measure(centers)
        history.append(clusters.objective)
        stopping.report(history[-1])
        if len(log) > n_events:
            cycle.see(log[-1], clusters.objective)
        elif not fuzzy:
            converged = settled(before, clusters) and at_rest()
    model = FuzzyMeans(clusters.centers, fuzzy.m) if fuzzy else Means(clusters.centers)
    cycled = cycle.found and len(_too_wide(clusters, sizes, rule)) > 0
    return Solution(model, clusters, history, converged, collapsed, events=tuple(log), cycled=cycled)


def rule_near_hint(rows: Rows, centers: Array, rule: Rule) -> Rule:
    """`rule` with thresholds in proportion to these clusters' usual deviation along their widest feature.

    That deviation hardly depends on the start, and few clusters of a good k-means solution cross them.
    """
    clusters = assign(rows, centers, by_feature=True)
    usual = float(np.sqrt(np.average(clusters.widest, weights=clusters.mass)))
    least_size = max(rule.min_size, _SMALL * rows.mass / rule.hint)
    return rule._replace(max_std=_WIDE * usual, min_distance=_CLOSE * usual, min_size=least_size)


def _too_small(sizes: np.ndarray, rule: Rule) -> np.ndarray:
    """The clusters to drop, smallest first."""
    count = np.count_nonzero((sizes < rule.min_size) | (sizes == 0))
    return np.argsort(sizes, kind="stable")[: min(count, len(sizes) - rule.min_clusters)]


def _too_wide(clusters: Clusters, sizes: np.ndarray, rule: Rule) -> np.ndarray:
    """The clusters to split, widest first."""
    if rule.max_std == np.inf:
        return np.empty(0, int)
    mass, k = clusters.mass, len(sizes)
    wide = np.sqrt(clusters.widest) > rule.max_std
    if 2 * k > rule.hint and wide.any():
        spreads = np.sqrt(np.abs(clusters.scatter / np.where(mass > 0, mass, 1) - clusters.shift))
        wide &= spreads > np.sum(mass / mass.sum() * spreads)
        wide &= sizes > 2 * (rule.min_size + rule.row_size)
    chosen = np.flatnonzero(wide)
    return chosen[np.argsort(-clusters.widest[chosen], kind="stable")][: rule.max_clusters - k]


def _any_too_close(clusters: Clusters, rule: Rule) -> bool:
    may_merge = len(clusters.mass) > rule.min_clusters and rule.max_merges > 0 and rule.min_distance > 0
    return may_merge and bool(np.sqrt(clusters.spacing.min()) < rule.min_distance)


class _CycleWatch:
    """Notices when the same kind of change keeps leading to the same k without a better objective."""

    def __init__(self) -> None:
        self.found = False
        self._best: dict[tuple[str, int], float] = {}
        self._repeats: Counter[tuple[str, int]] = Counter()

    def see(self, event: Event, objective: float) -> None:
        key = event.kind, event.n_clusters
        if objective < self._best.get(key, np.inf) * 0.999:
            self._best[key] = objective
        else:
            self._repeats[key] += 1
            self.found |= self._repeats[key] >= 3
