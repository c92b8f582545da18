"""Gustafson and Kessel's fuzzy clustering, in which each cluster learns its own shape."""

from typing import NamedTuple

import numpy as np
from array_api_compat import device

from .._kernels.array_api.distances import differences
from .._kernels.contract import Sums
from .._rows import ellipsoids
from .._rows.rows import Rows
from .._rows.statistics import Clusters
from .._xp import Array, like, to_host
from .anderson import Anderson
from .lloyd import next_centers
from .records import Solution, Stopping
from .shapes import Frame, Shapes
from .stopping import FuzzyTest


class Ellipsoids(NamedTuple):
    centers: Array
    shapes: Shapes


class Measured(NamedTuple):
    """How the rows fall among some ellipsoids, and where those move next."""

    now: Ellipsoids
    norms: Array
    following: Ellipsoids
    clusters: Clusters  # in each cluster's own norm; shifts and spacings count differences of shape too


def gustafson_kessel(
    rows: Rows,
    frame: Frame,
    start: Ellipsoids,
    m: float,
    stopping: Stopping,
    accelerate: bool,
    probe: bool = False,
) -> tuple[Solution, Ellipsoids]:
    """Fuzzy c-means with ``d_ij^2 = det(F_j)^(1/d) (x_i - v_j)' F_j^-1 (x_i - v_j)``.

    F_j is cluster j's covariance, weighted by u^m. With `accelerate`, centres and the logarithms of shapes
    are extrapolated from the last few steps, and kept only if the objective falls. A `probe` ends as soon
    as clusters fall together.
    """
    state = measure(rows, frame, start, m)
    by_membership = stopping.stop_on == "membership"  # which the test would measure in the wrong norm
    steady = FuzzyTest(
        rows, Stopping(0, np.inf, "objective") if by_membership else stopping, m, state.clusters
    )
    anderson, radius = Anderson(), (state.clusters.objective / rows.mass) ** 0.5
    history: list[float] = []
    converged = False
    while len(history) < stopping.max_iter and not converged and not (probe and steady.collapsed):
        clusters = state.clusters
        if clusters.is_exact(rows) and clusters.mass.all():  # a step could only add rounding
            history.append(clusters.objective)
            repeated = bool(clusters.spacing.min() <= rows.space.resolution)
            return _solution(frame, state, Solution(clusters, history, True, m, repeated))
        may_extrapolate = accelerate and not steady.crowded and clusters.mass.all()
        extrapolated = _extrapolate(rows, frame, state, anderson, radius) if may_extrapolate else None
        trial = measure(
            rows, frame, extrapolated or state.following._replace(centers=next_centers(rows, clusters)), m
        )
        if extrapolated is None or trial.clusters.objective <= clusters.objective:
            converged = steady(clusters, trial.clusters) and bool(trial.clusters.mass.all())
            if converged and by_membership:
                tables = (ellipsoids.memberships(rows, s.now.centers, s.norms, m) for s in (state, trial))
                converged = ellipsoids.largest_change(rows, *tables) <= stopping.tol
            state = trial
        else:
            anderson.reject()
        history.append(state.clusters.objective)
        stopping.report(history[-1])
    collapsed = steady.collapsed or (steady.crowded and not converged)
    return _solution(frame, state, Solution(state.clusters, history, converged, m, collapsed))


def measure(rows: Rows, frame: Frame, now: Ellipsoids, m: float) -> Measured:
    """One pass: the memberships of these ellipsoids give the next centres and shapes."""
    xp, (k, _), norms = rows.xp, now.centers.shape, frame.norms(now.shapes)
    mass, means, covariances, scatter = weigh(rows, frame, now.centers, norms, m)
    following = Ellipsoids(means, frame.shapes(covariances))

    # A change of shape moves a typical row about as far, in the cluster's norm, as this much of its radius.
    radii = scatter / xp.where(mass > 0, mass, 1.0)
    before, after = (_flat_logarithms(frame, each.shapes) for each in (now, following))
    stride = ((means - now.centers)[:, None, :] @ norms)[:, 0, :]
    shift = xp.sum(stride * stride, axis=1) + radii * xp.sum((after - before) ** 2, axis=1)
    apart = ellipsoids.squared_distances(rows, means, norms).run(means)[0] + radii * differences(after, after)
    spacing = xp.min(xp.where(xp.eye(k, dtype=xp.bool, device=device(means)), xp.inf, apart), axis=0)
    summary = to_host(xp.stack([mass, scatter, shift, spacing])).astype(np.float64)
    clusters = Clusters(
        now.centers,
        means,
        summary[0],
        summary[1],
        summary[2],
        0.0,
        summary[3],
        np.empty(0),
        None,
        float(summary[1].sum()),
    )
    return Measured(now, norms, following, clusters)


def weigh(
    rows: Rows, frame: Frame, centers: Array, norms: Array, m: float
) -> tuple[Array, Array, Array, Array]:
    """Each cluster's mass, mean, covariance about that mean in the frame, and part of the objective."""
    xp, (mass, offsets, products, scatter) = rows.xp, ellipsoids.share(rows, centers, norms, m)
    sums = Sums(mass + 0.0, offsets + 0.0, scatter[:, None], xp.concat([mass[:1]] * 2))
    means = rows.engine.summarize(centers, sums, rows.space.spherical)[0]
    divisor = xp.where(mass > 0, mass, 1.0)[:, None]
    offsets = offsets / divisor
    aside = means - centers - offsets  # not zero on the sphere
    covariances = products / divisor[:, :, None] - _outer(offsets) + _outer(aside)
    return mass, means, frame.enter_covariances(covariances), scatter


def _outer(vectors: Array) -> Array:
    return vectors[:, :, None] * vectors[:, None, :]


def _flat_logarithms(frame: Frame, shapes: Shapes) -> Array:
    """Shapes as points of a plain vector space, shape (k, r * r), scaled to compare with a radius of 1."""
    return frame.xp.reshape(shapes.apply(shapes.logs), (shapes.logs.shape[0], -1)) / (2 * frame.rank**0.5)


def _extrapolate(
    rows: Rows, frame: Frame, state: Measured, anderson: Anderson, radius: float
) -> Ellipsoids | None:
    xp, r = rows.xp, frame.rank
    now, following = (
        xp.concat([frame.transform(each.centers), radius * _flat_logarithms(frame, each.shapes)], axis=1)
        for each in (state.now, state.following)
    )
    extrapolated = anderson.extrapolate(state.clusters._replace(centers=now, means=following))
    if extrapolated is None:
        return None
    centers = state.following.centers + frame.inverse_transform(extrapolated[:, :r] - following[:, :r])
    logarithms = xp.reshape(extrapolated[:, r:], (-1, r, r)) * (2 * r**0.5 / radius)
    return Ellipsoids(rows.as_centers(centers), frame.from_logarithms(logarithms))


def _solution(frame: Frame, state: Measured, solution: Solution) -> tuple[Solution, Ellipsoids]:
    """The solution with its norms, and with roots R for which each covariance is ``R.T @ R``."""
    mass, roots = state.clusters.mass, frame.roots(state.now.shapes)
    sizes = np.sqrt(state.clusters.scatter / np.where(mass > 0, mass, 1) / frame.rank)
    return solution._replace(shapes=(state.norms, roots * like(sizes, roots)[:, None, None])), state.now
