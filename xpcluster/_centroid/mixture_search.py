"""The "auto" start of a mixture: the winner of short runs on a sample (Biernacki, Celeux and Govaert 2003).

Rival mixtures step together, so that many cost little more Python than one, and the worse half drops out
after each round (Jamieson and Talwalkar 2016). The first rivals come from k-means under several norms. Later
ones are the winner with one component removed and another split (after Ueda et al. 2000). The budget counts
multiply-adds and not time, so results repeat.
"""

from dataclasses import replace

import numpy as np

from .._rows.rows import Rows
from .._statistics.sampling import coreset
from .._xp import Array, like, take_rows, to_host, widen
from .covariances import Family, color, invert
from .gaussians import NARROW, Gaussians, Mixture, expectation_maximization
from .records import Stopping

_PARTED = 0.96  # a partition coefficient; one long group that is cut in two has about 0.93
_ROUND = 4  # steps
_PASSES = 64  # over all the rows, whose work a search may take
_FREE_WORK = 2**24  # what nobody would notice
_PYTHON_WORK = 2**25  # what the Python of a tournament is worth
_MOST_RIVALS = 16
_MOST_TOURNAMENTS = 5
_MOST_VALUES = 2**19  # in the covariances of all rivals
_PARTS = ("centers", "factors", "weights", "roots")


def best_mixture(rows: Rows, centers: Array, family: Family, rng: np.random.Generator) -> Mixture:
    """The likeliest mixture that a short search finds, beginning with these centres of k-means."""
    k = centers.shape[0]
    if k == 1:
        return Mixture.about(rows, centers, family)
    sample = sample_for_shapes(rows, k, family, rng)
    first, parted = soften(sample, centers, family)
    count, n_tournaments = _plan(rows, sample, k, family)
    if parted or count < 2:
        return first
    best = _tournament(sample, _join(first, _from_kmeans(sample, first, count - 1, rng)))
    for _ in range(n_tournaments - 1):
        best = _tournament(sample, _join(best, _moved(sample, best, count - 1, rng)))
    # The winner may only have fitted the sample's noise.
    return best if sample.n_present == rows.n_present else _tournament(rows, _join(first, best))


def soften(rows: Rows, centers: Array, family: Family, least_gain: float = 1e-3) -> tuple[Mixture, bool]:
    """The mixture a few steps from these centres of k-means, and whether its clusters are well parted.

    They are if a step adds under `least_gain` to the mean log-likelihood and few rows are shared. Then no
    search is worth while.
    """
    start, few_steps = Mixture.about(rows, centers, family), Stopping(3, least_gain, "objective")
    solution = expectation_maximization(rows, start, few_steps, accelerate=False, resumed=True)
    model = solution.model
    assert isinstance(model, Mixture)
    if not solution.converged:
        return model, False
    squared_posteriors = to_host(replace(model, m=2.0).moments(rows).sums.mass).sum()
    return model, bool(squared_posteriors > _PARTED * rows.mass)


def sample_for_shapes(rows: Rows, k: int, family: Family, rng: np.random.Generator) -> Rows:
    """Rows enough to compare mixtures on."""
    return coreset(rows, max(3072, k * (64 + 16 * family.identity.shape[0])), rng)


def _plan(rows: Rows, sample: Rows, k: int, family: Family) -> tuple[int, int]:
    """How many rivals a tournament has, and how many tournaments there are."""
    height, d = family.identity.shape
    row_work = k * (height * d + 3 * d + 48)
    # As they halve, each rival takes part in two rounds on average.
    rival_work = 2 * _ROUND * (sample.n_present * row_work + k * (4 * height**2 * d + 2**13))
    budget = _FREE_WORK + _PASSES * rows.n_present * row_work
    count = min(_MOST_RIVALS, budget // rival_work, _MOST_VALUES // (k * height * d))
    return count, min(_MOST_TOURNAMENTS, budget // (count * rival_work + _PYTHON_WORK))


def _tournament(rows: Rows, rivals: Mixture) -> Mixture:
    """The best of some rivals. Unless the first is degenerate, none that is can win."""
    rows = rows.but(pass_cost=rows.pass_cost * rivals.weights.shape[0])
    holder = None
    while (count := rivals.weights.shape[0]) > 1:
        for _ in range(_ROUND):
            rivals, sums = rivals.refit(rows)
        losses, degenerate = to_host(sums.loss), _degenerate(rivals, rows.n_present)
        if holder is None:
            holder, tolerated = _select(rivals, np.zeros(1, int)), degenerate[0]
        eligible = np.flatnonzero(np.isfinite(losses) & (tolerated | ~degenerate))
        if len(eligible) == 0:
            return holder
        ranked = eligible[np.argsort(losses[eligible], kind="stable")]
        rivals = _select(rivals, ranked[: count // 2 if count > 4 else 1])
    return rivals


def _degenerate(rivals: Mixture, n_rows: int) -> np.ndarray:
    """Which rivals have a component that is tiny, or flat where others are not.

    Such a component fits a few rows or a repeated value so well that its likelihood means nothing.
    """
    family, xp = rivals.family, rivals.family.xp
    flat = xp.reshape(family.is_flat(rivals.roots), (*rivals.weights.shape, -1))
    uneven = xp.any(xp.any(flat, axis=1) & ~xp.all(flat, axis=1), axis=1)
    least = 0 if family.type == "tied" else 2 * (family.identity.shape[0] + 1)
    return to_host(uneven | (xp.min(rivals.weights, axis=1) * n_rows < least))


def _from_kmeans(rows: Rows, model: Mixture, count: int, rng: np.random.Generator) -> Mixture:
    """Mixtures from a few steps of k-means: on the rows standardised, as they are, and whitened.

    Most of the whitened ones stretch their axes at random, which lets k-means part long parallel groups.
    """
    xp, family, k = rows.xp, model.family, model.centers.shape[0]
    drawn = rows.take(rows.present(np.sort(rng.integers(rows.n_present, size=count * k))))
    centers = take_rows(drawn, rng.permutation(count * k))
    whole = Mixture.about(rows, xp.mean(model.centers, axis=0, keepdims=True), family).roots[0, ...]
    variances = xp.sum(whole * whole, axis=0)
    shapes = [family.identity * xp.sqrt(variances), family.identity * xp.sqrt(xp.mean(variances)), whole]
    kinds = np.arange(count) % 6
    stretch = np.exp(2 * rng.standard_normal((count, 1, centers.shape[1])) * (kinds > 2)[:, None, None])
    factors = take_rows(invert(xp.stack(shapes) * NARROW), np.minimum(kinds, 2)) * like(stretch, whole)
    each = np.repeat(np.arange(count), k)
    factors, roots = take_rows(factors, each), take_rows(invert(factors), each)
    even = like(np.full((count, k), 1 / k), factors)
    for _ in range(3):
        centers = Gaussians(centers, 1.0, factors, even).moments(rows).means
    return Mixture(centers, 1.0, factors, even, family, roots).refit(rows)[0]


def _moved(rows: Rows, model: Mixture, count: int, rng: np.random.Generator) -> Mixture:
    """Copies of a mixture, in each of which one component takes over a random half of another."""
    k, d = model.centers.shape
    weights, copies = to_host(model.weights)[0].astype(np.float64), np.arange(count)
    split = rng.choice(k, count, p=weights / weights.sum())
    removed = (split + rng.integers(1, k, count)) % k
    sources = np.tile(np.arange(k), (count, 1))
    sources[copies, removed] = split
    signs = np.zeros((count, k))
    signs[copies, split], signs[copies, removed] = 1, -1
    shares = weights[sources] / (1 + np.abs(signs))
    centers, factors, roots = (
        take_rows(each, sources.ravel()) for each in (model.centers, model.factors, model.roots)
    )
    directions = rng.standard_normal((count, 1, d))
    directions *= 0.7 / np.linalg.norm(directions, axis=2, keepdims=True)  # in the component's deviations
    steps = like((signs[:, :, None] * directions).reshape(-1, 1, d), roots)
    centers = rows.as_centers(widen(centers) + color(steps, roots)[:, 0, :])
    shares = like(shares / shares.sum(axis=1, keepdims=True), roots)
    return Mixture(centers, 1.0, factors, shares, model.family, roots)


def _join(first: Mixture, second: Mixture) -> Mixture:
    parts = {name: first.family.xp.concat([getattr(first, name), getattr(second, name)]) for name in _PARTS}
    return Mixture(m=1.0, family=first.family, **parts)


def _select(rivals: Mixture, kept: np.ndarray) -> Mixture:
    k = rivals.weights.shape[1]
    members = (kept[:, None] * k + np.arange(k)).ravel()
    parts = {
        name: take_rows(getattr(rivals, name), kept if name == "weights" else members) for name in _PARTS
    }
    return Mixture(m=1.0, family=rivals.family, **parts)
