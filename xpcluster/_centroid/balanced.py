"""K-means within size limits (Bradley, Bennett and Demiriz 2000).

For fixed centres, the best labels give each row to its least ``d^2 - offset``, for some offsets of the
centres. Each step solves for exact sizes among every row's cheapest few centres and the one that it had, so
the objective never rises.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._kernels.array_api.distances import squared_to
from .._kernels.contract import Mapper
from .._kernels.minibatch_contract import Choice, Moving
from .._rows.batches import BatchPasses, most_rows
from .._rows.host import transport
from .._rows.rows import Rows
from .._statistics.summaries import Clusters
from .._xp import Array, like, namespace, spans, squared_norms, to_host, widen
from .lloyd import iterate_hard
from .model import Model, Update
from .records import Solution, Stopping

_CANDIDATES = 4, 64  # the fewest and the most that a row gets
_FREE_TABLE = 2**18  # entries; up to so many, rows get more than the fewest
_SETTLING_STEPS = 12
_STRAYING = 0.005  # the share of the rows whose own labels may differ from the fitted ones


class Limits(NamedTuple):
    """Of the number of present rows in a cluster."""

    least: int
    most: int


class Lifted:
    """Centres with one more coordinate, such that the nearest is the one of least ``d^2 - offset``."""

    def __init__(self, rows: Rows, centers: Array, offsets: np.ndarray, usual: float | None = None) -> None:
        """`usual` is a squared distance that must stay visible beside the offsets."""
        self.squared_heights = offsets.max() - offsets
        if usual is None:
            usual = float(np.sort(to_host(rows.engine.spacing(centers)))[len(offsets) // 2])
        if self.squared_heights.max() > 64 * usual:
            centers = widen(centers)
        heights = like(np.sqrt(self.squared_heights)[:, None], centers, centers.dtype)
        self.centers = rows.xp.concat([centers, heights], axis=1)

    def lift(self, x: Array) -> Array:
        xp = namespace(x)
        return xp.concat([x, xp.zeros_like(x[:, :1], dtype=self.centers.dtype)], axis=1)

    def mapper(self, search: Mapper) -> Mapper:
        """A search of these centres, for rows as they are."""
        return Mapper(lambda x: search.run(self.lift(x)), search.width + 2 * self.centers.shape[1])


@dataclass(frozen=True, eq=False)
class Offset(Model):
    """Each row goes to the centre of least ``d^2 - offset``, whatever the other rows do."""

    offsets: np.ndarray  # (k,)

    def _search(self, rows: Rows) -> Mapper:
        lifted = Lifted(rows, self.centers, self.offsets)
        return lifted.mapper(rows.engine.labels(lifted.centers))

    def labels(self, rows: Rows) -> Array:
        return rows.mark_omitted(rows.map(self._search(rows), rows.empty("int32"))[0], -1)

    def evaluate(self, rows: Rows) -> tuple[Array, float]:
        search = self._search(rows)

        def run(x: Array) -> tuple[Array, ...]:
            (labels,) = search.run(x)
            return labels, squared_to(x, self.centers, labels)

        labels, squared = rows.map(
            Mapper(run, search.width), rows.empty("int32"), rows.empty(rows.space.dtype)
        )
        terms = widen(squared) if rows.weight is None else squared * rows.weight
        return rows.mark_omitted(labels, -1), float(to_host(namespace(terms).sum(terms)))


@dataclass(frozen=True, eq=False)
class Balanced(Offset):
    """The rows are labelled together, so that sizes keep the limits. Labels are found on the host."""

    limits: Limits
    last: np.ndarray | None = None  # labels of the present rows that keep the limits
    rivals: tuple[np.ndarray, np.ndarray] | None = None  # earlier candidates and costs, at these same centres

    def untied(self) -> Self:
        """A step's model, with offsets by which single rows can be labelled, and only the closest rivals."""
        assert self.rivals is not None
        assert self.last is not None
        rivals = _closest_rivals(self.offsets, *self.rivals, _CANDIDATES[0])
        return replace(self, offsets=_untied(self.offsets, *self.rivals, self.last), rivals=rivals)

    def step(self, rows: Rows) -> Update:
        present = to_host(rows.present(np.arange(rows.n_present)))
        nearest, candidates, costs = self._candidates(rows, present)
        labels, offsets = transport(candidates, costs, self.offsets, self.limits)
        if self.last is None and not np.array_equal(
            forced := _forced(labels, len(offsets), self.limits), labels
        ):
            return replace(self, last=forced).step(rows)
        nearest[present] = labels
        clusters = _summed(rows, self.centers, present, labels, _own_costs(candidates, costs, labels))
        changed = present if self.last is None else present[labels != self.last]
        moved = len(changed) if rows.weight is None else to_host(rows.weight)[changed].sum()
        clusters = clusters._replace(moved=float(moved), labels=(rows.beside(nearest),))
        model = Balanced(self.centers, offsets, self.limits, labels, (candidates, costs))
        return Update(model, clusters, Balanced(clusters.means, offsets, self.limits, labels))

    def _candidates(self, rows: Rows, present: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every row's cheapest centre; and for the present ones, candidates and their squared distances."""
        k, (fewest, most) = len(self.offsets), _CANDIDATES
        count = min(k, most, max(fewest, _FREE_TABLE // len(present)))
        lifted = Lifted(rows, self.centers, self.offsets)
        search = lifted.mapper(rows.engine.nearest_few(lifted.centers, count))
        dtype = rows.space.dtype if lifted.centers.dtype == self.centers.dtype else "float64"
        found, squared = map(to_host, rows.map(search, rows.empty("int32", count), rows.empty(dtype, count)))
        candidates, costs = (
            np.full((len(present), count + 1), -1, np.int32),
            np.zeros((len(present), count + 1)),
        )
        candidates[:, :-1] = listed = found.take(present, axis=0)
        costs[:, :-1] = np.maximum(squared.take(present, axis=0) - lifted.squared_heights.take(listed), 0)
        if self.last is not None and count < k:
            far = np.flatnonzero(np.all(candidates != self.last[:, None], axis=1))
            candidates[far, -1] = self.last[far]
            for span in spans(0, len(far), most_rows(rows) // 4 + 1):
                x, own = rows.take(present[far[span]]), like(self.last[far[span]], self.centers)
                costs[far[span], -1] = to_host(squared_to(x, self.centers, own))
        if self.rivals is not None:
            new = np.stack([np.all(candidates != each[:, None], axis=1) for each in self.rivals[0].T], axis=1)
            candidates = np.concatenate([candidates, np.where(new, self.rivals[0], -1)], axis=1)
            costs = np.concatenate([costs, self.rivals[1]], axis=1)
        return found[:, 0].copy(), candidates, costs


def iterate_balanced(rows: Rows, model: Balanced, stopping: Stopping) -> Solution:
    """`iterate_hard`, settled. Late candidates can change many labels, and the centres then go on."""
    history: list[float] = []
    while True:
        solution = iterate_hard(rows, model, stopping._replace(max_iter=stopping.max_iter - len(history)))
        assert isinstance(solution.model, Balanced)
        model, clusters = _settled(rows, solution.model.untied(), solution.clusters)
        history += [*solution.history[:-1], clusters.objective]
        arrived = clusters.gain <= 0.01 * clusters.objective or clusters.is_exact(rows)
        if arrived or len(history) == stopping.max_iter:
            return Solution(model, clusters, history, solution.converged and arrived)
        model = replace(model, centers=clusters.means, rivals=None)


def _settled(rows: Rows, model: Balanced, clusters: Clusters) -> tuple[Balanced, Clusters]:
    """Offsets that hold beyond the candidates, so that single rows get the fitted labels.

    A flow may raise an offset until it would win rows that never listed its centre. Further steps with the
    centres held still let those rows have their say. Equal rows that the limits parted will always stray.
    """
    present, straying, objective = to_host(rows.present(np.arange(rows.n_present))), np.inf, np.inf
    for _ in range(_SETTLING_STEPS):
        before, straying = straying, np.mean(to_host(model.labels(rows))[present] != model.last)
        stuck = straying > 0.9 * before and clusters.objective >= (1 - 1e-6) * objective
        if straying < _STRAYING or stuck:
            break
        objective = clusters.objective
        model, clusters, _ = model.step(rows)
        model = model.untied()
    return model, clusters


def _closest_rivals(
    offsets: np.ndarray, candidates: np.ndarray, costs: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` cheapest candidates, and their squared distances."""
    slots = np.argsort(np.where(candidates < 0, np.inf, costs - offsets[candidates]), axis=1)[:, :count]
    return np.take_along_axis(candidates, slots, axis=1), np.take_along_axis(costs, slots, axis=1)


def _forced(labels: np.ndarray, k: int, limits: Limits) -> np.ndarray:
    """Labels that keep the limits, with as few changes as that takes, at whatever cost."""
    sizes = np.bincount(labels, minlength=k)
    wanted = np.clip(sizes, *limits)
    lacking = len(labels) - wanted.sum()
    room = limits.most - wanted if lacking > 0 else wanted - limits.least
    wanted += np.sign(lacking) * np.diff(np.minimum(np.cumsum(room), abs(lacking)), prepend=0)
    if np.array_equal(wanted, sizes):
        return labels
    order, forced = np.argsort(labels, kind="stable"), labels.copy()
    ranks = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    forced[order[ranks >= np.repeat(wanted, sizes)]] = np.repeat(np.arange(k), np.maximum(wanted - sizes, 0))
    return forced


def _summed(
    rows: Rows, centers: Array, present: np.ndarray, labels: np.ndarray, squared: np.ndarray
) -> Clusters:
    """The clusters that these labels of the present rows make."""
    passes, k, none = BatchPasses(rows), centers.shape[0], np.empty(0)
    moving, scatter = Moving(rows.xp.asarray(centers, copy=True), np.zeros(k)), np.zeros(k)
    for span in spans(0, len(present), most_rows(rows) // 2 + 1):
        own, costs = (like(each[span], centers) for each in (labels, squared))
        moving, tally = passes.absorb(passes.gather(present[span]), Choice(own, own, costs, costs), moving)
        scatter += tally.scatter
    means = rows.as_centers(moving.means)
    shift = to_host(squared_norms(widen(means) - widen(centers)))
    return Clusters(centers, means, moving.mass, scatter, shift, 0.0, none, none, None, float(scatter.sum()))


def _own_costs(candidates: np.ndarray, costs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.asarray(costs[candidates == labels[:, None]])  # no row lists a centre twice


def _untied(offsets: np.ndarray, candidates: np.ndarray, costs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Offsets with the same labels, which put the rows that a flow leaves on a boundary a little inside."""
    squared = _own_costs(candidates, costs, labels)
    enough = 1e-3 * float(np.median(squared))
    margins = costs - offsets[candidates] - (squared - offsets[labels])[:, None]
    close, slots = np.nonzero((margins < 4 * enough) & (candidates >= 0) & (candidates != labels[:, None]))
    owners, rivals, margins = labels[close], candidates[close, slots], margins[close, slots]
    shifts, rates = np.zeros(len(offsets)), 0.45 * (offsets != 0)
    for _ in range(32):
        may_fall, may_rise = np.full((2, len(offsets)), enough)
        now = margins + shifts[owners] - shifts[rivals]
        np.minimum.at(may_fall, owners, now)
        np.minimum.at(may_rise, rivals, now)
        shifts = np.minimum(np.maximum(shifts + rates * (may_rise - may_fall), -2 * enough), 2 * enough)
    return offsets + shifts
