"""From options to fitted estimators."""

import inspect
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import xpcluster as xc

from .._estimators.plain import plain_type
from .sources import Source, thinned
from .wording import joined, option

ESTIMATORS = {
    "kmeans": "KMeans",
    "fcm": "FuzzyCMeans",
    "isodata": "ISODATA",
    "fuzzy-isodata": "FuzzyISODATA",
    "gk": "GustafsonKessel",
    "gath-geva": "GathGeva",
    "gmm": "GaussianMixture",
    "balanced": "BalancedKMeans",
}
_AUTO = range(1, 21)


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
    return plain_type(ESTIMATORS[method])


def load_model(path: Path) -> Any:
    from .._estimators.saving import load_as

    return load_as(plain_type, path)


def takes(method: str, parameter: str) -> bool:
    parameter = "init_params" if (method, parameter) == ("gmm", "init") else parameter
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

    def suited_to(self, source: Source, **settled: Any) -> "Recipe":
        """The recipe with the source's defaults for what was not set, and what reading it `settled`."""
        if self.method == "balanced" and (source.unit == "pixel" or self.selects):
            raise ValueError("--method balanced takes a table or vectors, and a number for -k.")
        defaults = source.defaults(self.method, self.k)
        own = {name: value for name, value in defaults.items() if takes(self.method, name)}
        limited = "min_clusters" in self.parameters or "max_clusters" in self.parameters
        k = self.k or (None if limited else defaults.get("k"))
        return self._replace(k=k, parameters=own | self.parameters | settled)

    def for_sample(self, source: Source) -> "Recipe":
        """The recipe with its least size counted in rows of the source's sample."""
        if not source.sampled or "min_size" not in self.parameters:
            return self
        size = self.parameters["min_size"] * len(source.X) / source.population
        return self._replace(parameters=self.parameters | {"min_size": size})

    def estimator(self) -> Any:
        """A new estimator, whose parameters have been checked."""
        method, k, parameters, criterion = self
        for name in parameters:
            if not takes(method, name):
                others = joined([each for each in ESTIMATORS if takes(each, name)], "or")
                raise ValueError(f"{option(name)} does not apply to {method}. It needs --method {others}.")
        if "nan_policy" in parameters and "partial" not in estimator_type(method)._nan_policies:
            raise ValueError(f"--keep-incomplete needs --method kmeans or fcm; got {method}.")
        if criterion and takes(method, "criterion"):
            parameters = parameters | {"criterion": criterion}
        elif criterion and not self.selects:
            raise ValueError("--criterion chooses k, so it needs -k auto or a range.")
        if not isinstance(k, int):
            if not self.selects:
                limits = {"min_clusters": k[0], "max_clusters": k[-1]} if k else {"min_clusters": 1}
                parameters = limits | parameters
            low, high = parameters.get("min_clusters", 1), parameters.get("max_clusters", np.inf)
            if low > high:
                raise ValueError(f"--min-clusters {low} is more than --max-clusters {high}.")
            k = 2 if self.selects else min(max(k[len(k) // 2] if k else 10, low), high)
        if not parameters.get("min_clusters", k) <= k <= parameters.get("max_clusters", k):
            raise ValueError(f"-k {k} must lie between --min-clusters and --max-clusters.")
        parameters = {"nan_policy": "omit"} | parameters
        if method == "gmm" and (init := parameters.pop("init", None)) is not None:
            parameters["init_params" if isinstance(init, str) else "means_init"] = init
        model = estimator_type(method)(k, **parameters)
        model._check_parameters()
        return model

    def fit(self, X: Any, weight: Any = None) -> tuple[Any, Any]:
        """The fitted model, and the scores of each k if several were tried."""
        model = self.estimator()
        if X.shape[1] == 1 and (model.metric == "correlation" or model.scale == "rows"):
            raise ValueError("--metric correlation and --scale rows need at least two features.")
        picks = thinned(len(X), 1000)
        present = np.isfinite(X[picks])
        usable = int(np.sum(present.any(axis=1) if model.nan_policy == "partial" else present.all(axis=1)))
        wanted = (
            self.k[-1] if self.selects and isinstance(self.k, range) else model.n_clusters if self.k else 1
        )
        if wanted > (count := usable if len(picks) == len(X) else len(X)):
            raise ValueError(f"-k {wanted} is more than the number of rows that can be used, {count:,}.")
        most = max(2, usable // 3 + len(X) // 1000)
        if not self.selects:
            if self.k is None:
                model.n_clusters = max(min(model.n_clusters, most), model.min_clusters or 1)
            return model.fit(X, sample_weight=weight), None
        ks = self.k if isinstance(self.k, range) else _AUTO[:most]
        selection = xc.select_k(model, X, ks, self.criterion or "auto", sample_weight=weight)
        return selection.best_estimator, selection
