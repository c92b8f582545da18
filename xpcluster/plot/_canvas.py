"""What the pictures share: axes and colours."""

from typing import Any

import numpy as np

GREY = "0.7"


def axes_or_new(ax: Any, height: float = 4.2) -> Any:
    """`ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Pictures need matplotlib. Run `pip install 'xpcluster[plot]'`.") from error
    ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colors(k: int) -> np.ndarray:
    """One RGB colour for each cluster. None is grey, which marks the rows that have no cluster."""
    from matplotlib import colormaps
    from matplotlib.colors import hsv_to_rgb

    numbers = np.arange(k)
    # Steps of the golden ratio put the hues of neighbouring numbers far apart.
    result = hsv_to_rgb(np.c_[numbers * 0.618034 % 1, 0.5 + 0.2 * (numbers % 3), 0.9 - 0.25 * (numbers % 2)])
    result[:9] = np.delete(colormaps["tab10"](np.arange(10))[:, :3], 7, axis=0)[:k]
    return result


def whole_ticks(*axes: Any) -> None:
    from matplotlib.ticker import MaxNLocator

    for axis in axes:
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
