"""The metrics that have no kernels: users' functions, and those that SciPy measures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.array_api.pairs import in_bands
from .._kernels.pair_contract import row_start
from .._validation.metrics import METRICS
from .._xp import Array, like, namespace, put_rows, widen
from .executor import PairExecutor
from .points import read_options


def is_delegated(metric: Any) -> bool:
    """Whether a function or a canonical name has no kernels."""
    return callable(metric) or (metric in METRICS and METRICS[metric].from_scipy)


@dataclass(frozen=True, eq=False)
class DelegatedMetric:
    """It measures rows as they are given, and fills tables as a `PairEngine` does."""

    metric: str | Callable[..., Any]
    options: Mapping[str, Any]

    def rectangle(self, a: Array, b: Array, out: Array, executor: PairExecutor) -> Array:
        return self._fill(a, b, out, executor, condensed=False)

    def triangle(self, x: Array, out: Array, executor: PairExecutor) -> Array:
        return self._fill(x, x, out, executor, condensed=True)

    def _fill(self, a: Array, b: Array, out: Array, executor: PairExecutor, condensed: bool) -> Array:
        n, count = b.shape[0], a.shape[0] - condensed
        a, b = _as_floats(a), _as_floats(b)

        def store(i: int, distances: Array) -> None:
            nonlocal out
            if condensed:
                out = put_rows(out, slice(row_start(i, n), row_start(i + 1, n)), distances)
            else:
                out = put_rows(out, slice(i, i + 1), distances[None, :])

        if isinstance(self.metric, str):
            measure = self._in_scipy(self.metric, out, b.shape[1])
            a, b = like(a, out), like(b, out)

            def band(start: int, stop: int) -> None:
                for line, distances in enumerate(measure(a[start:stop], b[start * condensed :])):
                    store(start + line, distances[(line + 1) * condensed :])

            executor.stage("rows", count)
            in_bands(band, count, out, n, executor)
            return out

        function, targets = self.metric, [b[j, :] for j in range(n)]

        def row(i: int) -> None:
            u = a[i, :]
            distances = [float(function(u, v, **self.options)) for v in targets[(i + 1) * condensed :]]
            store(i, like(np.array(distances), out))
            executor.advance(1)

        executor.stage("rows", count, counted=False)
        executor.each(row, range(count), threaded=False)
        return out

    def _in_scipy(self, name: str, out: Array, d: int) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        if not isinstance(out, np.ndarray):
            raise ValueError(f"SciPy measures metric={name!r}, so it needs X on the host, as a NumPy array.")
        from scipy.spatial.distance import cdist

        options = read_options(name, self.options, d)
        return lambda a, b: cdist(a, b, name, **options)


def _as_floats(x: Array) -> Array:
    """Numbers in the widest float, as differences of integers wrap around. Booleans stay as they are."""
    return x if x.dtype == namespace(x).bool else widen(x)
