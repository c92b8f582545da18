"""The colour of each cluster number. It needs no matplotlib, which a class map would take long to import."""

from colorsys import hsv_to_rgb

import numpy as np

_TABLEAU = "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 bcbd22 17becf"  # matplotlib's own, less grey


def colors(k: int) -> np.ndarray:
    """One RGB colour for each cluster. None is grey, which marks the rows that have no cluster."""
    first = [[channel / 255 for channel in bytes.fromhex(code)] for code in _TABLEAU.split()]
    # Steps of the golden ratio put the hues of neighbouring numbers far apart.
    rest = [hsv_to_rgb(j * 0.618034 % 1, 0.5 + 0.2 * (j % 3), 0.9 - 0.25 * (j % 2)) for j in range(9, k)]
    return np.array([*first, *rest])[:k]
