"""The sieve: no patch of a class map stays under a least size, unless it is an island in nodata.

A patch is the pixels of one class that are joined by their edges. A small one takes the class with which it
shares the longest border. The smallest go first, in passes whose threshold at most doubles, so that one
merge always lifts a patch over the threshold.
"""

from collections.abc import Callable

import numpy as np

from .._xp import spans

_STRIP = 2**24  # pixels between two looks at the map


def sieve(whole_map: Callable[[], np.ndarray], k: int, least: int) -> None:
    """Change a map of the classes 1 to k, and 0 for nodata, in place.

    `whole_map` is called for each strip of rows, so that a map on disk need not stay in memory. The pixels
    are visited in one order whatever the strips are.
    """
    from .._kernels.cpu.patches import merge_small_patches

    height, width = whole_map().shape
    thresholds = [min(least, height * width)]
    while thresholds[-1] > 2:
        thresholds.append(-(-thresholds[-1] // 2))
    borders = np.zeros(k + 1, np.int64)
    for threshold in reversed(thresholds):
        patch = np.empty(threshold + 4, np.int64)
        for rows in spans(0, height, max(1, _STRIP // width)):
            merge_small_patches(
                whole_map().reshape(-1), width, rows.start, rows.stop, threshold, patch, borders
            )
