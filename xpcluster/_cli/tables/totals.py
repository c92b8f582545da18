"""Rows that sum up other rows."""

import numpy as np


def find_totals(X: np.ndarray, named: np.ndarray) -> np.ndarray:
    """A mask of the totals and subtotals. `named` marks the rows whose text speaks of a total."""
    X = X[:, :: -(-X.shape[1] // 8)].astype(float)  # eight columns are proof enough
    X[np.isinf(X)] = np.nan
    found = np.zeros(len(X), bool)
    if named.any():
        sums = np.nancumsum(np.where(named[:, None], 0, X), axis=0)
        groups = np.diff(sums[named], axis=0, prepend=0, append=sums[-1:])
        agree = _equal(X[named], groups[:-1]) | _equal(X[named], groups[1:]) | _equal(X[named], sums[-1])
        found[named] = 2 * agree.sum() > len(agree)  # the others then total the subtotals
    if len(X) > 5 and len(np.unique(X[:100])) > 9:  # a few small numbers add up by chance
        for order in np.s_[:, 1:, ::-1, -2::-1]:  # below or above their groups, past any grand total
            found[order][_subtotals(X[order])] = True
        sums = np.nansum(X[~found], axis=0)
        found[[0, -1]] |= _equal(X[[0, -1]], sums - X[[0, -1]])
    return found


def _subtotals(X: np.ndarray) -> list[int]:
    """The last row of each group, if all rows, but for a last one, fall into groups that end in their sum."""
    starts = [0]
    while starts[-1] < len(X) - 1:
        for size in (30, 1000, 30_000):
            rows = X[starts[-1] : starts[-1] + size]
            if len(ends := np.flatnonzero(_equal(rows[1:], np.nancumsum(rows[:-1], axis=0)))):
                starts.append(starts[-1] + int(ends[0]) + 2)
                break
        else:
            return []
    return [start - 1 for start in starts[1:]] if 3 * (len(starts) - 1) <= len(X) else []


def _equal(rows: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Whether each row has those sums. Published figures are rounded, and rates do not add up."""
    telling = np.isfinite(rows) & ((rows != 0) | (sums != 0))
    equal = np.sum(telling & np.isclose(rows, sums, rtol=1e-3, atol=0), axis=1)
    return (equal >= min(2, rows.shape[1])) & (3 * equal >= telling.sum(axis=1))
