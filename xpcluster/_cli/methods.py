"""From options to fitted estimators, and the steps around a fit."""

import inspect
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import xpcluster as xc

from .sources import Source, thinned
from .wording import option

ESTIMATORS = {
    "kmeans": "KMeans",
    "fcm": "FuzzyCMeans",
    "isodata": "ISODATA",
    "fuzzy-isodata": "FuzzyISODATA",
    "gk": "GustafsonKessel",
}
_AUTO = range(2, 21)


def parse_k(text: str) -> int | range | None:
    """A number of clusters, a range of them, or None for "auto"."""
    if text == "auto":
        return None
    match = re.fullmatch(r"(\d+)(?:(?:-|:|\.\.)(\d+))?", text.strip())
    low, high = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 1 <= low <= high:
        raise ValueError(f"-k takes a number of at least 1, a range such as 2-10, or auto; got {text!r}.")
    return low if low == high else range(low, high + 1)


def estimator_type(method: str) -> Any:
    return getattr(xc, ESTIMATORS[method])


def takes(method: str, parameter: str) -> bool:
    return parameter in inspect.signature(estimator_type(method)).parameters


class Recipe(NamedTuple):
    method: str
    k: int | range | None
    parameters: dict[str, Any]
    criterion: str | None = None

    @property
    def selects(self) -> bool:
        """Whether several k are fitted and scored. ISODATA finds its own, within the range."""
        return not isinstance(self.k, int) and not takes(self.method, "max_clusters")

    def suited_to(self, source: Source) -> "Recipe":
        """The recipe with the source's defaults for what was not set."""
        defaults = source.defaults(self.method, self.k)
        own = {name: value for name, value in defaults.items() if takes(self.method, name)}
        given = {name: value for name, value in self.parameters.items() if value is not None}
        k = self.k or defaults.get("k")
        return self._replace(k=k, parameters=own | given)

    def estimator(self) -> Any:
        """A new estimator, whose parameters have been checked."""
        method, k, parameters, criterion = self
        for name in parameters:
            if not takes(method, name):
                others = " or ".join(each for each in ESTIMATORS if takes(each, name))
                raise ValueError(f"{option(name)} does not apply to {method}. It needs --method {others}.")
        if criterion and not self.selects:
            raise ValueError("--criterion chooses k. It needs -k auto or a range, and kmeans, fcm or gk.")
        if not isinstance(k, int):
            if k and not self.selects:
                parameters = {"min_clusters": k[0], "max_clusters": k[-1]} | parameters
            low, high = parameters.get("min_clusters", 1), parameters.get("max_clusters", np.inf)
            if low > high:
                raise ValueError(f"--min-clusters {low} is more than --max-clusters {high}.")
            k = 2 if self.selects else min(max(k[len(k) // 2] if k else 10, low), high)
        if not parameters.get("min_clusters", k) <= k <= parameters.get("max_clusters", k):
            raise ValueError(f"-k {k} must lie between --min-clusters and --max-clusters.")
        model = estimator_type(method)(k, nan_policy="omit", **parameters)
        model._check_parameters()
        return model

    def fit(self, X: Any, weight: Any = None) -> tuple[Any, Any]:
        """The fitted model, and the scores of each k if several were tried."""
        model = self.estimator()
        if X.shape[1] == 1 and (model.metric == "correlation" or model.scale == "rows"):
            raise ValueError("--metric correlation and --scale rows need at least two features.")
        picks = thinned(len(X), 1000)
        complete = int(np.isfinite(X[picks]).all(axis=1).sum())
        wanted = self.k[-1] if self.selects and self.k else model.n_clusters if self.k else 1
        if wanted > (count := complete if len(picks) == len(X) else len(X)):
            raise ValueError(f"-k {wanted} is more than the number of rows that can be used, {count:,}.")
        most = max(2, complete // 3 + len(X) // 1000)
        if not self.selects:
            if self.k is None:
                model.n_clusters = max(min(model.n_clusters, most), model.min_clusters or 1)
            return model.fit(X, sample_weight=weight), None
        ks = self.k if isinstance(self.k, range) else _AUTO[: most - 1]
        selection = xc.select_k(model, X, ks, self.criterion or "merit", sample_weight=weight)
        return selection.best_estimator, selection


def complete_rows(X: Any, scale: str | None, metric: str = "euclidean") -> tuple[Any, np.ndarray, Any]:
    """The rows that a fit would use, as it would scale them; which they are; and a model that does so."""
    model = xc.KMeans(1, init="maximin", max_iter=1, scale=scale, metric=metric, nan_policy="omit")
    kept = model.set_params(random_state=0).fit(X).labels_ >= 0
    rows = X[np.flatnonzero(kept)]
    return (as_fitted(model, rows) if scale or model._space.spherical else rows), kept, model


def as_fitted(model: Any, X: np.ndarray) -> np.ndarray:
    """Rows after the model's scaling, in which its distances are taken."""
    return model._space.transform(np.asarray(X))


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
    pair = as_fitted(model, X[picks]), model.labels_[picks]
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
    if not model.converged_:
        yield f"The fit had not converged after {model.n_iter_} iterations. Raise --max-iter."
    if selection is not None and k > 0.8 * (top := selection.k_values[-1]):
        yield f"The best k, {k}, is near the end of the range. Try -k 2-{4 * top}, or name the k you want."
    if getattr(model, "max_clusters", 0) is None and k == 2 * model.n_clusters:
        yield f"ISODATA reached its limit of twice {model.n_clusters} clusters. --max-clusters sets another."


def scale_hint(source: Source, scale: str | None, metric: str | None) -> list[str]:
    """A hint if one feature alone all but decides the distances."""
    n, d = source.X.shape
    if scale or metric in ("seuclidean", "mahalanobis") or d < 2:
        return []
    X = source.X[thinned(n, max(100, 2**18 // d))].astype(float)
    X = X[np.isfinite(X).all(axis=1)]
    variances = np.var(X / (np.abs(X).max() or 1), axis=0) if len(X) else np.zeros(1)
    share = variances.max() / (variances.sum() or 1)
    if share < (0.8 if d > 2 else 0.95):
        return []
    return [
        f"{source.names[variances.argmax()]!r} holds {share:.0%} of the variance, so it all but decides the "
        f"clusters. --scale standard gives every {source.feature} an equal say."
    ]
