"""Searches that are serial by nature. They run on the host, on a summary of the rows, wherever those are."""

import numpy as np

from .._kernels.batched_contract import Problems


def interval_means(values: np.ndarray, weight: np.ndarray | None, k: int) -> np.ndarray:
    """The optimal k centres of one feature, shape (k, 1)."""
    from .._kernels.cpu import intervals

    problem = Problems(values[None, :, None], None if weight is None else weight[None, :])
    return intervals.interval_means(problem, k)[0]


def transport(
    candidates: np.ndarray, costs: np.ndarray, offsets: np.ndarray, limits: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The cheapest labels among each row's candidates whose sizes keep the limits, and their offsets."""
    from .._kernels.cpu import transport

    return transport.transport(candidates, costs, offsets, limits)
