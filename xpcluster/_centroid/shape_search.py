"""Starts and fuzzifiers for Gustafson-Kessel.

Round clusters that cut across long groups can be a local minimum. So other starts are built by cutting the
rows into small pieces and joining those that line up, and the starts compete on a sample.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from .._kernels.space import Space
from .._rows.rows import Rows
from .._scores.groups import describe
from .._statistics import results
from .._statistics.sampling import coreset
from .._xp import Array, like, put_rows, spans, take_rows, to_host
from .covariances import Family
from .ellipsoids import Ellipsoids
from .fuzzifier import search_m
from .gaussians import fitting_gaussians
from .gustafson_kessel import AdaptiveEllipsoids
from .lloyd import lloyd
from .mixture_search import soften
from .model import Model
from .records import Solution, Stopping
from .seeding import kmeans_plus_plus, seeding_size
from .shapes import Frame, Shapes
from .soft_loop import iterate_soft

_PROBE = Stopping(max_iter=40, tol=1e-5, on_collapse=True)
_NEARLY_HARD = 1.02
# Joining costs pieces^2 * features^3, and beyond this would outweigh the fit.
_MOST_JOINING_WORK = 2**28


def best_ellipsoids(
    rows: Rows,
    centers: Array,
    ms: Sequence[float],
    max_condition: float,
    stopping: Stopping,
    accelerate: bool,
    explore: bool,
    rng: np.random.Generator,
) -> Solution:
    """Gustafson-Kessel at the first of `ms` that keeps the clusters distinct, else at the last.

    It starts from round clusters at `centers`, unless it may `explore` and another start does better.
    """
    k, frame = centers.shape[0], Frame(rows, centers, max_condition)
    starts = [(centers, frame.round(k))]
    sample = rows
    if explore or len(ms) > 1:
        sample = coreset(rows, max(seeding_size(rows, k), 8 * k * frame.rank), rng)
    if explore and k > 1 and not _well_parted(sample, centers):
        starts = [*_joined_starts(sample, frame, k, rng), *starts]

    def model(m: float, start: int) -> AdaptiveEllipsoids:
        return AdaptiveEllipsoids.of(starts[start][0], m, frame, starts[start][1])

    @cache
    def probe(m: float, start: int) -> Solution:
        return _run(sample, model(m, start), _PROBE, accelerate=True)

    def solve(m: float) -> Solution:
        rule = stopping._replace(on_collapse=m != ms[-1])
        if not explore or (len(starts) == 1 and m == ms[-1]):
            return _run(rows, model(m, 0), rule, accelerate)
        probes = (probe(m, start) for start in range(len(starts)))
        best = min(probes, key=lambda each: (each.collapsed, each.clusters.objective))
        return _run(rows, best.model, rule, accelerate)

    return search_m(rows, ms, lambda m: probe(m, 0).is_distinct(sample), solve)


def _well_parted(rows: Rows, centers: Array) -> bool:
    with fitting_gaussians():
        return soften(rows, centers, Family(rows, centers, "full", None), least_gain=1e-2)[1]


def _run(rows: Rows, start: Model, stopping: Stopping, accelerate: bool) -> Solution:
    """Ellipsoids that still coincide when the iterations run out count as collapsed."""
    assert isinstance(start, AdaptiveEllipsoids)
    solution = iterate_soft(rows, start, stopping, accelerate)
    return solution._replace(collapsed=solution.collapsed or solution.crowded)


def _joined_starts(
    rows: Rows, frame: Frame, k: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Shapes]]:
    """Centres and shapes from round pieces, and from pieces that are shaped like the rows as a whole."""
    xp, r = rows.xp, frame.rank
    count = min(6 * k + 12, rows.n_present // (4 * r + 4), int((_MOST_JOINING_WORK / (r + 8) ** 3) ** 0.5))
    if count < k:
        return
    rows = rows.subset(rows.present(np.arange(rows.n_present)))
    points = rows.take(np.arange(rows.n_present))
    whole = AdaptiveEllipsoids.of(points[:1, :], 2.0, frame, frame.round(1)).step(rows).following
    for shape in (frame.round(1), whole.shapes):
        norm = frame.factors(shape)
        mapped = Rows(
            (points - whole.centers) @ norm[0, ...], Space(rows.space.dtype), rows.engine, rows.weight
        )
        pieces = lloyd(mapped, kmeans_plus_plus(mapped, count, rng), Stopping(10, 1e-3)).clusters
        if not pieces.mass.all():
            return
        centers = rows.as_centers(describe(rows, results.labels_of(mapped, pieces), count).means)
        sums, means, _, covariances = Ellipsoids(centers, _NEARLY_HARD, xp.concat([norm] * count)).moments(
            rows
        )
        mass = to_host(sums.mass).astype(np.float64)
        means, covariances = _join(frame, mass, means, frame.transform_covariances(covariances), k)
        yield rows.as_centers(means), frame.shapes(covariances)


def _join(frame: Frame, mass: np.ndarray, means: Array, covariances: Array, k: int) -> tuple[Array, Array]:
    """Join pieces until k are left, always the two whose union adds least to mass times det(F)^(1/r)."""
    xp, count, r = frame.xp, len(mass), frame.rank
    eye = like(np.eye(r), covariances)

    def volumes(covariances: Array) -> np.ndarray:
        ridge = 1e-6 / r * xp.linalg.trace(covariances) + xp.finfo(eye.dtype).smallest_normal
        logs = xp.linalg.slogdet(covariances + ridge[:, None, None] * eye).logabsdet
        return to_host(xp.exp(logs / r)).astype(np.float64)

    def unions(these: np.ndarray, others: np.ndarray) -> tuple[Array, Array]:
        pull = like(mass[others] / (mass[others] + mass[these] + 1e-300), means)[:, None]
        origins = take_rows(means, these)
        offsets = take_rows(means, others) - origins
        between, share = frame.transform(offsets), pull[:, :, None]
        own = take_rows(covariances, these) + share * between[:, :, None] * between[:, None, :]
        return origins + pull * offsets, (1 - share) * own + share * take_rows(covariances, others)

    def price(these: np.ndarray, others: np.ndarray) -> None:
        joined = (mass[others] + mass[these]) * volumes(unions(these, others)[1])
        costs[these, others] = costs[others, these] = joined - parts[others] - parts[these]

    costs, parts, alive = np.full((count, count), np.inf), mass * volumes(covariances), np.arange(count)
    pairs = np.stack(np.tril_indices(count, -1))
    for span in spans(0, pairs.shape[1], max(count, 2**17 // r**2)):
        price(*pairs[:, span])
    while len(alive) > k:
        i, j = divmod(int(costs.argmin()), count)
        mean, covariance = unions(np.array([i]), np.array([j]))
        means, covariances = (
            put_rows(means, slice(i, i + 1), mean),
            put_rows(covariances, slice(i, i + 1), covariance),
        )
        mass[i], parts[i] = mass[i] + mass[j], parts[i] + parts[j] + costs[i, j]
        costs[j, :] = costs[:, j] = np.inf
        alive = alive[alive != j]
        price(np.array([i]), alive[alive != i])
    return take_rows(means, alive), take_rows(covariances, alive)
