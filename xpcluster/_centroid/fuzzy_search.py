"""The search for the best fuzzy objective, on a coreset.

The best k-means solution is not always near the best fuzzy one: a row between clusters costs little in a
fuzzy objective, so k-means spends centres on scattered rows that fuzzy c-means would not.
"""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._rows.blocks import row_work
from .._rows.rows import Rows
from .._statistics.closest import ClosestDistances, quantiles
from .._statistics.sampling import random_indices
from .._statistics.summaries import Clusters
from .._xp import Array, like, replace_rows, take_rows, to_host, widen
from .cmeans import FuzzyMeans, probe, probing_sample
from .minibatch import best_start
from .noise import noise_level
from .records import Solution
from .seeding import greedy_seeds

_SMALL = 2**20  # multiply-adds of a pass that takes no longer than its Python
_CANDIDATES = 6  # places for a moved centre, of which the best is tried
_TRIAL_STEPS = 30
_NOISE_ROUNDS = 12
_LEAST_GAIN = 5e-4  # of the objective


def first_centers(rows: Rows, k: int, rng: np.random.Generator, trim: bool) -> Array:
    """Where the search begins. With `trim`, rows that are far from all of a few random rows do not count."""
    if trim and (rows := probing_sample(rows, k, rng)).n_present >= 8 * k:
        drawn = random_indices(rows, min(4 * k, rows.n_present // 4), rng)
        pivots = rows.take(drawn)
        near = ClosestDistances(rows, pivots).values <= noise_level(rows, pivots)
        # A pivot is near itself, and may yet be an outlier.
        near = near & like(~np.isin(np.arange(rows.shape[0]), to_host(drawn)), near)
        rows = rows.but(weight=widen(near) * (1 if rows.weight is None else rows.weight))
    elif k <= 16 and _work(rows, k) <= _SMALL:  # k-means would spend centres on scattered rows
        return greedy_seeds(probing_sample(rows, k, rng), k, rng)
    return best_start(rows, k, rng)


class FuzzySearch:
    """Tries a start at each m that is asked about. If `exploring`, it then looks for better centres.

    `noise` is the squared distance of the noise cluster, or None to find one.
    """

    def __init__(
        self, rows: Rows, start: Array, noise: float | None, exploring: bool, rng: np.random.Generator
    ) -> None:
        self._rows = rows
        self._start = start
        self._noise = noise
        self._exploring = exploring
        self._rng = rng
        self._found: dict[float, tuple[Solution, bool]] = {}

    @cached_property
    def _sample(self) -> Rows:
        return probing_sample(self._rows, self._start.shape[0], self._rng)

    @cached_property
    def _first_noise(self) -> float:
        return noise_level(self._sample, self._start)

    def stays_distinct(self, m: float) -> bool:
        """Whether the clusters can be told apart at this m."""
        return self._search(m)[1]

    def start(self, m: float) -> FuzzyMeans:
        """The model from which to fit all the rows."""
        if self._noise is not None and not self._exploring:
            return FuzzyMeans(self._start, m, self._noise)
        model = self._search(m)[0].model
        assert isinstance(model, FuzzyMeans)
        return model if self._exploring else replace(model, centers=self._start)

    def _search(self, m: float) -> tuple[Solution, bool]:
        if m not in self._found:
            if self._noise is None:
                self._found[m] = self._with_own_noise(m)
            else:
                self._found[m] = self._improve(*probe(self._sample, FuzzyMeans(self._start, m, self._noise)))
        return self._found[m]

    def _with_own_noise(self, m: float) -> tuple[Solution, bool]:
        """Better centres bring the rows nearer, which shows more outliers; so the two are found in turn.

        Moves cost far more than probes, so they wait until the two agree.
        """
        sample, centers, noise = self._sample, self._start, self._first_noise
        for rounds_left in reversed(range(_NOISE_ROUNDS)):
            best, distinct = probe(sample, FuzzyMeans(centers, m, noise))
            level = noise_level(sample, best.model.centers) if distinct else noise
            if _agree(level, noise) or not rounds_left:
                unmoved, (best, distinct) = best, self._improve(best, distinct)
                if best is unmoved or not distinct:
                    break
                if _agree(level := noise_level(sample, best.model.centers), noise):
                    break
            centers, noise = best.model.centers, level
        return best, distinct

    def _improve(self, best: Solution, distinct: bool) -> tuple[Solution, bool]:
        """Move a centre that would be little missed to where the error is, for as long as that pays."""
        sample, model = self._sample, best.model
        assert isinstance(model, FuzzyMeans)
        k = model.centers.shape[0]
        # A few passes over all the rows, and a fixed allowance that buys many on small data.
        steps = 8 * self._rows.n_present // sample.n_present + 2**28 // (_work(sample, k) + _SMALL)
        moves = self._moves(best.clusters, model.noise, distinct)
        while self._exploring and steps > 0 and (moved := next(moves, None)) is not None:
            target = best.clusters.objective * (1 - _LEAST_GAIN)
            trial, taken = _race(sample, replace(model, centers=moved), target)
            steps -= taken + 2
            if trial is not None:
                found, stays_distinct = probe(sample, trial, resumed=True)
                steps -= len(found.history)
                if stays_distinct or not distinct:
                    best, distinct = found, stays_distinct
                    moves = self._moves(best.clusters, model.noise, distinct)
        return best, distinct

    def _moves(self, clusters: Clusters, noise: float, distinct: bool) -> Iterator[Array]:
        """The centres with one of them moved. The more moves have failed, the more it is left to chance."""
        if not (patience := _patience(clusters, noise, distinct)):
            return
        sample, rng, centers = self._sample, self._rng, clusters.centers
        least_missed = np.argsort(_losses(clusters, noise), kind="stable")
        closest = ClosestDistances(sample, centers)
        if noise < math.inf:  # no row can cost more
            closest.values = sample.xp.where(closest.values < noise, closest.values, noise)
        for failures in range(patience):
            dropped = least_missed[rng.integers(min(1 + failures // 2, len(least_missed)))]
            candidates = closest.draw(quantiles(sample, rng, _CANDIDATES))
            if failures % 2 == 0:  # with many features, a centre on the row itself would win no other row
                homes = take_rows(centers, sample.engine.labels(centers).run(candidates)[0])
                candidates = sample.as_centers(homes + (candidates - homes) / 2)
            yield replace_rows(centers, np.array([dropped]), copy(closest).add_best(candidates))


def _agree(noise: float, other: float) -> bool:
    return math.isclose(noise, other, rel_tol=0.04)


def _race(rows: Rows, model: FuzzyMeans, target: float) -> tuple[FuzzyMeans | None, int]:
    """The model once plain steps bring it under `target`, or None if they seem not to; and their count."""
    objectives: list[float] = []
    for taken in range(1, _TRIAL_STEPS + 1):
        _, clusters, model = model.step(rows)
        if clusters.objective < target:
            return model, taken
        objectives.append(clusters.objective)
        if taken > 1 and clusters.objective - _fall_ahead(objectives) > target:
            break
    return None, taken


def _fall_ahead(objectives: list[float]) -> float:
    """Generously, how much further the objective will fall, if its falls shrink as the last one did."""
    last = objectives[-2] - objectives[-1]
    shrinkage = objectives[-3] - objectives[-2] - last if len(objectives) > 2 else 0.0
    return last * (min(8.0, 3 * last / shrinkage) if shrinkage > 0 else 8.0)


def _losses(clusters: Clusters, noise: float) -> np.ndarray:
    """How far the objective would rise without each centre, if the others stayed where they are."""
    return clusters.mass * np.minimum(clusters.spacing, noise)


def _patience(clusters: Clusters, noise: float, distinct: bool) -> int:
    """How many moves in a row may fail.

    A new centre saves about one cluster's scatter at most, and what the noise cluster costs. The loss of an
    old one can prove several times smaller than it seems, once the others have closed up.
    """
    losses = _losses(clusters, noise)
    saving = clusters.scatter.max() + clusters.objective - clusters.scatter.sum()
    if len(losses) == 1 or losses.min() >= 4 * saving:
        return 0
    if not distinct:  # a few twins may only have started in one group, but many mean that m is too high
        return 2 if np.count_nonzero(losses < 0.05 * clusters.scatter) <= max(2, len(losses) / 2) else 0
    return min(len(losses) - 1, 8 if losses.min() < saving else 3)


def _work(rows: Rows, k: int) -> int:
    return rows.n_present * row_work(rows.row_length, k)
