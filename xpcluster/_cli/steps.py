"""The steps around a fit: scaling and outliers before it, and scores, doubts and a verdict after it."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

import xpcluster as xc

from .._rows.engines import open_rows
from .._scores.scaling import auto_scale
from .._validation import validate
from .._validation.inputs import read_source
from .._validation.metrics import canonical_name
from .._xp import spans
from .sources import Scaling, Source, thinned
from .wording import option

_IN_UNITS = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski")  # metrics
_THRESHOLDS = ("max_std", "min_distance", "height")  # options that are lengths
_MOST_GROUPS = 64  # clusters; more are a codebook, and nobody asks whether they are groups


def choose_scale(source: Source, scale: str, options: dict[str, Any]) -> str | None:
    """The estimators' `scale` for --scale. The summary says what "auto" did to a table."""
    if scale != "auto":
        return None if scale == "none" else scale
    metric = options.get("metric", "euclidean")
    if not source.is_table or canonical_name(metric) not in _IN_UNITS:
        return None
    if lengths := [name for name in _THRESHOLDS if options.get(name, "auto") != "auto"]:
        chosen, reason = None, f"{option(lengths[0])} is taken in the data's units"
    else:
        n, d = source.X.shape
        chosen, reason = auto_scale(source.X[thinned(n, max(100, 2**18 // d))])
    other = "--scale none keeps the units" if chosen else "--scale standard gives each column an equal say"
    done = {None: "none", "standard": "standardised", "log": "logarithms, standardised"}[chosen]
    source.about["Scaling"] = f"{done}, because {reason} ({other})"
    return chosen


def complete_rows(X: Any, scale: str | None, metric: str = "euclidean") -> tuple[Any, np.ndarray, Scaling]:
    """The rows that a fit would use, as it would scale them; which they are; and that scaling."""
    rows = open_rows(read_source(X).values, "cpu", "auto")
    rows = validate.choose_precision(*validate.check_finite(rows, "omit", None))
    if not rows.n_present:
        raise ValueError("Every row has a gap. See --exclude.")
    space = validate.fit_space(rows, scale, metric)
    omitted = validate.omit_directionless(rows.but(space=space)).omitted
    kept = np.ones(len(X), bool) if omitted is None else ~omitted
    if not kept.any():
        raise ValueError("Every complete row is zero or constant, which this --scale or --metric omits.")
    values = X[np.flatnonzero(kept)]
    return (
        space.transform(values) if scale or space.spherical else values,
        kept,
        Scaling(space, scale, metric),
    )


def _distance(model: Any) -> str:
    return "cityblock" if model.metric == "cityblock" else "euclidean"


def find_outliers(X: np.ndarray, model: Any) -> np.ndarray:
    """Which rows the local outlier factor sets apart, at the scale that `model` would use."""
    rows, kept, _ = complete_rows(X, model.scale, model.metric)
    neighbors = int(np.clip(len(rows) - 1, 1, 20))
    detector = xc.LocalOutlierFactor(
        neighbors, metric=_distance(model), device=model.device, verbose=model.verbose
    )
    outliers = np.zeros(len(X), bool)
    outliers[kept] = detector.fit_predict(rows) < 0
    return outliers


def validity(model: Any, X: np.ndarray) -> dict[str, float]:
    """Scores of a fitted model's labels; on a sample, if X is large."""
    picks = thinned(len(X), max(10_000, 2**24 // X.shape[1]))
    picks = picks[model.labels_[picks] >= 0]
    pair = model._space.transform(np.asarray(X[picks])), model.labels_[picks]
    if not 1 < len(np.unique(pair[1])) < len(picks):
        return dict.fromkeys(("silhouette", "calinski_harabasz", "davies_bouldin"), np.nan)
    sampling = {"sample_size": 10_000, "random_state": 0}
    return {
        "silhouette": xc.metrics.silhouette_score(*pair, metric=_distance(model), **sampling),
        "calinski_harabasz": xc.metrics.calinski_harabasz_score(*pair),
        "davies_bouldin": xc.metrics.davies_bouldin_score(*pair),
    }


def doubts(model: Any, selection: Any) -> Iterator[str]:
    """The limits that may have shaped a fit."""
    k = len(model.cluster_centers_)
    top = selection.k_values[-1] if selection else math.inf
    if k > max(1, 0.8 * top) and (wider := min(4 * top, len(model.labels_) // 3)) > top:
        yield f"The best k, {k}, is near the end of the range. Try -k 1-{wider}, or name the k you want."
    if getattr(model, "max_clusters", 0) is None and k == 2 * model.n_clusters:
        yield f"ISODATA reached its limit of twice {model.n_clusters} clusters. --max-clusters sets another."


def advice_on_gaps(source: Source, labels: np.ndarray) -> Iterator[str]:
    """How to keep the rows that were omitted for their gaps, if those are many."""
    if not source.is_table or 10 * np.count_nonzero(labels < 0) <= len(labels):
        return
    lacking = ~np.isfinite(source.X[labels < 0])
    if 10 * (omitted := np.count_nonzero(lacking.any(axis=1))) > len(labels):
        counts = lacking.sum(axis=0)
        worst = f" Column {source.names[counts.argmax()]!r} lacks {counts.max():,} values; see --exclude."
        advice = f"{omitted:,} rows with gaps were omitted. --keep-incomplete clusters them."
        yield advice + (worst if 2 * counts.max() > omitted else "")


def find_noise(model: Any, X: Any, labels: np.ndarray) -> np.ndarray | None:
    """Which rows are in the model's noise cluster, if it has one. Omitted rows have the label -1 too."""
    if getattr(model, "noise", None) is None:
        return None
    noise = np.zeros(len(labels), bool)
    unlabelled = np.flatnonzero(labels < 0)
    for span in spans(0, len(unlabelled), max(1, 2**22 // sum(model.cluster_centers_.shape))):
        noise[unlabelled[span]] = ~np.isnan(model.transform(X[unlabelled[span]])[:, 0])
    return noise


def verdict_on(source: Source, model: Any, selection: Any, weight: Any) -> dict[str, Any]:
    """The summary's entry on how far to trust the clusters. Pixels and shards need not form groups."""
    if source.unit == "pixel" or hasattr(model, "max_size") or len(model.cluster_centers_) > _MOST_GROUPS:
        return {}
    found = xc.verdict(selection or model, source.X, weight)
    return {"verdict": {"text": str(found), **asdict(found)}}
