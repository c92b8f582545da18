"""A membership matrix as the start of a fuzzy fit."""

from typing import Any

import numpy as np

from .._rows.rows import Rows
from .._xp import to_host
from .inputs import read_table
from .parameters import ParameterError


def read_memberships(init: Any, rows: Rows, k: int) -> np.ndarray | None:
    """`init` on the host, if it has a line for each row and a column for each cluster; None for centres."""
    (n, d), shape = rows.shape, tuple(init.shape if hasattr(init, "shape") else np.shape(init))
    if shape == (k, d):
        return None
    if shape != (n, k):
        hint = " Transpose it." if shape == (k, n) else ""
        if rows.fraction < 1:
            hint = " A fit on a sample, under max_samples, can start only from centres."
        raise ParameterError(
            "init",
            f"must have shape (n_clusters, n_features) = {k, d} for centres, or (n_samples, n_clusters) = "
            f"{n, k} for memberships; got {shape}.{hint}",
        )
    memberships = to_host(read_table(init).values)
    present = True if rows.weight is None else to_host(rows.weight)[:, None] > 0
    valid = (memberships >= 0) & (memberships <= 1 + 1e-6)
    if not np.all(valid, where=present):
        row, column = np.argwhere(~valid & present)[0]
        found = f"row {row}, column {column} has {memberships[row, column]}"
        raise ParameterError("init", f"has the shape of memberships, which must lie from 0 to 1; {found}.")
    filled = np.any(memberships, axis=0, where=present)
    if not filled.all():
        raise ParameterError("init", f"gives no row any membership of cluster {np.argmin(filled)}.")
    return memberships
