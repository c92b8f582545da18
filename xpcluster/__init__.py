"""Fast clustering for NumPy, CuPy and any Array API array."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._collector import uncollected

if TYPE_CHECKING:
    from . import distance, hierarchy, metrics, plot  # noqa: F401
    from ._backends import show_backends as show_backends
    from ._estimators.agglomerative import AgglomerativeClustering as AgglomerativeClustering
    from ._estimators.batched import batched_kmeans as batched_kmeans
    from ._estimators.outlier_factor import LocalOutlierFactor as LocalOutlierFactor
    from ._estimators.public import ISODATA as ISODATA
    from ._estimators.public import BalancedKMeans as BalancedKMeans
    from ._estimators.public import FuzzyCMeans as FuzzyCMeans
    from ._estimators.public import FuzzyISODATA as FuzzyISODATA
    from ._estimators.public import GathGeva as GathGeva
    from ._estimators.public import GaussianMixture as GaussianMixture
    from ._estimators.public import GustafsonKessel as GustafsonKessel
    from ._estimators.public import KMeans as KMeans
    from ._estimators.saving import load as load
    from ._estimators.saving import save as save
    from ._estimators.segmentation import segment as segment
    from ._estimators.selection import select_k as select_k
    from ._estimators.verdict import verdict as verdict

__version__ = "0.2.0"

# Names load on first use, so that importing the package costs nothing. A new one is entered here; the
# imports above only show it to type checkers.
_HOMES = {
    "FuzzyCMeans": "._estimators.public",
    "ISODATA": "._estimators.public",
    "KMeans": "._estimators.public",
    "show_backends": "._backends",
    "AgglomerativeClustering": "._estimators.agglomerative",
    "BalancedKMeans": "._estimators.public",
    "batched_kmeans": "._estimators.batched",
    "FuzzyISODATA": "._estimators.public",
    "GathGeva": "._estimators.public",
    "GaussianMixture": "._estimators.public",
    "GustafsonKessel": "._estimators.public",
    "LocalOutlierFactor": "._estimators.outlier_factor",
    "load": "._estimators.saving",
    "save": "._estimators.saving",
    "segment": "._estimators.segmentation",
    "select_k": "._estimators.selection",
    "verdict": "._estimators.verdict",
}
_MODULES = ("distance", "hierarchy", "metrics", "plot")
__all__ = sorted(_HOMES)


@uncollected()
def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'xpcluster' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
