"""Starts and fuzzifiers for Gustafson-Kessel.

Round clusters that cut across long groups can be a local minimum. So other starts are built by cutting the
rows into small pieces and joining those that line up, and the starts compete on a sample.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from .._kernels.space import Space
from .._rows import results
from .._rows.rows import Rows
from .._rows.sampling import coreset
from .._scores.groups import describe
from .._xp import Array, like, put_rows, take_rows, to_host
from .gustafson_kessel import Ellipsoids, gustafson_kessel, measure, weigh
from .lloyd import lloyd
from .records import Solution, Stopping
from .seeding import kmeans_plus_plus, seeding_size
from .shapes import Frame

_PROBE = Stopping(max_iter=40, tol=1e-5)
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
    starts = [Ellipsoids(centers, frame.round(k))]
    if explore or len(ms) > 1:
        sample = coreset(rows, max(seeding_size(rows, k), 8 * k * frame.rank), rng)
        starts += _joined_starts(sample, frame, k, rng) if explore and k > 1 else []
    for m in ms:
        start, last = starts[0], m == ms[-1]
        if len(starts) > 1 or not last:
            probes = (gustafson_kessel(sample, frame, each, m, _PROBE, True, probe=True) for each in starts)
            probe, end = min(probes, key=lambda each: (each[0].collapsed, each[0].clusters.objective))
            if probe.collapsed and not (last or probe.clusters.is_exact(sample)):
                continue
            start = end if explore else start
        solution = gustafson_kessel(rows, frame, start, m, stopping, accelerate)[0]
        if not solution.collapsed or solution.clusters.is_exact(rows):
            break
    return solution


def _joined_starts(rows: Rows, frame: Frame, k: int, rng: np.random.Generator) -> Iterator[Ellipsoids]:
    """A start from round pieces, and one from pieces that are shaped like the rows as a whole."""
    xp, r = rows.xp, frame.rank
    count = min(6 * k + 12, rows.n_present // (4 * r + 4), int((_MOST_JOINING_WORK / (r + 8) ** 3) ** 0.5))
    if count < k:
        return
    rows = rows.subset(rows.present(np.arange(rows.n_present)))
    points = rows.take(np.arange(rows.n_present))
    whole = measure(rows, frame, Ellipsoids(points[:1, :], frame.round(1)), 2.0).following
    for shape in (frame.round(1), whole.shapes):
        norm = frame.norms(shape)
        mapped = Rows(
            (points - whole.centers) @ norm[0, ...], Space(rows.space.dtype), rows.engine, rows.weight
        )
        pieces = lloyd(mapped, kmeans_plus_plus(mapped, count, rng), Stopping(10, 1e-3)).clusters
        if not pieces.mass.all():
            return
        centers = rows.as_centers(describe(rows, results.labels(mapped, pieces.centers), count).means)
        mass, means, covariances, _ = weigh(rows, frame, centers, xp.concat([norm] * count), _NEARLY_HARD)
        means, covariances = _join(frame, to_host(mass).astype(np.float64), means, covariances, k)
        yield Ellipsoids(rows.as_centers(means), frame.shapes(covariances))


def _join(frame: Frame, mass: np.ndarray, means: Array, covariances: Array, k: int) -> tuple[Array, Array]:
    """Join pieces until k are left, always the two whose union adds least to mass times det(F)^(1/r)."""
    xp, count, r = frame.xp, len(mass), frame.rank
    eye = like(np.eye(r), covariances)

    def volumes(covariances: Array) -> np.ndarray:
        ridge = 1e-6 / r * xp.linalg.trace(covariances) + xp.finfo(eye.dtype).smallest_normal
        logs = xp.linalg.slogdet(covariances + ridge[:, None, None] * eye).logabsdet
        return to_host(xp.exp(logs / r)).astype(np.float64)

    def unions(i: int, others: np.ndarray) -> tuple[Array, Array]:
        pull = like(mass[others] / (mass[others] + mass[i] + 1e-300), means)[:, None]
        gaps = take_rows(means, others) - means[i, :]
        between, share = frame.transform(gaps), pull[:, :, None]
        own = covariances[i, ...] + share * between[:, :, None] * between[:, None, :]
        return means[i, :] + pull * gaps, (1 - share) * own + share * take_rows(covariances, others)

    def price(i: int, others: np.ndarray) -> None:
        joined = (mass[others] + mass[i]) * volumes(unions(i, others)[1])
        costs[i, others] = costs[others, i] = joined - parts[others] - parts[i]

    costs, parts, alive = np.full((count, count), np.inf), mass * volumes(covariances), np.arange(count)
    for i in range(1, count):
        price(i, alive[:i])
    while len(alive) > k:
        i, j = divmod(int(costs.argmin()), count)
        mean, covariance = unions(i, np.array([j]))
        means, covariances = (
            put_rows(means, slice(i, i + 1), mean),
            put_rows(covariances, slice(i, i + 1), covariance),
        )
        mass[i], parts[i] = mass[i] + mass[j], parts[i] + parts[j] + costs[i, j]
        costs[j, :] = costs[:, j] = np.inf
        alive = alive[alive != j]
        price(i, alive[alive != i])
    return take_rows(means, alive), take_rows(covariances, alive)
