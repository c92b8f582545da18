"""What a case is, and the kinds of data that cases use."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    title: str
    n: int  # the usual number of rows
    make: Callable  # from a number of rows to (our job, the peer's)
    least: int = 200  # rows that the job needs
    power: int = 1  # 2 for a quadratic method
    fused: bool = True  # whether it runs on the default engine


def blobs(n, d, dtype="f4", groups=9, apart=7):
    """Groups of unequal size and spread."""
    rng = np.random.default_rng(1)
    centers, spreads = (
        rng.normal(size=(groups, d)) * apart / np.sqrt(2 * d),
        rng.uniform(0.5, 1.5, (groups, 1)),
    )
    member = rng.choice(groups, n, p=rng.dirichlet(np.full(groups, 4)))
    X = rng.standard_normal((n, d), np.float32) * spreads.astype("f4")[member] + centers.astype("f4")[member]
    if np.dtype(dtype).kind == "b":
        return X > 0
    return (np.clip(8 * X + 60, 0, 127) if np.dtype(dtype).kind in "iu" else X).astype(dtype, copy=False)


def sorted_rows(X):
    return X[np.argsort(X[:, 0])]


def duplicates(X):
    """Nine rows in ten repeat one of fifty."""
    rng = np.random.default_rng(2)
    return X[
        np.where(rng.random(len(X)) < 0.9, rng.integers(min(50, len(X)), size=len(X)), np.arange(len(X)))
    ]


def heavy_tails(X):
    return X * np.abs(np.random.default_rng(2).standard_t(1.5, (len(X), 1))).astype(X.dtype)


def far_from_zero(X):
    return X + X.dtype.type(1e4)


def strided(X):
    return np.repeat(X, 2, axis=1)[:, ::2]


def frame(X):
    import pandas as pd

    return pd.DataFrame({f"x{j}": column for j, column in enumerate(X.T)})


def polars_frame(X):
    import polars as pl

    return pl.DataFrame({f"x{j}": column.copy() for j, column in enumerate(X.T)})
