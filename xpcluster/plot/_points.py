"""The rows that a picture draws. Only those leave their device."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels.array_api import incomplete
from .._kernels.space import Space
from .._scores import groups
from .._validation.inputs import column_names, is_frame, read_table
from .._validation.labels import check_length, encode, read_labels
from .._validation.parameters import check_integer
from .._validation.vectors import find_vectors
from .._xp import Array, on_device_of, take_rows, to_host, widen
from ._canvas import fitted_attribute

_SCALINGS: dict[str | None, str] = {
    "standard": "standardised",
    "minmax": "scaled from 0 to 1",
    "whiten": "whitened",
    "log": "as standardised logarithms",
    "rows": "each row standardised",
}
_ANGULAR = {"cosine": "as unit vectors", "correlation": "as centred unit vectors"}


class Points(NamedTuple):
    values: np.ndarray  # (n, d), with NaN for what is missing
    numbers: np.ndarray  # each one's cluster, or -1
    rows: np.ndarray  # their positions in X
    centers: np.ndarray  # (k, d), or (0, d)
    names: list[str]  # of the features
    mapping: str = ""  # what was done to the values, such as "standardised"

    @property
    def n_clusters(self) -> int:
        return max(self.numbers.max(initial=0) + 1, len(self.centers))

    def mapped(self, space: Space, scale: str | None, metric: str) -> "Points":
        """The points and centres in the space in which a model measures its distances."""
        steps = [each for each in (_SCALINGS.get(scale), _ANGULAR.get(metric)) if each]
        if not steps:
            return self
        with np.errstate(invalid="ignore", divide="ignore"):  # in a row with no values
            values = incomplete.ENGINE.prepare(self.values, space, None)
        centers = space.for_centers().transform(self.centers)
        return self._replace(values=values, centers=centers, mapping=", ".join(steps))


def choose_points(X: Any, labels: Any, centers: Any, max_points: int) -> Points:
    """About `max_points` rows, some from every cluster. A fitted model can stand for labels or centres."""
    check_integer("max_points", max_points, 1)
    model = next((each for each in (centers, labels) if hasattr(each, "fit")), None)
    if hasattr(labels, "fit"):
        labels = (
            labels.predict(X)
            if hasattr(labels, "cluster_centers_")
            else fitted_attribute(labels, "labels_", "an estimator")
        )
    if centers is None or centers is model:
        centers = getattr(model, "cluster_centers_", None)
    values, masked = read_table(X)
    labels = read_labels(labels, "labels")
    n, d = values.shape
    check_length("labels", labels.shape[0], n)
    centers = np.empty((0, d)) if centers is None else on_host(read_table(centers).values)
    if centers.shape[1] != d:
        raise ValueError(f"centers must have the {d} features of X; got shape {centers.shape}.")

    rng = np.random.default_rng(0)
    with on_device_of(labels):
        listed = groups.thin(groups.members(*encode(labels, left_out=None)), max_points, rng)
        drawn = rng.permutation(to_host(listed.indices))  # so that no cluster always lies on top
        drawn = drawn if masked is None else drawn[~masked[drawn]]
        numbers = _numbers(to_host(take_rows(labels, drawn)))
    with on_device_of(values):
        chosen = on_host(take_rows(values, drawn))
    names = list(map(str, column_names(X))) if is_frame(X) and find_vectors(X) is None else []
    names = names or [f"feature {f}" for f in range(d)]
    points = Points(np.where(np.isfinite(chosen), chosen, np.nan), numbers, drawn, centers, names)
    if model is None or not hasattr(model, "_space"):
        return points
    return points.mapped(model._space, model.scale, model.metric)


def on_host(values: Array) -> np.ndarray:
    return to_host(widen(values)).astype(float, copy=False)


def _numbers(labels: np.ndarray) -> np.ndarray:
    """Each label's place in the palette: itself if it numbers a cluster, so that all pictures agree."""
    if labels.dtype.kind in "iu" and labels.min(initial=0) >= -1 and labels.max(initial=0) < 2**20:
        return labels.astype(int)
    return encode(labels)[0] if len(labels) else np.empty(0, int)
