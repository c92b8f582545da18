"""Estimators with centres, without scikit-learn, which takes a second to import. The command fits these.

`public.py` makes scikit-learn estimators of them, and those are the only ones that users meet.
"""

from copy import deepcopy
from importlib import import_module
from inspect import signature
from typing import Any, ClassVar, Self

HOMES = {
    "BalancedKMeans": ".balanced",
    "FuzzyCMeans": ".fuzzy_cmeans",
    "FuzzyISODATA": ".isodata",
    "GathGeva": ".gath_geva",
    "GaussianMixture": ".gaussian_mixture",
    "GustafsonKessel": ".gustafson_kessel",
    "ISODATA": ".isodata",
    "KMeans": ".kmeans",
}


def plain_type(name: str) -> Any:
    return getattr(import_module(HOMES[name], __package__), name)


class Plain:
    """The little of scikit-learn that our own code asks of an estimator. A public one overrides it all."""

    _convergence_warning: ClassVar[type[Warning]] = UserWarning
    _not_fitted_error: ClassVar[type[Exception]] = ValueError

    def get_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in sorted(signature(type(self)).parameters)}

    def set_params(self, **parameters: Any) -> Self:
        vars(self).update(parameters)
        return self


def clone(estimator: Any) -> Any:
    """An unfitted copy of any estimator."""
    if isinstance(estimator, Plain) and not hasattr(estimator, "__sklearn_clone__"):
        return type(estimator)(**deepcopy(estimator.get_params()))
    from sklearn import base

    return base.clone(estimator)
