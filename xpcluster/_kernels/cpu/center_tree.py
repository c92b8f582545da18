"""Labels from a k-d tree of very many centres of few features."""

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Labeller = Callable[[np.ndarray], np.ndarray]

FEWEST_CENTERS, MOST_FEATURES = 8192, 32
_FEWEST_ROWS = 2048  # labelled without the tree, which take about as long as building it


class CenterTree:
    """Labels by the tree or by a `sweep` of every centre, whichever a trial finds quicker.

    What a tree saves depends on how the points lie. Both routes give the same labels, so a clock may choose.
    """

    def __init__(self, centers: np.ndarray, slack: float) -> None:
        self._centers, self._slack = centers, slack
        self._tree: Any = None
        self._n_swept, self._sweeping = 0, 0.0
        self._pays: bool | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return CenterTree, (self._centers, self._slack)

    def labels(self, x: np.ndarray, sweep: Labeller) -> np.ndarray:
        with self._lock:
            if self._pays is None and self._n_swept >= _FEWEST_ROWS:
                self._pays = self._try(x[:: 1 + len(x) // 32])
        if not self._pays:
            start = time.thread_time()
            labels = sweep(x)
            self._sweeping += time.thread_time() - start
            self._n_swept += len(x)
            return labels
        distances, found = self._tree.query(x, 2)
        labels = found[:, 0].astype(np.int32)
        close = ~(distances[:, 0] * (1 + self._slack) + np.finfo(x.dtype).tiny ** 0.4 < distances[:, 1])
        if close.any():
            labels[close] = sweep(x[close])
        return labels

    def _try(self, x: np.ndarray) -> bool:
        from scipy.spatial import KDTree

        self._tree = KDTree(self._centers, leafsize=32, balanced_tree=False)
        start = time.thread_time()
        self._tree.query(x, 2)
        return (time.thread_time() - start) / len(x) < 0.7 * self._sweeping / self._n_swept
