"""Every pass in Array API code. These are the definitions, and they run on any backend.

Tables have shape (k, rows), so that no reduction runs along a short last axis. No pass has a
data-dependent shape or a scatter, and a step that is not `careful` never waits for the device.
"""

from collections.abc import Callable
from typing import NamedTuple

from array_api_compat import device

from ..._xp import Array, namespace, row_sums, running_sum, segment_sums, squared_norms, widen, widest_float
from ..contract import Assignment, Block, Engine, HardStep, Mapper, Step, Sums, Tile, over_tiles
from ..membership_rule import MembershipRule
from ..space import Space
from . import batched, elliptic, labelled, minibatch, nearest_few
from .distances import TEMPORARIES, Distances, Stage, Table, spacing
from .membership import memberships_under


def prepare(x: Array, space: Space, omitted: Array | None) -> Array:
    """Raw rows in the working space. An omitted row may become any finite point."""
    if omitted is not None:
        xp = namespace(x)
        x = xp.where(omitted[:, None], xp.zeros_like(x[:1, :1]), x)
    return space.transform(x)


def magnitudes(x: Array, tiny: float) -> Array:
    """The largest absolute value, not finite if any is not; the counts of nonzero and of tiny values."""
    xp = namespace(x)
    size = xp.abs(x)
    nonzero = size > 0
    counts = (xp.count_nonzero(nonzero), xp.count_nonzero(nonzero & (size < tiny)))
    return xp.stack([widen(value) for value in (xp.max(size), *counts)])


def flaws(x: Array) -> tuple[Array, ...]:
    """Which rows have NaN or infinity."""
    xp = namespace(x)
    return (~xp.all(xp.isfinite(x), axis=1),)


def extent(tile: Tile) -> tuple[Array, Array]:
    """Each feature's least and greatest value over the rows that have weight."""
    xp = namespace(tile.x)
    if tile.weight is None:
        return xp.min(tile.x, axis=0), xp.max(tile.x, axis=0)
    present = tile.weight[:, None] > 0
    low, high = xp.where(present, tile.x, xp.inf), xp.where(present, tile.x, -xp.inf)
    return xp.min(low, axis=0), xp.max(high, axis=0)


def labels(centers: Array, distances_type: type[Distances] = Distances) -> Mapper:
    """Each row's nearest centre, as int32."""
    xp, by = namespace(centers), distances_type(centers)
    return Mapper(lambda x: (xp.astype(by.nearest(x)[0], xp.int32),), by.search_width)


def nearest(centers: Array, distances_type: type[Distances] = Distances) -> Mapper:
    """As `labels`, and the squared distance to that centre."""
    xp, by = namespace(centers), distances_type(centers)

    def run(x: Array) -> tuple[Array, ...]:
        labels, squared = by.closest(x)
        return xp.astype(labels, xp.int32), squared

    return Mapper(run, by.search_width)


def distances(centers: Array, distances_type: type[Distances] = Distances) -> Mapper:
    """Each row's distance to every centre."""
    by = distances_type(centers)
    return Mapper(lambda x: (by.root(by.table(x)[0]).T,), by.width)


def memberships(centers: Array, rule: MembershipRule, distances_type: type[Distances] = Distances) -> Mapper:
    """Each row's fuzzy membership of every centre."""
    by = distances_type(centers)
    return Mapper(lambda x: (memberships_under(rule, by.table(x)[0])[0].T,), by.width)


def trial(
    tile: Tile, candidates: Array, gaps: Array, distances_type: type[Distances] = Distances
) -> tuple[Array, Array]:
    """For each candidate centre, the rows' squared gaps if it were added, and their weighted sum."""
    xp = namespace(candidates)
    table = xp.minimum(distances_type(candidates).table(tile.x)[0], gaps)
    return table, xp.sum(widen(table), axis=1) if tile.weight is None else widen(table) @ tile.weight


def pick(scores: Array, weight: Array | None, quantiles: Array) -> Array:
    """The rows at ascending `quantiles`, each in (0, 1], of the running sum of weighted scores."""
    running = running_sum(widen(scores) if weight is None else widen(scores) * weight)
    return namespace(scores).searchsorted(running, quantiles * running[-1])


class _Compared(NamedTuple):
    """A step's centres and the labels from before it. If it is repeated, it compares with the same ones."""

    centers: Array
    earlier: Array


def hard_step(centers: Array, step: Step) -> HardStep:
    """Give each row to its nearest centre, and sum."""
    xp, metric = namespace(centers), Distances(centers, step.careful)
    k, d = centers.shape
    negated = -centers  # so that rows can be added to them in place
    # Where the sums are wider than the rows, rows are summed as they are and the centres taken off after.
    spare_digits = widest_float(centers) != centers.dtype

    def run(block: Block, last: Assignment | None) -> Assignment:
        if last is None:
            earlier = xp.full(block.size, -1, dtype=xp.int32, device=device(centers))
        elif isinstance(last.state, _Compared) and last.state.centers is centers:
            earlier = last.state.earlier
        else:
            earlier = last.labels
        found = []

        def sweep(tile: Tile) -> Sums:
            labels, doubts = metric.nearest(tile.x)
            found.append(labels)
            moved = widen(labels != earlier[tile.span])
            offsets = xp.take(negated, labels, axis=0)
            offsets += tile.x
            squares = widen(offsets * offsets if step.by_feature else squared_norms(offsets)[:, None])
            summed = tile.x if spare_digits else offsets
            terms = xp.concat([xp.ones_like(squares[:, :1]), summed, squares], axis=1)
            if tile.weight is not None:
                terms *= tile.weight[:, None]
                moved *= tile.weight
            sums = segment_sums(terms, labels, k)
            return Sums(sums[:, 0], sums[:, 1 : d + 1], sums[:, d + 1 :], xp.stack([xp.sum(moved), doubts]))

        sums = over_tiles(sweep, Sums.plus, metric.search_width)(block)
        if spare_digits:
            sums = sums._replace(offsets=sums.offsets - sums.mass[:, None] * centers)
        return Assignment(sums, xp.concat(found), _Compared(centers, earlier))

    return run


def fuzzy_step(centers: Array, rule: MembershipRule, step: Step) -> Callable[[Block], Sums]:
    """Share each row among the centres, in proportion to its memberships to the power m, and sum."""
    xp, metric = namespace(centers), Distances(centers, step.careful)

    def sweep(x: Array, weight: Array | None, stages: list[Stage]) -> Sums:
        table = stages[0].table(x)
        again, rest, doubts = metric.revisit(stages, table.doubtful)
        sums = _fuzzy_sums(stages[0], table, x, weight, rule, step.by_feature)
        if again is not None:
            weight = None if weight is None else xp.take(weight, again)
            sums = sums.plus(sweep(xp.take(x, again, axis=0), weight, rest))
        return sums._replace(tallies=xp.stack([sums.tallies[0], doubts]))

    return over_tiles(lambda tile: sweep(tile.x, tile.weight, metric.table_stages), Sums.plus, metric.width)


def _fuzzy_sums(
    stage: Stage, table: Table, x: Array, weight: Array | None, rule: MembershipRule, by_feature: bool
) -> Sums:
    """The sums over the rows that the stage is sure of, by products in its precision."""
    xp, centers, m = stage.xp, stage.centers, rule.m
    sure = xp.astype(~table.doubtful, x.dtype)
    roots, noise = (each * sure for each in memberships_under(rule, table.squared))
    noise_mass = xp.sum(widen(noise) ** m * (1 if weight is None else weight))
    if weight is not None:
        roots = widen(roots) * weight ** (1 / m)
    # Each centre's shares are taken over its largest, or float32 could lose them all.
    largest = xp.max(roots, axis=1, keepdims=True)
    shares = xp.astype(roots / xp.where(largest > 0, largest, 1.0), stage.dtype, copy=False) ** m
    # The share of a centre that is very near is summed as a difference from it, so that it cannot cancel.
    near = shares * xp.astype(table.near, stage.dtype)
    far = shares - near
    rows, points = (xp.astype(each, stage.dtype, copy=False) for each in (x, centers))
    offsets = far @ stage.centered(rows) - xp.sum(far, axis=1, keepdims=True) * stage.centered(points)
    offsets = offsets + near @ (rows - xp.take(points, table.labels, axis=0))
    if by_feature:
        along = (rows[:, f] - points[:, f, None] for f in range(x.shape[1]))
        squares = xp.stack([xp.sum(shares * each * each, axis=1) for each in along], axis=1)
    else:
        squares = xp.sum(shares * table.squared, axis=1, keepdims=True)
    unit = widen(largest) ** m
    mass = unit[:, 0] * xp.sum(shares, axis=1)
    return Sums(mass, unit * offsets, unit * squares, xp.stack([noise_mass, xp.zeros_like(noise_mass)]))


def summarize(centers: Array, sums: Sums, spherical: bool) -> tuple[Array, Array]:
    """The means, and one vector for the host: masses, scatters, squared shifts, then the tallies.

    A centre with no mass is its own mean. So is one on the sphere whose rows cancel out.
    """
    xp, wide = namespace(centers), widen(centers)
    filled = sums.mass[:, None] > 0
    means = wide + sums.offsets / xp.where(filled, sums.mass[:, None], 1.0)
    if spherical:
        norms = xp.sqrt(row_sums(means * means))[:, None]
        means = xp.where(filled & (norms > 0), means / xp.where(norms > 0, norms, 1.0), wide)
    means = xp.astype(means, centers.dtype)
    shift = widen(means) - wide
    return means, xp.concat([sums.mass, row_sums(sums.squares), row_sums(shift * shift), sums.tallies])


ENGINE = Engine(
    name="array-api",
    uses_blas=True,
    temporaries=TEMPORARIES,
    prepare=prepare,
    magnitudes=magnitudes,
    flaws=flaws,
    extent=extent,
    labels=labels,
    nearest=nearest,
    nearest_few=nearest_few.nearest_few,
    spacing=spacing,
    distances=distances,
    memberships=memberships,
    trial=trial,
    pick=pick,
    hard_step=hard_step,
    fuzzy_step=fuzzy_step,
    summarize=summarize,
    choose=minibatch.choose,
    absorb=minibatch.absorb,
    elliptic_squares=elliptic.squared_distances,
    elliptic_memberships=elliptic.memberships,
    elliptic_step=elliptic.fuzzy_step,
    elliptic_labels=elliptic.labels,
    elliptic_losses=elliptic.losses,
    batched=batched.PASSES,
    group_temporaries=labelled.TEMPORARIES,
    group_sums=labelled.group_sums,
    group_products=labelled.group_products,
    group_distances=labelled.group_distances,
)
