"""`segment`: the pixels of an image or a volume as rows, and their labels in the image's shape."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import device, is_dask_array, is_writeable_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._images import spatial_cmeans
from .._images.smoothing import Classified, classify, majority
from .._images.tiles import Box, Tile, map_ahead, tiles
from .._rows.threads import thread_count
from .._validation.images import Image, read_image
from .._validation.parameters import check_choice, check_integer
from .._xp import Array, like, namespace, on_device_of, running_sum, take_rows, true_first
from .public import FuzzyCMeans

_TILE = 2**20  # values in a tile, on the host
_LARGE_TILE = 2**24  # where each operation has a cost of its own


class Segmentation(NamedTuple):
    labels: Any
    memberships: Any
    estimator: Any


def segment(
    estimator: Any,
    image: Any,
    channel_axis: int | str | None = -1,
    mask: Any = None,
    smooth: int = 0,
    memberships: bool = False,
) -> Segmentation:
    """Cluster the pixels of an image, or the voxels of a volume.

    Parameters
    ----------
    estimator : estimator
        An unfitted one is cloned, and the clone is fitted to the pixels. A fitted one is only applied,
        to channels in the order of its features.
    image : array or xarray.DataArray
        From any supported library, with any number of axes. A pixel with NaN follows the estimator's
        `nan_policy`.
    channel_axis : int, str or None, default=-1
        The axis of the channels, or None if there is one channel and no such axis. For a DataArray it may
        be a name, and -1 stands for a dimension named "band" or "channel" if there is one.
    mask : array, optional
        True where a pixel counts, in the image's shape without its channels.
    smooth : int, default=0
        The radius of a window about each pixel: 1 is 3 by 3. With memberships this gives spatial fuzzy
        c-means (Chuang et al. 2006, with p=0 and q=2), and otherwise a majority filter.
    memberships : bool, default=False
        Also return each pixel's membership of every cluster.

    Returns
    -------
    labels : array
        In the image's shape without its channels, and of its kind; -1 where a pixel does not count.
    memberships : array or None
        With one more axis, last, for the clusters; NaN where a pixel does not count.
    estimator : estimator
        The fitted one.

    Examples
    --------
    >>> import xpcluster as xc
    >>> image = [[0, 1, 0, 9, 8], [1, 9, 0, 8, 9], [0, 1, 1, 9, 9]]
    >>> xc.segment(xc.KMeans(2), image, channel_axis=None, smooth=1).labels.tolist()
    [[0, 0, 0, 1, 1], [0, 0, 0, 1, 1], [0, 0, 0, 1, 1]]
    """
    if not hasattr(estimator, "fit"):
        raise TypeError(f"segment takes an estimator, and then an image; got {type(estimator).__name__}.")
    check_integer("smooth", smooth, 0)
    check_choice("memberships", memberships, (True, False))
    soft = hasattr(estimator, "predict_proba")
    if memberships and not soft:
        raise ValueError(f"{type(estimator).__name__} has no memberships. Use FuzzyCMeans, for example.")
    given = read_image(image, channel_axis, mask)
    with on_device_of(given.pixels):
        if _is_fitted(estimator):
            _check_applies(estimator, given)
            model, labels = estimator, None
        else:
            model, labels = _fit(estimator, given, smooth)
        if labels is None or memberships or (soft and smooth):
            labels, shares = _apply(model, given, smooth * soft, memberships)
        else:
            shares = None
        if smooth and not soft:
            labels = _majority(labels, smooth)
    return Segmentation(given.dress(labels, "labels"), given.dress(shares, "memberships"), model)


def _is_fitted(estimator: Any) -> bool:
    with suppress(NotFittedError):
        check_is_fitted(estimator)
        return True
    return False


def _check_applies(model: Any, image: Image) -> None:
    if not hasattr(model, "predict"):
        raise ValueError(f"A fitted {type(model).__name__} cannot label new pixels. Pass an unfitted one.")
    if (channels := image.pixels.shape[-1]) != model.n_features_in_:
        raise ValueError(
            f"The estimator was fitted on {model.n_features_in_} features, and the image has {channels} "
            "channels. Check channel_axis."
        )


def _fit(estimator: Any, image: Image, radius: int) -> tuple[Any, Array | None]:
    """A fitted clone, and its labels in the image's shape unless they are better found by tiles."""
    xp, lazy = namespace(image.pixels), is_dask_array(image.pixels)
    rows = xp.reshape(image.pixels, (-1, image.pixels.shape[-1]))
    valid = None if image.valid is None else xp.reshape(image.valid, (-1,))
    if valid is not None:
        if not (count := int(xp.count_nonzero(valid))):
            raise ValueError("mask is false everywhere. It must be true where a pixel counts.")
        rows = rows[valid].compute_chunk_sizes() if lazy else take_rows(rows, true_first(valid, count))
    model = clone(estimator).fit(rows)
    if radius and type(model) is FuzzyCMeans:
        _move_centers(model, image, radius)
        model.labels_, model.objective_ = model.predict(rows), -model.score(rows)
    if lazy or not hasattr(model, "labels_"):
        return model, None
    labels = like(model.labels_, rows, xp.int32)
    if valid is not None:
        counted = xp.astype(valid, xp.int32)
        positions = running_sum(counted) * counted  # in `rows`, from 1
        labels = xp.take(xp.concat([xp.full_like(labels[:1], -1), labels]), positions)
    return model, xp.reshape(labels, image.shape)


def _move_centers(model: Any, image: Image, radius: int) -> None:
    def sums(tile: Tile) -> np.ndarray:
        pixels, valid = _cut(image, tile.outer)
        shares, inner = classify(model, pixels, valid, radius, True).memberships, (*tile.inner, ...)
        assert shares is not None
        return spatial_cmeans.weighted_sums(model, pixels[inner], shares[inner])

    depth = _depth(model, image)
    spatial_cmeans.move_centers(
        model, lambda: np.sum([each for _, each in _by_tiles(sums, image.pixels, depth, radius)], axis=0)
    )


def _apply(model: Any, image: Image, radius: int, memberships: bool) -> Classified:
    model = copy(model)  # the caller's may change before a lazy result is computed
    vars(model).pop("labels_", None)
    vars(model).pop("feature_names_in_", None)  # channels are known by their order
    if is_dask_array(image.pixels):
        return _apply_lazily(model, image, radius, memberships)

    def task(tile: Tile) -> Classified:
        return classify(model, *_cut(image, tile.outer), radius, memberships)

    labels = shares = None
    for tile, part in _by_tiles(task, image.pixels, _depth(model, image), radius):
        labels = _put(labels, image.shape, tile, part.labels)
        if part.memberships is not None:
            shares = _put(shares, image.shape, tile, part.memberships)
    return Classified(labels, shares)


def _apply_lazily(model: Any, image: Image, radius: int, memberships: bool) -> Classified:
    from dask.array import map_blocks, ones_like
    from dask.array.overlap import overlap, trim_overlap

    pixels = image.pixels.rechunk({-1: -1})
    valid = ones_like(pixels[..., :1], bool) if image.valid is None else image.valid[..., None]
    depth = {axis: min(radius, length) for axis, length in enumerate(image.shape)}
    blocks = [overlap(each, depth, "none") for each in (pixels, valid.rechunk((*pixels.chunks[:-1], 1)))]

    def task(block: Array, counted: Array, soft: bool) -> Array:
        labels, shares = classify(model, block, counted[..., 0], radius, soft)
        return shares if soft else labels[..., None]

    def result(soft: bool) -> Array:
        corner = (slice(1),) * len(image.shape)
        sample = task(pixels[corner].compute(), valid[corner].compute(), soft)
        chunks = (*blocks[0].chunks[:-1], sample.shape[-1])
        return trim_overlap(map_blocks(task, *blocks, soft, chunks=chunks, meta=sample), depth, "none")

    return Classified(result(False)[..., 0], result(True) if memberships else None)


def _majority(labels: Array, radius: int) -> Array:
    def smoothed(part: Array) -> Array:
        xp = namespace(part)
        k = int(xp.max(part)) + 1
        classes = xp.astype(part + 1, xp.uint8 if k < 256 else xp.int32)
        return xp.astype(majority(classes, max(k, 1), radius), xp.int32) - 1

    if is_dask_array(labels):
        depth = tuple(min(radius, length) for length in labels.shape)
        return labels.map_overlap(smoothed, depth, "none", meta=labels._meta)
    result = None
    for tile, part in _by_tiles(lambda tile: smoothed(labels[tile.outer]), labels[..., None], 1, radius):
        result = _put(result, labels.shape, tile, part)
    return result


# Tiles


def _depth(model: Any, image: Image) -> int:
    """How many values a pixel takes while it is classified."""
    return max(image.pixels.shape[-1], len(getattr(model, "cluster_weights_", ())))


def _by_tiles[T](
    task: Callable[[Tile], T], pixels: Array, depth: int, radius: int
) -> Iterator[tuple[Tile, T]]:
    on_host = isinstance(pixels, np.ndarray)
    parts = tiles(tuple(pixels.shape[:-1]), (_TILE if on_host else _LARGE_TILE) // depth, radius)
    return zip(parts, map_ahead(task, parts, thread_count() if on_host else 1), strict=True)


def _cut(image: Image, box: Box) -> tuple[Array, Array | None]:
    pixels, valid = image.pixels[(*box, ...)], None if image.valid is None else image.valid[box]
    return sys.modules["dask"].compute(pixels, valid) if is_dask_array(pixels) else (pixels, valid)


def _put(whole: Array | None, shape: tuple[int, ...], tile: Tile, part: Array) -> Array:
    """The result so far, which the first tile creates, with one more tile's."""
    if whole is None:
        whole = namespace(part).empty(
            (*shape, *part.shape[len(shape) :]), dtype=part.dtype, device=device(part)
        )
    if not is_writeable_array(whole):
        return whole.at[tile.core].set(part[tile.inner])
    whole[(*tile.core, ...)] = part[(*tile.inner, ...)]
    return whole
