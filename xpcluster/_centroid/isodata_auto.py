"""ISODATA without thresholds: changes are tried on a coreset of the rows and the best k is kept."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from .._rows.rows import Rows
from .._scores.grouping import Grouping, GroupScorer
from .._scores.groups import describe, without_absent
from .._scores.merit import BicScorer
from .._statistics.results import labels_of
from .._statistics.sampling import coreset
from .._statistics.summaries import Clusters, assign, share
from .._xp import Array, take_rows
from .isodata import Fuzziness, Rule, isodata
from .records import Event, Solution, Stopping
from .split_merge import events, merge, split, ward_pairs

_SETTLE = Stopping(max_iter=8, tol=0.005, stop_on="membership")
_TIE = 1.002  # partitions of one k whose objectives are within this factor are much the same


class Path(NamedTuple):
    """A partition of a sample, and the changes that led to it. Each step counts as an iteration."""

    sample: Rows
    clusters: Clusters
    steps: list[tuple[Array, float]]  # the centres and the objective after each
    events: list[Event]

    @property
    def k(self) -> int:
        return len(self.clusters.mass)

    def converge(
        self, rows: Rows, rule: Rule, stopping: Stopping, fuzzy: Fuzziness | None = None
    ) -> Solution:
        """Go on from the end of the path, on all the rows."""
        history = [
            share(self.sample, each, fuzzy.m).objective if fuzzy else hard for each, hard in self.steps
        ]
        for objective in history:
            stopping.report(objective)
        rest = stopping._replace(max_iter=stopping.max_iter - len(history))
        final = isodata(rows, self.clusters.centers, rule, rest, fuzzy)
        later = (event._replace(iteration=event.iteration + len(history)) for event in final.events)
        return final._replace(history=history + final.history, events=(*self.events, *later))


def search(
    rows: Rows,
    centers: Array,
    rule: Rule,
    most_steps: int,
    rng: np.random.Generator,
    criterion: str = "groups",
) -> Path:
    """The best partition that merging, splitting, or splitting and then merging leads to.

    Too few clusters each span several groups and look much like one broad group, so no single split
    need pay. That is why splitting goes on to the limit before any result is scored. `rule` must have
    thresholds that never apply.
    """
    sample = coreset(rows, max(4096, 100 * rule.max_clusters), rng)
    start = _settle(sample, centers, rule, [], [])
    grown = list(_walk(start, rule, most_steps, _split_widest))
    merged = (_walk(top, rule, most_steps, _merge_cheapest) for top in (start, *grown[-1:]))
    # The shorter paths come first, and keep their place in a tie, because they tell their story best.
    best: dict[int, Path] = {}
    for path in chain([start], grown, *merged):
        if path.k not in best or path.clusters.objective * _TIE < best[path.k].clusters.objective:
            best[path.k] = path
    if 1 not in best:
        best[1] = _settle(sample, start.clusters.centers[:1, :], rule._replace(min_clusters=1), [], [])
    chosen = CRITERIA[criterion]([best[k] for k in sorted(best)], rule)
    # If one cluster is best but not allowed, every cut is arbitrary, and the fewest are best.
    return chosen if chosen.k >= rule.min_clusters else best[sorted(best)[1]]


def _by_groups(paths: list[Path], rule: Rule) -> Path:
    scorer = GroupScorer(paths[0].sample)
    assessed = [(path, each) for path in paths if (each := _assess(scorer, path.clusters))]
    scores = scorer.scores([each for _, each in assessed])
    path, grouping = assessed[int(scores.argmax())]
    dropped = grouping.strays
    if not 0 < len(dropped) <= path.k - rule.min_clusters:
        return path
    # Strays join their neighbours, unless they lie so far out that this would spoil those.
    log = path.events + events(len(path.steps) + 1, "drop", path.clusters.mass[dropped], path.k)
    kept = take_rows(path.clusters.means, np.delete(np.arange(path.k), dropped))
    without = _settle(path.sample, kept, rule, path.steps, log)
    after = _assess(scorer, without.clusters)
    return without if after and after.n_apart == grouping.n_apart else path


def _assess(scorer: GroupScorer, clusters: Clusters) -> Grouping | None:
    """None if some cluster is empty."""
    sample = scorer.rows
    codes = without_absent(sample, labels_of(sample, clusters))
    near = clusters.means if sample.space.metric == "euclidean" else None
    groups = describe(sample, codes, len(clusters.mass), near)
    return scorer.assess(groups, codes) if groups.mass.all() else None


def _by_merit(paths: list[Path], rule: Rule) -> Path:
    scorer = BicScorer(paths[0].sample)
    return max(paths, key=lambda path: scorer.of_centers(path.clusters.centers))


# Each chooses among paths to ascending numbers of clusters, from 1.
CRITERIA = {"groups": _by_groups, "merit": _by_merit}

Change = Callable[[Path, Rule], tuple[Array, list[Event]] | None]


def _walk(path: Path, rule: Rule, most_steps: int, change: Change) -> Iterator[Path]:
    """Make one kind of change again and again, for as long as it lasts."""
    while len(path.steps) < most_steps and (changed := change(path, rule)):
        k, path = path.k, _settle(path.sample, changed[0], rule, path.steps, path.events + changed[1])
        if path.k == k:  # drops undid it
            return
        yield path


def _settle(
    sample: Rows, centers: Array, rule: Rule, steps: list[tuple[Array, float]], log: list[Event]
) -> Path:
    solution = isodata(sample, centers, rule, _SETTLE)
    clusters = solution.clusters._replace(labels=())  # one set for every k would fill the memory
    log = log + [event._replace(iteration=len(steps) + 1) for event in solution.events]
    steps = [*steps, (clusters.centers, clusters.objective)] if log else steps
    return Path(sample, clusters, steps, log)


def _split_widest(path: Path, rule: Rule) -> tuple[Array, list[Event]] | None:
    if path.k >= rule.max_clusters or path.clusters.is_exact(path.sample):
        return None
    clusters = assign(path.sample, path.clusters.centers, by_feature=True)
    gains = np.where(clusters.mass >= 2 * rule.min_size, clusters.mass * clusters.widest, 0)
    count = min(1 + path.k // 8, rule.max_clusters - path.k, np.count_nonzero(gains > gains.max() / 4))
    if count == 0:
        return None
    chosen = np.argsort(-gains, kind="stable")[:count]
    log = events(len(path.steps) + 1, "split", clusters.mass[chosen], path.k)
    return split(path.sample, clusters, chosen), log


def _merge_cheapest(path: Path, rule: Rule) -> tuple[Array, list[Event]] | None:
    count = min(1 + path.k // 100, rule.max_merges, path.k - rule.min_clusters)
    if count == 0:
        return None
    pairs = ward_pairs(path.sample, path.clusters, count)
    sizes = path.clusters.mass[pairs].sum(axis=1)
    return merge(path.sample, path.clusters, pairs), events(len(path.steps) + 1, "merge", sizes, path.k)
