"""The names and the number of the features. Older scikit-learn overlooks the names of a Polars frame."""

from typing import Any

import numpy as np

from .caller import warn
from .inputs import column_names, is_frame
from .vectors import find_vectors


def feature_names(X: Any) -> np.ndarray | None:
    """The names of a frame's columns, if they are text."""
    names = column_names(X) if is_frame(X) and find_vectors(X) is None else []
    n_text = sum(isinstance(name, str) for name in names)
    if 0 < n_text < len(names):
        raise TypeError("Only some of X's column names are text. Use X.columns = X.columns.astype(str).")
    return np.array(names, object) if n_text else None


def check_features(model: Any, X: Any, n_features: int) -> None:
    """Raise unless X has the features that `model` was fitted to."""
    title, fitted, given = type(model).__name__, getattr(model, "feature_names_in_", None), feature_names(X)
    if (fitted is None) != (given is None):
        message = f"X does not have valid feature names, but {title} was fitted with feature names"
        if fitted is None:
            message = f"X has feature names, but {title} was fitted without feature names"
        warn(message)
    elif fitted is not None and given is not None and fitted.tolist() != given.tolist():
        odd = {"Unseen in the fit": set(given) - set(fitted), "Missing": set(fitted) - set(given)}
        causes = [f"{what}: {sorted(names)[:5]}." for what, names in odd.items() if names]
        raise ValueError(
            "The feature names should match those that were passed during fit. "
            + (" ".join(causes) or "Put the columns in the order of feature_names_in_.")
        )
    if n_features != model.n_features_in_:
        raise ValueError(
            f"X has {n_features} features, but {title} is expecting {model.n_features_in_} features as input."
        )
