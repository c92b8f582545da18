"""Warnings that point at the user's own line."""

import inspect
import warnings

# Ours, and what may stand between it and the user: a pipeline, a search, or scikit-learn's wrappers.
_NOT_THE_CALLER = ("xpcluster", "sklearn", "joblib", "contextlib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the innermost line of the user's code, however deep the call."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_CALLER:
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
