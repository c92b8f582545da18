"""ISODATA without thresholds: changes are tried on a coreset of the rows and judged by their merit."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._rows.rows import Rows
from .._scores.merit import BicScorer
from .._statistics.sampling import coreset
from .._statistics.summaries import Clusters, moments, share
from .._xp import Array
from .isodata import Fuzziness, Rule, isodata
from .records import Event, Solution, Stopping
from .split_merge import events, merge, split, ward_pairs

_SETTLE = Stopping(max_iter=8, tol=0.005, stop_on="membership")
_TIE = 2e-3  # partitions of one k whose merits differ by less are much the same


class Path(NamedTuple):
    """A partition of a sample, and the changes that led to it. Each step counts as an iteration."""

    scorer: BicScorer
    clusters: Clusters
    merit: float
    steps: list[tuple[Array, float]]  # the centres and the objective after each
    events: list[Event]

    @property
    def sample(self) -> Rows:
        return self.scorer.rows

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


def search(rows: Rows, centers: Array, rule: Rule, most_steps: int, rng: np.random.Generator) -> Path:
    """The best partition that merging, splitting, or splitting and then merging leads to.

    Too few clusters each span several groups and look much like one broad group, so no single split
    need pay. That is why splitting goes on to the limit before any result is judged. `rule` must have
    thresholds that never apply.
    """
    sample = coreset(rows, max(4096, 100 * rule.max_clusters), rng)
    scorer = BicScorer(sample)
    start = _settle(scorer, centers, rule, [], [])
    grown = list(_walk(start, rule, most_steps, _split_widest))
    paths = [start, *grown]
    fewest = [start] if start.k == rule.min_clusters else []
    for top in (start, *grown[-1:]):
        peak = top
        for path in _walk(top, rule, most_steps, _merge_cheapest):
            peak = max(peak, path, key=lambda each: each.merit)
            paths = [each for each in (*paths, path) if each.merit >= peak.merit - _TIE]
            if path.k == rule.min_clusters:
                fewest.append(path)
            if path.k < 0.75 * peak.k - 2:
                break

    peak = max(paths, key=lambda path: path.merit)
    # If no partition beats a single cluster, every cut is arbitrary, and the fewest are best.
    middle = sample.as_centers(moments(sample).mean[None, :])
    if fewest and peak.k > rule.min_clusters and scorer.of_centers(middle) > peak.merit:
        return fewest[0]
    # Of the paths that end in much the same partition, the shortest tells its story best.
    return min(
        (p for p in paths if p.k == peak.k and p.merit >= peak.merit - _TIE), key=lambda p: len(p.steps)
    )


Change = Callable[[Path, Rule], tuple[Array, list[Event]] | None]


def _walk(path: Path, rule: Rule, most_steps: int, change: Change) -> Iterator[Path]:
    """Make one kind of change again and again, for as long as it lasts."""
    while len(path.steps) < most_steps and (changed := change(path, rule)):
        k, path = path.k, _settle(path.scorer, changed[0], rule, path.steps, path.events + changed[1])
        if path.k == k:  # drops undid it
            return
        yield path


def _settle(
    scorer: BicScorer, centers: Array, rule: Rule, steps: list[tuple[Array, float]], log: list[Event]
) -> Path:
    solution = isodata(scorer.rows, centers, rule, _SETTLE)
    clusters = solution.clusters
    log = log + [event._replace(iteration=len(steps) + 1) for event in solution.events]
    steps = [*steps, (clusters.centers, clusters.objective)] if log else steps
    return Path(scorer, clusters, scorer.of_clusters(clusters), steps, log)


def _split_widest(path: Path, rule: Rule) -> tuple[Array, list[Event]] | None:
    mass = path.clusters.mass
    gains = np.where(mass >= 2 * rule.min_size, mass * path.clusters.widest, 0)
    count = min(1 + path.k // 8, rule.max_clusters - path.k, np.count_nonzero(gains > gains.max() / 4))
    if count == 0 or path.clusters.is_exact(path.sample):
        return None
    chosen = np.argsort(-gains, kind="stable")[:count]
    return split(path.sample, path.clusters, chosen), events(
        len(path.steps) + 1, "split", mass[chosen], path.k
    )


def _merge_cheapest(path: Path, rule: Rule) -> tuple[Array, list[Event]] | None:
    count = min(1 + path.k // 100, rule.max_merges, path.k - rule.min_clusters)
    if count == 0:
        return None
    pairs = ward_pairs(path.sample, path.clusters, count)
    sizes = path.clusters.mass[pairs].sum(axis=1)
    return merge(path.sample, path.clusters, pairs), events(len(path.steps) + 1, "merge", sizes, path.k)
