"""The passes over a mini-batch, in Array API code. These are the definitions."""

import numpy as np
from array_api_compat import device

from ..._xp import Array, like, namespace, row_sums, segment_sums, spans, take_rows, to_host, widen
from ..minibatch_contract import Choice, Index, Moving, Pricing, Run, Tally
from .distances import Distances

Ranking = tuple[Array, Array]  # for each row some centres, and the costs of joining them


def choose(
    x: Array, centers: Array, index: Index | None, pricing: Pricing | None, tolerance: float, run: Run
) -> Choice:
    """Each row's cheapest centre: among all, or at least those of the groups that it probes.

    A fused search may first round the rows by a mean squared distance of up to `tolerance`.
    """
    xp, n = namespace(x), x.shape[0]
    join = like(pricing.join if pricing else np.ones(centers.shape[0]), centers, centers.dtype)
    if index is None:
        found, costs = _among_all(x, centers, join, 2)
    else:
        probes = _among_all(x, index.routers, xp.ones_like(index.routers[:, 0]), index.n_probes)[0]
        if pricing:
            own = take_rows(like(index.groups, x, probes.dtype), xp.where(pricing.own < 0, 0, pricing.own))
            missing = (pricing.own >= 0) & xp.all(probes != own[:, None], axis=1)
            probes = xp.concat([probes[:, :-1], xp.where(missing, own, probes[:, -1])[:, None]], axis=1)
        found, costs = (xp.reshape(each, (n, -1)) for each in _in_groups(x, centers, join, index, probes))
    found = xp.astype(found, xp.int32)

    def at_candidates(table: Array) -> Array:
        return xp.reshape(take_rows(table, xp.reshape(found, (-1,))), found.shape)

    squared = costs / at_candidates(join)
    if pricing:
        staying = (found == pricing.own[:, None]) & (costs < xp.inf)
        stay = at_candidates(like(pricing.stay, centers, centers.dtype))
        costs = xp.where(staying, xp.where(staying, squared, 0.0) * stay, costs)
    places, costs = _least(costs, 2)
    labels = xp.take_along_axis(found, places, axis=1)
    best, second = (xp.where(each < xp.inf, each, 0.0) for each in (costs[:, 0], costs[:, 1]))
    squared = xp.where(costs[:, 0] < xp.inf, xp.take_along_axis(squared, places, axis=1)[:, 0], 0.0)
    margins = xp.where(costs[:, 1] < xp.inf, second - best, squared)
    return Choice(labels[:, 0], labels[:, 1], widen(squared), widen(margins))


def _least(table: Array, count: int) -> Ranking:
    """The positions and the values of the `count` least entries along the last axis."""
    xp = namespace(table)
    places: list[Array] = []
    values: list[Array] = []
    for _ in range(count):
        if places:
            columns = xp.arange(table.shape[-1], dtype=places[-1].dtype, device=device(table))
            table = xp.where(columns == places[-1], xp.inf, table)
        places.append(xp.argmin(table, axis=-1, keepdims=True))
        values.append(xp.take_along_axis(table, places[-1], axis=-1))
    return xp.concat(places, axis=-1), xp.concat(values, axis=-1)


def _joined(parts: list[Ranking]) -> Ranking:
    xp = namespace(parts[0][0])
    return xp.concat([found for found, _ in parts]), xp.concat([costs for _, costs in parts])


def _room(x: Array) -> int:
    """The values of one temporary table. A device needs large ones to hide the cost of its launches."""
    return 2**19 if isinstance(x, np.ndarray) else 2**22


def _among_all(x: Array, centers: Array, join: Array, count: int) -> Ranking:
    metric = Distances(centers)
    tiles = spans(0, x.shape[0], max(16, _room(x) // sum(centers.shape)))
    return _joined([_least(metric.table(x[tile, :])[0].T * join, count) for tile in tiles])


def _in_groups(x: Array, centers: Array, join: Array, index: Index, probes: Array) -> Ranking:
    """The two cheapest members of each probed group, with one row for each entry of `probes`.

    Those *visits* are sorted by group and cut into equal tiles, so that batched products do all the work.
    """
    xp, n_groups, d = namespace(x), index.routers.shape[0], x.shape[1]
    visited = xp.reshape(probes, (-1,))
    order = xp.argsort(visited, stable=True)
    starts = to_host(
        xp.searchsorted(take_rows(visited, order), like(np.arange(n_groups + 1), x, probes.dtype))
    )
    height = min(max(visited.shape[0] // (4 * n_groups), 4), 256)

    # Groups go by falling size, so that those which are padded to one size are alike.
    sizes = np.bincount(index.groups, minlength=n_groups)
    members, first_member = np.argsort(index.groups, kind="stable"), np.cumsum(sizes) - sizes
    by_size = np.argsort(-sizes, kind="stable")
    n_tiles = -(-np.diff(starts) // height)
    owners = np.repeat(by_size, n_tiles[by_size])
    first_tile = np.empty(n_groups, int)
    first_tile[by_size] = np.cumsum(n_tiles[by_size]) - n_tiles[by_size]
    offsets = first_tile * height - starts[:-1]  # from a place in `order` to one in the tiles

    def gather(table: Array, places: Array) -> Array:
        return xp.reshape(take_rows(table, xp.reshape(places, (-1,))), (*places.shape, *table.shape[1:]))

    parts, start = [], 0
    while start < len(owners):
        size = max(int(sizes[owners[start]]), 1)
        groups = owners[start : start + max(1, 4 * _room(x) // (height * size + (height + size) * d))]
        firsts = like((start + np.arange(len(groups))) * height - offsets[groups], x)
        places = firsts[:, None] + like(np.arange(height), x)
        rows = gather(order, xp.where(places < order.shape[0], places, 0)) // probes.shape[1]
        slots = like(np.arange(size), x)
        filled = slots < like(sizes[groups], x)[:, None]
        panel = gather(like(members, x), xp.where(filled, like(first_member[groups], x)[:, None] + slots, 0))
        origins = take_rows(index.routers, groups)[:, None, :]
        a, b = gather(x, rows) - origins, gather(centers, panel) - origins
        squared = row_sums(a * a)[:, :, None] + row_sums(b * b)[:, None, :] - 2 * (a @ b.mT)
        costs = xp.where(filled[:, None, :], xp.abs(squared) * gather(join, panel)[:, None, :], xp.inf)
        places, costs = _least(costs, 2)
        found = xp.take_along_axis(panel, xp.reshape(places, (len(groups), -1)), axis=1)
        parts.append((xp.reshape(found, (-1, 2)), xp.reshape(costs, (-1, 2))))
        start += len(groups)
    found, costs = _joined(parts)
    places = xp.argsort(order) + take_rows(like(offsets, x), visited)
    return take_rows(found, places), take_rows(costs, places)


def absorb(x: Array, weight: Array | None, choice: Choice, moving: Moving, run: Run) -> tuple[Moving, Tally]:
    """Add each row to the running mean that it chose, or take it out if its weight is negative.

    A row labelled -1 is passed over, and a mean that is left with no weight stays. Each axis makes one step
    of the power iteration on its rows' scatter matrix, of which `spread` stands for the past (Oja 1982).
    """
    xp, k = namespace(x), len(moving.mass)
    means, mass, axes, spread = moving
    counted = widen(choice.labels >= 0)
    labels = xp.where(choice.labels >= 0, choice.labels, 0)
    weight = counted if weight is None else counted * weight
    terms = xp.stack([weight, counted, weight * choice.squared, weight * choice.margins], axis=1)
    added, count, scatter, margin = to_host(segment_sums(terms, labels, k)).astype(float).T
    total = np.where(mass + added > 1e-9 * mass, mass + added, 0.0)
    unit = np.divide(1, total, out=np.zeros(k), where=total > 0)

    shares = xp.astype(weight * take_rows(like(unit, x), labels), x.dtype)[:, None]
    offsets = x - take_rows(means, labels)
    steps = segment_sums(shares * offsets, labels, k)
    lengths = [row_sums(widen(steps) ** 2)]
    if axes is not None:
        along = row_sums(offsets * take_rows(axes, labels))[:, None]
        turned = widen(segment_sums(shares * along * offsets, labels, k))
        turned = turned + like(spread * unit, x)[:, None] * widen(axes)
        largest = xp.max(xp.abs(turned), axis=1, keepdims=True)  # its square may be too large
        turned = xp.where(largest > 0, turned / xp.where(largest > 0, largest, 1.0), widen(axes))
        norms = xp.sqrt(row_sums(turned * turned))[:, None]
        axes = xp.astype(turned / xp.where(norms > 0, norms, 1.0), x.dtype)
        lengths.append((norms * largest)[:, 0])
    summary = to_host(xp.stack(lengths)).astype(float)
    return Moving(means + steps, total, axes, summary[-1] * total), Tally(count, scatter, margin, summary[0])
