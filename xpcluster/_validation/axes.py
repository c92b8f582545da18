"""Whether a model's arrays agree in shape. Kernels check no bounds, so they must."""

from collections.abc import Mapping
from typing import Any

_MEANINGS = {"k": "clusters", "d": "features"}


def check_axes(arrays: Mapping[str, Any], layout: Mapping[str, str], **sizes: int) -> dict[str, int]:
    """The size of each axis that `layout` names by a letter, on which `sizes` and all arrays must agree."""
    for name, axes in layout.items():
        shape = getattr(arrays[name], "shape", None)
        if shape is None:
            raise ValueError(f"{name} must be an array; got {type(arrays[name]).__name__}.")
        if len(shape) != len(axes) or (0 in shape and axes != "t"):
            raise ValueError(f"{name} has the shape {tuple(shape)}; it must be {len(axes)}-D and not empty.")
        for axis, size in zip(axes, shape, strict=True):
            if sizes.setdefault(axis, size) != size:
                raise ValueError(
                    f"{name} has the shape {tuple(shape)}, but the rest of the model has {sizes[axis]} "
                    f"{_MEANINGS.get(axis, 'entries on that axis')}."
                )
    return sizes
