"""From a table of squared distances, shape (k, rows), to fuzzy memberships."""

from ..._xp import Array, namespace, widen
from ..membership_rule import MembershipRule


def memberships_of(table: Array, m: float) -> Array:
    """Memberships from squared distances. Dividing by the least first keeps every power in [0, 1]."""
    xp = namespace(table)
    least = xp.min(table, axis=0)
    farther = table > least
    closeness = xp.where(farther, least / xp.where(farther, table, 1.0), 1.0)
    if m != 2:
        closeness = closeness ** (1 / (m - 1))
    return closeness / xp.sum(closeness, axis=0)


def memberships_under(rule: MembershipRule, table: Array) -> tuple[Array, Array]:
    """The memberships of the centres, and each row's membership of the noise cluster."""
    xp = namespace(table)
    if not rule.has_noise:
        return memberships_of(table, rule.m), xp.zeros_like(table[0, :])
    noise = xp.full_like(table[:1, :], rule.noise)
    memberships = memberships_of(xp.concat([noise, table]), rule.m)
    return memberships[1:, :], memberships[0, :]


def shares_under(rule: MembershipRule, table: Array, weight: Array | None) -> tuple[Array, Array]:
    """Weight times membership to the power m, in the widest float; and its sum for the noise cluster."""
    shares, noise = (widen(each) ** rule.m for each in memberships_under(rule, table))
    if weight is not None:
        shares, noise = shares * weight, noise * weight
    return shares, namespace(table).sum(noise)
