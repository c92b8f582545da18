"""What the estimators that compare rows with each other share: reading input, and leaving rows out."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._pairwise import points
from .._pairwise.distances import Metric
from .._pairwise.executor import PairExecutor, open_executor
from .._rows.engines import open_rows
from .._validation import validate
from .._validation.caller import warn
from .._validation.features import feature_names
from .._validation.inputs import read_table
from .._validation.parameters import check_choice
from .._xp import Array, like, namespace, take_rows, to_host, widen


@dataclass(frozen=True)
class Opened:
    """The rows of X that take part, on the device where they will be swept."""

    given: Array  # all of X, where results go
    names: np.ndarray | None
    values: Array
    present: np.ndarray  # where in X the values come from
    executor: PairExecutor

    def without(self, blank: np.ndarray) -> "Opened":
        kept = np.flatnonzero(~blank)
        return replace(self, values=take_rows(self.values, kept), present=self.present[kept])

    def for_every_row(self, results: Array, missing: float) -> Array:
        """Results for the present rows, as ones for all of X, in its library and on its device."""
        if len(self.present) < self.given.shape[0]:
            sources = np.full(self.given.shape[0], len(self.present))
            sources[self.present] = np.arange(len(self.present))
            filler = like(np.full((1, *results.shape[1:]), missing), results, results.dtype)
            results = take_rows(namespace(results).concat([results, filler]), sources)
        return like(results, self.given)


class PairwiseEstimator(BaseEstimator):
    metric: Any
    nan_policy: str
    device: str | None
    engine: str
    verbose: bool | None

    def _check_parameters(self) -> None:
        check_choice("nan_policy", self.nan_policy, ("raise", "omit"))
        check_choice("engine", self.engine, ("auto", "array-api"))
        if not (isinstance(self.device, str) and re.fullmatch(r"cuda:\d+", self.device)):
            check_choice("device", self.device, (None, "cpu", "cuda", "cuda:1", "auto"))

    @contextmanager
    def _open(self, X: Any, most_threads: int | None = None) -> Iterator[Opened]:
        table, names = read_table(X), feature_names(X)
        rows = open_rows(table.values, self.device, self.engine)
        if rows.values is not rows.home:
            raise MemoryError("X does not fit on the GPU, which must hold all of it. Pass device='cpu'.")
        with open_executor(
            rows.values, self.engine, self.verbose, type(self).__name__, most_threads
        ) as executor:
            opened = Opened(table.values, names, rows.values, np.arange(rows.shape[0]), executor)
            if self.metric == "precomputed":  # a bad distance does not say which of its rows to leave out
                points.check_finite(points.read_rows(X), X)
                yield opened
                return
            if table.masked is not None:
                rows = validate.omit(rows, like(table.masked, rows.home))
            omitted = validate.check_finite(rows, self.nan_policy, names)[0].omitted
            yield opened if omitted is None else opened.without(to_host(omitted))

    def _as_points(self, opened: Opened, metric: Metric) -> tuple[Opened, Array]:
        """The rows as points. Those that have no direction under an angular metric are left out."""
        x = metric.transform(widen(opened.values))
        points.check_range(x, metric)
        if not (blank := points.directionless(x, metric)).any():
            return opened, x
        kind = "zero" if metric.name == "cosine" else "constant"
        message = f"{blank.sum()} {kind} rows have no {metric.name} distance; they get the label -1."
        warn(message)
        return opened.without(blank), take_rows(x, np.flatnonzero(~blank))

    def _fit_points(
        self, opened: Opened, name: str, options: Mapping[str, Any]
    ) -> tuple[Opened, Metric, Array]:
        check_enough(opened)
        metric = points.fit(name, widen(opened.values), options)
        opened, x = self._as_points(opened, metric)
        check_enough(opened)
        return opened, metric, x

    def _store_features(self, opened: Opened) -> None:
        self.engine_, self.n_features_in_ = opened.executor.engine.name, int(opened.given.shape[1])
        self.__dict__.pop("feature_names_in_", None)
        if opened.names is not None:
            self.feature_names_in_ = opened.names

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


def check_enough(opened: Opened) -> None:
    if (count := len(opened.present)) < 2:
        omitted = opened.given.shape[0] - count
        detail = f", not counting {omitted} that are omitted" if omitted else ""
        raise ValueError(f"At least 2 rows are needed; got n_samples={count}{detail}.")
