"""The weights and precisions that a mixture may be given to start from."""

from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj

from .._xp import to_host
from .parameters import ParameterError


def read_priors(values: Any, k: int) -> np.ndarray:
    """`weights_init`. A weight of zero becomes one too small to matter, which still has a logarithm."""
    weights = _read("weights_init", values, (k,))
    if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
        found = f"got a least of {weights.min():.7g} and a sum of {weights.sum():.7g}"
        raise ParameterError("weights_init", f"must not be negative, and must sum to 1; {found}.")
    return np.maximum(weights, 1e-30)


def read_precisions(values: Any, covariance_type: str, k: int, d: int) -> np.ndarray:
    """`precisions_init` in the shape (k, d, d), or (k, 1, d) for diagonal ones."""
    shape = {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance_type]
    precisions = _read("precisions_init", values, shape)
    if covariance_type in ("diag", "spherical"):
        if precisions.min() <= 0:
            raise ParameterError("precisions_init", f"must be positive; got {precisions.min():.7g}.")
        return np.broadcast_to(precisions.reshape(k, 1, -1), (k, 1, d))
    sizes = np.sqrt(np.abs(np.linalg.diagonal(precisions))) + np.finfo(float).tiny ** 0.25
    scaled = precisions / sizes[..., None] / sizes[..., None, :]  # so that no feature's unit matters
    if np.abs(scaled - scaled.mT).max() > 1e-4 or np.linalg.eigvalsh(scaled).min() <= 0:
        raise ParameterError("precisions_init", "must be symmetric and positive definite.")
    return np.broadcast_to(precisions, (k, d, d))


def _read(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(to_host(values) if is_array_api_obj(values) else values)
    if array.shape != shape:
        raise ParameterError(name, f"must have the shape {shape}; got {array.shape}.")
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise ParameterError(name, "must hold finite numbers.")
    return array.astype(float)
