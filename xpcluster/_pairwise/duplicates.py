"""Rows that repeat each other. Values are compared where they are; only their order reaches the host."""

import numpy as np
from array_api_compat import device

from .._xp import Array, namespace, take_rows, to_host


def distinct(x: Array) -> tuple[np.ndarray, np.ndarray]:
    """The first row at each position, and each row's position."""
    xp, (n, d) = namespace(x), x.shape
    positions = np.zeros(n, np.int64)
    unsure = np.arange(n)  # rows that are equal to another in the features so far, by position
    for f in range(d):
        values = take_rows(x[:, f], unsure)
        order = to_host(xp.argsort(values, stable=False))
        order = order[np.argsort(positions[unsure[order]], kind="stable")] if f else order
        unsure, values = unsure[order], take_rows(values, order)
        begins = np.append(True, to_host(values[1:] != values[:-1]) | (np.diff(positions[unsure]) != 0))
        positions[unsure] = unsure[begins][np.cumsum(begins) - 1]  # named after one of its rows
        unsure = unsure[~(begins & np.append(begins[1:], True))]
        if not len(unsure):
            return np.arange(n), np.arange(n)
    return first_of_each(positions)


def distinct_by_distance(square: Array) -> tuple[np.ndarray, np.ndarray]:
    """As `distinct`, from the square table of the rows' distances."""
    xp, n = namespace(square), square.shape[0]
    touching = (square <= 0) | (square.T <= 0) | xp.eye(n, dtype=xp.bool, device=device(square))
    return first_of_each(roots_of(to_host(xp.argmax(xp.astype(touching, xp.int8), axis=1))))


def roots_of(parents: np.ndarray) -> np.ndarray:
    """Where following `parents` from each entry ends."""
    while not np.array_equal(parents, higher := parents[parents]):
        parents = higher
    return parents


def first_of_each(names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each name first occurs, ascending, and the rank of each entry's name in that order."""
    _, firsts, ranks = np.unique(names, return_index=True, return_inverse=True)
    return np.sort(firsts), np.argsort(np.argsort(firsts))[ranks]
