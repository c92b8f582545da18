"""ISODATA without thresholds: changes are tried on a miniature of the rows and judged by `merit`."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._rows.rows import Rows
from .._rows.sampling import miniature
from .._rows.statistics import Clusters, between
from .._xp import Array
from .isodata import Rule, isodata
from .merit import merit
from .records import Event, Solution, Stopping
from .reshaping import cheapest_pairs, events, merge, split

_SETTLE = Stopping(max_iter=8, tol=0.005, stop_on="membership")


class _Path(NamedTuple):
    """A partition, and the changes that led to it. Each step of the path counts as an iteration."""

    clusters: Clusters
    merit: float
    history: list[float]
    events: list[Event]

    @property
    def k(self) -> int:
        return len(self.clusters.mass)


def isodata_auto(
    rows: Rows, centers: Array, rule: Rule, stopping: Stopping, rng: np.random.Generator
) -> Solution:
    """Converge from the best partition that merging, splitting, or splitting and then merging leads to.

    Too few clusters each span several groups and look much like one broad group, so no single split
    need pay. That is why splitting goes on to the limit before any result is judged. `rule` must have
    thresholds that never apply.
    """
    sample = miniature(rows, max(4096, 100 * rule.max_clusters), rng)
    start = _settle(sample, centers, rule, [], [])
    grown = list(_walk(sample, start, rule, stopping.max_iter - 1, _split_widest))
    paths = [start, *grown]
    for top in (start, *grown[-1:]):
        peak = top
        for path in _walk(sample, top, rule, stopping.max_iter - 1, _merge_cheapest):
            paths.append(path)
            peak = max(peak, path, key=lambda each: each.merit)
            if path.k < 0.75 * peak.k - 2:
                break

    # Of the paths that end in much the same partition, the shortest tells its story best.
    peak = max(paths, key=lambda path: path.merit)
    best = min(
        (p for p in paths if p.k == peak.k and p.merit > peak.merit - 2e-3), key=lambda p: len(p.history)
    )
    for objective in best.history:
        stopping.report(objective)
    steps = len(best.history)
    final = isodata(rows, best.clusters.centers, rule, stopping._replace(max_iter=stopping.max_iter - steps))
    later = (event._replace(iteration=event.iteration + steps) for event in final.events)
    return final._replace(history=best.history + final.history, events=(*best.events, *later))


Change = Callable[[Rows, _Path, Rule], tuple[Array, list[Event]] | None]


def _walk(rows: Rows, path: _Path, rule: Rule, most_steps: int, change: Change) -> Iterator[_Path]:
    """Make one kind of change again and again, for as long as it lasts."""
    while len(path.history) < most_steps and (changed := change(rows, path, rule)):
        k, path = path.k, _settle(rows, changed[0], rule, path.history, path.events + changed[1])
        if path.k == k:  # drops undid it
            return
        yield path


def _settle(rows: Rows, centers: Array, rule: Rule, history: list[float], log: list[Event]) -> _Path:
    solution = isodata(rows, centers, rule, _SETTLE)
    log = log + [event._replace(iteration=len(history) + 1) for event in solution.events]
    history = [*history, solution.clusters.objective] if log else history
    return _Path(solution.clusters, merit(rows, solution.clusters), history, log)


def _split_widest(rows: Rows, path: _Path, rule: Rule) -> tuple[Array, list[Event]] | None:
    mass = path.clusters.mass
    gains = np.where(mass >= 2 * rule.min_size, mass * path.clusters.widest, 0)
    count = min(1 + path.k // 8, rule.max_clusters - path.k, np.count_nonzero(gains > gains.max() / 4))
    if count == 0 or path.clusters.is_exact(rows):
        return None
    chosen = np.argsort(-gains, kind="stable")[:count]
    return split(rows, path.clusters, chosen), events(len(path.history) + 1, "split", mass[chosen], path.k)


def _merge_cheapest(rows: Rows, path: _Path, rule: Rule) -> tuple[Array, list[Event]] | None:
    """Merge where the objective rises least (Ward's cost)."""
    mass = path.clusters.mass
    count = min(1 + path.k // 100, rule.max_merges, path.k - rule.min_clusters)
    if count == 0:
        return None
    costs = between(rows, path.clusters.means) ** 2 * mass * mass[:, None] / (mass + mass[:, None] + 1e-300)
    pairs = cheapest_pairs(costs, np.inf, count)
    return merge(rows, path.clusters, pairs), events(
        len(path.history) + 1, "merge", mass[pairs].sum(axis=1), path.k
    )
