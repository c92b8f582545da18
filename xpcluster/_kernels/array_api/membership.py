"""The rule that turns distances into fuzzy memberships (Bezdek 1981)."""

from ..._xp import Array, namespace


def memberships_of(table: Array, m: float) -> Array:
    """Memberships from squared distances. Dividing by the least first keeps every power in [0, 1]."""
    xp = namespace(table)
    least = xp.min(table, axis=0)
    farther = table > least
    closeness = xp.where(farther, least / xp.where(farther, table, 1.0), 1.0)
    if m != 2:
        closeness = closeness ** (1 / (m - 1))
    return closeness / xp.sum(closeness, axis=0)
