"""The passes for rows that lack some values, by partial distances (Hathaway and Bezdek 2001).

A value that is not finite is missing. A squared distance is summed over the features that the row has,
and multiplied by d over their number. Centres are always complete.

The `offsets` of a step have shape (2, k, d): the offsets over the rows that have each feature, and the
mass of those rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..._xp import Array, has_float64, namespace, one_hot, row_sums, segment_sums, widen
from ..contract import Assignment, Block, Engine, HardStep, Step, Sums, Tile, over_tiles
from ..membership_rule import MembershipRule
from ..space import Space
from . import portable
from .distances import TEMPORARIES, differences
from .membership import shares_under
from .tabled import TableDistances, engine_on


def offsets_and_mass(sums: Sums) -> tuple[Array, Array]:
    """The offsets of any step, and the mass that each is a sum over."""
    if sums.offsets.ndim == 2:
        return sums.offsets, sums.mass[:, None]
    return sums.offsets[0, ...], sums.offsets[1, ...]


def or_zero(x: Array) -> Array:
    xp = namespace(x)
    return xp.where(xp.isfinite(x), x, 0.0)


def _has(x: Array) -> Array:
    """1 for each value that is there, else 0."""
    xp = namespace(x)
    return xp.astype(xp.isfinite(x), x.dtype)


def _count(x: Array) -> Array:
    """How many values each row has, or 1 if none."""
    return namespace(x).clip(row_sums(_has(x)), min=1.0)


class PartialDistances(TableDistances):
    def __init__(self, centers: Array) -> None:
        super().__init__(centers)
        self.width = TEMPORARIES * sum(centers.shape)

    def measure(self, x: Array) -> Array:
        return differences(x, self.centers, lambda each: or_zero(each) ** 2) * (x.shape[1] / _count(x))


def prepare(base: Engine, x: Array, space: Space, omitted: Array | None) -> Array:
    """Where rows are normalised, each is centred and measured by the values that it has."""
    if not space.normalizes:
        return base.prepare(x, space, omitted)
    widest = "float64" if has_float64(x) else space.dtype
    x = base.prepare(x, replace(space, dtype=widest, metric="euclidean", standard_rows=False), omitted)
    xp, count = namespace(x), _count(x)[:, None]
    present = xp.isfinite(x)
    if space.centers_rows:
        x = or_zero(x) - or_zero(xp.max(xp.where(present, x, -xp.inf), axis=1, keepdims=True))
        x = x - row_sums(xp.where(present, x, 0.0))[:, None] / count  # a constant row is exactly zero
    normalized = Space(widest, metric=space.metric, standard_rows=space.standard_rows)
    x = base.prepare(xp.where(present, x, 0.0), normalized, None)
    lost = int(space.standard_rows)  # the degree of freedom that a standard deviation leaves out
    x = xp.where(present, x * xp.sqrt((count - lost) / max(x.shape[1] - lost, 1)), xp.nan)
    return xp.astype(x, getattr(xp, space.dtype), copy=False)


def flaws(x: Array) -> tuple[Array, ...]:
    """Which rows have no value at all."""
    return (row_sums(_has(x)) == 0,)


def _magnitudes(base: Engine, x: Array, tiny: float) -> Array:
    return base.magnitudes(or_zero(x), tiny)


def _extent(base: Engine, tile: Tile) -> tuple[Array, Array]:
    xp = namespace(tile.x)
    low, high = (tile._replace(x=xp.where(xp.isfinite(tile.x), tile.x, end)) for end in (xp.inf, -xp.inf))
    return base.extent(low)[0], base.extent(high)[1]


def _summarize(base: Engine, centers: Array, sums: Sums, spherical: bool) -> tuple[Array, Array]:
    """Each coordinate of a mean is over the rows that have it. If none has, it stays."""
    offsets, mass = offsets_and_mass(sums)
    offsets = offsets / namespace(mass).where(mass > 0, mass, 1.0) * sums.mass[:, None]
    return base.summarize(centers, sums._replace(offsets=offsets), spherical)


def hard_step(centers: Array, step: Step) -> HardStep:
    """It does not keep the squares of each feature apart."""
    xp, (k, d), metric = namespace(centers), centers.shape, PartialDistances(centers)

    def run(block: Block, last: Assignment | None) -> Assignment:
        found = []

        def sweep(tile: Tile) -> Sums:
            labels, squared = metric.closest(tile.x)
            found.append(xp.astype(labels, xp.int32))
            x, squared = widen(tile.x), widen(squared)[:, None]
            ones = xp.ones_like(squared)
            changed = ones if last is None else widen(found[-1] != last.labels[tile.span])[:, None]
            offsets = or_zero(x - widen(xp.take(centers, labels, axis=0)))
            terms = xp.concat([ones, squared, changed, offsets, _has(x)], axis=1)
            sums = segment_sums(terms if tile.weight is None else terms * tile.weight[:, None], found[-1], k)
            moved = xp.sum(sums[:, 2])
            by_feature = xp.stack([sums[:, 3 : 3 + d], sums[:, 3 + d :]])
            return Sums(sums[:, 0], by_feature, sums[:, 1:2], xp.stack([moved, xp.zeros_like(moved)]))

        sums = over_tiles(sweep, Sums.plus, metric.width)(block)
        return Assignment(sums, xp.concat(found))

    return run


def fuzzy_step(centers: Array, rule: MembershipRule, step: Step) -> Callable[[Block], Sums]:
    xp, metric, wide = namespace(centers), PartialDistances(centers), widen(centers)

    def sweep(tile: Tile) -> Sums:
        table, x = metric.measure(tile.x), widen(tile.x)
        shares, noise_mass = shares_under(rule, table, tile.weight)
        # A row's largest share is summed as a difference from that centre, so that it cannot cancel.
        labels = xp.argmin(table, axis=0)
        own = xp.where(one_hot(labels, centers.shape[0]), shares, 0.0)
        others, has = shares - own, _has(x)
        offsets = others @ or_zero(x) - (others @ has) * wide
        offsets = offsets + own @ or_zero(x - xp.take(wide, labels, axis=0))
        if step.by_feature:
            along = (or_zero(x[:, f] - wide[:, f, None]) for f in range(x.shape[1]))
            squares = xp.stack([xp.sum(shares * each * each, axis=1) for each in along], axis=1)
        else:
            squares = xp.sum(shares * widen(table), axis=1, keepdims=True)
        tallies = xp.stack([noise_mass, xp.zeros_like(noise_mass)])
        return Sums(xp.sum(shares, axis=1), xp.stack([offsets, shares @ has]), squares, tallies)

    return over_tiles(sweep, Sums.plus, metric.width)


def engine_beside(base: Engine, distances_type: type[PartialDistances]) -> Engine:
    """`base`, for incomplete rows. The passes on mini-batches, ellipsoids and groups need whole ones."""
    return engine_on(base, distances_type)._replace(
        prepare=partial(prepare, base),
        magnitudes=partial(_magnitudes, base),
        flaws=flaws,
        extent=partial(_extent, base),
        hard_step=hard_step,
        fuzzy_step=fuzzy_step,
        summarize=partial(_summarize, base),
        complete=base,
    )


ENGINE = engine_beside(portable.ENGINE, PartialDistances)
