"""How well each cluster stands apart from its neighbours, seen along the line between each two means.

The rows of two clusters are projected onto that line, with the means at 0 and 1, and counted in bins. Only
these histograms come to the host. They give the distance between the two in deviations (Ashman, Bird and
Zepf 1994), and whether the density dips between them (the ridgeline idea of Hennig 2010).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._kernels.array_api import portable
from .._kernels.contract import Block, Engine, Mapper
from .._kernels.csr import Csr
from .._rows.rows import Rows
from .._xp import Array, like, namespace, segment_sums, spans, take_rows, to_host, true_first, widen
from .groups import Groups
from .levels import levels, probe_rows

_NEIGHBORS = 8
_BINS = 24  # between the two means; as many lie beyond each, and one more at each end takes all the rest
_PLACES = (np.arange(3 * _BINS + 2) - 0.5) / _BINS - 1
_POWERS = _PLACES[:, None] ** np.arange(3)
_WINDOW = _BINS // 3
_MOST_ROWS = 8192  # beyond this many, a sample is measured
_MOST_EVIDENCE = 500  # rows of a cluster; with no limit, any ripple in a large table would be a dip
# Cutting one cloud of many features into wedges opens dips too, because the rows between two wedges belong
# to others. But wedges crowd their borders: many of their rows lie a third of the way to a neighbour.
_CROWDED = (0.35, 0.45)  # the shares between which a dip loses its credit
# Each pair is given two more rows that spread like the halves of one Gaussian, so that a few rows which
# happen to lie close together do not pass for a tight cluster.
_PRIOR_ROWS = 2
_PRIOR_VARIANCE = (np.pi / 2 - 1) / 4
_FEW_ROWS = 4.5  # fewer cannot make a dip of three standard errors
_FEW_POINTS = 8  # rows that repeat no more points than this are those points, not readings rounded to a grid


class Separation(NamedTuple):
    """Of one partition. A cluster's distance and dip are the least among its neighbours."""

    scatter: float  # the mean squared distance from a row to its cluster's mean
    silhouette: float  # the simplified one, by distances to the means
    shares: np.ndarray  # of the weight
    strays: np.ndarray  # whether it has too few rows to show a dip, or to stand out from any noise
    wedges: np.ndarray  # whether it crowds its borders, as a piece of one cloud does
    distances: np.ndarray  # between the means, in deviations along the line
    dips: np.ndarray  # how far the density falls between the two, in standard errors


class _Projections(NamedTuple):
    histograms: np.ndarray  # (k, neighbours, places) of weight
    mass: np.ndarray  # (k,) the sum of any one of a cluster's histograms
    counts: np.ndarray  # (k,) the effective number of rows
    crowding: np.ndarray  # (k,) the share that lies at least a third of the way to some neighbour
    silhouette: float


class Separator:
    """Measures partitions of one set of rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def measure(self, groups: Groups, codes: Array) -> Separation:
        """`groups` describes the rows by their `codes`, and none of them is empty."""
        k, shares = len(groups.mass), groups.mass / groups.mass.sum()
        scatter = float(groups.scatter.sum() / groups.mass.sum())
        if k == 1:
            return Separation(
                scatter, 1.0, shares, np.zeros(1, bool), np.zeros(1, bool), np.ones(1), np.zeros(1)
            )
        to_means = euclidean_engine(self.rows).distances(_rounded(self.rows, groups.means))
        neighbors, squares = _neighbors(_rounded(self.rows, groups.means), to_means)
        squares = np.where(squares > 0, squares, scatter or 1)  # two means in one place have no line
        own, mass, counts, crowding, silhouette = self._project(groups, codes, to_means, neighbors, squares)

        # A neighbour that has nearer ones of its own has not been measured on this line. The cluster's
        # mirror image stands in for it.
        home = np.arange(k)[:, None]
        mutual = neighbors[neighbors] == home[:, :, None]
        measured = mutual.any(axis=2)
        partners = np.where(measured, neighbors, home)
        slots = np.where(measured, mutual.argmax(axis=2), np.arange(neighbors.shape[1]))

        exact = k <= min(_FEW_POINTS, 3 * self.rows.shape[1]) and scatter <= 1e-12 * squares.min()
        steps = np.zeros(neighbors.shape) if exact else self._steps_along(groups.means, neighbors, squares)
        # Weights shape the density, but the evidence is in the number of rows.
        rates = np.minimum(counts, _MOST_EVIDENCE) / mass
        rates = np.maximum(rates[:, None], rates[partners])
        distances, dips = np.empty(neighbors.shape), np.empty(neighbors.shape)
        for span in spans(0, k, 128):
            pairs = np.stack([own[span], own[partners[span], slots[span]]]) * rates[span, :, None]
            distances[span] = _distances(pairs, steps[span])
            dips[span] = _dips(pairs, steps[span])
        dips *= np.interp(np.minimum(crowding[:, None], crowding[partners]), _CROWDED, (1, 0))

        strays = (counts < min(_FEW_ROWS, counts.sum() / k / 10)) | _are_noise(groups, self.rows.mass)
        telling = ~strays[neighbors] | strays[neighbors].all(axis=1, keepdims=True)
        dips = dips.min(axis=1, where=telling, initial=np.inf)
        wedges = crowding > _CROWDED[0]
        return Separation(scatter, silhouette, shares, strays, wedges, distances.min(axis=1), dips)

    def _project(
        self, groups: Groups, codes: Array, to_means: Mapper, neighbors: np.ndarray, squares: np.ndarray
    ) -> _Projections:
        """Place each row on the lines to the neighbours of its cluster, of squared lengths `squares`."""
        rows, codes, weight = self._sample(groups, codes)
        xp, (k, count) = rows.xp, neighbors.shape
        columns = like(np.concatenate([np.arange(k)[:, None], neighbors], axis=1), codes)

        def sweep(block: Block) -> Array:
            homes = codes[block.start : block.start + block.size]
            tiles = block.tiles(to_means.width)
            return xp.concat(
                [_along_rows(to_means.run(tile.x)[0], take_rows(columns, homes[tile.span])) for tile in tiles]
            )

        distances = widen(xp.concat(rows.each(sweep)))
        home, next_best = distances[:, 0], xp.min(distances[:, 1:], axis=1)
        larger = xp.maximum(next_best, home)
        silhouettes = (next_best - home) / xp.where(larger > 0, larger, 1.0)

        # Each row is measured from the mean of the rest of its cluster. With many features, its own pull on
        # that mean would open a dip in any cloud.
        rest = take_rows(like(groups.mass, weight), codes) - weight
        pull = (weight / xp.maximum(rest, weight + 1e-30))[:, None]
        own, length = distances[:, :1] ** 2, take_rows(like(squares, weight), codes)
        along = (own - distances[:, 1:] ** 2 + length) / 2
        shifted = along + pull * own
        places = (1 + pull) * shifted / (xp.abs(length + pull * (along + shifted)) + 1e-9 * length)

        firsts = like(np.arange(k * count).reshape(k, count) * len(_PLACES), codes)
        bins = xp.astype(_clipped(places * _BINS + (_BINS + 1), len(_PLACES) - 1), firsts.dtype)
        keys = xp.reshape(bins + take_rows(firsts, codes), (-1,))
        repeated = xp.reshape(xp.broadcast_to(weight[:, None], bins.shape), (-1,))
        outlying = xp.where(xp.max(places, axis=1) >= 1 / 3, weight, 0.0)
        sums = [segment_sums(each, codes, k) for each in (weight, weight**2, outlying, weight * silhouettes)]
        sums.append(segment_sums(repeated, keys, k * count * len(_PLACES)))
        summary = to_host(xp.concat(sums)).astype(np.float64, copy=False)
        mass, squared, crowded, summed = summary[: 4 * k].reshape(4, k)
        mass = np.maximum(mass, 1e-150)
        counts = mass**2 / np.maximum(squared, 1e-300)
        histograms = summary[4 * k :].reshape(k, count, -1)
        return _Projections(histograms, mass, counts, crowded / mass, float(summed.sum() / mass.sum()))

    def _sample(self, groups: Groups, codes: Array) -> tuple[Rows, Array, Array]:
        """Rows, with codes and weights that are safe to use. A large cluster gives a sample, by weight."""
        rows, xp = self.rows, self.rows.xp
        weight = widen(codes >= 0) if rows.weight is None else xp.where(codes >= 0, rows.weight, 0.0)
        codes = xp.where(codes >= 0, codes, 0)
        if rows.n_present == rows.shape[0] <= _MOST_ROWS:
            return rows, codes, weight
        if rows.n_present > _MOST_ROWS:
            k, affordable = len(groups.mass), min(2**17, 2**23 // rows.row_length)
            quota = max(_MOST_ROWS // k, min(256, affordable // k), 8)
            least = xp.take(like(groups.mass / quota, weight), codes)
            kept = self._draws * least < weight
        else:
            least, kept = weight, weight > 0
        indices = true_first(kept, int(to_host(xp.count_nonzero(kept))))
        weight = xp.maximum(take_rows(weight, indices), take_rows(least, indices))
        return rows.subset(indices), take_rows(codes, indices), weight

    @cached_property
    def _draws(self) -> Array:
        """One number for each row. They are the same for every partition, so that samples overlap."""
        return like(np.random.default_rng(0).random(self.rows.shape[0], np.float32), self.rows.home)

    @cached_property
    def _steps(self) -> Array | None:
        """Each feature's step. In a sparse column a step would be only the size of its rare values."""
        return None if isinstance(self.rows.values, Csr) else levels(probe_rows(self.rows)).step

    def _steps_along(self, means: Array, neighbors: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """The step of the data's grid along the line to each neighbour, as a share of that line."""
        if self._steps is None:
            return np.zeros(neighbors.shape)
        xp, (k, count), d = self.rows.xp, neighbors.shape, means.shape[1]
        parts = []
        for span in spans(0, k, max(1, 2**18 // (count * d))):
            ends = xp.reshape(take_rows(means, neighbors[span].ravel()), (-1, count, d))
            shares = (ends - means[span, None, :]) * self._steps / like(squares[span, :, None], means)
            parts.append(xp.sum(shares * shares, axis=2))
        return np.minimum(np.sqrt(to_host(xp.concat(parts))), 1)


def euclidean_engine(rows: Rows) -> Engine:
    """The engine of the rows, unless it measures by cityblock."""
    return portable.ENGINE if rows.space.metric == "cityblock" else rows.engine


def _are_noise(groups: Groups, whole_mass: float) -> np.ndarray:
    """Where rows are set aside as noise, a centre to spare gathers a small, loose cluster of it anywhere."""
    mass = groups.mass
    small = mass < min((whole_mass - mass.sum()) / 4, mass @ mass / mass.sum() / 2)
    return small & (groups.scatter / mass > 1.2 * groups.scatter.sum() / mass.sum())


def _rounded(rows: Rows, means: Array) -> Array:
    return rows.xp.astype(means, getattr(rows.xp, rows.space.dtype), copy=False)


def _neighbors(means: Array, to_means: Mapper) -> tuple[np.ndarray, np.ndarray]:
    """The means that lie nearest to each mean, and their squared distances from it."""
    xp, k = namespace(means), means.shape[0]
    numbers = like(np.arange(k), means)
    orders, lengths = [], []
    for span in spans(0, k, max(1, 2**20 // k)):
        table = xp.where(numbers[span, None] == numbers, xp.inf, to_means.run(means[span, :])[0])
        order = xp.argsort(table, axis=1, stable=True)
        orders.append(order[:, : min(k - 1, _NEIGHBORS)] + 0)  # a copy frees the rest
        lengths.append(_along_rows(table, orders[-1]))
    return to_host(xp.concat(orders)), to_host(xp.concat(lengths)).astype(np.float64) ** 2


def _along_rows(table: Array, columns: Array) -> Array:
    """For each row of `table`, the entries that the same row of `columns` lists."""
    xp, (n, width) = namespace(table), table.shape
    places = like(np.arange(0, n * width, width)[:, None], columns) + columns
    return xp.reshape(take_rows(xp.reshape(table, (-1,)), xp.reshape(places, (-1,))), columns.shape)


def _clipped(values: Array, most: float) -> Array:
    xp = namespace(values)
    return xp.where(values > 0, xp.where(values < most, values, most), 0.0)


def _distances(pairs: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The distance between two clusters over their pooled deviation. Each counts places from its own end."""
    count, first, second = (pairs @ _POWERS).transpose(3, 0, 1, 2)
    means = first / np.maximum(count, 1e-300)
    total = count.sum(axis=0)
    squares = np.abs(second - first * means).sum(axis=0) + total * steps**2 / 12
    variance = (squares + _PRIOR_ROWS * _PRIOR_VARIANCE) / (total + _PRIOR_ROWS)
    return (1 - means.sum(axis=0)) / np.sqrt(variance)


def _dips(pairs: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """By how many standard errors the emptiest window between the means lies below the fullest on each side.

    The square root of a count has a variance of about 1/4, whatever its mean.
    """
    counts = pairs[0, :, :, 1:-1] + pairs[1, :, :, -2:0:-1]
    if steps.max() * _BINS >= 1.5:  # spread over a step, the levels of a grid leave no gaps between them
        counts = _smoothed(counts, np.maximum(np.round(steps * _BINS), 1).astype(int))
    sums = _running_sums(counts)
    windows = sums[:, :, _WINDOW:] - sums[:, :, :-_WINDOW]
    between = slice(_BINS - _WINDOW // 2, 2 * _BINS - _WINDOW // 2 + 1)
    before = np.maximum.accumulate(windows[:, :, : between.stop], axis=2)[:, :, between]
    after = np.maximum.accumulate(windows[:, :, : between.start - 1 : -1], axis=2)[:, :, between][:, :, ::-1]
    smaller = pairs.sum(axis=3, keepdims=True).min(axis=0)
    peaks = np.minimum(np.minimum(before, after), smaller)
    return np.sqrt(2) * np.max(np.sqrt(peaks) - np.sqrt(windows[:, :, between]), axis=2, initial=0)


def _smoothed(counts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Each histogram, averaged over windows of its own width."""
    bins, widths = counts.shape[2], widths[:, :, None]
    starts = np.arange(bins) - widths // 2
    firsts = (np.arange(widths.size) * (bins + 1)).reshape(widths.shape)
    sums = _running_sums(counts).ravel()
    return (sums[firsts + np.minimum(starts + widths, bins)] - sums[firsts + np.maximum(starts, 0)]) / widths


def _running_sums(counts: np.ndarray) -> np.ndarray:
    return np.cumulative_sum(counts, axis=2, include_initial=True)
