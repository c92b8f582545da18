"""The estimators with centres as users get them: each is a plain one with scikit-learn's conventions."""

from typing import Any

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from . import balanced, fuzzy_cmeans, gath_geva, gaussian_mixture, gustafson_kessel, isodata, kmeans
from .plain import Plain


class _Conventions(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator, Plain):
    _convergence_warning = ConvergenceWarning
    _not_fitted_error = NotFittedError

    def __init_subclass__(cls, **keywords: Any) -> None:
        if _Conventions in cls.__bases__:
            # Docstrings are not inherited, and `set_output` wraps only the methods that a class itself holds.
            for name in ("__doc__", "transform", "fit_transform"):
                setattr(cls, name, getattr(cls.__bases__[0], name))
        super().__init_subclass__(**keywords)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy != "raise"
        tags.input_tags.sparse = self._takes_sparse
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class BalancedKMeans(balanced.BalancedKMeans, _Conventions):
    pass


class FuzzyCMeans(fuzzy_cmeans.FuzzyCMeans, _Conventions):
    pass


class FuzzyISODATA(isodata.FuzzyISODATA, _Conventions):
    pass


class GathGeva(gath_geva.GathGeva, _Conventions):
    pass


class GaussianMixture(gaussian_mixture.GaussianMixture, _Conventions):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags


class GustafsonKessel(gustafson_kessel.GustafsonKessel, _Conventions):
    pass


class ISODATA(isodata.ISODATA, _Conventions):
    pass


class KMeans(kmeans.KMeans, _Conventions):
    pass
