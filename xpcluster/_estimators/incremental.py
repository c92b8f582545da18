"""Fitting batch by batch."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

from .._centroid.model import Model
from .._centroid.online import Past, absorb
from .._rows.rows import Rows
from .._statistics import results
from .._statistics.summaries import Clusters
from .._validation.metrics import canonical_name
from .._xp import Array, like, natural_dtype, widen
from .base import open_fit
from .given_centers import GivenCenters


class Stream(NamedTuple):
    """What the last batch has left besides the fitted attributes. It is not saved."""

    centers: Array  # the `cluster_centers_` that this belongs to
    residuals: Array  # what rounding took from them, in the working space
    usual: float  # the batch's objective for each unit of weight, in the working space


class IncrementalEstimator(GivenCenters):
    """An estimator whose centres are weighted means, so that they can take in more rows."""

    _stream: Stream

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. If this raises, the estimator is left as it was.

        The first batch gives the start, and settles the scaling, the numbering and m. After that,
        each centre is the running mean of its rows. `labels_` and the objective describe the last batch.
        """
        if canonical_name(self.metric) == "cityblock":
            raise ValueError("partial_fit keeps running means, so it cannot give the medians of 'cityblock'.")
        if not hasattr(self, "cluster_centers_"):
            # Later batches will move the centres anyway, so a few iterations are enough.
            with open_fit(self, X, sample_weight) as fit:
                fit.store(fit.best_of_restarts(max_iter=3))
            return self
        if self.n_clusters != self.cluster_centers_.shape[0]:
            raise ValueError(
                f"n_clusters={self.n_clusters}, but {self.cluster_centers_.shape[0]} clusters have been "
                "fitted. Call fit to start again."
            )
        table = self._read_fitted(X)

        def learn(rows: Rows, model: Model) -> None:
            def step(centers: Array) -> Clusters:
                return replace(model, centers=centers).step(rows).clusters

            centers, reported = model.centers, self.cluster_centers_
            past, usual = self._past(rows, centers)
            if rows.n_present:
                past = absorb(rows, past, usual, step)
                reported, centers = self._report(rows, rows.as_centers(past.means), natural_dtype(reported))
            clusters = step(centers)
            learnt = replace(model, centers=centers)
            labels = results.labels_of(rows, clusters) if clusters.labels else learnt.labels(rows)
            objective = clusters.objective * rows.objective_unit
            self.cluster_centers_, self.labels_ = like(reported, table.home), table.like(labels)
            self.cluster_weights_, self.engine_ = past.mass * rows.weight_unit, rows.engine.name
            self.objective_history_, self.n_iter_, self.converged_ = [objective], 1, False
            setattr(self, self._objective_name, objective)
            usual = clusters.objective / clusters.mass.sum() if rows.n_present else usual
            self._stream = Stream(self.cluster_centers_, like(past.means - widen(centers), table.home), usual)

        self._on_new_rows(learn, table, sample_weight, validate_first=True)
        return self

    def _past(self, rows: Rows, centers: Array) -> tuple[Past, float]:
        """The running means, and how closely the last rows lay about them."""
        mass, stream = self.cluster_weights_ / rows.weight_unit, getattr(self, "_stream", None)
        if stream is not None and stream.centers is self.cluster_centers_:
            return Past(widen(centers) + like(stream.residuals, centers), mass), stream.usual
        objective = getattr(self, self._objective_name) / rows.objective_unit
        return Past(widen(centers), mass), objective / (mass.sum() or 1)
