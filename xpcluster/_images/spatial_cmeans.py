"""The centres of spatial fuzzy c-means (Chuang et al. 2006).

Noise pulls the centres of plain fuzzy c-means towards the larger classes. Weighted by memberships that
follow the neighbours, they settle on the classes' own means.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from .._xp import Array, like, namespace, row_sums, to_host, widen

_MOST_STEPS = 20
_SETTLED = 0.01  # a step, as a share of the distance to the next centre
_COLLAPSED = 0.25  # that distance, as a share of what it was at first


def weighted_sums(model: Any, pixels: Array, memberships: Array) -> np.ndarray:
    """For each cluster, the weighted sum of pixels in the working space, and then the sum of the weights."""
    xp = namespace(pixels)
    rows = model._space.transform(xp.reshape(pixels, (-1, pixels.shape[-1])))
    weights = xp.reshape(memberships, (-1, memberships.shape[-1])) ** model.m_
    if xp.any(absent := xp.isnan(weights[:, :1] + row_sums(rows)[:, None])):
        rows, weights = (xp.where(absent, xp.zeros_like(each), each) for each in (rows, weights))
    rows = xp.concat([widen(rows), widen(xp.ones_like(rows[:, :1]))], axis=1)
    return to_host(widen(weights).T @ rows)


def move_centers(model: Any, sums: Callable[[], np.ndarray]) -> None:
    """Iterate a fitted model's centres. `sums` gives the image's `weighted_sums` under the current ones.

    Two centres that share one class would come to coincide. The model is then left as it was.
    """
    space, plain = model._space, (model.cluster_centers_, model.cluster_weights_)
    centers = space.for_centers().transform(to_host(model.cluster_centers_))
    at_first = _separations(centers)
    for _ in range(_MOST_STEPS):
        total = sums()
        if not total[:, -1].all():
            break
        previous, centers = centers, space.within().transform(total[:, :-1] / total[:, -1:])
        if np.any((separations := _separations(centers)) < _COLLAPSED * at_first):
            model.cluster_centers_, model.cluster_weights_ = plain
            break
        model.cluster_centers_ = like(space.inverse_transform(centers), plain[0], plain[0].dtype)
        model.cluster_weights_ = total[:, -1]
        if np.all(np.linalg.norm(centers - previous, axis=1) <= _SETTLED * separations):
            break


def _separations(centers: np.ndarray) -> np.ndarray:
    """Each centre's distance to the nearest other one."""
    return KDTree(centers).query(centers, 2)[0][:, 1]
