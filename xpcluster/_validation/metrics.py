"""The names of the metrics, with their aliases in SciPy and scikit-learn, and what each one takes."""

from collections.abc import Collection
from typing import Any, NamedTuple

from .parameters import check_choice


class MetricInfo(NamedTuple):
    aliases: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ("w",)  # as in SciPy
    # If passes over `Rows` can measure it, up to a constant factor: the metric of their working space,
    space: str | None = None
    distance: str | None = None  # and the distance in that space
    from_scipy: bool = False  # whether SciPy measures it, on the host


METRICS = {
    "euclidean": MetricInfo(("l2", "euclid", "eu", "e"), space="euclidean", distance="euclidean"),
    "sqeuclidean": MetricInfo(("sqeuclid", "sqe"), space="euclidean", distance="sqeuclidean"),
    "seuclidean": MetricInfo(("se", "s"), ("V",)),
    "mahalanobis": MetricInfo(("mahal", "mah"), ("VI",)),
    "cityblock": MetricInfo(
        ("manhattan", "l1", "cblock", "cb", "c"), space="euclidean", distance="cityblock"
    ),
    "minkowski": MetricInfo(("pnorm", "mi", "m", "p"), ("p", "w")),
    "chebyshev": MetricInfo(("chebychev", "infinity", "cheby", "cheb", "ch")),
    "cosine": MetricInfo(("cos",), space="cosine", distance="sqeuclidean"),
    "correlation": MetricInfo(("co",), space="correlation", distance="sqeuclidean"),
    "hamming": MetricInfo(("matching", "hamm", "ha", "h")),
    "jaccard": MetricInfo(("jacc", "ja", "j")),
    "jensenshannon": MetricInfo(("js",), (), from_scipy=True),
    **dict.fromkeys(
        ("braycurtis", "canberra", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"),
        MetricInfo(from_scipy=True),
    ),
}
ROW_METRICS = tuple(name for name, info in METRICS.items() if info.space is not None)
_NAMES = {alias: name for name, info in METRICS.items() for alias in (name, *info.aliases)}
_UNLIKE = ("correlation", "jensenshannon")  # SciPy's functions of these names take further keywords


def canonical_name(metric: Any) -> Any:
    """The name in `METRICS` of an alias in any letter case, or of a function of SciPy's; else `metric`."""
    if getattr(metric, "__module__", None) == "scipy.spatial.distance" and metric.__name__ not in _UNLIKE:
        return _NAMES.get(metric.__name__, metric)
    return _NAMES.get(metric.lower(), metric) if isinstance(metric, str) else metric


def read_metric_name(metric: Any, allowed: Collection[str]) -> str:
    """The canonical name of `metric`, which must be one of those `allowed`."""
    name = canonical_name(metric)
    check_choice("metric", name, allowed)
    return str(name)


def read_metric(metric: Any, *also: str) -> Any:
    """A user's function as it is, or the canonical name of any metric or of one of `also`."""
    return metric if callable(canonical_name(metric)) else read_metric_name(metric, (*METRICS, *also))
