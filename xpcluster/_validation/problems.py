"""From what `batched_kmeans` is given to problems whose squares are safe."""

from typing import Any

import numpy as np
from array_api_compat import is_dask_array

from .._kernels.batched_contract import Problems
from .._rows.checking import SAFE
from .._rows.rows import Rows
from .._xp import Array, like, namespace, to_host, widen
from .inputs import as_real


def read_problems(X: Any, k: int, sample_weight: Any, init: Any) -> tuple[Array, Array | None, Array | None]:
    """X, the weights and the start, as real arrays whose shapes agree."""
    if is_dask_array(X) or np.ma.is_masked(X):
        raise TypeError("X must be a plain array. Compute a Dask array; give masked rows the weight zero.")
    X = as_real(X, "X")
    if X.ndim != 3 or 0 in X.shape:
        raise ValueError(
            f"X must have the shape (n_problems, n_samples, n_features), with no zero; got {tuple(X.shape)}. "
            "For problems of one feature pass X[:, :, None], and for a single problem use KMeans."
        )
    count, n, d = X.shape
    if n < k:
        raise ValueError(f"n_clusters={k} is more than the number of rows of a problem, n_samples={n}.")
    weight = None if sample_weight is None else as_real(sample_weight, "sample_weight")
    if weight is not None:
        if tuple(weight.shape) not in ((n,), (count, n)):
            raise ValueError(
                f"sample_weight must have the shape ({count}, {n}) or ({n},); got {tuple(weight.shape)}."
            )
        weight = namespace(weight).broadcast_to(weight, (count, n))
    start = None if init is None else as_real(init, "init")
    if start is not None and tuple(start.shape) != (count, k, d):
        raise ValueError(f"init must have the shape {(count, k, d)}; got {tuple(start.shape)}.")
    return X, weight, start


def make_safe(
    x: Array, weight: Array | None, start: Array | None, place: Rows, first: int
) -> tuple[Problems, Array | None, Array, Array]:
    """Some problems and their start, on the device and in the precision of `place`, rescaled if need be.

    Also returns what each one's values were multiplied by, and its weights divided by. Errors count the
    problems from `first`.
    """
    xp, home, (tiny, huge) = place.xp, place.home, SAFE[place.space.dtype]

    def require(valid: Array, problem: str) -> None:
        if not (valid := to_host(valid)).all():
            raise ValueError(f"Problem {first + int(np.argmin(valid))} {problem}")

    def largest_of(values: Array) -> np.ndarray:
        return to_host(xp.max(xp.abs(values), axis=(1, 2))).astype(float)

    x = xp.astype(like(x, home), getattr(xp, place.space.dtype), copy=False)
    x = np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x
    largest = largest_of(x)
    require(
        np.isfinite(largest), "has NaN or infinity. Fill in such values; a weight of zero hides their rows."
    )
    ordinary = (largest <= huge) & (largest >= tiny * 2**24) | (largest == 0)
    exponents = np.minimum(
        np.frexp(huge)[1] - np.frexp(largest)[1] - 1, np.finfo(place.space.dtype).maxexp - 2
    )
    unit = like(np.where(ordinary, 1.0, 2.0**exponents), home)
    if not ordinary.all():
        x = xp.astype(widen(x) * unit[:, None, None], x.dtype)
        too_small, nonzero = (
            xp.count_nonzero((x != 0) & (xp.abs(x) < end), axis=(1, 2)) for end in (tiny, xp.inf)
        )
        require(
            to_host(8 * too_small <= nonzero) | ordinary,
            f"has large values beside many that are too much smaller to compare in {place.space.dtype}.",
        )
    if start is not None:
        start = xp.astype(widen(like(start, home)) * unit[:, None, None], x.dtype)
        require(largest_of(start) <= 2**10 * huge, "has NaN, infinity or far too large values in init.")
    weight_unit = xp.ones_like(unit)
    if weight is not None:
        weight = widen(like(weight, home))
        require(
            xp.all((weight >= 0) & (weight < xp.inf), axis=1), "has a weight that is negative or not finite."
        )
        weight_unit = xp.max(weight, axis=1)
        require(weight_unit > 0, "has the weight zero for every row.")
        weight = weight / weight_unit[:, None]
    return Problems(x, weight), start, unit, weight_unit
