"""Fast clustering for NumPy, CuPy and any Array API array."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import distance, hierarchy, metrics, plot  # noqa: F401
    from ._backends import show_backends
    from ._estimators.agglomerative import AgglomerativeClustering
    from ._estimators.fuzzy_cmeans import FuzzyCMeans
    from ._estimators.gustafson_kessel import GustafsonKessel
    from ._estimators.isodata import ISODATA, FuzzyISODATA
    from ._estimators.kmeans import KMeans
    from ._estimators.outlier_factor import LocalOutlierFactor
    from ._estimators.saving import load, save
    from ._estimators.selection import select_k

__version__ = "0.1.0"
__all__ = [
    "ISODATA",
    "AgglomerativeClustering",
    "FuzzyCMeans",
    "FuzzyISODATA",
    "GustafsonKessel",
    "KMeans",
    "LocalOutlierFactor",
    "load",
    "save",
    "select_k",
    "show_backends",
]

# Names load on first use, so that importing the package costs nothing.
_HOMES = {
    "FuzzyCMeans": "._estimators.fuzzy_cmeans",
    "ISODATA": "._estimators.isodata",
    "KMeans": "._estimators.kmeans",
    "show_backends": "._backends",
    "AgglomerativeClustering": "._estimators.agglomerative",
    "FuzzyISODATA": "._estimators.isodata",
    "GustafsonKessel": "._estimators.gustafson_kessel",
    "LocalOutlierFactor": "._estimators.outlier_factor",
    "load": "._estimators.saving",
    "save": "._estimators.saving",
    "select_k": "._estimators.selection",
}
_MODULES = ("distance", "hierarchy", "metrics", "plot")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'xpcluster' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
