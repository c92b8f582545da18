"""What a case is, and the kinds of data that cases use."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize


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


def gaps(X):
    """One value in twenty is missing, but never a row's first."""
    return np.where(
        (np.random.default_rng(2).random(X.shape) < 0.05) & (np.arange(X.shape[1]) > 0), np.nan, X
    )


def strays(X):
    """One row in twenty lies anywhere near the others."""
    rng = np.random.default_rng(2)
    anywhere = rng.uniform(2 * X.min(axis=0), 2 * X.max(axis=0), X.shape).astype(X.dtype)
    return np.where(rng.random((len(X), 1)) < 0.05, anywhere, X)


def documents(n, d, topics=6):
    """Sparse rows of about twenty words, most of them from the row's topic."""
    rng = np.random.default_rng(1)
    words = (rng.zipf(1.3, (n, 30)) + d // topics * rng.integers(topics, size=(n, 1))) % d
    places = np.arange(n, dtype="i4").repeat(30), words.ravel().astype("i4")
    return normalize(sparse.csr_array((np.ones(words.size), places), shape=(n, d)))


def strided(X):
    return np.repeat(X, 2, axis=1)[:, ::2]


def frame(X):
    import pandas as pd

    return pd.DataFrame({f"x{j}": column for j, column in enumerate(X.T)})


def polars_frame(X):
    import polars as pl

    return pl.DataFrame({f"x{j}": column.copy() for j, column in enumerate(X.T)})
