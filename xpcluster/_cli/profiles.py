"""The former home of `Profile`."""

from .._scores.profiles import Profile

__all__ = ["Profile"]
