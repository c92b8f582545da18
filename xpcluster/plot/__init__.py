"""Pictures of a clustering. Each function takes arrays of any library, draws on `ax`, and returns it."""

from ._curves import events, objective, scores
from ._dendrogram import dendrogram
from ._profiles import profiles
from ._rows import clusters, memberships

__all__ = ["clusters", "dendrogram", "events", "memberships", "objective", "profiles", "scores"]
