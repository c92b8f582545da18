"""How the rows stand to the clusters of a fitted model."""

from typing import Any

import numpy as np

from .._xp import spans


def distances_to_centers(model: Any, X: Any, labels: np.ndarray) -> np.ndarray:
    """Each row's distance to the centre of its own cluster, in the units of `transform`; NaN for label -1."""
    result = np.full(len(labels), np.nan)
    for span in spans(0, len(labels), max(1, 2**23 // sum(model.cluster_centers_.shape))):
        kept = np.flatnonzero(labels[span] >= 0)
        if len(kept):
            table = model.transform(X[span][kept])
            result[span.start + kept] = table[np.arange(len(kept)), labels[span][kept]]
    return result
