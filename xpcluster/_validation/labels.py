"""From the labels that users pass to codes from 0 to k - 1."""

import math
from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj

from .._xp import Array, namespace, to_host, true_first, widen


def read_labels(labels: Any, name: str) -> Array:
    if np.ma.isMA(labels):
        labels = np.where(np.ma.getmaskarray(labels), -1, labels.data.astype(object))
    labels = labels if is_array_api_obj(labels) else np.asarray(labels)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or labels.shape[0] == 0:
        raise ValueError(f"{name} must be 1-D with one label a row; got shape {tuple(labels.shape)}.")
    if isinstance(labels, np.ndarray) and labels.dtype == object:  # names of mixed types cannot be sorted
        names = sorted(set(labels.tolist()), key=str)
        numbers = {
            each: math.nan if _is_missing(each) else -1 if each == -1 else i for i, each in enumerate(names)
        }
        labels = np.array([numbers.get(each, math.nan) for each in labels.tolist()])
    if to_host(namespace(labels).any(labels != labels)):
        raise ValueError(f"{name} has missing values. Leave those rows out, or give them the label -1.")
    return labels


def _is_missing(name: Any) -> bool:
    """Whether a label is None, NaN or pandas' NA, which compares to itself as neither true nor false."""
    return name is None or not isinstance(same := name == name, bool | np.bool_) or not same


def encode(labels: Array, left_out: int | None = -1) -> tuple[Array, int]:
    """Labels as int32 codes in their sorted order, with -1 for the label `left_out`; and the count k."""
    xp = namespace(labels)
    if isinstance(labels, np.ndarray):
        if labels.dtype.kind in "iu" and labels.min() >= -1 and labels.max() < 4 * len(labels):
            shifted = np.add(labels, 1, dtype=np.intp, casting="unsafe")
            used = np.bincount(shifted) > 0
            used[0] &= left_out is None
            return (np.cumsum(used, dtype=np.int32) - np.int32(1))[shifted], int(used.sum())
        names, codes = np.unique(labels, return_inverse=True)
        kept = np.array([name != left_out for name in names.tolist()])
        return np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)[codes], int(kept.sum())
    labels = widen(labels) if xp.isdtype(labels.dtype, ("bool", "unsigned integer")) else labels
    ordered = xp.sort(labels)
    first = xp.concat([ordered[:1] == ordered[:1], ordered[1:] != ordered[:-1]])
    if left_out is not None:
        first = first & (ordered != left_out)
    k = int(to_host(xp.count_nonzero(first)))
    codes = xp.astype(xp.searchsorted(xp.take(ordered, true_first(first, k)), labels), xp.int32)
    return codes if left_out is None else xp.where(labels == left_out, -1, codes), k


def check_length(name: str, length: int, n: int) -> None:
    if length != n:
        raise ValueError(f"{name} must have one entry for each of the {n} rows; got {length}.")
