"""Choosing the fuzzifier m, so that fuzzy clusters do not fall together."""

from collections.abc import Callable, Sequence

from .._rows.rows import Rows
from .records import Solution

LADDER = (2.0, 1.7, 1.5, 1.35, 1.25, 1.15, 1.1, 1.05, 1.02, 1.01)


def search_m(
    rows: Rows, ms: Sequence[float], promising: Callable[[float], bool], solve: Callable[[float], Solution]
) -> Solution:
    """The solution at the first of `ms` that keeps the clusters distinct, or else at the last.

    `promising` is a quick test on a sample, which spares most runs on all the rows.
    """
    for m in ms[:-1]:
        if promising(m) and (solution := solve(m)).is_distinct(rows):
            return solution
    return solve(ms[-1])
