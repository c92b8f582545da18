"""From an image as users pass it to pixels with their channels last, and back to results of its kind."""

import sys
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import is_array_api_obj, is_dask_array

from .._xp import Array, like, namespace
from .parameters import check_integer

_CHANNEL_NAMES = ("band", "channel")


class Image(NamedTuple):
    pixels: Array  # (..., channels)
    valid: Array | None  # (...), true where a pixel counts
    frame: Any  # of a DataArray: one channel of it, for the names and coordinates

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pixels.shape[:-1])

    def dress(self, result: Array | None, name: str) -> Any:
        """A result of the image's kind. An axis beyond the image's own runs over the clusters."""
        if self.frame is None or result is None:
            return result
        dims = (*self.frame.dims, "cluster")[: result.ndim]
        return type(self.frame)(result, coords=self.frame.coords, dims=dims, name=name)


def read_image(image: Any, channel_axis: int | str | None, mask: Any) -> Image:
    frame = None
    if _is_data_array(image):
        channel_axis = _channel_position(image, channel_axis)
        frame = image if channel_axis is None else image.isel({image.dims[channel_axis]: 0}, drop=True)
        if _is_data_array(mask):
            mask = sys.modules["xarray"].align(mask, frame, join="exact")[0].broadcast_like(frame)
            mask = mask.transpose(*frame.dims)
        image = image.data
    pixels = _channels_last(image if is_array_api_obj(image) else np.asarray(image), channel_axis)
    valid = None if mask is None else _read_mask(mask, pixels)
    if np.ma.isMA(getattr(pixels, "_meta", pixels)):
        ma = sys.modules["dask.array"].ma if is_dask_array(pixels) else np.ma
        unmasked = ~ma.getmaskarray(pixels).any(axis=-1)
        pixels, valid = ma.getdata(pixels), unmasked if valid is None else valid & unmasked
    return Image(pixels, valid, frame)


def _is_data_array(x: Any) -> bool:
    return "xarray" in sys.modules and isinstance(x, sys.modules["xarray"].DataArray)


def _channel_position(image: Any, channel_axis: int | str | None) -> int | None:
    if channel_axis == -1:
        channel_axis = next((name for name in image.dims if name in _CHANNEL_NAMES), -1)
    return image.get_axis_num(channel_axis) if isinstance(channel_axis, str) else channel_axis


def _channels_last(image: Array, channel_axis: Any) -> Array:
    shape = tuple(image.shape)
    if not shape or 0 in shape:
        raise ValueError(f"The image has no pixels: its shape is {shape}.")
    if channel_axis is None:
        return image[..., None]
    if len(shape) < 3:
        raise ValueError(
            f"An image of shape {shape} has no axis left for channels. "
            "Pass channel_axis=None if it has one channel, or use fit if it is a table."
        )
    check_integer("channel_axis", channel_axis, -len(shape), None)
    if channel_axis >= len(shape):
        raise ValueError(f"channel_axis={channel_axis} is not an axis of an image of shape {shape}.")
    others = [axis for axis in range(len(shape)) if axis != channel_axis % len(shape)]
    return namespace(image).permute_dims(image, (*others, channel_axis % len(shape)))


def _read_mask(mask: Any, pixels: Array) -> Array:
    mask, xp = mask.data if _is_data_array(mask) else mask, namespace(pixels)
    mask = mask.filled(False) if np.ma.isMA(mask) else mask
    mask = xp.asarray(mask) if is_dask_array(pixels) else like(mask, pixels)
    if tuple(mask.shape) != tuple(pixels.shape[:-1]):
        raise ValueError(
            f"mask must have the image's shape without its channels, {tuple(pixels.shape[:-1])}; "
            f"got {tuple(mask.shape)}."
        )
    return mask if mask.dtype == xp.bool else (mask != 0) & ~xp.isnan(mask)
